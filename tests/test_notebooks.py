import copy
from pathlib import Path

import nbclient
import nbformat
import pytest

SMALL = "STEPS, ROWS, SEEDS = 10, 10_000, 2"


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parents[1].glob("notebooks/*.ipynb")), ids=lambda path: path.stem
)
def test_each_cell_runs_twice_and_shows_progress_and_pictures(path, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    assert "%pip install" in notebook.cells[0].source
    [parameters] = [cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", [])]
    parameters.source = SMALL
    notebook.cells = [copy.deepcopy(cell) for cell in notebook.cells for _ in range(2)]
    nbclient.NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    shown = str([cell.get("outputs") for cell in notebook.cells])
    assert "Training" in shown and "This run has finished already" in shown and "image/png" in shown
    assert "Warning" not in shown
