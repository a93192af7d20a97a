import argparse
import enum
import io
import os
import pickle
import random
import sys
import zipfile
from collections import OrderedDict
from contextlib import suppress
from pathlib import PurePosixPath

import numpy as np
import pytest

from runlake.pipelines.errors import BadLogError
from runlake.pipelines.read.settings.files import read_settings
from tests.read.text_logs import in_memory
from tests.support import ROLLOUTS, torch_saved


class Scheduler(enum.Enum):
    COSINE = "cosine"

    def __reduce_ex__(self, protocol):
        return enum.Enum, (self.value,)


def read(data):
    return read_settings(in_memory("training_args.bin", data))


def arguments():
    saved = argparse.Namespace(
        rate=np.float64(3e-5),
        seed=2**40,
        schedule=Scheduler.COSINE,
        on=True,
        off=None,
        betas=(0.9, 0.99),
        modules={"q", "k"},
        layers=frozenset([8, 1]),
        folder=PurePosixPath("/out/é"),
        nested=OrderedDict(state=argparse.Namespace(processes=8)),
        blob=b"\xff",
        hook=os.getcwd,
        _n_gpu=1,
        _frozen=True,
    )
    saved.itself = saved
    return saved


PLAIN = {
    "rate": 3e-5,
    "seed": 2**40,
    "schedule": "cosine",
    "on": True,
    "off": None,
    "betas": [0.9, 0.99],
    "modules": ["k", "q"],
    "layers": [1, 8],
    "folder": "/out/é",
    "nested": {"state": {"processes": 8}},
    "_n_gpu": 1,
}


@pytest.mark.parametrize("protocol", range(6))
def test_plain_fields_in_the_zip_and_the_legacy_form(protocol):
    saved = pickle.dumps(arguments(), protocol)
    before = (0x1950A86A20F9469CFC6C, 1001, {"little_endian": True})
    legacy = b"".join(pickle.dumps(one, 2) for one in before) + saved + pickle.dumps([], 2)
    assert read(torch_saved(saved)) == read(legacy) == PLAIN


def test_an_enum_that_was_saved_by_name_gets_its_value():
    by_name = "c__builtin__\ngetattr\n(ctransformers.training_args\nOptimizerNames\nV{}\ntR"
    saved = f"(Va\n{by_name.format('ADAMW_TORCH')}Vb\n{by_name.format('ADAMW_BNB')}d."
    assert read(saved.encode()) == {"a": "adamw_torch", "b": "adamw_bnb_8bit"}


def test_nothing_is_imported_or_run(tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("class Thing: pass")
    monkeypatch.syspath_prepend(tmp_path)
    saved = f"(Va\ncos\nmkdir\n(V{tmp_path}/made\ntRVb\ncplanted\nThing\n)\x81Vseed\nI1\nd."
    assert read(torch_saved(saved.encode("latin-1"))) == {"seed": 1}
    assert "planted" not in sys.modules
    assert not (tmp_path / "made").exists()


def doubling():
    value = [1]
    for _ in range(25):
        value = [value, value]
    return pickle.dumps({"a": value})


def zip_bomb():
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a/data.pkl", bytes(17 * 2**20))
    return data.getvalue()


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (doubling, "more values than"),
        (zip_bomb, "unpacks to more"),
        (lambda: b"(N" + b"\x85" * 50_000 + b"Nd.", "nested deeper"),
        (lambda: b"N0" * 200_000, "more instructions"),
        (lambda: b"\x8e" + (2**60).to_bytes(8, "little"), "cut-off pickle"),
        (lambda: torch_saved(pickle.dumps({"a": 1}))[:-30], "cut-off ZIP"),
        (lambda: pickle.dumps([1]), "not settings"),
        (lambda: b"", "cut-off pickle"),
    ],
)
def test_a_bad_file_names_its_cause(make, cause):
    with pytest.raises(BadLogError, match=cause):
        read(make())


def test_any_damage_is_read_or_refused():
    chance, whole = random.Random(1), pickle.dumps(arguments(), 2)
    for _ in range(1000):
        damaged = bytearray(whole)
        damaged[chance.randrange(len(whole))] = chance.randrange(256)
        with suppress(BadLogError):
            assert isinstance(read(bytes(damaged)), dict)


def test_a_real_one():
    saved = read((ROLLOUTS / "resumed/out/checkpoint-20/training_args.bin").read_bytes())
    assert (saved["learning_rate"], saved["seed"], saved["optim"]) == (3e-3, 2, "adamw_torch_fused")
    assert saved["distributed_state"]["device"] == "cpu"
