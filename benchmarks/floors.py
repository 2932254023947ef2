"""The least time that an update could take: its operations, over the measured rate of matrix products."""

import functools
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.timing import Job, once, seconds_per_unit
from offline_jax import backend
from offline_jax.algorithms.common import Hyper
from offline_jax.networks.dense import product
from offline_jax.training.learner import Learner


def multiplying(rows: int, width: int, bfloat16: bool) -> Job:
    """Its unit is an operation."""
    dtype = jnp.bfloat16 if bfloat16 else jnp.float32
    operands = jnp.ones((rows, width), dtype), jnp.ones((width, width), dtype)
    multiply = jax.jit(functools.partial(product, dtype=dtype), compiler_options=backend.compiler_options())
    return once(lambda: multiply(*operands).block_until_ready(), 2 * rows * width**2)


@functools.cache
def fastest_product(bfloat16: bool) -> Job:
    shapes = ((4096, 256), (1024, 1024)) if backend.is_cpu() else ((8192, 8192),)
    jobs = [multiplying(*shape, bfloat16) for shape in shapes]
    return min(jobs, key=lambda job: min(seconds_per_unit(job, 0.1) for _ in range(4)))


def update_floor(learner: Learner, hyper: Hyper) -> Job:
    """Products, in units of an update's operations. XLA counts those, without the dead and the repeated ones."""
    key = jax.random.key(0)
    batch = learner.buffer.sample(key, learner.batch_size)
    state, counts = jax.eval_shape(learner.algorithm.init, key, batch, hyper), []
    with mock.patch.object(backend, "num_pieces", lambda *_: 1):  # XLA counts a loop's body once
        for step in range(getattr(hyper, "actor_every", 1)):
            update = jax.jit(functools.partial(learner.algorithm.update, step=np.int32(step)))  # type: ignore[arg-type]
            compiled = update.lower(state, batch, key, hyper).compile(backend.compiler_options(runs_once=True))
            counts.append(compiled.cost_analysis()["flops"])  # type: ignore[index]
    return lambda: fastest_product(hyper.bfloat16)() * len(counts) / sum(counts)
