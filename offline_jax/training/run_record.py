"""A run's config.json: reading it in any format, and telling whether two of them describe the same run."""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from offline_jax import storage, sweep
from offline_jax.config import (
    FREE_KEYS,
    Plan,
    Request,
    defining_settings,
    preset_settings,
    read_config,
    to_config,
)
from offline_jax.errors import InputError

CONFIG = "config.json"
Record = Mapping[str, Any]
NOT_SETTINGS = ("about", "dataset_fingerprint", "given", "presets")


def read_record(folder: Path) -> dict[str, Any]:
    """Returns a folder's config.json in today's format."""
    if not (folder / CONFIG).exists():
        raise InputError(f"{folder} is no run folder: it has no {CONFIG}.")
    record = storage.read_json(folder / CONFIG)
    if not {"about", "dataset_fingerprint"} <= record.keys():
        raise InputError(f"{folder} is no run folder: offline_jax did not write its {CONFIG}.")
    return record if "presets" in record else _from_format_1(record)


def load_config(folder: str | os.PathLike) -> ConfigDict:
    """Returns the config that a run was made with. `train(config, workdir=folder)` continues that run."""
    return to_config(stored_request(read_record(Path(folder).expanduser())))


def stored_request(record: Record) -> Request:
    """Returns what the run's config asked for, with the presets that it began with."""
    values = _settings(record)
    return Request({key: values[key] for key in record["given"]}, record["sweep"], record["presets"])


def stored_presets(folder: Path) -> dict[str, Any]:
    """Returns the presets of the run in `folder`, or none if it holds no run."""
    return read_record(folder)["presets"] if (folder / CONFIG).exists() else {}


def first_difference(stored: Record, new: Record) -> str | None:
    """Says what makes `new` another run than `stored`, if anything does."""
    for before, now in zip(_identity(stored), _identity(new), strict=False):
        for key, value in now.items():
            if before.get(key) != value:
                return f"its {key} is {before.get(key)!r}, not {value!r}"
    return None


def default_folder(record: Record) -> Path:
    """Names a folder after the run's settings and its data."""
    plans = [_without_free_keys(defining_settings(plan)) for plan in _plans(record)]
    text = json.dumps([plans, record["sweep"], record["dataset_fingerprint"]], sort_keys=True)
    return Path("runs", f"{record['algorithm']}-{hashlib.sha256(text.encode()).hexdigest()[:8]}")


def _from_format_1(record: Record) -> dict[str, Any]:
    """Format 1 had no presets. Its runs began with the declared defaults, and what differed from them was given."""
    values, name = _settings(record), record["algorithm"]
    presets: dict[str, Any] = {f"{own}:default": {} for own in [name, *dict(record["sweep"]).get("algorithm", ())]}
    declared = _as_stored(preset_settings(name, request=Request({}, (), presets)))
    given = [key for key, value in values.items() if key == "algorithm" or value != declared.get(key)]
    return {**record, "preset": "default", "given": given, "presets": presets}


def _settings(record: Record) -> dict[str, Any]:
    values = read_config({key: value for key, value in record.items() if key not in NOT_SETTINGS}).given
    return values | {"precision": record["about"]["asked_precision"]}


def _plans(record: Record) -> list[Plan]:
    return list(dict.fromkeys(member.plan for member in sweep.members(stored_request(record))))


def _identity(record: Record) -> list[dict[str, Any]]:
    """The data is known by its fingerprint and not by its name, so its file may move."""
    whole = {key: record[key] for key in ("sweep", "dataset_fingerprint")}
    return _as_stored([whole, *(_without_free_keys(plan.by_key()) | {"dataset": None} for plan in _plans(record))])


def _without_free_keys(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if key not in FREE_KEYS}


def _as_stored(value: Any) -> Any:
    return json.loads(json.dumps(value))
