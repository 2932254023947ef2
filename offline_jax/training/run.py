"""`train`: from a config to a run folder."""

import contextlib
import dataclasses
import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from ml_collections import ConfigDict

from offline_jax import storage
from offline_jax.algorithms import get_algorithm
from offline_jax.config import Plan, make_plan
from offline_jax.console import say
from offline_jax.data.dataset import Dataset
from offline_jax.data.samplers import Sampler
from offline_jax.data.scaling import Scaling
from offline_jax.deployment.policy import Policy, load_policy
from offline_jax.evaluation.environments import action_bounds, make_environments
from offline_jax.reporting.curves import draw_curves
from offline_jax.reporting.sampling import draw_cluster_shares
from offline_jax.sources import load_dataset
from offline_jax.training import run_folder
from offline_jax.training.trainer import Trainer


@dataclasses.dataclass(frozen=True)
class Result:
    """A finished run."""

    workdir: Path
    summary: dict[str, Any]  # as in summary.json

    @property
    def returns(self) -> list[float]:
        """The last evaluation's mean return for each member. Empty without an environment."""
        return self.summary["returns"]

    @property
    def metrics(self) -> dict[str, np.ndarray]:
        """Each column of metrics.csv, as [logged steps, members]."""
        return run_folder.read_metrics(self.workdir)

    def policy(self, member: int = 0) -> Policy:
        return load_policy(self.workdir, member)

    def __str__(self) -> str:
        text = f"The data's mean return is {self.summary['dataset_return']:.5g}."
        if self.returns:
            spread = (
                f" +- {np.std(self.returns, ddof=1):.3g} over {len(self.returns)} seeds" if self.returns[1:] else ""
            )
            text = f"Return {np.mean(self.returns):.5g}{spread}. {text}"
        return f"{text}\nPolicies, metrics and curves.png are in {self.workdir}"


def train(
    config: ConfigDict | Mapping[str, Any], dataset: Any = None, workdir: str | os.PathLike | None = None
) -> Result:
    """Trains one member for each seed, and writes a run folder.

    Args:
        config: from `default_config`. Keys that it leaves out take their defaults.
        dataset: a `Dataset` or anything that `load_dataset` takes, in place of `config.dataset`.
        workdir: the run folder; by default one under `runs/`, named after the config and the data.
            If it holds this same run, finished, that result is returned at once.
    """
    plan = make_plan(config)
    run = plan.run
    dataset = load_dataset(run.dataset if dataset is None else dataset)
    say(repr(dataset))
    identity = plan.to_dict() | {
        "dataset": dataset.source,
        "dataset_fingerprint": dataset.fingerprint(),
    }
    folder = Path(workdir).expanduser() if workdir else _default_folder(identity)

    with contextlib.ExitStack() as stack:
        # One is made even without rollouts, so that the action bounds do not depend on having any.
        envs = make_environments(run.env, dataset, max(run.eval_episodes, 1), run.eval_max_steps)
        for env in envs:
            stack.callback(env.close)
        stack.enter_context(run_folder.claim(folder, identity))
        if (folder / run_folder.SUMMARY).exists():
            say("This run has finished already.")
            return Result(folder, storage.read_json(folder / run_folder.SUMMARY))
        return Result(folder, _train_in(folder, identity, plan, dataset, envs))


def _train_in(
    folder: Path, identity: Mapping[str, Any], plan: Plan, dataset: Dataset, envs: list[gymnasium.Env]
) -> dict[str, Any]:
    bounds = action_bounds(dataset, envs)
    if clipped := dataset.share_outside(bounds):
        say(f"{100 * clipped:.3g}% of the logged action values lie beyond the bounds, and are clipped.")
    scaling = Scaling.fit(dataset, bounds, plan.scaling.observations, plan.scaling.rewards)
    sampler, is_weighted = Sampler(dataset, plan.sampler), plan.sampler.name != "uniform"
    buffer = sampler.fill_buffer(scaling, get_algorithm(plan.run.algorithm).USES_CLUSTERS)

    envs = envs[: plan.run.eval_episodes]
    env_id = envs[0].spec.id if envs and envs[0].spec else None
    run_folder.start(folder, identity, {"evaluated_in": env_id, "reward_factor": float(scaling.reward_factor)})
    summary = {
        "seeds": list(plan.seeds),
        "dataset_return": dataset.mean_return,
        "clipped_action_share": clipped,
        "effective_sample_size": sampler.effective_size,
        "clusters": (clusters := sampler.cluster_table() if is_weighted else []),
    }
    if is_weighted:
        title = f"Sampler {plan.sampler.name}: {sampler.effective_size:,.0f} effective rows of {len(dataset):,}"
        say(title)
        draw_cluster_shares(clusters, title, folder / run_folder.SAMPLING)

    summary = Trainer(plan, buffer, dataset.layout, envs, folder).run() | summary
    title = f"{plan.run.algorithm} on {dataset.source or 'arrays'}"
    draw_curves(run_folder.read_metrics(folder), dataset.mean_return, title, folder / run_folder.CURVES)
    storage.write_json(folder / run_folder.SUMMARY, summary)  # last, for it marks the run as finished
    return summary


def _default_folder(identity: Mapping[str, Any]) -> Path:
    digest = hashlib.sha256(json.dumps(identity).encode()).hexdigest()
    return Path("runs", f"{identity['algorithm']}-{digest[:8]}")
