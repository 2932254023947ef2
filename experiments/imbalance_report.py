"""The tables and the figure of the study of imbalanced data."""

import statistics
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from experiments.imbalance_runs import ABLATION_TASK, ABLATIONS, HARDEST, MAIN, MEDIUM, SAMPLERS, TASKS, Run
from offline_jax.reporting.figures import figure_at

Cells = Mapping[tuple[str, str, str], list[float]]  # the seeds' scores, by task, data and method


def write_report(scores: Mapping[Run, float | None], results: Path) -> None:
    """Writes a `.md` and a `.png` file beside the results. A run that has no score yet has None."""
    cells: Cells = defaultdict(list)
    for run, score in scores.items():
        cells[run.task, run.data, run.method].extend([] if score is None else [score])
    kinds = sorted({run.data for run in scores})
    seeds, steps = len({run.seed for run in scores}), next(iter(scores)).steps

    def cell(*place: str) -> str:
        values = cells[place[0], place[1], place[2]]
        spread = f" ± {statistics.stdev(values):.1f}" if len(values) > 1 else ""
        partial = f" ({len(values)} of {seeds} seeds)" if len(values) < seeds else ""
        return f"{statistics.mean(values):.1f}{spread}{partial}" if values else "not run"

    columns = [(task, method) for task in TASKS for method in MAIN]
    by_share = [[data, *(cell(task, data, method) for task, method in columns)] for data in kinds]
    by_method = [[method, cell(ABLATION_TASK, HARDEST, method)] for method in MAIN | ABLATIONS | SAMPLERS]
    finished = sum(score is not None for score in scores.values())
    parts = [
        "# Results on imbalanced data",
        f"Written by `python -m experiments.imbalance`. {finished} of its {len(scores)} runs have finished.\n"
        f"Normalised score of the last evaluation, after {steps:,} updates: mean ± standard deviation over seeds.",
        _table(["random share", *(f"{task}, {method}" for task, method in columns)], by_share),
        f"![Score against random share]({results.stem}.png)",
        _table([f"{ABLATION_TASK}, random share {HARDEST}", "score"], by_method),
    ]
    results.with_suffix(".md").write_text("\n\n".join(parts) + "\n", encoding="utf-8")
    _draw(cells, [data for data in kinds if data != MEDIUM], results.with_suffix(".png"))


def _table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def _draw(cells: Cells, shares: list[str], path: Path) -> None:
    with figure_at(path, "Score against the share of random data (a dot is a seed)", (9, 3.6)) as figure:
        for axes, task in zip(figure.subplots(1, len(TASKS), sharey=True), TASKS, strict=True):
            for index, method in enumerate(MAIN):
                points = {float(share): values for share in shares if (values := cells[task, share, method])}
                means = [statistics.mean(values) for values in points.values()]
                axes.plot(list(points), means, color=f"C{index}", marker="_", markersize=14, label=method)
                for share, values in points.items():
                    axes.scatter([share] * len(values), values, color=f"C{index}", alpha=0.5, s=14)
            axes.set(title=task, xlabel="random share", ylabel="normalised score", xlim=(0, 1))
        axes.legend(frameon=False)
