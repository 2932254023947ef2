"""Everything that a user waits for, through the Python API."""

import functools
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import h5py
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

import offline_jax
from benchmarks.floors import update_floor
from benchmarks.timing import Job, make_arrays, once
from offline_jax import backend
from offline_jax.algorithms import get_algorithm
from offline_jax.collection.behaviours import weights_path
from offline_jax.collection.recipes import Recipe
from offline_jax.config import make_plan
from offline_jax.data.dataset import Episode
from offline_jax.data.minari_writer import save_as_minari
from offline_jax.evaluation.rollouts import roll_out
from offline_jax.training import checkpoints
from offline_jax.training.learner import Learner
from offline_jax.training.setup import Setup, set_up

PEER_ALGORITHMS = {name: name for name in ("bcq", "cql", "td3_bc", "iql", "rebrac", "bc", "ddpg")} | {"rc_cql": "cql"}


class Scope(NamedTuple):
    sizes: list[str]
    algorithms: list[str]
    members: list[int]
    folder: Path


class Race(NamedTuple):
    """Jobs that take turns."""

    unit: str
    size: str
    ours: Mapping[str, Job | float]  # or the seconds, if they are measured already
    peer: tuple[str, ...] = ()  # a function of `d3rlpy_jobs`, and its arguments
    floors: Mapping[str, Job | float] = {}  # by our job's name: the least that it could take


@functools.lru_cache(1)
def dataset(size: str) -> offline_jax.Dataset:
    return offline_jax.load_dataset(make_arrays(size))


def prepare(size: str, members: int = 1, **config: Any) -> tuple[Learner, Setup]:
    """As `train` does, at the papers' sizes, which are those that the peer is given."""
    plan = make_plan({"preset": "paper", "batch_size": get_algorithm(config["algorithm"]).BATCH_SIZE} | config)
    with set_up(plan, dataset(size), env=None) as setup:
        return Learner(
            setup.algorithm, [plan.agent] * members, range(members), setup.buffer, plan.run.batch_size
        ), setup


def advancing(learner: Learner) -> Job:
    length = learner.stride if backend.is_cpu() else 200
    return once(functools.partial(learner.advance, length), length * learner.size)


def updates(scope: Scope) -> Iterator[Race]:
    for size in scope.sizes:
        for name in scope.algorithms:
            exact = {"agent": {"gradient": "exact"}} if name.endswith("cql") else {}
            cases = {name + f", {count} members" * (count > 1): {"members": count} for count in scope.members}
            if exact or backend.gains_from_bfloat16():
                cases[f"{name}, float32, exact"] = {"precision": "float32", **exact}  # type: ignore[dict-item]
            prepared = {case: prepare(size, algorithm=name, **config) for case, config in cases.items()}
            floor = functools.cache(lambda hyper: update_floor(next(iter(prepared.values()))[0], hyper))  # noqa: B023
            yield Race(
                "update",
                size,
                {case: advancing(learner) for case, (learner, _) in prepared.items()},
                ("update", PEER_ALGORITHMS[name], size) if name in PEER_ALGORITHMS else (),
                {case: floor(setup.plan.agent) for case, (_, setup) in prepared.items()},
            )


def rc_cql(scope: Scope) -> Iterator[Race]:
    """Its floor is CQL's update."""
    ours, plain = (advancing(prepare(scope.sizes[0], algorithm=name)[0]) for name in ("rc_cql", "cql"))
    yield Race("update", scope.sizes[0], {"rc_cql over cql": ours}, floors={"rc_cql over cql": plain})


def rows(scope: Scope) -> Iterator[Race]:
    """Whether an update slows with the data's size. BC's is the cheapest, so the draws show most in it."""
    jobs = {
        f"{name} on {size}, {sampler}": advancing(prepare(size, algorithm=name, sampler={"name": sampler})[0])
        for size in scope.sizes
        if size.startswith("hopper")
        for name in ("bc", "td3_bc")
        for sampler in ("uniform", "return")
    }
    yield Race("update", "", dict(sorted(jobs.items())))


