"""`runlake.plot`, and the example notebook in a real kernel."""

import base64
import io
import os
import shutil
import sys
from importlib.machinery import PathFinder
from xml.etree import ElementTree

import nbformat
import pyarrow as pa
import pytest
from matplotlib.image import imread
from nbclient import NotebookClient

import runlake
from tests.present.logs import HOSTILE_METRIC
from tests.support import EXAMPLES, SIMULATED

# `make test` installs pandas here, where nothing else finds it.
FOR_NOTEBOOK = os.path.join(sys.prefix, "for-notebook")


def lines(figure):
    names = [text.get_text() for text in figure.legends[0].get_texts()]
    return dict(zip(names, figure.axes[0].lines, strict=False))


@pytest.mark.parametrize("runs", [("run-1", "run-10"), (pa.array(["team/run-1", "team/run-10"]),)])
def test_a_plot_has_the_chosen_curves(warehouse, runs):
    drawn = lines(runlake.plot("reward", *runs, x="epoch", smooth=2, warehouse=warehouse))
    assert set(drawn) == {"team/run-1", "team/run-10"}
    assert drawn["team/run-10"].get_xydata()[-1] == pytest.approx([2.0, 2 + 19.5 / 30])


def test_a_saved_plot_keeps_names_as_text(warehouse):
    picture = io.BytesIO()
    runlake.plot(HOSTILE_METRIC, log=True, warehouse=warehouse).savefig(picture, format="svg")
    texts = set(ElementTree.fromstring(picture.getvalue()).itertext())
    assert f"{HOSTILE_METRIC}, log scale" in texts


def test_what_a_plot_leaves_out_is_a_warning(warehouse, caplog):
    runlake.plot("reward", "sick", log=True, warehouse=warehouse)
    assert caplog.messages == ["The log scale leaves out values of 0 or less."]


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (["rewrd"], {}, "Did you mean 'reward'"),
        (["reward", []], {}, "the list of runs is empty"),
        (["reward"], {"x": "time"}, "x must be one of step, epoch"),
        (["reward"], {"smooth": 0.9}, "smooth must be a number of points"),
    ],
)
def test_a_wrong_argument_of_a_plot_is_named(warehouse, arguments, options, message):
    with pytest.raises(runlake.RunlakeError, match=message):
        runlake.plot(*arguments, warehouse=warehouse, **options)


def test_the_example_notebook_runs_and_draws_inline(tmp_path, monkeypatch):
    if not PathFinder.find_spec("pandas", [FOR_NOTEBOOK, *sys.path]):
        pytest.skip("pandas is not installed")
    monkeypatch.setenv("PYTHONPATH", FOR_NOTEBOOK, prepend=os.pathsep)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    shutil.copytree(SIMULATED, tmp_path / "examples/logs/simulated")
    notebook = nbformat.read(EXAMPLES / "notebook.ipynb", as_version=4)
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path / "examples"}}).execute()

    shown = [
        one.data for cell in notebook.cells for one in cell.get("outputs", []) if "data" in one
    ]
    _, leaders, curves, bands, verdicts, broken = shown
    assert "simulated/hacked" in leaders["text/html"]
    assert "<td>worse</td>" in verdicts["text/html"]
    assert broken["text/plain"].startswith("[('simulated/lr-2e-5-diverges', ")
    for picture in (curves, bands):
        pixels = imread(io.BytesIO(base64.b64decode(picture["image/png"])))
        # Text and axes are grey, so any colour is a curve's.
        assert (pixels[..., 0] != pixels[..., 2]).sum() > 1000
