"""Turns `--config=FILE_OR_ALGORITHM --config.KEY=VALUE ...` into a config."""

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
from offline_jax.config import RunSettings, changes, default_config, flattened, make_plan, with_algorithm
from offline_jax.console import say
from offline_jax.data.options import DataOptions
from offline_jax.errors import InputError, first_line
from offline_jax.sweep import read_sweep

PARSERS: dict[type, Any] = {
    int: flags.IntegerParser(),
    float: flags.FloatParser(),
    str: flags.ArgumentParser(),
    tuple: TupleParser(),
}


def config_from_flags(name: str, overrides: list[str]) -> ConfigDict:
    base = default_config(name) if is_algorithm(name) else _run_file(Path(name).expanduser())
    make_plan(base)
    # The algorithm decides which other keys exist, so it is read first.
    peek = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    peek.add_argument("--config.algorithm", dest="algorithm", default=base.get("algorithm", RunSettings.algorithm))
    config = _with_algorithm(base, peek.parse_known_args(overrides)[0].algorithm)
    config.update_from_flattened_dict(_parse(overrides, flattened(default_config(config.algorithm))))
    return config


def data_options_from_flags(overrides: list[str]) -> dict[str, Any]:
    """`--KEY=VALUE` for each of a config's `data.*` keys."""
    return _parse(overrides, settings.values(DataOptions()), prefix="")


def _run_file(path: Path) -> ConfigDict:
    if not path.is_file():
        raise InputError(f"--config={path} is neither a file nor an algorithm ({', '.join(ALGORITHMS)}).")
    try:
        return ConfigDict(runpy.run_path(str(path))["get_config"]())
    except Exception as error:  # the user's own code
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        where = f"{path}, line {lines[-1]}" if lines else f"{path} must define get_config(), returning a config"
        raise InputError(f"{where}: {first_line(error)}") from error


def _with_algorithm(base: ConfigDict, algorithm: str) -> ConfigDict:
    config = with_algorithm(base, algorithm)
    config.sweep = tuple(read_sweep(base).items())
    if dropped := changes(base).keys() - flattened(config).keys():
        say(f"{algorithm} has no {', '.join(sorted(dropped))}, so the config file's value is left out.")
    return config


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
