"""The look that all pictures share."""

import contextlib
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from offline_jax import storage


@contextlib.contextmanager
def figure_at(path: Path, title: str, inches: tuple[float, float]) -> Iterator[Any]:
    """Yields an empty figure, and saves it afterwards."""
    from matplotlib.figure import Figure  # slow to import, and pyplot would need a display

    figure = Figure(figsize=inches, layout="constrained")
    figure.suptitle(literal(title, width=int(10 * inches[0])))
    yield figure
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    with storage.staged(path) as scratch:
        figure.savefig(scratch, dpi=100)


def literal(text: str, width: int = 70) -> str:
    """Wraps a user's text, whose dollar signs are no mathematics."""
    return textwrap.fill(text, width).replace("$", r"\$")


def colours(count: int) -> list[Any]:
    from matplotlib import colormaps

    return (
        [f"C{index}" for index in range(count)] if count <= 10 else list(colormaps["turbo"](np.linspace(0, 1, count)))
    )
