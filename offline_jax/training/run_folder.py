"""The folder that holds one run."""

import contextlib
import csv
import importlib.metadata
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import filelock
import jax
import numpy as np
from flax.traverse_util import flatten_dict

import offline_jax
from offline_jax import storage
from offline_jax.errors import InputError

CONFIG, METRICS, CURVES, SUMMARY = "config.json", "metrics.csv", "curves.png", "summary.json"
SAMPLING = "sampling.png"
LIBRARIES = ("jax", "jaxlib", "flax", "optax", "numpy", "gymnasium", "mujoco", "minari")


@contextlib.contextmanager
def claim(folder: Path, identity: Mapping[str, Any]) -> Iterator[None]:
    """Holds the folder for the run that `identity` describes. Refuses one with anything else to lose."""
    with contextlib.ExitStack() as stack:
        try:
            _check_owner(folder, identity)  # before the lock too, so that a refusal leaves no trace
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(filelock.FileLock(folder / ".lock", timeout=0))
        except filelock.Timeout:
            raise InputError(f"Another process is training in {folder}. Wait, or choose another folder.") from None
        except OSError as error:
            raise InputError(f"Cannot use {folder} as the run folder: {error.strerror}.") from error
        _check_owner(folder, identity)
        yield


def start(folder: Path, identity: Mapping[str, Any], facts: Mapping[str, Any]) -> None:
    """Writes config.json, and drops the metrics of an unfinished attempt at the same run."""
    versions = {name: importlib.metadata.version(name) for name in LIBRARIES}
    machine = {
        "device": jax.devices()[0].device_kind,
        "versions": {"offline_jax": offline_jax.__version__} | versions,
    }
    storage.write_json(folder / CONFIG, {**identity, "about": {**facts, **machine}})
    (folder / METRICS).unlink(missing_ok=True)


def append_rows(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    with path.open("a", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        if file.tell() == 0:
            writer.writeheader()
        writer.writerows(rows)


def read_metrics(folder: Path) -> dict[str, np.ndarray]:
    """Each column of metrics.csv as [blocks, members], with NaN for an empty cell."""
    with (folder / METRICS).open(newline="", encoding="utf-8") as file:
        names, *rows = csv.reader(file)
    columns = dict(zip(names, np.array([[float(cell or "nan") for cell in row] for row in rows]).T, strict=True))
    return {name: column.reshape(-1, int(columns["member"].max()) + 1) for name, column in columns.items()}


def _check_owner(folder: Path, identity: Mapping[str, Any]) -> None:
    remedy = "Choose another folder, or delete this one."
    if not (folder / CONFIG).exists():
        if taken := [name for name in (METRICS, CURVES, SUMMARY, SAMPLING, "policies") if (folder / name).exists()]:
            raise InputError(f"{folder} holds {taken[0]}, which this run would overwrite. {remedy}")
        return
    stored = flatten_dict(storage.read_json(folder / CONFIG), sep=".")
    for key, value in flatten_dict(json.loads(json.dumps(identity)), sep=".").items():
        if stored.get(key) != value:
            raise InputError(f"{folder} holds another run: its {key} is {stored.get(key)!r}, not {value!r}. {remedy}")
