"""Drives one group to the end of a run, and saves it on the way."""

import dataclasses
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import jax
import numpy as np

from offline_jax import backend
from offline_jax.console import progress_bar, say
from offline_jax.deployment.policy import Policy
from offline_jax.sweep import Member
from offline_jax.training import processes, signals
from offline_jax.training.learner import Learner
from offline_jax.training.recorder import Callback, Progress, Recorder, Row
from offline_jax.training.run_folder import GroupFiles
from offline_jax.training.schedule import is_evaluated, next_row_end
from offline_jax.training.setup import Setup


class Trainer:
    def __init__(
        self, members: Sequence[Member], setup: Setup, files: GroupFiles, callbacks: list[Callback], may_stop: bool
    ) -> None:
        """`may_stop` says whether a callback can end the training, which then must not run ahead of it."""
        self.members, self.setup, self.files = members, setup, files
        self.run = run = members[0].plan.run
        hypers, seeds = [member.plan.agent for member in members], [member.seed for member in members]
        self.learner = Learner(
            setup.algorithm, hypers, seeds, setup.buffer, run.batch_size, run.members_per_device, run.log_every
        )
        self.recorder = Recorder(members, setup, files, callbacks)
        self._overlaps = backend.style().overlaps_evaluation and not may_stop and jax.process_count() == 1
        self._background = ThreadPoolExecutor(1)
        self._pending: Future[None] | None = None
        self._received: list[int] = []
        self._saved_at = time.monotonic()

    @property
    def progress(self) -> Progress:
        return self.recorder.progress

    def train(self, title: str) -> None:
        """Continues from the newest checkpoint. A signal ends it with an exception, once it has saved."""
        self._resume()
        learner, progress = self.learner, self.progress
        earlier_compiling = progress.compile_seconds
        warm_start_steps = getattr(self.members[0].plan.agent, "warm_start_steps", 0)
        bar = progress_bar(title, self.run.steps, "updates", initial=learner.step, disable=not processes.is_leader())
        with signals.deferred() as self._received, bar, self._background:
            while progress.ended_for != self.run.steps:
                end = next_row_end(learner.row_start, self.run, warm_start_steps)
                while learner.step < end:
                    self._save_if_due()
                    self._advance(min(learner.stride, end - learner.step), is_timed=end > warm_start_steps)
                    progress.compile_seconds = earlier_compiling + learner.compile_seconds
                    bar.update(learner.step - bar.n)
                self._end_row()
                bar.set_postfix_str(self.recorder.status(), refresh=False)
            self._catch_up()

    def policies(self) -> list[Policy]:
        return self.recorder.policies(self.learner.policy_params(), self.learner.step)

    def _resume(self) -> None:
        arrays, saved = (self.files.load_checkpoint() if processes.is_leader() else None) or ({}, None)
        if saved := processes.gather(saved)[0]:
            self.recorder.progress = Progress(**saved)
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
        learner = self.learner
        evaluates = is_evaluated(learner.step, self.run)
        row = Row(
            learner.step, learner.metrics(), learner.diverged_at(), evaluates, learner.states, learner.policy_params
        )
        if self._overlaps and row.step < self.run.steps and not row.diverged_at.all():
            return self._record_in_background(row)
        self._catch_up()
        ends = self.recorder.record(row, self._save_if_due)
        learner.row_start = row.step
        if ends:
            self.progress.ended_for = self.run.steps
        if ends or row.evaluates:
            self._save(row.step, learner.snapshot())

    def _record_in_background(self, row: Row) -> None:
        """The device trains on, by one evaluation at most, while the host evaluates copies."""
        self.learner.row_start, arrays = row.step, None
        if row.evaluates:
            self._catch_up()
            states, params, arrays = self.learner.states(), self.learner.policy_params(), self.learner.snapshot()
            row = row._replace(states=lambda: states, policy_params=lambda: params)

        def record(earlier: Future[None] | None) -> None:
            if earlier:
                earlier.result()  # nothing is logged after a failure
            with backend.on_host():
                self.recorder.record(row, lambda: None)
            if arrays:
                self._save(row.step, arrays)

        self._pending = self._background.submit(record, self._pending)

    def _catch_up(self) -> None:
        if self._pending:
            self._pending.result()

    def _save_if_due(self) -> None:
        is_due = time.monotonic() - self._saved_at >= self.run.checkpoint_seconds
        states = processes.gather((max(self._received, default=0), is_due))
        received, is_due = max(number for number, _ in states), states[0][1]
        if received or is_due:
            self._catch_up()
            self._save(self.learner.step, self.learner.snapshot())
        if received:
            say(f"Saved at update {self.learner.step:,}. The same command continues from there.")
            raise signals.interruption(received)

    def _save(self, step: int, arrays: dict[str, np.ndarray]) -> None:
        progress = dataclasses.asdict(self.progress)
        processes.by_leader(lambda: self.files.save_checkpoint(step, arrays, progress))
        self._saved_at = time.monotonic()
