"""Turns `--config=NAME --config.KEY=VALUE ...` into a config."""

import argparse
import runpy
import traceback
from pathlib import Path
from typing import Any

from absl import flags
from ml_collections import ConfigDict
from ml_collections.config_flags.tuple_parser import TupleParser

from offline_jax import settings
from offline_jax.algorithms import ALGORITHMS, is_algorithm
from offline_jax.config import Request, make_plan, preset_settings, read_config, to_config
from offline_jax.console import say
from offline_jax.data.options import DataOptions
from offline_jax.errors import InputError, first_line
from offline_jax.sweep import read_sweep
from offline_jax.training import processes, run_record

PARSERS: dict[type, Any] = {
    int: flags.IntegerParser(),
    float: flags.FloatParser(),
    str: flags.ArgumentParser(),
    tuple: TupleParser(),
}


def config_from_flags(name: str, overrides: list[str]) -> ConfigDict:
    """`name` is an algorithm, `ALGORITHM:PRESET`, a config file or a run folder."""
    base = _read_named(name)
    plan = make_plan(base)
    # The algorithm decides which other keys exist, so it is read first.
    peek = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    peek.add_argument("--config.algorithm", dest="algorithm", default=plan.run.algorithm)
    algorithm = peek.parse_known_args(overrides)[0].algorithm
    known = preset_settings(algorithm)
    if dropped := base.given.keys() - known.keys():
        say(f"{algorithm} has no {', '.join(sorted(dropped))}, so the value from {name} is left out.")
    given = {key: value for key, value in base.given.items() if key in known}
    given |= _parse(overrides, known | {"sweep": ()})
    sweep = given.pop("sweep", tuple(read_sweep(base).items()))
    return to_config(Request(given, sweep, base.stored_presets))


def names_run_folder(name: str) -> bool:
    return not is_algorithm(name) and Path(name).expanduser().is_dir()


def data_options_from_flags(overrides: list[str]) -> dict[str, Any]:
    """`--KEY=VALUE` for each of a config's `data.*` keys."""
    return _parse(overrides, settings.values(DataOptions()), prefix="")


def _read_named(name: str) -> Request:
    algorithm, _, preset = name.partition(":")
    if is_algorithm(algorithm):
        return Request({"algorithm": algorithm, "preset": preset or "default"})
    path = Path(name).expanduser()
    record = processes.by_leader(lambda: run_record.read_record(path) if path.is_dir() else None)
    return run_record.stored_request(record) if record else read_config(_run_file(path))


def _run_file(path: Path) -> ConfigDict:
    if not path.is_file():
        raise InputError(f"--config={path} is no config file, run folder or algorithm ({', '.join(ALGORITHMS)}).")
    try:
        return runpy.run_path(str(path))["get_config"]()
    except Exception as error:  # the user's own code
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        where = f"{path}, line {lines[-1]}" if lines else f"{path} must define get_config(), returning a config"
        raise InputError(f"{where}: {first_line(error)}") from error


def _parse(overrides: list[str], current: dict[str, Any], prefix: str = "config.") -> dict[str, Any]:
    parsed = flags.FlagValues()
    for key, value in current.items():
        if isinstance(value, bool):
            flags.DEFINE_boolean(prefix + key, None, key, parsed)
        else:
            flags.DEFINE(PARSERS[type(value)], prefix + key, None, key, parsed)
    try:
        _, *strays = parsed(["offline-jax", *overrides])
    except flags.UnrecognizedFlagError as error:
        if not error.flagname.startswith(prefix):
            raise InputError(f"Unknown flag --{error.flagname}. Keys are set as --{prefix}KEY=VALUE.") from None
        raise settings.unknown_key(error.flagname.removeprefix(prefix), list(current)) from None
    except (flags.Error, SyntaxError, ValueError) as error:
        raise InputError(f"Cannot read {first_line(error)}") from None
    if strays:
        raise InputError(f"Unexpected argument {strays[0]!r}. Keys are set as --{prefix}KEY=VALUE.")
    return {key: parsed[prefix + key].value for key in current if parsed[prefix + key].present}
