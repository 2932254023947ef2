"""Turns a config into its members, and those into groups that can share a compiled program."""

import dataclasses
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from ml_collections import ConfigDict

from offline_jax import settings
from offline_jax.config import Config, Plan, make_plan, preset_settings, read_config
from offline_jax.errors import InputError

MAX_MEMBERS = 10_000
EXAMPLE = '(("agent.penalty_weight", (1, 5, 10)),)'
Sweep = dict[str, list[Any]]


class Member(NamedTuple):
    number: int
    seed: int
    settings: dict[str, Any]  # its value of each swept key
    plan: Plan


def read_sweep(config: Config) -> Sweep:
    """Each swept key's values."""
    pairs = read_config(config).sweep
    if isinstance(pairs, Mapping | ConfigDict):
        pairs = list(pairs.items())
    if _is_list(pairs) and pairs and isinstance(pairs[0], str):
        pairs = [pairs]  # the comma after a lone pair is easily forgotten
    if not (_is_list(pairs) and all(map(_is_pair, pairs))):
        raise InputError(f"Config key 'sweep' must hold pairs of a key and its values, as in {EXAMPLE}.")
    sweep = dict(pairs)
    if len(sweep) < len(pairs):
        raise InputError("The sweep lists a key twice. Give all of its values together.")
    if fixed := sweep.keys() & {"sweep", "num_seeds"}:
        raise InputError(f"{fixed.pop()!r} cannot be swept.")
    size = math.prod(map(len, sweep.values())) * make_plan(config).run.num_seeds
    if size > MAX_MEMBERS:
        raise InputError(f"This run has {size:,} members, and the most is {MAX_MEMBERS:,}.")
    return {key: [_plain(value) for value in values] for key, values in sweep.items()}


def members(config: Config) -> list[Member]:
    """Every combination, with the last key changing fastest, and within each the seeds."""
    request, sweep = read_config(config), read_sweep(config)
    algorithms = sweep.get("algorithm", [make_plan(request).run.algorithm])
    keys_of = {name: preset_settings(name).keys() for name in algorithms}
    known = list({key: None for keys in keys_of.values() for key in keys})
    if unknown := [key for key in sweep if key not in known]:
        raise InputError(f"In the sweep: {settings.unknown_key(unknown[0], known)}")

    found: dict[tuple[Plan, int], Member] = {}
    for values in itertools.product(*sweep.values()):
        chosen = dict(zip(sweep, values, strict=True))
        # Where algorithms are swept, each takes only the keys that it has.
        keys = keys_of[chosen.get("algorithm", algorithms[0])]
        given = {key: value for key, value in (request.given | chosen).items() if key in keys}
        plan = make_plan(request._replace(given=given))
        checked = plan.by_key()
        own = {key: checked[key] for key in chosen if key in keys and key != "seed"}
        for seed in plan.seeds:
            found.setdefault((_without_seed(plan), seed), Member(len(found), seed, own, plan))
    return list(found.values())


def groups(all_members: Sequence[Member]) -> list[list[Member]]:
    """Members that differ only in their seed and in traced settings."""
    found: dict[Plan, list[Member]] = {}
    for member in all_members:
        static_part = dataclasses.replace(member.plan, agent=jax.tree.map(lambda _: 0.0, member.plan.agent))
        found.setdefault(_without_seed(static_part), []).append(member)
    return list(found.values())


def describe(swept: Mapping[str, Any]) -> str:
    return ", ".join(f"{key.removeprefix('agent.')}={show(value)}" for key, value in swept.items())


def show(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else str(tuple(value) if isinstance(value, list) else value)


def _without_seed(plan: Plan) -> Plan:
    return dataclasses.replace(plan, run=dataclasses.replace(plan.run, seed=0))


def _is_list(value: Any) -> bool:
    return isinstance(value, tuple | list | range) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _is_pair(pair: Any) -> bool:
    return _is_list(pair) and len(pair) == 2 and isinstance(pair[0], str) and _is_list(pair[1]) and len(pair[1]) > 0


def _plain(value: Any) -> Any:
    if _is_list(value):
        return tuple(map(_plain, value))
    return value.item() if isinstance(value, np.generic) else value
