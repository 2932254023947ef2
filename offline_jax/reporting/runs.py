"""Reads run folders, finished or not, into cells: members that differ in nothing but their seed."""

import dataclasses
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from offline_jax import storage, sweep
from offline_jax.config import FREE_KEYS, changes
from offline_jax.errors import InputError
from offline_jax.evaluation.scores import has_references, normalised_score
from offline_jax.training import metrics_file, run_folder, run_record

UNREPORTED_KEYS = {"seed", "num_seeds", "log_every", "eval_every", "group_gigabytes", *FREE_KEYS} - {"steps"}
TASK_KEYS = ("dataset", "env")


class Trace(NamedTuple):
    """One member's record."""

    folder: Path
    member: sweep.Member
    settings: dict[str, Any]  # its algorithm and dataset, its swept keys, and whatever else is not the default
    env: str
    dataset_return: float
    metrics: dict[str, np.ndarray]  # [its logged steps]
    summary: dict[str, Any]  # its entry in summary.json; empty until the run has finished

    @property
    def diverged(self) -> bool:
        return bool(np.isfinite(self.metrics["diverged_at"]).any())

    @property
    def last_evaluation(self) -> tuple[int, float] | None:
        """Its step and its mean return."""
        rows = np.flatnonzero(np.isfinite(self.metrics["return"]))
        return (int(self.metrics["step"][rows[-1]]), float(self.metrics["return"][rows[-1]])) if rows.size else None


@dataclasses.dataclass(frozen=True)
class Cell:
    settings: dict[str, Any]  # only those that differ between the cells
    traces: list[Trace]

    @property
    def label(self) -> str:
        return sweep.describe(self.settings)

    @property
    def sound(self) -> list[Trace]:
        return [trace for trace in self.traces if not trace.diverged]

    @property
    def returns(self) -> np.ndarray:
        """Of each sound member's last evaluation."""
        return np.array([last[1] for trace in self.sound if (last := trace.last_evaluation)])

    @property
    def is_normalised(self) -> bool:
        return has_references(self.traces[0].env)

    def score(self, returns: Any) -> Any:
        """Normalised where there are references, and else unchanged."""
        return normalised_score(self.traces[0].env, returns) if self.is_normalised else returns


def read_runs(folders: Sequence[str | os.PathLike]) -> list[Cell]:
    unique = {Path(folder).expanduser().resolve(): Path(folder).expanduser() for folder in folders}
    if not unique:
        raise InputError("Give at least one run folder.")
    traces = [trace for folder in unique.values() for trace in _traces(folder)]
    cells = _cells(traces)
    if any(len({trace.member.seed for trace in cell.traces}) < len(cell.traces) for cell in cells):
        # A seed that two folders repeat is no second sample.
        cells = _cells([trace._replace(settings={"run": str(trace.folder)} | trace.settings) for trace in traces])
    return cells


def by_task(cells: Sequence[Cell]) -> dict[str, list[Cell]]:
    """Cells whose returns can be compared, under a name for their data."""
    tasks: dict[str, list[Cell]] = {}
    for cell in cells:
        first = cell.traces[0]
        tasks.setdefault(" in ".join(filter(None, (first.settings["dataset"], first.env))), []).append(cell)
    return tasks


def method(cell: Cell) -> dict[str, Any]:
    """A cell's settings, apart from its task."""
    return {key: value for key, value in cell.settings.items() if key not in TASK_KEYS}


def _traces(folder: Path) -> Iterator[Trace]:
    record = run_record.read_record(folder)
    members = sweep.members(run_record.stored_request(record))
    metrics = metrics_file.read(folder / run_folder.METRICS, len(members))
    is_finished = (folder / run_folder.SUMMARY).exists()
    summaries = storage.read_json(folder / run_folder.SUMMARY)["members"] if is_finished else [{}] * len(members)
    for member, about, summary in zip(members, record["about"]["members"], summaries, strict=True):
        run, logged = member.plan.run, np.isfinite(metrics["member"][:, member.number])
        env = about["env"]["id"] if about["env"] else ""
        settings = {"algorithm": run.algorithm, "dataset": run.dataset or f"arrays {record['dataset_fingerprint'][:6]}"}
        settings |= {"preset": run.preset}
        settings |= {key: value for key, value in changes(member.plan).items() if key not in settings}
        settings = {key: value for key, value in settings.items() if key not in UNREPORTED_KEYS}
        own = {name: column[logged, member.number] for name, column in metrics.items()}
        yield Trace(folder, member, settings | member.settings, env, about["dataset_return"], own, summary)


def _cells(traces: Sequence[Trace]) -> list[Cell]:
    from_defaults = [trace.member.plan.by_key() | trace.settings for trace in traces]
    keys = dict.fromkeys(key for trace in traces for key in trace.settings)
    varying = [key for key in keys if len({values[key] for values in from_defaults if key in values}) > 1]
    cells: dict[tuple[Any, ...], Cell] = {}
    for trace, values in zip(traces, from_defaults, strict=True):
        settings = {key: values[key] for key in varying if key in values}
        cells.setdefault(tuple(settings.items()), Cell(settings, [])).traces.append(trace)
    return list(cells.values())
