"""Pictures that compare cells by their last evaluation."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from offline_jax.reporting import statistics
from offline_jax.reporting.figures import colours, figure_at, literal
from offline_jax.reporting.runs import Cell
from offline_jax.sweep import describe, show


def draw_against(cells: Sequence[Cell], key: str, path: Path) -> None:
    """Score against one setting, with a line for each combination of the others."""
    cells = [cell for cell in cells if key in cell.settings]
    values = list({cell.settings[key]: None for cell in cells})
    if all(type(value) in (int, float) for value in values):
        values.sort()
    places = {value: place for place, value in enumerate(values)}  # evenly spaced, whatever their scale
    lines: dict[str, list[Cell]] = {}
    for cell in sorted(cells, key=lambda cell: places[cell.settings[key]]):
        lines.setdefault(describe({name: value for name, value in cell.settings.items() if name != key}), []).append(
            cell
        )

    with figure_at(path, f"Score against {key} (a dot is a seed)", (8, 4 + 0.1 * min(len(lines), 20))) as figure:
        axes = figure.add_subplot(xlabel=key, ylabel=_unit(cells))
        for (label, own), colour in zip(lines.items(), colours(len(lines)), strict=True):
            scores = {places[cell.settings[key]]: cell.score(cell.returns) for cell in own if cell.returns.size}
            means = [seeds.mean() for seeds in scores.values()]
            axes.plot(list(scores), means, color=colour, marker="_", markersize=14, label=literal(label))
            for place, seeds in scores.items():
                axes.scatter(np.full(len(seeds), place), seeds, color=colour, alpha=0.5, s=14)
        labels = [show(value) + _losses([cell for cell in cells if cell.settings[key] == value]) for value in values]
        axes.set_xticks(list(places.values()), [literal(label, width=max(12, 80 // len(values))) for label in labels])
        if 1 < len(lines) <= 20:
            figure.legend(loc="outside lower center", ncols=2, frameon=False)


def draw_intervals(rows: Mapping[str, Sequence[Cell]], path: Path) -> None:
    """The interquartile mean of each row's cells."""
    with figure_at(path, "Interquartile mean, with a 95% bootstrap interval", (9, 1.4 + 0.4 * len(rows))) as figure:
        axes: Any = figure.add_subplot(xlabel=_unit([cell for cells in rows.values() for cell in cells]))
        value, low, high = np.array([statistics.of_cells(cells) for cells in rows.values()]).T
        places = -np.arange(len(rows))
        axes.hlines(places, low, high, linewidth=6, alpha=0.4)
        axes.plot(value, places, "o")
        axes.set_yticks(places, [literal(name + _losses(cells), width=55) for name, cells in rows.items()])
        axes.margins(y=0.15)


def _unit(cells: Sequence[Cell]) -> str:
    return " or ".join(sorted({"normalised score" if cell.is_normalised else "return" for cell in cells}))


def _losses(cells: Sequence[Cell]) -> str:
    lost = sum(trace.diverged for cell in cells for trace in cell.traces)
    return f" ({lost} diverged)" if lost else ""
