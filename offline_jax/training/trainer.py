"""Drives one group to the end of a run: logging, evaluating and saving on the way."""

import dataclasses
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from offline_jax.console import progress_bar, say
from offline_jax.deployment.policy import Policy
from offline_jax.evaluation.rollouts import episode_returns
from offline_jax.sweep import Member, describe
from offline_jax.training import processes, signals
from offline_jax.training.learner import Learner
from offline_jax.training.run_folder import GroupFiles
from offline_jax.training.schedule import is_evaluated, next_row_end
from offline_jax.training.setup import Setup


class Log(NamedTuple):
    """What a callback is given. Each list and array has an entry for each of the group's members."""

    step: int
    members: list[int]
    settings: list[dict[str, Any]]  # their swept values
    metrics: dict[str, np.ndarray]  # means since the last call; `return` only after an evaluation


Callback = Callable[[Log], bool | None]  # True ends the group's training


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


class Trainer:
    def __init__(self, members: Sequence[Member], setup: Setup, files: GroupFiles, callbacks: list[Callback]) -> None:
        self.members, self.setup, self.files, self.callbacks = members, setup, files, callbacks
        self.run = run = members[0].plan.run
        hypers, seeds = [member.plan.agent for member in members], [member.seed for member in members]
        self.learner = Learner(
            setup.algorithm, hypers, seeds, setup.buffer, run.batch_size, run.members_per_device, run.log_every
        )
        self.progress = Progress([[] for _ in members], [0] * len(members), [0] * len(members))
        self._received: list[int] = []
        self._saved_at = time.monotonic()

    def train(self, title: str) -> None:
        """Continues from the newest checkpoint. A signal ends it with an exception, once it has saved."""
        self._resume()
        learner, progress = self.learner, self.progress
        earlier_compiling = progress.compile_seconds
        warm_start_steps = getattr(self.members[0].plan.agent, "warm_start_steps", 0)
        bar = progress_bar(title, self.run.steps, "updates", initial=learner.step, disable=not processes.is_leader())
        with signals.deferred() as self._received, bar:
            while progress.ended_for != self.run.steps:
                end = next_row_end(learner.row_start, self.run, warm_start_steps)
                while learner.step < end:
                    self._save_if_due()
                    self._advance(min(learner.stride, end - learner.step), is_timed=end > warm_start_steps)
                    progress.compile_seconds = earlier_compiling + learner.compile_seconds
                    bar.update(learner.step - bar.n)
                self._end_row()
                bar.set_postfix_str(self._status(), refresh=False)

    def policies(self) -> list[Policy]:
        pairs = zip(self.members, self.learner.policy_params(), strict=True)
        return [self.setup.policy(member.plan.agent, params, self.learner.step) for member, params in pairs]

    def _resume(self) -> None:
        arrays, saved = (self.files.load_checkpoint() if processes.is_leader() else None) or ({}, None)
        if saved := processes.gather(saved)[0]:
            self.progress = Progress(**saved)
            self.learner.restore(processes.from_leader(arrays, like=self.learner.snapshot))
            say(f"Continuing from update {self.learner.step:,}.")
        else:
            for member, policy in zip(self.members, self.policies(), strict=True):
                self.files.save_policy(member.number, policy)
        self.files.rewind(self.learner.row_start)

    def _advance(self, length: int, is_timed: bool) -> None:
        started = time.perf_counter() - self.learner.compile_seconds
        self.learner.advance(length)
        if is_timed:
            self.progress.timed_seconds += time.perf_counter() - self.learner.compile_seconds - started
            self.progress.timed_updates += length * len(self.members)

    def _end_row(self) -> None:
        """A checkpoint may fall inside an evaluation, so `progress` changes only after it."""
        step, progress = self.learner.step, self.progress
        metrics, diverged_at = self.learner.metrics(), np.array(progress.diverged_at)
        was_alive = diverged_at == 0
        diverged_at[was_alive] = self.learner.diverged_at()[was_alive]
        if evaluates := is_evaluated(step, self.run):
            metrics |= self._evaluate(diverged_at)
        log = Log(step, [member.number for member in self.members], [m.settings for m in self.members], metrics)
        stops = processes.by_leader(lambda: any([bool(callback(log)) for callback in self.callbacks]))  # noqa: C419
        if stops and not evaluates:
            metrics = metrics | self._evaluate(diverged_at)

        progress.diverged_at = diverged_at.tolist()
        rows = []
        for index in np.flatnonzero(was_alive).tolist():
            member = self.members[index]
            row: dict[str, Any] = {"step": step, "member": member.number, "seed": member.seed}
            row |= {
                name: values[index] if name == "return" else f"{values[index]:.7g}" for name, values in metrics.items()
            }
            if diverged_at[index]:
                row |= {"diverged_at": diverged_at[index], "return": ""}
                self._report_divergence(index)
            rows.append(row)
        self.files.log(rows)
        self.learner.row_start = step
        if ends := stops or step == self.run.steps or diverged_at.all():
            progress.ended_for = self.run.steps
        if ends or evaluates:
            self._save()

    def _evaluate(self, diverged_at: np.ndarray) -> dict[str, np.ndarray]:
        """Rolls out and saves the sound members' policies. Marks those whose very last update broke them."""
        policies, envs = self.policies(), self.setup.envs
        for index, policy in enumerate(policies):
            if not (diverged_at[index] or policy.is_finite()):
                diverged_at[index] = self.learner.step
        alive = np.flatnonzero(diverged_at == 0).tolist()

        def roll_out(index: int) -> list[float]:
            return episode_returns(envs, policies[index], self.members[index].seed).tolist() if envs else []

        returns: list[list[float]] = []
        for start in range(0, len(alive), jax.process_count()):  # a member for each process
            self._save_if_due()
            mine = start + jax.process_index()
            returns += processes.gather(roll_out(alive[mine]) if mine < len(alive) else [])
        means = np.full(len(policies), np.nan)
        for index, episodes in zip(alive, returns, strict=False):
            self.files.save_policy(self.members[index].number, policies[index])
            self.progress.episode_returns[index], self.progress.policy_steps[index] = episodes, self.learner.step
            means[index] = np.mean(episodes or np.nan)
        return {"return": means} if envs else {}

    def _report_divergence(self, index: int) -> None:
        member, kept = self.members[index], self.progress.policy_steps[index]
        say(
            f"Member {member.number} ({describe(member.settings | {'seed': member.seed})}) turned NaN or infinite at "
            f"update {self.progress.diverged_at[index]:,}. It keeps its policy of update {kept:,}."
        )

    def _save_if_due(self) -> None:
        is_due = time.monotonic() - self._saved_at >= self.run.checkpoint_seconds
        states = processes.gather((max(self._received, default=0), is_due))
        received, is_due = max(number for number, _ in states), states[0][1]
        if received or is_due:
            self._save()
        if received:
            say(f"Saved at update {self.learner.step:,}. The same command continues from there.")
            raise signals.interruption(received)

    def _save(self) -> None:
        arrays, progress = self.learner.snapshot(), dataclasses.asdict(self.progress)
        processes.by_leader(lambda: self.files.save_checkpoint(self.learner.step, arrays, progress))
        self._saved_at = time.monotonic()

    def _status(self) -> str:
        pairs = zip(self.progress.episode_returns, self.progress.diverged_at, strict=True)
        returns = [np.mean(episodes) for episodes, diverged in pairs if episodes and not diverged]
        lost = np.count_nonzero(self.progress.diverged_at)
        return ", ".join(filter(None, [returns and f"return {np.mean(returns):.5g}", lost and f"{lost} diverged"]))  # type: ignore[list-item]
