"""The one training loop: `scan` over updates of `vmap` over members."""

import functools
import time
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax import Array

from offline_jax import backend
from offline_jax.algorithms.common import REWARD_POWERS, Algorithm, Hyper, Metrics, Params
from offline_jax.data.replay_buffer import ReplayBuffer, RowFormat

# A member's independent streams of randomness. The last two are keyed by the step, and nothing else.
INIT_STREAM, BATCH_STREAM, UPDATE_STREAM = range(3)


class Learner:
    """The state of all members, advanced one compiled block of updates at a time."""

    def __init__(
        self,
        algorithm: Algorithm,
        hypers: Sequence[Hyper],
        seeds: Sequence[int],
        buffer: ReplayBuffer,
        batch_size: int,
    ) -> None:
        """One member per entry of `hypers` and `seeds`. The `hypers` may differ in traced settings."""
        self.algorithm, self.buffer, self.batch_size = algorithm, buffer, batch_size
        self.step = 0
        self._hyper = jax.tree.map(lambda *values: jax.device_put(np.array(values, np.float32)), *hypers)
        self._seeds = jax.device_put(np.array(seeds, np.uint32))
        self._programs: dict[int, Any] = {}
        # A buffer that is still filling stays on the host, as does one too large for the device.
        is_resident = len(buffer) == len(buffer.rows) and backend.fits_on_device(buffer.rows.nbytes)
        self._device_rows = jax.device_put(buffer.rows) if is_resident else None

        started = time.perf_counter()
        example = buffer.format.unpack(np.zeros_like(buffer.rows[:1]))
        self.state = _init(algorithm, self._seeds, example, self._hyper)
        self.compile_seconds = time.perf_counter() - started

    def advance(self, length: int) -> dict[str, Array]:
        """Starts `length` updates. Returns each member's mean metrics, in the user's units.

        It does not wait for them, so the next block's rows can be fetched while this one runs.
        """
        if length not in self._programs:
            jax.block_until_ready(self.state)  # or running updates would be timed as compilation
        started = time.perf_counter()
        steps = np.arange(self.step, self.step + length, dtype=np.int32)
        indices = self.buffer.draw(_keys(self._seeds, BATCH_STREAM, steps), self.batch_size)
        rows = self._device_rows
        if rows is None:
            rows = jax.device_put(self.buffer.rows[np.ravel(indices)])
            indices = jax.device_put(np.arange(indices.size, dtype=np.int32).reshape(indices.shape))
        arguments = (
            self.state,
            self._hyper,
            self._seeds,
            rows,
            indices,
            steps,
            self.buffer.scaling.reward_factor,
        )
        if length not in self._programs:
            lowered = _block.lower(self.algorithm, self.buffer.format, *arguments)
            self._programs[length] = lowered.compile(backend.compiler_options())
            self.compile_seconds += time.perf_counter() - started
        self.state, metrics = self._programs[length](*arguments)
        self.step += length
        return metrics

    def policy_params(self, member: int) -> Params:
        """A copy on the host, which outlives the next block's reuse of the state's memory."""
        return jax.tree.map(lambda leaf: np.array(leaf)[member], self.algorithm.policy_params(self.state))


def _stream(seed: Array, stream: int) -> Array:
    return jax.random.fold_in(jax.random.key(seed), stream)


@functools.partial(jax.jit, static_argnames="stream")
def _keys(seeds: Array, stream: int, steps: Array) -> Array:
    """[steps, members]"""
    streams = jax.vmap(_stream, (0, None))(seeds, stream)
    return jax.vmap(lambda step: jax.vmap(jax.random.fold_in, (0, None))(streams, step))(steps)


@functools.partial(jax.jit, static_argnames="algorithm")
def _init(algorithm: Algorithm, seeds: Array, example: Any, hyper: Hyper) -> Any:
    return jax.vmap(lambda seed, own: algorithm.init(_stream(seed, INIT_STREAM), example, own))(seeds, hyper)


@functools.partial(jax.jit, static_argnames=("algorithm", "row_format"), donate_argnames="state")
def _block(
    algorithm: Algorithm,
    row_format: RowFormat,
    state: Any,
    hyper: Hyper,
    seeds: Array,
    rows: Array,
    indices: Array,
    steps: Array,
    reward_factor: Array,
) -> tuple[Any, Metrics]:
    def update_members(state: Any, inputs: tuple[Array, Array, Array]) -> tuple[Any, Metrics]:
        indices, keys, step = inputs
        batch = row_format.unpack(rows.at[indices].get(mode="promise_in_bounds"))
        return jax.vmap(algorithm.update, (0, 0, 0, 0, None))(state, batch, keys, hyper, step)

    state, metrics = jax.lax.scan(update_members, state, (indices, _keys(seeds, UPDATE_STREAM, steps), steps))
    return state, {
        name: values.mean(axis=0) / reward_factor ** REWARD_POWERS.get(name, 0) for name, values in metrics.items()
    }
