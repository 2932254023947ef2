"""The least time that an update could take: its operations, over the measured rate of matrix products."""

import functools
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.timing import once, seconds_per_unit
from offline_jax import backend
from offline_jax.algorithms.common import Hyper
from offline_jax.networks.dense import product
from offline_jax.training.learner import Learner


@functools.cache
def operations_per_second(bfloat16: bool) -> float:
    """Of the best of several large products."""
    dtype, rates = jnp.bfloat16 if bfloat16 else jnp.float32, []
    for rows, width in ((4096, 256), (1024, 1024)) if backend.is_cpu() else ((8192, 8192),):
        operands = jnp.ones((rows, width), dtype), jnp.ones((width, width), dtype)
        multiply = jax.jit(functools.partial(product, dtype=dtype), compiler_options=backend.compiler_options())
        job = once(lambda: multiply(*operands).block_until_ready(), 2 * rows * width**2)  # noqa: B023
        rates += [1 / seconds_per_unit(job, 0.1) for _ in range(5)]
    return max(rates)


def update_floor(learner: Learner, hyper: Hyper) -> float:
    """In seconds. XLA counts the operations, once it has dropped the dead and the repeated ones."""
    key = jax.random.key(0)
    batch = learner.buffer.sample(key, learner.batch_size)
    state, counts = jax.eval_shape(learner.algorithm.init, key, batch, hyper), []
    with mock.patch.object(backend, "num_pieces", lambda *_: 1):  # XLA counts a loop's body once
        for step in range(getattr(hyper, "actor_every", 1)):
            update = jax.jit(functools.partial(learner.algorithm.update, step=np.int32(step)))  # type: ignore[arg-type]
            compiled = update.lower(state, batch, key, hyper).compile(backend.compiler_options(runs_once=True))
            counts.append(compiled.cost_analysis()["flops"])  # type: ignore[index]
    return sum(counts) / len(counts) / operations_per_second(hyper.bfloat16)
