"""What the studies share: one command line, and one file of results that all of them reuse.

A study runs what the file lacks, and then writes its tables. Stop it at any time. Several copies, one
per core or device, share the work.
"""

import argparse
import contextlib
import csv
import dataclasses
import hashlib
import json
import re
import shutil
import time
from collections.abc import Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import filelock
import numpy as np

import offline_jax
from offline_jax import backend, sweep
from offline_jax.config import FREE_KEYS, changes, defining_settings, preset_settings
from offline_jax.errors import DivergenceError
from offline_jax.evaluation.scores import has_references, normalised_score
from offline_jax.reporting.runs import read_runs
from offline_jax.training import metrics_file

RESULTS = Path(__file__).parents[1] / "docs" / "results"
CURVES = ("return", "value_estimate", "monte_carlo_value", "q")
DATA_SUFFIXES = (".hdf5", ".h5", ".npz")
Config = dict[str, Any]
# The papers' losses on scaled data. Values are free to diverge, for that is one of the findings.
SCALED_PAPER: Config = {
    "preset": "paper",
    "scaling.observations": True,
    "scaling.rewards": True,
    "agent.action_margin": 0.8,
    "agent.value_range": "ignore",
}
Label = TypeVar("Label", bound=Hashable)


class Outcome(NamedTuple):
    """One seed's run. The curves have a value for each evaluation."""

    env: str
    dataset_return: float
    seconds: float  # from loading to the last file; on a CPU, summed over cores
    diverged: bool
    returns: np.ndarray
    value_estimates: np.ndarray
    monte_carlo_values: np.ndarray
    q: np.ndarray  # for each row of the log

    @property
    def last_return(self) -> float:
        return self.returns[-1] if len(self.returns) else np.nan

    @property
    def score(self) -> float:
        """Of the last evaluation; normalised where there are references."""
        return normalised_score(self.env, self.last_return) if has_references(self.env) else self.last_return


@dataclasses.dataclass(frozen=True)
class Study:
    command: str  # after `python -m experiments.`
    full: bool = False
    report_only: bool = False
    workdir: Path = Path("runs/studies")
    results: Path = RESULTS

    @staticmethod
    def parser(description: str | None, has_sizes: bool = True) -> argparse.ArgumentParser:
        parser = argparse.ArgumentParser(description=description)
        parser.set_defaults(full=False)
        if has_sizes:
            parser.add_argument("--full", action="store_true", help="the papers' size, for an accelerator")
        parser.add_argument("--report-only", action="store_true", help="train nothing")
        parser.add_argument("--workdir", type=Path, default=Study.workdir, help="for the unfinished runs")
        parser.add_argument("--results", type=Path, default=RESULTS, help="the folder for runs.csv and the tables")
        return parser

    @classmethod
    def from_arguments(cls, command: str, args: argparse.Namespace) -> "Study":
        return cls(command + " --full" * args.full, args.full, args.report_only, args.workdir, args.results)

    @property
    def picture(self) -> Path:
        return self.results / ("-".join(re.findall(r"[a-z]\w+", self.command)) + ".png")

    def run(self, configs: Mapping[Label, Config]) -> dict[Label, list[Outcome]]:
        """Trains what the file of results lacks, and returns `outcomes`."""
        for config in [] if self.report_only else configs.values():
            self.finish(config)
        return self.outcomes(configs)

    def has(self, config: Config) -> bool:
        return self._stored().keys() >= set(keys(config))

    def outcomes(self, configs: Mapping[Label, Config]) -> dict[Label, list[Outcome]]:
        """Returns each config's members, or none if it has not finished."""
        stored = self._stored()
        return {label: [stored[key] for key in keys(config) if key in stored] for label, config in configs.items()}

    def method(self, size: Config, unit: str = "Normalised score") -> str:
        sizes = sweep.describe({key: value for key, value in size.items() if key not in ("steps", "num_seeds")})
        return (
            f"Written by `python -m experiments.{self.command}`. {unit} of the last evaluation, after "
            f"{size['steps']:,} updates: the mean ± the standard deviation over {size['num_seeds']} seeds."
        ) + f" Sizes: {sizes}." * bool(sizes)

    def write(self, title: str, *parts: str) -> None:
        text = "\n\n".join([f"# {title}", *parts]) + "\n"
        self.results.mkdir(parents=True, exist_ok=True)
        self.picture.with_suffix(".md").write_text(text, encoding="utf-8")
        print(text)

    def _stored(self) -> dict[str, Outcome]:
        path = self.results / "runs.csv"
        lines = path.read_text(encoding="utf-8").splitlines() if path.exists() else []
        return {
            row["key"]: Outcome(
                row["env"],
                float(row["dataset_return"]),
                float(row["seconds"]),
                bool(row["diverged_at"]),
                *(np.array(row[name].split(), float) for name in CURVES),
            )
            for row in csv.DictReader(lines)
        }

    def finish(self, config: Config) -> None:
        """Trains, unless the result is there or another copy is at it."""
        folder = self.workdir / _digest(keys(config))
        try:
            claim = filelock.FileLock(f"{folder}.lock", timeout=0).acquire()
        except filelock.Timeout:
            return
        with claim:
            if self.has(config):
                return
            offline_jax.load_dataset(config["dataset"])  # collecting or downloading it is no part of the run's time
            clock = time.process_time if backend.is_cpu() else time.perf_counter
            started, is_continued = clock(), folder.exists()
            with contextlib.suppress(DivergenceError):  # a result like any other
                offline_jax.train(config, workdir=folder)
            rows = _rows(folder, np.nan if is_continued else clock() - started)
            with filelock.FileLock(self.workdir / "results.lock"):
                self.results.mkdir(parents=True, exist_ok=True)
                new = [row for row in rows if row["key"] not in self._stored()]
                metrics_file.append(self.results / "runs.csv", list(rows[0]), new)
            shutil.rmtree(folder)