def loading(scope: Scope) -> Iterator[Race]:
    for size in scope.sizes:
        arrays, stem = make_arrays(size), scope.folder / size
        columns = {"reward": arrays["rewards"], "terminated": arrays["terminals"]}
        for prefix, name in (("obs", "observations"), ("action", "actions")):
            columns |= {f"{prefix}_{place}": column for place, column in enumerate(arrays[name].T)}
        pyarrow.csv.write_csv(pa.table(columns), f"{stem}.csv")
        pyarrow.parquet.write_table(pa.table(columns), f"{stem}.parquet")
        np.savez(stem, allow_pickle=False, **arrays)
        with h5py.File(f"{stem}.hdf5", "w") as file:
            file.update(arrays)
        save_as_minari(dataset(size), minari_id := f"benchmark/{size.lower()}-v0")
        sources = {kind: f"{stem}.{kind}" for kind in ("npz", "hdf5", "csv", "parquet")} | {"Minari, again": minari_id}
        jobs = {f"load {kind}": once(functools.partial(offline_jax.load_dataset, at)) for kind, at in sources.items()}
        readers = {"csv": pyarrow.csv.read_csv, "parquet": pyarrow.parquet.read_table}
        floors: Any = {f"load {kind}": once(functools.partial(read, sources[kind])) for kind, read in readers.items()}
        yield Race("file", size, {"load npz": jobs.pop("load npz")}, ("load", sources["npz"]))
        yield Race("file", size, jobs, floors=floors)
        for path in scope.folder.glob(f"{size}.*"):
            path.unlink()


def weights(scope: Scope) -> Iterator[Race]:
    for size in scope.sizes:
        weigh = functools.partial(offline_jax.sampling_weights, dataset(size))
        yield Race(
            "dataset",
            size,
            {f"{name} weights": once(functools.partial(weigh, name)) for name in ("cluster", "return", "quality")},
        )


def policy_of(size: str, algorithm: str) -> offline_jax.Policy:
    learner, setup = prepare(size, algorithm=algorithm)
    return setup.policy(setup.plan.agent, learner.policy_params()[0], 0)


def policy(scope: Scope) -> Iterator[Race]:
    for size in scope.sizes:
        for name in ("cql", "bcq"):
            call = functools.partial(policy_of(size, name), dataset(size).observations[0])
            yield Race("call", size, {f"{name} policy": once(call)}, ("policy_call", name, size))


def estimate(scope: Scope) -> Iterator[Race]:
    for size in scope.sizes:
        work = functools.partial(offline_jax.estimate_values, [policy_of(size, "cql")], dataset(size), steps=1_000)
        yield Race("update", size, {"fitted Q, 3 critics": once(work, 1_000)}, ("estimate", size))


def checkpoint(scope: Scope) -> Iterator[Race]:
    for size in scope.sizes:
        learner = prepare(size, algorithm="cql")[0]
        job = once(lambda: checkpoints.save(scope.folder / "checkpoints", 0, learner.snapshot(), {}))  # noqa: B023
        yield Race("save", size, {"cql checkpoint": job}, ("checkpoint", size))


def rollouts(scope: Scope) -> Iterator[Race]:
    """The floor is the simulator alone, on the very same episodes."""
    envs, expert = (
        [gymnasium.make("Hopper-v5") for _ in range(10)],
        offline_jax.load_policy(weights_path("hopper", "expert")),
    )

    def replaying(episodes: list[Episode], seeds: list[int]) -> Job:
        def job() -> float:
            for episode, seed in zip(episodes, seeds, strict=False):
                envs[0].reset(seed=seed)
                for action in episode.actions:
                    envs[0].step(action)
            return steps(episodes)

        return job

    def steps(episodes: list[Episode]) -> int:
        return sum(len(episode.rewards) for episode in episodes)

    seeds, recipe = list(range(len(envs))), Recipe("hopper", "expert", 16_000)
    floor = replaying(roll_out(envs, expert, seeds), seeds)
    jobs: dict[str, Job] = {
        "evaluation, 10 episodes": lambda: steps(roll_out(envs, expert, seeds)),
        "collection, before writing": lambda: steps(list(recipe.episodes())),
    }
    yield Race("step", "Hopper-v5", jobs, floors=dict.fromkeys(jobs, floor))
