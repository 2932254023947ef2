"""What happens to a group's numbers once they have left the device: evaluation, callbacks, the log and the policies."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from offline_jax.algorithms.common import Params
from offline_jax.console import say
from offline_jax.deployment.policy import Policy
from offline_jax.evaluation.monte_carlo import compare_values
from offline_jax.evaluation.rollouts import episode_returns
from offline_jax.sweep import Member, describe
from offline_jax.training import processes
from offline_jax.training.learner import select
from offline_jax.training.run_folder import GroupFiles
from offline_jax.training.setup import Setup

SUNKEN_SHARE = 0.15  # of the way from the lowest possible value to the data's own


class Log(NamedTuple):
    """What a callback is given. Each list and array has an entry for each of the group's members."""

    step: int
    members: list[int]
    settings: list[dict[str, Any]]  # their swept values
    metrics: dict[str, np.ndarray]  # means since the last call; `return` only after an evaluation


Callback = Callable[[Log], bool | None]  # True ends the group's training


class Row(NamedTuple):
    """The end of a stretch of updates."""

    step: int
    metrics: dict[str, np.ndarray]
    diverged_at: np.ndarray
    evaluates: bool
    states: Callable[[], Any]  # these two are called only for an evaluation
    policy_params: Callable[[], list[Params]]


@dataclasses.dataclass
class Progress:
    """What a checkpoint holds beside the learner's arrays. Each list has an entry for each member."""

    episode_returns: list[list[float]]  # of the last evaluation
    policy_steps: list[int]  # when the saved policy was taken
    diverged_at: list[int]  # or 0
    ended_for: int = 0  # the value of `steps` that was being aimed for when training last ended
    timed_updates: int = 0
    timed_seconds: float = 0.0
    compile_seconds: float = 0.0


class Recorder:
    def __init__(self, members: Sequence[Member], setup: Setup, files: GroupFiles, callbacks: list[Callback]) -> None:
        self.members, self.setup, self.files, self.callbacks = members, setup, files, callbacks
        self.progress = Progress([[] for _ in members], [0] * len(members), [0] * len(members))

    def policies(self, params: list[Params], step: int) -> list[Policy]:
        pairs = zip(self.members, params, strict=True)
        return [self.setup.policy(member.plan.agent, own, step) for member, own in pairs]

    def record(self, row: Row, between_rollouts: Callable[[], None]) -> bool:
        """Returns whether training ends here. `between_rollouts` may save, so `progress` changes only after them."""
        metrics, was_alive = row.metrics, np.array(self.progress.diverged_at) == 0
        diverged_at = np.where(was_alive, row.diverged_at, self.progress.diverged_at)
        if row.evaluates:
            metrics = metrics | self._evaluate(row, diverged_at, between_rollouts)
        log = Log(row.step, [member.number for member in self.members], [m.settings for m in self.members], metrics)
        stops = processes.by_leader(lambda: any([bool(callback(log)) for callback in self.callbacks]))  # noqa: C419
        if stops and not row.evaluates:
            metrics = metrics | self._evaluate(row, diverged_at, between_rollouts)

        self.progress.diverged_at = diverged_at.tolist()
        self.files.log([self._line(row.step, index, metrics) for index in np.flatnonzero(was_alive).tolist()])
        for index in np.flatnonzero(was_alive & (diverged_at > 0)).tolist():
            self._report_divergence(index, row)
        ends = bool(stops or row.step == self.setup.plan.run.steps or diverged_at.all())
        if ends and "q" in metrics:
            self._report_sunken_values(metrics["q"])
        return ends

    def status(self) -> str:
        pairs = zip(self.progress.episode_returns, self.progress.diverged_at, strict=True)
        returns = [np.mean(episodes) for episodes, diverged in pairs if episodes and not diverged]
        lost = np.count_nonzero(self.progress.diverged_at)
        return ", ".join(filter(None, [returns and f"return {np.mean(returns):.5g}", lost and f"{lost} diverged"]))  # type: ignore[list-item]

    def _line(self, step: int, index: int, metrics: dict[str, np.ndarray]) -> dict[str, Any]:
        line: dict[str, Any] = {"step": step, "member": self.members[index].number, "seed": self.members[index].seed}
        line |= {
            name: values[index] if name == "return" else f"{values[index]:.7g}" for name, values in metrics.items()
        }
        if diverged_at := self.progress.diverged_at[index]:
            line |= {"diverged_at": diverged_at, "return": ""}
        return line

    def _evaluate(
        self, row: Row, diverged_at: np.ndarray, between_rollouts: Callable[[], None]
    ) -> dict[str, np.ndarray]:
        """Rolls out and saves the sound members' policies. Marks those whose very last update broke them."""
        states, setup = row.states(), self.setup
        policies = self.policies(row.policy_params(), row.step)
        for index, policy in enumerate(policies):
            if not (diverged_at[index] or policy.is_finite()):
                diverged_at[index] = row.step
        alive = np.flatnonzero(diverged_at == 0).tolist()

        def roll_out(index: int) -> tuple[list[float], dict[str, float]]:
            policy, seed, values = policies[index], self.members[index].seed, {}
            if setup.env and setup.value_episodes:
                values = compare_values(setup.env, policy, select(states, index), setup.value_episodes, seed)
            return episode_returns(setup.envs, policy, seed).tolist() if setup.envs else [], values

        found: list[Any] = []
        for start in range(0, len(alive), jax.process_count()):  # a member for each process
            between_rollouts()
            mine = start + jax.process_index()
            found += processes.gather(roll_out(alive[mine]) if mine < len(alive) else None)
        columns: dict[str, np.ndarray] = defaultdict(lambda: np.full(len(policies), np.nan))
        if setup.envs:
            columns["return"][:] = np.nan
        for index, (returns, values) in zip(alive, filter(None, found), strict=True):
            self.files.save_policy(self.members[index].number, policies[index])
            self.progress.episode_returns[index], self.progress.policy_steps[index] = returns, row.step
            for name, value in (values | ({"return": np.mean(returns)} if returns else {})).items():
                columns[name][index] = value
        return dict(columns)

    def _report_sunken_values(self, q: np.ndarray) -> None:
        """Clipping keeps Q possible, but a critic that rests on that floor has learned nothing."""
        rewards = self.setup.dataset.rewards
        lowest, mean = float(rewards.min(initial=0)), float(rewards.mean())
        sunken_reward = lowest + SUNKEN_SHARE * (mean - lowest)
        for member, own, diverged_at in zip(self.members, q, self.progress.diverged_at, strict=True):
            agent = member.plan.agent
            if agent.value_range == "clip" and not diverged_at and own * (1 - agent.discount) < sunken_reward < 0:
                say(
                    f"Member {member.number} ends with Q near the lowest value that the rewards allow, so do not rely "
                    "on its critic. CQL's penalty can do that where an action is always on or off."
                )

    def _report_divergence(self, index: int, row: Row) -> None:
        member, kept = self.members[index], self.progress.policy_steps[index]
        is_finite = all(np.isfinite(values[index]) for values in row.metrics.values())
        if is_finite and row.diverged_at[index]:
            cause = "its Q values left the range that the rewards allow"
        else:
            cause = "it turned NaN or infinite"
        say(
            f"Member {member.number} ({describe(member.settings | {'seed': member.seed})}) diverged at update "
            f"{self.progress.diverged_at[index]:,}: {cause}. It keeps its policy of update {kept:,}."
        )
