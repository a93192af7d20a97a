"""The manual is current, its links lead somewhere, and its examples run."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from docs.generate import filled
from runlake.cli import COMMANDS, main
from runlake.pipelines.config import load_config

ROOT = Path(__file__).parents[1]
PAGES = {
    page.name: page.read_text(encoding="utf-8")
    for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))
}


def blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", PAGES[page])


def run_lines(text):
    lines = re.findall(r"(?m)^ *runlake (.*)", text)
    assert lines
    printed = ""
    for line in lines:
        result = CliRunner().invoke(main, shlex.split(line, comments=True), catch_exceptions=False)
        assert (result.exit_code, bool(result.output)) == (0, True), (line, result.output)
        printed += result.stdout
    return printed


def run_python(*scripts):
    assert scripts
    subprocess.run([sys.executable, "-c", "\n".join(scripts)], check=True)


@pytest.fixture
def clone(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples/logs/simulated", tmp_path / "examples/logs/simulated")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("page", [name for name, text in PAGES.items() if "<!-- gen" in text])
def test_reference_pages_match_the_code(page):
    assert filled(PAGES[page]) == PAGES[page], "run `make docs`"


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    folder = ROOT if page == "README.md" else ROOT / "docs"
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", PAGES[page]):
        target = folder / (path or page)
        assert target.exists()
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", PAGES[target.name].lower())
            assert anchor in [re.sub(r"[^\w -]", "", one).replace(" ", "-") for one in titles]
    assert page == "README.md" or f"(docs/{page})" in PAGES["README.md"]


@pytest.mark.parametrize("page", [name for name in PAGES if blocks(name, "toml")])
def test_settings_in_the_manual_load(page, tmp_path):
    for text in blocks(page, "toml"):
        (tmp_path / "runlake.toml").write_text(text)
        load_config(tmp_path / "runlake.toml")


def test_the_examples_of_the_readme_and_the_pages_run(clone, with_catalog):
    pages = "README export ingest cli views findings provenance deciding reward-hacking checkpoints"
    printed = run_lines(
        "".join(text for one in pages.split() for text in blocks(f"{one}.md", "sh"))
    )
    assert blocks("deciding.md", "text")[0] in printed
    recipes = [text.replace("/data/", f"{clone}/") for text in blocks("bi.md", "python")]
    run_python(*blocks("README.md", "python"), *blocks("python.md", "python"), *recipes)


def test_every_command_has_an_example_that_runs(clone):
    outputs = shutil.copytree(clone / "examples/logs/simulated", clone / "outputs")
    shutil.copytree(outputs / "lr-1e-6", outputs / "smoke-test")
    examples = {}
    for name in ("", *COMMANDS):
        help_text = CliRunner().invoke(main, [*name.split(), "--help"]).output
        examples[name] = help_text.partition("Example:")[2]
        assert f"runlake {name}" in examples[name]
    # They never end, and have tests of their own.
    del examples["serve"], examples["ui"]
    # This goes last, since the settings that it writes name a bucket.
    last = examples.pop("init")
    run_lines("".join(examples.values()) + last)
