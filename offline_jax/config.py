"""A run's config: its keys, their defaults, and their checks."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

from flax.traverse_util import flatten_dict
from ml_collections import ConfigDict

from offline_jax import backend, settings
from offline_jax.algorithms import get_algorithm
from offline_jax.algorithms.common import Hyper
from offline_jax.algorithms.presets import PRESET_NAMES, preset_values
from offline_jax.data.lookahead import MOST_STEPS
from offline_jax.data.options import DataOptions
from offline_jax.data.samplers import SamplerSettings
from offline_jax.errors import InputError
from offline_jax.settings import static
from offline_jax.tracked_config import TrackedConfig


class Request(NamedTuple):
    """What a config asks for. A preset fills in every setting that is not given."""

    given: dict[str, Any]  # by dotted key
    sweep: Any = ()
    # A stored run's presets, by "ALGORITHM:PRESET", as they were when it began. They stand in for today's.
    stored_presets: Mapping[str, Mapping[str, Any]] = {}


Config: TypeAlias = ConfigDict | Mapping[str, Any] | Request
# A run may continue with other values of these, for they leave its past as it is.
FREE_KEYS = ("steps", "checkpoint_seconds", "members_per_device", "tensorboard")


@dataclasses.dataclass(frozen=True)
class RunSettings:
    algorithm: str = static("bcq")
    preset: str = static("default", choices=PRESET_NAMES)  # it fills in the settings that are not given
    dataset: str = static("builtin/hopper/imperfect-v0")  # any string that `load_dataset` takes
    env: str = static("")  # the Gymnasium id to evaluate in; empty means the dataset's own, if it is here
    steps: int = static(50_000, low=1, high=2**31 - 1)  # updates per member
    batch_size: int = static(256, low=1)  # each algorithm brings its own default
    n_step: int = static(1, high=MOST_STEPS)  # a backup sums so many logged rewards; 0 chooses by the actions' kind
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
    weighted: bool = static(False)  # measure the rows as the sampler draws them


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

    @property
    def preset_name(self) -> str:
        return f"{self.run.algorithm}:{self.run.preset}"

    def to_dict(self) -> dict[str, Any]:
        return settings.values(self.run) | {name: settings.values(getattr(self, name)) for name in SECTIONS}

    def by_key(self) -> dict[str, Any]:
        """Returns every setting by its dotted key."""
        return flatten_dict(self.to_dict(), sep=".")


SECTIONS = ("data", "scaling", "sampler", "agent", "estimate")


def default_config(algorithm: str = "bcq", preset: str = "default") -> ConfigDict:
    """Returns every key with its value in a preset: `default`, or `paper` for the published settings.

    `train` refuses any other key.
    """
    return to_config(Request({"algorithm": algorithm, "preset": preset}))


def to_config(request: Request) -> ConfigDict:
    """Returns a config that shows every setting, and remembers which of them were given."""
    plan, given = _checked_plan(request), _by_section(request.given)
    config = TrackedConfig.of(settings.values(plan.run), given["run"])
    config.update({name: TrackedConfig.of(settings.values(getattr(plan, name)), given[name]) for name in SECTIONS})
    config.sweep = request.sweep
    config.agent.remember(unsets=settings.unsets(type(plan.agent)))
    config.remember(stored_presets=request.stored_presets)
    return config


def read_config(config: Config) -> Request:
    """Finds what was given. In a plain dict or `ConfigDict`, that is every key."""
    if isinstance(config, Request):
        return config
    if not isinstance(config, ConfigDict | Mapping):
        raise InputError(f"A config must be a ConfigDict or a dict, not {config!r}. Start from default_config().")
    given = _given(config)
    for name in SECTIONS:
        section = given.pop(name, {})
        if not isinstance(section, ConfigDict | Mapping):
            raise InputError(f"Config key {name!r} must hold settings ({name}.KEY), not {section!r}.")
        given |= {f"{name}.{key}": value for key, value in _given(section).items()}
    sweep = given.pop("sweep", ())
    return Request(given, sweep, config.stored_presets if isinstance(config, TrackedConfig) else {})


def make_plan(config: Config) -> Plan:
    """Checks a config, and fills in the keys that it leaves out."""
    plan = _checked_plan(read_config(config))
    bfloat16 = backend.gains_from_bfloat16() if plan.run.precision == "auto" else plan.run.precision == "bfloat16"
    return dataclasses.replace(plan, agent=plan.agent.replace(bfloat16=bfloat16))


def preset_settings(algorithm: str, preset: str = "default", request: Request | None = None) -> dict[str, Any]:
    """Returns every setting of a preset by its dotted key: as `request` has stored it, or else as it is today."""
    stored = request.stored_presets if request else {}
    return _checked_plan(Request({"algorithm": algorithm, "preset": preset}, (), stored)).by_key()


def changes(plan: Plan) -> dict[str, Any]:
    """Returns the settings that differ from today's values of the plan's preset."""
    preset = preset_settings(plan.run.algorithm, plan.run.preset)
    return {key: value for key, value in plan.by_key().items() if value != preset[key]}


def defining_settings(plan: Plan) -> dict[str, Any]:
    """Returns the settings that differ from their declared defaults. A new key leaves these as they are."""
    declared = Plan(*(type(getattr(plan, part.name))() for part in dataclasses.fields(plan))).by_key()
    return {key: value for key, value in plan.by_key().items() if value != declared[key]}


def _given(config: ConfigDict | Mapping[str, Any]) -> dict[str, Any]:
    return config.given() if isinstance(config, TrackedConfig) else dict(config.items())


def _checked_plan(request: Request) -> Plan:
    """Leaves `precision=auto` open: that would start JAX's back end, which must wait for `jax.distributed`."""
    given = _by_section(request.given)
    chosen = settings.build(RunSettings, given["run"])
    name, algorithm = chosen.algorithm, get_algorithm(chosen.algorithm)
    preset = _by_section(
        {"batch_size": algorithm.BATCH_SIZE, "sampler.name": algorithm.SAMPLER}
        | dict(request.stored_presets.get(f"{name}:{chosen.preset}", preset_values(name, chosen.preset)))
    )
    for key, declared in settings.unsets(algorithm.Hyper).items():
        if key in given["agent"]:
            preset["agent"] |= declared
    values = {section: preset[section] | given[section] for section in given}
    try:
        agent = settings.build(algorithm.Hyper, values["agent"], "agent.")
    except InputError as error:
        raise InputError(f"{error} For {name}'s keys, start from default_config({name!r}).") from None
    return Plan(
        settings.build(RunSettings, values["run"]),
        DataOptions.from_arguments(values["data"]),
        settings.build(ScalingSettings, values["scaling"], "scaling."),
        settings.build(SamplerSettings, values["sampler"], "sampler."),
        agent,
        settings.build(EstimateSettings, values["estimate"], "estimate."),
    )


def _by_section(values: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    sections: dict[str, dict[str, Any]] = {name: {} for name in ("run", *SECTIONS)}
    for key, value in values.items():
        section, _, name = str(key).partition(".")
        if section in SECTIONS:
            sections[section][name] = value
        else:
            sections["run"][str(key)] = value
    return sections
