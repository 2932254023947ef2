"""The folder that holds one run. Only the leading process touches it."""

import contextlib
import dataclasses
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import filelock

from offline_jax import storage
from offline_jax.deployment.policy import Policy, policy_path
from offline_jax.errors import InputError
from offline_jax.training import checkpoints, metrics_file, processes
from offline_jax.training.run_record import CONFIG, first_difference, read_record

METRICS, CURVES, SUMMARY = "metrics.csv", "curves.png", "summary.json"
CHECKPOINTS, TENSORBOARD = "checkpoints", "tensorboard"
OUTPUTS = (METRICS, CURVES, SUMMARY, CHECKPOINTS, "policies", "sampling.png")
ANOTHER_FOLDER = "Choose another folder, or delete this one."


@dataclasses.dataclass(frozen=True)
class GroupFiles:
    """One group's part of the folder."""

    folder: Path
    number: int
    members: Sequence[int]
    columns: Sequence[str]  # of metrics.csv, which all groups share

    @property
    def checkpoint_folder(self) -> Path:
        return self.folder / CHECKPOINTS / f"group_{self.number}"

    @property
    def outcome(self) -> Path:
        """Its share of summary.json, kept so that a continued sweep skips its finished groups."""
        return self.checkpoint_folder / "outcome.json"

    def read_outcome(self, steps: int) -> dict[str, Any] | None:
        outcome = storage.read_json(self.outcome) if self.outcome.exists() else {}
        return outcome if outcome.pop("ended_for", None) == steps else None

    def save_outcome(self, steps: int, outcome: Mapping[str, Any]) -> None:
        storage.write_json(self.outcome, {"ended_for": steps, **outcome})

    def load_checkpoint(self) -> tuple[checkpoints.Arrays, dict[str, Any]] | None:
        return checkpoints.load_latest(self.checkpoint_folder)

    def save_checkpoint(self, step: int, arrays: checkpoints.Arrays, progress: Mapping[str, Any]) -> None:
        metrics_file.flush_to_disk(self.folder / METRICS)  # no checkpoint may be ahead of the rows
        checkpoints.save(self.checkpoint_folder, step, arrays, progress)

    def save_policy(self, member: int, policy: Policy) -> None:
        if processes.is_leader():
            policy.save(policy_path(self.folder, member))

    def log(self, rows: Sequence[Mapping[str, Any]]) -> None:
        if processes.is_leader():
            metrics_file.append(self.folder / METRICS, self.columns, rows)

    def rewind(self, step: int) -> None:
        if processes.is_leader():
            metrics_file.rewind(self.folder / METRICS, self.columns, set(self.members), step)


@contextlib.contextmanager
def claim(folder: Path, record: Mapping[str, Any]) -> Iterator[None]:
    """Holds the folder for the run whose config.json is `record`. Refuses one with anything else to lose."""
    with contextlib.ExitStack() as stack:
        try:
            _check_owner(folder, record)  # before the lock too, so that a refusal leaves no trace
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(filelock.FileLock(folder / ".lock", timeout=0))
        except filelock.Timeout:
            raise InputError(f"Another process is training in {folder}. Wait, or choose another folder.") from None
        except OSError as error:
            raise InputError(f"Cannot use {folder} as the run folder: {error.strerror}.") from error
        _check_owner(folder, record)
        yield


def start(folder: Path, record: Mapping[str, Any], groups: Sequence[GroupFiles]) -> dict[str, Any] | None:
    """Returns the summary if this very run has finished. Otherwise readies the folder for training."""
    is_finished = (folder / SUMMARY).exists()
    if (folder / CONFIG).exists() and "steps" not in dict(record["sweep"]):
        steps, before = record["steps"], storage.read_json(folder / CONFIG)["steps"]
        reached = [checkpoints.latest_step(group.checkpoint_folder) for group in groups]
        if steps != before and is_finished and None in reached:
            raise InputError(f"{folder} holds a run of {before:,} steps without checkpoints. {ANOTHER_FOLDER}")
        if steps != before and steps <= (furthest := max(step or 0 for step in reached)):
            raise InputError(f"{folder} holds a run that has made {furthest:,} steps. Ask for more, or choose another.")
        is_finished &= steps == before
    if is_finished:
        return storage.read_json(folder / SUMMARY)
    (folder / SUMMARY).unlink(missing_ok=True)
    storage.write_json(folder / CONFIG, record)
    for parent in (folder, folder / "policies", *(group.checkpoint_folder for group in groups)):
        for leftover in parent.glob(storage.SCRATCH_PREFIX + "*"):
            shutil.rmtree(leftover)
    return None


def _check_owner(folder: Path, record: Mapping[str, Any]) -> None:
    if not (folder / CONFIG).exists():
        if taken := [name for name in OUTPUTS if (folder / name).exists()]:
            raise InputError(f"{folder} holds {taken[0]}, which this run would overwrite. {ANOTHER_FOLDER}")
        return
    if difference := first_difference(read_record(folder), record):
        raise InputError(f"{folder} holds another run: {difference}. {ANOTHER_FOLDER}")
