"""One pure module per algorithm. See `common.Algorithm` for what each provides."""

import importlib
import importlib.metadata
from typing import Any

from offline_jax.algorithms.common import Algorithm
from offline_jax.errors import InputError

BUILT_IN = ("bcq", "cql", "rc_cql", "td3_bc", "iql", "rebrac", "bc", "vae_bc", "ddpg", "dqn", "ensemble")
WITH_DISCRETE_FORM = ("bcq", "cql", "rc_cql", "bc", "dqn")
REQUIRED = ("Hyper", "BATCH_SIZE", "SAMPLER", "METRICS", "NEEDS", "init", "update", "policy_params", "act")
ENTRY_POINTS = "offline_jax.algorithms"

ALGORITHMS: dict[str, Any] = {name: importlib.import_module(f"{__name__}.{name}") for name in BUILT_IN}
# Each shares its namesake's settings, for a config is written before the data is seen.
DISCRETE: dict[str, Any] = {name: importlib.import_module(f"{__name__}.discrete_{name}") for name in WITH_DISCRETE_FORM}


def register_algorithm(name: str, algorithm: Any) -> None:
    """Makes `name` an `algorithm` of configs in this process. `algorithm` is a module, or a class used as one."""
    if name in BUILT_IN:
        raise InputError(f"{name!r} is built in. Choose another name.")
    if missing := [part for part in REQUIRED if not hasattr(algorithm, part)]:
        raise InputError(f"The algorithm {name!r} lacks {', '.join(missing)}.")
    ALGORITHMS[name] = algorithm


def is_algorithm(name: Any) -> bool:
    """Loads it, if an installed package offers it."""
    if isinstance(name, str) and name not in ALGORITHMS:
        for entry_point in importlib.metadata.entry_points(group=ENTRY_POINTS, name=name):
            register_algorithm(name, entry_point.load())
    return isinstance(name, str) and name in ALGORITHMS


def get_algorithm(name: str, is_discrete: bool = False) -> Algorithm:
    if not is_algorithm(name):
        raise InputError(f"Unknown algorithm {name!r}. Choose one of {', '.join(ALGORITHMS)}, or register your own.")
    if is_discrete and name not in DISCRETE:
        raise InputError(
            f"{name} needs continuous actions, and these are discrete. Choose one of {', '.join(DISCRETE)} or, "
            "if the actions are amounts, set data.action_type=continuous."
        )
    return (DISCRETE if is_discrete else ALGORITHMS)[name]