def merged(*layers: Config) -> Config:
    """A config from layers of dotted keys. The `agent.*` keys that its algorithm lacks are left out."""
    values = {key: value for layer in layers for key, value in layer.items()}
    known = preset_settings(values["algorithm"])
    return {key: value for key, value in values.items() if key in known or "agent." not in key}


def keys(config: Config) -> list[str]:
    return [_key(member) for member in sweep.members(config)]


def spread(values: Iterable[float], digits: int = 1) -> str:
    """The mean and the standard deviation over seeds."""
    numbers = np.array(list(values))
    if not numbers.size:
        return "not run"
    return f"{numbers.mean():z.{digits}f}" + f" ± {numbers.std(ddof=numbers.size > 1):.{digits}f}" * (numbers.size > 1)


def scores(outcomes: Sequence[Outcome], digits: int = 1) -> str:
    lost = sum(outcome.diverged for outcome in outcomes)
    return spread((outcome.score for outcome in outcomes), digits) + f" ({lost} diverged)" * (lost > 0)


def _key(member: sweep.Member) -> str:
    """Changes with any value, a preset's too, so that a result of other settings is never reported."""
    values = defining_settings(member.plan) | {"seed": member.seed, "num_seeds": 1, "dataset": _dataset_name(member)}
    return _digest({key: value for key, value in values.items() if key == "steps" or key not in FREE_KEYS})


def _dataset_name(member: sweep.Member) -> str:
    """A file is known by its name, so that results hold wherever its folder is."""
    path = Path(member.plan.run.dataset)
    return path.name if path.suffix in DATA_SUFFIXES else member.plan.run.dataset


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


def _rows(folder: Path, seconds: float) -> list[dict[str, Any]]:
    traces = [trace for cell in read_runs([folder]) for trace in cell.traces]
    rows = []
    for trace in traces:
        curves = {name: trace.metrics.get(name, np.zeros(0)) for name in CURVES}
        plan = trace.member.plan
        settings = {"preset": plan.preset_name} | changes(plan) | {"dataset": _dataset_name(trace.member)}
        row = {
            "key": _key(trace.member),
            "seed": trace.member.seed,
            "env": trace.env,
            "dataset_return": f"{trace.dataset_return:.5g}",
            "seconds": f"{seconds / len(traces):.1f}",
            "diverged_at": int(np.nanmax(trace.metrics["diverged_at"])) if trace.diverged else "",
            **{name: " ".join(f"{value:.5g}" for value in curve[np.isfinite(curve)]) for name, curve in curves.items()},
            "settings": sweep.describe({key: value for key, value in settings.items() if "seed" not in key}),
        }
        rows.append(row)
    return rows
