"""Drives a learner to the end of a run: logging, evaluating and saving on the way."""

import time
from pathlib import Path
from typing import Any

import gymnasium
import jax
import numpy as np

from offline_jax.algorithms import get_algorithm
from offline_jax.config import Plan
from offline_jax.console import progress_bar
from offline_jax.data.layout import Layout
from offline_jax.data.replay_buffer import ReplayBuffer
from offline_jax.deployment.policy import Policy, policy_path
from offline_jax.errors import DivergenceError
from offline_jax.evaluation.rollouts import episode_returns
from offline_jax.training import run_folder
from offline_jax.training.loop import Learner
from offline_jax.training.schedule import Stretch, stretches


class Trainer:
    def __init__(
        self, plan: Plan, buffer: ReplayBuffer, layout: Layout, envs: list[gymnasium.Env], folder: Path
    ) -> None:
        self.plan, self.layout, self.envs, self.folder = plan, layout, envs, folder
        hypers = [plan.agent] * len(plan.seeds)
        self.learner = Learner(get_algorithm(plan.run.algorithm), hypers, plan.seeds, buffer, plan.run.batch_size)
        self.returns: list[np.ndarray] = []  # of the last evaluation's episodes, for each member
        self.timed_updates, self.timed_seconds = 0, 0.0

    def run(self) -> dict[str, Any]:
        """Trains, and returns its share of summary.json."""
        run = self.plan.run
        warm_start_steps = getattr(self.plan.agent, "warm_start_steps", 0)
        with progress_bar(f"Training {run.algorithm}", run.steps, "updates") as bar:
            for stretch in stretches(run.steps, run.eval_every, run.log_every, warm_start_steps):
                last_metrics = self._advance(stretch, bar)
                if stretch.evaluate:
                    self._evaluate_and_save()
                self._log(self.learner.step, last_metrics, self.returns if stretch.evaluate else [])
                if self.returns:
                    bar.set_postfix_str(f"return {np.mean(self.returns):.5g}", refresh=False)
        return {
            "returns": [float(returns.mean()) for returns in self.returns],
            "episode_returns": [returns.tolist() for returns in self.returns],
            "updates_per_second": self.timed_updates / self.timed_seconds if self.timed_updates else None,
            "compile_seconds": self.learner.compile_seconds,
        }

    def _advance(self, stretch: Stretch, bar: Any) -> dict[str, np.ndarray]:
        """Runs a stretch. Logs all its blocks but the last, whose metrics it returns."""
        learner = self.learner
        started = time.perf_counter() - learner.compile_seconds
        running = learner.advance(stretch.blocks[0])
        for length in stretch.blocks[1:]:
            # The next block is queued before this one is read, so the device never waits.
            step, finished, running = learner.step, running, learner.advance(length)
            self._log(step, self._fetch(step, finished, bar), [])
        metrics = self._fetch(learner.step, running, bar)
        if not stretch.warm_start:
            self.timed_seconds += time.perf_counter() - learner.compile_seconds - started
            self.timed_updates += sum(stretch.blocks) * len(self.plan.seeds)
        return metrics

    def _fetch(self, step: int, metrics: dict[str, jax.Array], bar: Any) -> dict[str, np.ndarray]:
        on_host = jax.device_get(metrics)
        for member in range(len(self.plan.seeds)):
            _check_finite([values[member] for values in on_host.values()], member, step)
        bar.update(step - bar.n)
        return on_host

    def _evaluate_and_save(self) -> None:
        self.returns = []
        for member, seed in enumerate(self.plan.seeds):
            params = self.learner.policy_params(member)
            _check_finite(jax.tree.leaves(params), member, self.learner.step)
            policy = Policy(self.plan.run.algorithm, self.plan.agent, params, self.learner.buffer.scaling, self.layout)
            policy.save(policy_path(self.folder, member))
            if self.envs:
                self.returns.append(episode_returns(self.envs, policy, seed, self.layout))

    def _log(self, step: int, metrics: dict[str, np.ndarray], returns: list[np.ndarray]) -> None:
        rows = [
            {
                "step": step,
                "member": member,
                "seed": seed,
                "return": returns[member].mean() if returns else "",
            }
            | {name: f"{values[member]:.7g}" for name, values in metrics.items()}
            for member, seed in enumerate(self.plan.seeds)
        ]
        run_folder.append_rows(self.folder / run_folder.METRICS, rows)


def _check_finite(arrays: list[np.ndarray], member: int, step: int) -> None:
    if not all(np.isfinite(array).all() for array in arrays):
        raise DivergenceError(
            f"Member {member} turned NaN or infinite by step {step:,}. Policies of earlier evaluations are kept. "
            "Try lower learning rates or a lower discount."
        )
