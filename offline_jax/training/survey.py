"""Checks every group's data and environment before any training, and describes the run for config.json."""

import importlib.metadata
import math
import textwrap
from typing import Any, NamedTuple

import jax
import numpy as np

import offline_jax
from offline_jax import backend, sweep
from offline_jax.algorithms import get_algorithm
from offline_jax.config import Plan, Request, make_plan, preset_settings
from offline_jax.console import say
from offline_jax.data.dataset import Dataset, EnvRecord
from offline_jax.data.replay_buffer import ReplayBuffer
from offline_jax.data.samplers import check_sampler
from offline_jax.data.scaling import Scaling
from offline_jax.errors import InputError
from offline_jax.evaluation import monte_carlo
from offline_jax.evaluation.environments import find_environment
from offline_jax.sources import load_dataset
from offline_jax.training import processes
from offline_jax.training.learner import example_batch, state_bytes

LIBRARIES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy", "gymnasium", "mujoco", "minari")


class Group(NamedTuple):
    members: list[sweep.Member]
    env: EnvRecord | None
    fingerprint: str
    dataset_return: float
    metrics: tuple[str, ...]

    @property
    def plan(self) -> Plan:
        return self.members[0].plan


class Datasets:
    """Loads each plan's dataset, and holds only the latest."""

    def __init__(self, given: Any = None) -> None:
        self._given = given
        self._held: dict[Any, tuple[Dataset, str]] = {}

    def get(self, plan: Plan) -> tuple[Dataset, str]:
        """With its fingerprint."""
        if self._given is None and not plan.run.dataset:
            raise InputError("The config names no dataset. A run that was given its data in Python needs it again.")
        key = plan.run.dataset, plan.data
        if key not in self._held:
            self._held.clear()
            dataset = load_dataset(plan.run.dataset if self._given is None else self._given, **plan.data.given)
            say("\n  ".join([repr(dataset), *(textwrap.shorten(note, 200) for note in dataset.notes)]))
            self._held[key] = dataset, dataset.fingerprint()
        return self._held[key]


def survey(request: Request, dataset: Any = None) -> tuple[list[Group], Datasets, dict[str, Any]]:
    """The groups, their data, and the content of config.json."""
    plan, swept, datasets = make_plan(request), sweep.read_sweep(request), Datasets(dataset)
    if dataset is not None and "dataset" in swept:
        raise InputError("The sweep lists datasets, so `train` takes no `dataset` argument.")
    groups = [part for members in sweep.groups(sweep.members(request)) for part in _check(members, datasets)]
    fingerprint = "+".join(dict.fromkeys(group.fingerprint for group in groups))
    if len(set(processes.gather(fingerprint))) > 1:
        raise InputError("The processes have different data. Give each a copy of the same files.")

    members = {
        member.number: {"dataset_return": group.dataset_return, "env": group.env and group.env._asdict()}
        for group in groups
        for member in group.members
    }
    versions = {name: own.version for name in LIBRARIES for own in importlib.metadata.distributions(name=name)}
    runs = {own.preset_name: own.run for own in [plan, *(group.plan for group in groups)]}
    record = plan.to_dict() | {
        "dataset": plan.run.dataset if dataset is None else datasets.get(groups[-1].plan)[0].source,
        "precision": "bfloat16" if plan.agent.bfloat16 else "float32",
        "sweep": list(swept.items()),
        "given": sorted({*request.given, "algorithm", "dataset"}),
        "presets": {name: preset_settings(run.algorithm, run.preset, request) for name, run in runs.items()},
        "dataset_fingerprint": fingerprint,
        "about": {
            "asked_precision": plan.run.precision,
            "device": backend.device_kind(),
            "num_devices": jax.device_count(),
            "versions": {"offline_jax": offline_jax.__version__} | versions,
            "members": [members[number] for number in sorted(members)],
        },
    }
    return groups, datasets, record


def _check(members: list[sweep.Member], datasets: Datasets) -> list[Group]:
    """Splits by a size that no machine changes, so that a run can continue on another."""
    plan = members[0].plan
    dataset, fingerprint = datasets.get(plan)
    check_sampler(dataset, plan.sampler)
    env = find_environment(plan.run.env, dataset, plan.run.eval_max_steps)
    algorithm, count = get_algorithm(plan.run.algorithm, dataset.action_labels is not None), 1
    if len(members) > 1:
        ones = np.ones_like(dataset.action_bounds[0])
        buffer = ReplayBuffer.from_dataset(
            dataset, scaling=Scaling.identity(dataset.observations.shape[1], (-ones, ones))
        )
        fitting = plan.run.group_gigabytes * 1e9 // state_bytes(algorithm, plan.agent, example_batch(buffer))
        count = math.ceil(len(members) / max(1, fitting))
    parts = [[members[index] for index in part] for part in np.array_split(range(len(members)), count)]
    if plan.run.value_episodes and not env:
        raise InputError("value_episodes needs an environment to roll out in. Set `env`, or value_episodes=0.")
    metrics = algorithm.METRICS + (monte_carlo.COLUMNS if plan.run.value_episodes else ())
    return [Group(part, env, fingerprint, dataset.mean_return, metrics) for part in parts]
