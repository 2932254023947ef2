"""What a group trains on: its buffer and its environments."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any

import gymnasium

from offline_jax.algorithms import get_algorithm
from offline_jax.algorithms.common import Algorithm, Hyper, Params
from offline_jax.config import Plan
from offline_jax.console import say
from offline_jax.data.dataset import Dataset, EnvRecord
from offline_jax.data.lookahead import automatic_steps
from offline_jax.data.replay_buffer import ReplayBuffer
from offline_jax.data.samplers import Sampler
from offline_jax.data.scaling import Scaling
from offline_jax.deployment.policy import Policy
from offline_jax.deployment.support import Support
from offline_jax.evaluation.environments import action_bounds, open_environments


@dataclasses.dataclass(frozen=True)
class Setup:
    plan: Plan
    algorithm: Algorithm
    dataset: Dataset
    buffer: ReplayBuffer
    env: EnvRecord | None
    envs: list[gymnasium.Env]
    support: Support
    facts: dict[str, Any]  # for summary.json

    @property
    def value_episodes(self) -> int:
        return self.plan.run.value_episodes if hasattr(self.algorithm, "value") else 0

    def policy(self, hyper: Hyper, params: Params, step: int) -> Policy:
        layout, labels, names = self.dataset.layout, self.dataset.action_labels, self.dataset.action_names
        algorithm = self.plan.run.algorithm
        return Policy(algorithm, hyper, params, self.buffer.scaling, layout, step, labels, names, self.support)


@contextlib.contextmanager
def set_up(plan: Plan, dataset: Dataset, env: EnvRecord | None) -> Iterator[Setup]:
    # One is made even without rollouts, so that the action bounds do not depend on having any.
    with open_environments(env, max(plan.run.eval_episodes, 1)) as envs:
        bounds = action_bounds(dataset, envs)
        if clipped := dataset.share_outside(bounds):
            say(f"{100 * clipped:.3g}% of the logged action values lie beyond the bounds, and are clipped.")
        sampler = Sampler(dataset, plan.sampler)
        weights = sampler.probabilities if plan.scaling.weighted and sampler.is_weighted else None
        scaling = Scaling.fit(dataset, bounds, plan.scaling.observations, plan.scaling.rewards, weights)
        algorithm = get_algorithm(plan.run.algorithm, dataset.action_labels is not None)
        buffer, facts = _sample(plan, sampler, scaling, algorithm)
        facts |= {"clipped_action_share": clipped, "reward_factor": float(scaling.reward_factor)}
        support = Support.fit(dataset.observations)
        yield Setup(plan, algorithm, dataset, buffer, env, envs[: plan.run.eval_episodes], support, facts)


def _sample(
    plan: Plan, sampler: Sampler, scaling: Scaling, algorithm: Algorithm
) -> tuple[ReplayBuffer, dict[str, Any]]:
    dataset = sampler.dataset
    buffer = sampler.fill_buffer(scaling, algorithm.NEEDS, plan.run.n_step or automatic_steps(dataset))
    if not sampler.is_weighted:
        return buffer, {"effective_sample_size": len(dataset), "clusters": []}
    say(f"Sampler {plan.sampler.name}: {buffer.effective_rows:,.0f} effective rows of {len(dataset):,}.")
    return buffer, {"effective_sample_size": buffer.effective_rows, "clusters": sampler.cluster_table()}
