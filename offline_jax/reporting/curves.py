"""Learning curves: each cell's mean over its seeds, in a band from the lowest seed to the highest."""

import functools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from offline_jax.reporting.figures import colours, figure_at, literal
from offline_jax.reporting.runs import Cell, by_task, method
from offline_jax.sweep import describe

TITLES = {
    "return": "Return",
    "value_estimate": "Q on its episodes; dotted: the true value",
    "q": "Q at the data's actions",
    "td_error": "Squared TD error",
    "gap": "Penalty's gap",
    "entropy": "Policy entropy",
    "temperature": "Temperature",
    "delta": "Tighter bound's delta",
    "reconstruction": "VAE reconstruction error",
    "cross_entropy": "Behaviour model's cross-entropy",
    "kl": "VAE KL divergence",
    "cloning_error": "Squared distance from the data's actions",
    "advantage": "Advantage of the data's actions",
}
PANELS_PER_ROW = 3
MOST_IN_LEGEND = 24


def draw_curves(cells: Sequence[Cell], path: Path) -> None:
    """A run's picture: its return beside the data's, its Q values and its losses."""
    traces = [trace for cell in cells for trace in cell.sound]
    names = [name for name in TITLES if any(np.isfinite(trace.metrics.get(name, [])).any() for trace in traces)]
    algorithms, datasets = ({trace.settings[key]: None for trace in traces} for key in ("algorithm", "dataset"))
    title = f"{', '.join(algorithms)} on {next(iter(datasets)) if len(datasets) == 1 else 'several datasets'}"
    with figure_at(path, title, _inches(len(names), len(cells))) as figure:
        for axes, name in zip(_panels(figure, len(names)), names, strict=True):
            axes.set_title(TITLES[name])
            for cell, colour in zip(cells, colours(len(cells)), strict=True):
                _draw_band(axes, cell, name, colour, cell.label or "policy")
                if name == "value_estimate":
                    _draw_band(axes, cell, "monte_carlo_value", colour, cell.label or "policy", linestyle=":")
            for level in {cell.traces[0].dataset_return for cell in cells if name == "return"}:
                _draw_data(axes, level)
        _add_legend(figure)


def draw_scores(cells: Sequence[Cell], path: Path) -> None:
    """The score alone, with a panel for each task."""
    tasks = {name: own for name, own in by_task(cells).items() if any(cell.returns.size for cell in own)}
    labels = list({describe(method(cell)) or "policy": None for cell in cells})
    colour_of = dict(zip(labels, colours(len(labels)), strict=True))
    with figure_at(path, "Mean over seeds, and their range", _inches(len(tasks), len(labels))) as figure:
        for axes, (task, own) in zip(_panels(figure, len(tasks)), tasks.items(), strict=True):
            axes.set_title(literal(task, width=45), fontsize="medium")
            axes.set_ylabel("normalised score" if own[0].is_normalised else "return")
            for cell in own:
                label = describe(method(cell)) or "policy"
                _draw_band(axes, cell, "return", colour_of[label], label, as_score=True)
            _draw_data(axes, own[0].score(own[0].traces[0].dataset_return))
        _add_legend(figure)


def _draw_band(axes: Any, cell: Cell, name: str, colour: Any, label: str, as_score: bool = False, **line: str) -> None:
    curves = [(trace.metrics["step"], trace.metrics[name]) for trace in cell.sound if name in trace.metrics]
    if lost := len(cell.traces) - len(cell.sound):
        label += f" ({lost} diverged)"
    steps = functools.reduce(np.intersect1d, [at[np.isfinite(values)] for at, values in curves] or [np.zeros(0)])
    values = np.array([values[np.isin(at, steps)] for at, values in curves] or [steps])
    values = cell.score(values) if as_score else values
    axes.fill_between(steps, values.min(axis=0), values.max(axis=0), color=colour, alpha=0.2, linewidth=0)
    marker = "o" * (len(steps) <= 30)
    axes.plot(steps, values.mean(axis=0), color=colour, marker=marker, markersize=4, label=literal(label), **line)
    axes.update_datalim([(0, 0)], updatey=False)


def _draw_data(axes: Any, level: float) -> None:
    axes.axhline(level, color="grey", linestyle="--", label="the data's return")


def _inches(panels: int, labels: int) -> tuple[float, float]:
    legend = 0.25 * math.ceil(min(labels + 1, MOST_IN_LEGEND) / 2)
    return (11 if panels > 1 else 8), 0.4 + legend + (2.7 * math.ceil(panels / PANELS_PER_ROW) if panels > 1 else 3.6)


def _panels(figure: Any, count: int) -> list[Any]:
    from matplotlib.ticker import EngFormatter  # slow to import

    grid = math.ceil(count / PANELS_PER_ROW), min(count, PANELS_PER_ROW)
    panels = [figure.add_subplot(*grid, place + 1, xlabel="updates") for place in range(count)]
    for axes in panels:
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    return panels


def _add_legend(figure: Any) -> None:
    lines = {line.get_label(): line for axes in figure.axes for line in axes.lines}
    if 1 < len(lines) <= MOST_IN_LEGEND:
        figure.legend(lines.values(), lines, loc="outside lower center", ncols=2, frameon=False)
