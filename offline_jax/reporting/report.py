"""`report`: tables and pictures from run folders."""

import base64
import dataclasses
import os
from pathlib import Path

from offline_jax.reporting import comparisons, curves, statistics, tables
from offline_jax.reporting.runs import read_runs


@dataclasses.dataclass(frozen=True)
class Report:
    """Prints as its tables. In a notebook it shows its pictures too."""

    tables: str  # Markdown
    pictures: list[Path]

    def __str__(self) -> str:
        return "\n\n".join([self.tables, "\n".join(f"Wrote {path}" for path in self.pictures)]).strip()

    def _repr_markdown_(self) -> str:
        encoded = (base64.b64encode(path.read_bytes()).decode() for path in self.pictures)
        return "\n\n".join([self.tables, *(f"![picture](data:image/png;base64,{text})" for text in encoded)])


def report(*folders: str | os.PathLike, out: str | os.PathLike | None = None) -> Report:
    """Compares the runs' members. `out` takes the pictures: by default `report/` in the first folder."""
    cells = read_runs(folders)
    out = Path(out or Path(folders[0], "report")).expanduser()
    text = "\n\n".join(
        filter(
            None,
            [
                tables.results_table(cells, with_intervals=True),
                tables.aggregate_table(cells),
                tables.estimates_table(cells),
            ],
        )
    )
    pictures = []

    def picture(name: str) -> Path:
        pictures.append(out / f"{name}.png")
        return pictures[-1]

    if evaluated := [cell for cell in cells if cell.returns.size]:
        curves.draw_scores(cells, picture("learning_curves"))
        for key in {key: None for cell in evaluated for key in cell.settings if key != "run"}:
            comparisons.draw_against(cells, key, picture(f"against_{key}"))
        rows = statistics.across_tasks(cells) or {cell.label or "all seeds": [cell] for cell in evaluated}
        comparisons.draw_intervals(rows, picture("interquartile_mean"))
    elif any(trace.metrics["step"].size for cell in cells for trace in cell.sound):
        curves.draw_curves(cells, picture("learning_curves"))
    return Report(text, pictures)
