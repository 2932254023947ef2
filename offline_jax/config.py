"""A run's config: its keys, their defaults, and their checks."""

import dataclasses
from collections.abc import Mapping
from typing import Any, TypeAlias

from flax.traverse_util import flatten_dict, unflatten_dict
from ml_collections import ConfigDict

from offline_jax import backend, settings
from offline_jax.algorithms import get_algorithm
from offline_jax.algorithms.common import Hyper
from offline_jax.data.lookahead import MOST_STEPS
from offline_jax.data.options import DataOptions
from offline_jax.data.samplers import SamplerSettings
from offline_jax.errors import InputError
from offline_jax.settings import static

Config: TypeAlias = ConfigDict | Mapping[str, Any]
# A run may continue with other values of these, for they leave its past as it is.
FREE_KEYS = ("steps", "checkpoint_seconds", "members_per_device", "tensorboard")


@dataclasses.dataclass(frozen=True)
class RunSettings:
    algorithm: str = static("bcq")
    dataset: str = static("builtin/hopper/imperfect-v0")  # any string that `load_dataset` takes
    env: str = static("")  # the Gymnasium id to evaluate in; empty means the dataset's own, if it is here
    steps: int = static(50_000, low=1, high=2**31 - 1)  # updates per member
    batch_size: int = static(256, low=1)  # each algorithm brings its own default
    n_step: int = static(1, low=1, high=MOST_STEPS)  # a backup sums so many logged rewards
    seed: int = static(0, high=2**31 - 1)
    num_seeds: int = static(1, low=1)  # members, with the seeds `seed`, `seed + 1`, ...
    eval_every: int = static(5_000, low=1)  # the last step is evaluated too
    eval_episodes: int = static(10)  # 0 means no rollouts
    eval_max_steps: int = static(0)  # an episode's time limit; 0 means the environment's own, or else 1,000
    value_episodes: int = static(0)  # further ones, which set the critic's estimates beside Monte Carlo values
    log_every: int = static(200, low=1)  # the most updates in a row of metrics.csv
    precision: str = static("auto", choices=("auto", "float32", "bfloat16"))  # of hidden layers' products
    checkpoint_seconds: float = static(300.0)  # the longest time between checkpoints; each evaluation saves one too
    members_per_device: int = static(0)  # under one `vmap`; 0 means one on a CPU, and elsewhere as many as fit
    group_gigabytes: float = static(2.0)  # a group whose training states take more is split
    tensorboard: bool = static(False)  # write event files too


@dataclasses.dataclass(frozen=True)
class ScalingSettings:
    observations: bool = static(True)  # standardise each column
    rewards: bool = static(True)  # multiply by one positive factor


@dataclasses.dataclass(frozen=True)
class EstimateSettings:
    """Fitted Q evaluation, after training."""

    when: str = static("auto", choices=("auto", "always", "never"))  # auto: if there is no environment
    discount: float = static(0.99, high=1)  # apart from the agent's, so that all members are judged alike
    steps: int = static(10_000, low=1)
    rows: int = static(50_000, low=1)  # the most that it learns from; each policy must act on them all
    critics: int = static(3, low=2)  # for each policy; they give the spread


@dataclasses.dataclass(frozen=True)
class Plan:
    """A config that has passed its checks, without its sweep."""

    run: RunSettings
    data: DataOptions
    scaling: ScalingSettings
    sampler: SamplerSettings
    agent: Hyper
    estimate: EstimateSettings

    @property
    def seeds(self) -> range:
        return range(self.run.seed, self.run.seed + self.run.num_seeds)

    def to_dict(self) -> dict[str, Any]:
        return settings.values(self.run) | {name: settings.values(getattr(self, name)) for name in SECTIONS}


SECTIONS = ("data", "scaling", "sampler", "agent", "estimate")


def default_config(algorithm: str = "bcq") -> ConfigDict:
    """Every key with its default. `train` refuses any other key."""
    # Resolving "auto" would start JAX's back end, which must wait for `jax.distributed.initialize`.
    return ConfigDict(
        make_plan({"algorithm": algorithm, "precision": "float32"}).to_dict() | {"precision": "auto", "sweep": ()}
    )


def as_dict(config: Config) -> dict[str, Any]:
    if not isinstance(config, ConfigDict | Mapping):
        raise InputError(f"A config must be a ConfigDict or a dict, not {config!r}. Start from default_config().")
    return config.to_dict() if isinstance(config, ConfigDict) else dict(config)


def flattened(config: Config) -> dict[str, Any]:
    """Its values by dotted key."""
    values = as_dict(config)
    sections = {name: as_dict(values[name]) for name in SECTIONS if name in values}
    return flatten_dict(values | sections | {"sweep": None}, sep=".") | {"sweep": values.get("sweep", ())}


def changes(config: Config) -> dict[str, Any]:
    """What differs from its own algorithm's defaults, by dotted key. The sweep is left out."""
    plan = make_plan(config)
    defaults = flattened(default_config(plan.run.algorithm))
    return {key: value for key, value in flattened(plan.to_dict()).items() if value != defaults[key]}


def with_algorithm(config: Config, algorithm: str) -> ConfigDict:
    """The algorithm's defaults, with those of the config's changes that apply to it, and no sweep."""
    known = flattened(default_config(algorithm))
    kept = {key: value for key, value in changes(config).items() if key in known}
    return ConfigDict(unflatten_dict(known | kept, sep="."))


def make_plan(config: Config) -> Plan:
    """Checks a config, and fills in the keys that it leaves out."""
    values = as_dict(config)
    values.pop("sweep", None)
    sections = {name: values.pop(name, {}) for name in SECTIONS}
    for name, section in sections.items():
        if not isinstance(section, ConfigDict | Mapping):
            raise InputError(f"Config key {name!r} must hold settings ({name}.KEY), not {section!r}.")
    name = values.get("algorithm", RunSettings.algorithm)
    algorithm = get_algorithm(name)
    run = settings.build(RunSettings, {"batch_size": algorithm.BATCH_SIZE} | values)
    try:
        agent = settings.build(algorithm.Hyper, sections["agent"], "agent.")
    except InputError as error:
        raise InputError(f"{error} For {name}'s keys, start from default_config({name!r}).") from None
    return Plan(
        run,
        DataOptions.from_arguments(sections["data"]),
        settings.build(ScalingSettings, sections["scaling"], "scaling."),
        settings.build(SamplerSettings, {"name": algorithm.SAMPLER, **sections["sampler"]}, "sampler."),
        agent.replace(
            bfloat16=backend.gains_from_bfloat16() if run.precision == "auto" else run.precision == "bfloat16"
        ),
        settings.build(EstimateSettings, sections["estimate"], "estimate."),
    )
