"""Results as Markdown tables, aligned so that they read well in a terminal too."""

from collections.abc import Mapping, Sequence

import numpy as np

from offline_jax.reporting import statistics
from offline_jax.reporting.runs import Cell, by_task
from offline_jax.sweep import show


def markdown(rows: Sequence[Mapping[str, str]]) -> str:
    """Leaves out the columns that are empty in every row."""
    names = [name for name in {name: None for row in rows for name in row} if any(row.get(name) for row in rows)]
    lines = [names, *([_plain(row.get(name, "")) for name in names] for row in rows)]
    widths = [max(len(line[place]) for line in lines) for place in range(len(names))]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def number(value: float) -> str:
    return f"{value:.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:.4g}"


def mean_and_spread(values: Sequence[float] | np.ndarray) -> str:
    if len(values) < 2:
        return "".join(map(number, values))
    return f"{number(float(np.mean(values)))} +- {number(float(f'{np.std(values, ddof=1):.3g}'))}"


def results_table(cells: Sequence[Cell], with_intervals: bool = False) -> str:
    """A row for each cell: the last evaluation's mean and standard deviation over seeds."""
    keys = list({key: None for cell in cells for key in cell.settings})
    rows, shows_members = [], len(cells) > 1 and not _spans_runs(cells)
    for cell in cells:
        steps = sorted({int(trace.metrics["step"][-1]) for trace in cell.sound if trace.metrics["step"].size})
        steps = sorted({last[0] for trace in cell.sound if (last := trace.last_evaluation)}) or steps
        row = {key: show(cell.settings.get(key, "")) for key in keys} | {
            "members": _members(cell) if shows_members else "",
            "seeds": _seeds([cell]),
            "updates": " to ".join(f"{step:,}" for step in steps[:: max(1, len(steps) - 1)]),
            "return": mean_and_spread(cell.returns),
            "normalised score": mean_and_spread(cell.score(cell.returns)) if cell.is_normalised else "",
            "IQM (95% interval)": _interval([cell]) if with_intervals and cell.returns.size else "",
            "data's return": number(cell.traces[0].dataset_return),
        }
        rows.append(row)
    return markdown(rows)


def estimates_table(cells: Sequence[Cell]) -> str:
    """Members by their estimated value, the best first within each dataset. Empty without estimates."""
    rows, several_runs = [], _spans_runs(cells)
    for task in by_task(cells).values():
        found = [
            (trace.summary["estimate"], trace, cell)
            for cell in task
            for trace in cell.traces
            if trace.summary.get("estimate")
        ]
        for rank, (estimate, trace, cell) in enumerate(sorted(found, key=lambda own: -own[0]["value"]), 1):
            row = {"rank": str(rank), "run": str(trace.folder) * several_runs, "member": str(trace.member.number)}
            row |= {key: show(value) for key, value in cell.settings.items()} | {"seed": str(trace.member.seed)}
            row["estimated value"] = (
                f"{number(estimate['value'])} +- {number(float(format(estimate['spread'], '.2g')))}"
            )
            row["logged value"] = "" if estimate["logged_value"] is None else number(estimate["logged_value"])
            rows.append(row | {"action distance": f"{estimate['action_distance']:.1%}"})
    caution = (
        "Values are discounted. The further a policy's actions are from the log's, the less its estimate is worth."
    )
    return f"{markdown(rows)}\n\n{caution}" if rows else ""


def aggregate_table(cells: Sequence[Cell]) -> str:
    """Empty unless the cells cover several tasks that have reference scores."""
    rows = [
        {"across tasks": name, "tasks": str(len(own)), "seeds": _seeds(own), "IQM (95% interval)": _interval(own)}
        for name, own in statistics.across_tasks(cells).items()
    ]
    return markdown(rows) if rows else ""


def _spans_runs(cells: Sequence[Cell]) -> bool:
    return len({trace.folder for cell in cells for trace in cell.traces}) > 1


def _members(cell: Cell) -> str:
    numbers = [trace.member.number for trace in cell.traces]
    in_a_row = numbers[-1] - numbers[0] == len(numbers) - 1 > 0
    return f"{numbers[0]}-{numbers[-1]}" if in_a_row else " ".join(map(str, numbers))


def _seeds(cells: Sequence[Cell]) -> str:
    traces = [trace for cell in cells for trace in cell.traces]
    lost = sum(trace.diverged for trace in traces)
    return f"{len(traces) - lost}" + (f" (and {lost} diverged)" if lost else "")


def _interval(cells: Sequence[Cell]) -> str:
    value, low, high = statistics.of_cells(cells)
    return number(value) + ("" if np.isnan(low) else f" ({number(low)} to {number(high)})")


def _plain(text: str) -> str:
    """A user's file or column name stays text."""
    return text.translate({ord(mark): f"\\{mark}" for mark in "|<[`"} | {ord("\n"): " "})
