"""Completion in the shell."""

import os
import pty
import shlex
import subprocess
import sys
from contextlib import suppress

import pytest
from click.testing import CliRunner

from runlake.cli import main, tab
from tests.present.logs import HOSTILE_NAMES


def offered(line, warehouse):
    command, rest = line.split(" ", 1)
    words = f"runlake {command} --warehouse {shlex.quote(str(warehouse))} {rest}"
    place = str(len(shlex.split(words + "x")) - 1)
    asked = {"_RUNLAKE_COMPLETE": "zsh_complete", "COMP_WORDS": words, "COMP_CWORD": place}
    result = CliRunner().invoke(main, prog_name="runlake", env=asked, catch_exceptions=False)
    assert result.stderr == ""
    return result.stdout.splitlines()[1::3]


@pytest.mark.parametrize(
    ("line", "names"),
    [
        ("show team/r", ["team/resumed", "team/run-1", "team/run-10"]),
        ("runs sick run-", ["run-1", "run-10"]),
        ("checkpoints res", ["resumed"]),
        ("plot re", ["reward"]),
        ("plot reward si", ["sick"]),
        ("compare --metric k", ["kl"]),
        ("show nothing", []),
    ],
)
def test_runs_and_metrics_are_offered(warehouse, line, names):
    assert offered(line, warehouse) == names


def test_a_name_that_would_steer_the_terminal_is_not_offered(warehouse):
    assert offered("show team/odd/", warehouse) == sorted(
        f"team/odd/{name}" for name in HOSTILE_NAMES[:3]
    )


def test_a_long_list_keeps_what_its_names_have_in_common(warehouse, monkeypatch):
    monkeypatch.setattr(tab, "_MOST", 2)
    assert offered("show team/r", warehouse) == ["team/resumed", "team/run-10"]


def test_without_a_warehouse_nothing_is_offered_or_made(tmp_path):
    assert offered("show ", tmp_path / "absent") == []
    assert not any(tmp_path.iterdir())


def test_bash_passes_on_a_completed_name_as_it_is(warehouse, tmp_path):
    (tmp_path / "start").write_text(
        'eval "$(_RUNLAKE_COMPLETE=bash_source runlake)"\n'
        "runlake() { printf '%s\\n' \"${@: -1}\" >> passed; }\n"
    )
    (tmp_path / "some-logs.jsonl").touch()
    chosen = f"--warehouse {shlex.quote(str(warehouse))}"
    typed = [f"show {chosen} it", f"plot {chosen} rew", "ingest some-"]
    screen, device = pty.openpty()
    shell = subprocess.Popen(
        ["bash", "--rcfile", "start", "-i"],
        stdin=device,
        stdout=device,
        stderr=device,
        cwd=tmp_path,
        start_new_session=True,
        env={
            **os.environ,
            "HOME": str(tmp_path),
            "LC_ALL": "C.UTF-8",
            "PATH": os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"],
        },
    )
    os.close(device)
    os.write(screen, "".join([*(f"runlake {line}\t\n" for line in typed), "exit\n"]).encode())
    with suppress(OSError):
        while os.read(screen, 65536):
            pass
    os.close(screen)
    shell.wait(timeout=60)
    passed = (tmp_path / "passed").read_text(encoding="utf-8").splitlines()
    assert passed == [HOSTILE_NAMES[2], "reward", "some-logs.jsonl"]
