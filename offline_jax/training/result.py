"""A finished run, and its summary."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from offline_jax.deployment.policy import Policy, load_policy
from offline_jax.errors import InputError
from offline_jax.reporting.runs import read_runs
from offline_jax.reporting.tables import estimates_table, results_table
from offline_jax.training import metrics_file, run_folder


@dataclasses.dataclass(frozen=True)
class Result:
    workdir: Path
    summary: dict[str, Any]  # as in summary.json

    @property
    def returns(self) -> list[float | None]:
        """The last evaluation's mean return for each member; None if it diverged. Empty without an environment."""
        return self.summary["returns"]

    @property
    def metrics(self) -> dict[str, np.ndarray]:
        """Each column of metrics.csv, as [logged steps, members]."""
        return metrics_file.read(self.workdir / run_folder.METRICS, len(self.summary["members"]))

    @property
    def best_member(self) -> int:
        return best_member(self.summary)

    def policy(self, member: int = 0) -> Policy:
        return load_policy(self.workdir, member)

    def __str__(self) -> str:
        cells = read_runs([self.workdir])
        where = f"Policies, metrics and curves.png are in {os.fspath(self.workdir)}"
        return "\n\n".join(filter(None, [results_table(cells), estimates_table(cells), where]))


def best_member(summary: Mapping[str, Any]) -> int:
    """By the last evaluation's return or else by the estimated value, among those that did not diverge."""
    sound = [member for member in summary["members"] if not member["diverged_at"]]
    if summary["dataset_return"] is not None:  # values on different data do not compare
        for scores in ([m["return"] for m in sound], [m["estimate"] and m["estimate"]["value"] for m in sound]):
            if None not in scores:
                return sound[int(np.argmax(scores))]["member"]
    if len(sound) > 1:
        raise InputError("This run's members have no scores that compare, so choose one by its number.")
    return sound[0]["member"]


def summarise(outcomes: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Joins the groups' outcomes."""
    members = sorted((member for group in outcomes for member in group["members"]), key=lambda member: member["member"])
    timed_updates, timed_seconds, compile_seconds = (
        sum(group[key] for group in outcomes) for key in ("timed_updates", "timed_seconds", "compile_seconds")
    )

    def if_shared(key: str) -> Any:
        return outcomes[0][key] if all(group[key] == outcomes[0][key] for group in outcomes) else None

    return {
        "returns": [member["return"] for member in members] if any(m["episode_returns"] for m in members) else [],
        "dataset_return": if_shared("dataset_return"),
        "effective_sample_size": if_shared("effective_sample_size"),
        "updates_per_second": timed_updates / timed_seconds if timed_updates else None,
        "compile_seconds": compile_seconds,
        "members": members,
        "groups": [{**group, "members": [member["member"] for member in group["members"]]} for group in outcomes],
    }
