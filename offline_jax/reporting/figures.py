"""The look that all pictures share."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from offline_jax import storage


@contextlib.contextmanager
def figure_at(path: Path, title: str, inches: tuple[float, float]) -> Iterator[Any]:
    """Yields an empty figure, and saves it afterwards."""
    from matplotlib.figure import Figure  # slow to import, and pyplot would need a display

    figure = Figure(figsize=inches, layout="constrained")
    # The title may hold a user's file name, whose dollar signs are no mathematics.
    figure.suptitle(title.replace("$", r"\$"), wrap=True)
    yield figure
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    with storage.staged(path) as scratch:
        figure.savefig(scratch, dpi=100)
