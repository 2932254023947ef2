"""The one training loop, as compiled programs: updates in a row, `vmap` over members, sharded over devices."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.sharding import Mesh, PartitionSpec

from offline_jax import backend
from offline_jax.algorithms.common import Algorithm, Hyper, Metrics, Params, regularised
from offline_jax.batch import Batch, Transitions
from offline_jax.data.lookahead import Lookahead, gather, to_batch
from offline_jax.data.replay_buffer import Odds
from offline_jax.data.scaling import Scaling

# A member's independent streams of randomness. The last two are keyed by the step, and nothing else.
INIT_STREAM, BATCH_STREAM, UPDATE_STREAM = range(3)
BY_MEMBER, SHARED = PartitionSpec("member"), PartitionSpec()


class Carry(NamedTuple):
    """All that changes in a member."""

    state: Any
    totals: Metrics  # summed since the last row of the log
    diverged_at: Array  # the first update, counting from 1, with a non-finite metric or impossible values; else 0
    average: Params = None  # of the policy's parameters over recent updates, if `average_share` asks for one


class Own(NamedTuple):
    """A member's inputs."""

    hyper: Hyper
    seed: Array
    batches: Transitions | None = None  # [updates, batch], when the rows stay on the host


class Shared(NamedTuple):
    """The inputs that all members read from one copy."""

    scaling: Scaling
    rows: Transitions | None = None
    odds: Odds | None = None
    lookahead: Lookahead | None = None


class Block(NamedTuple):
    start: Any
    length: Any  # None where it is compiled in
    starts_row: Any  # of the log, so the totals begin anew


def initial_carry(algorithm: Algorithm, own: Own, example: Batch) -> Carry:
    state = algorithm.init(_stream(own.seed, INIT_STREAM), example, own.hyper)
    average = algorithm.policy_params(state) if own.hyper.average_share else None
    return Carry(state, dict.fromkeys(algorithm.METRICS, jnp.zeros(())), jnp.zeros((), jnp.int32), average)


def advanced(algorithm: Algorithm, carry: Carry, batch: Batch, key: Array, hyper: Hyper, step: Array) -> Carry:
    """Makes one update of one member."""
    state, metrics = algorithm.update(regularised(carry.state, hyper), batch, key, hyper.at(step), step)
    state = regularised(state, None)
    is_sound = jnp.isfinite(jnp.stack(list(metrics.values()))).all()
    if hyper.value_range != "ignore" and "q" in metrics:
        is_sound &= hyper.is_possible(metrics["q"])
    diverged_at = jnp.where((carry.diverged_at == 0) & ~is_sound, step + 1, carry.diverged_at)
    average = carry.average
    if hyper.average_share:
        rate = 1 / (1 + hyper.average_share * step)
        average = jax.tree.map(lambda old, new: old + rate * (new - old), average, algorithm.policy_params(state))
    return Carry(state, jax.tree.map(jnp.add, carry.totals, metrics), diverged_at, average)


@functools.cache
def init_program(algorithm: Algorithm, mesh: Mesh) -> Any:
    """`(own, example) -> carry`"""
    members = jax.vmap(functools.partial(initial_carry, algorithm), (0, None))
    sharded = jax.shard_map(members, mesh=mesh, in_specs=(BY_MEMBER, SHARED), out_specs=BY_MEMBER, check_vma=False)
    return jax.jit(sharded, compiler_options=backend.compiler_options(runs_once=True))


@functools.cache
def block_program(algorithm: Algorithm, mesh: Mesh, batch_size: int, length: int | None) -> Any:
    """`(carry, own, shared, block) -> carry`. Members never communicate."""

    def run_block(carry: Carry, own: Own, shared: Shared, block: Block) -> Carry:
        def update(index: Array, carry: Carry) -> Carry:
            step = block.start + index
            if shared.rows is None or shared.odds is None:
                rows = jax.tree.map(lambda column: column[index], own.batches)
            else:
                drawn = shared.odds.draw(_key(own.seed, BATCH_STREAM, step), step, batch_size)
                rows = gather(shared.rows, shared.lookahead, drawn)
            # Or the compiler could round the scaling differently for rows from the host.
            batch = jax.lax.optimization_barrier(to_batch(rows, shared.scaling, own.hyper.discount))
            return advanced(algorithm, carry, batch, _key(own.seed, UPDATE_STREAM, step), own.hyper, step)

        totals = jax.tree.map(lambda total: jnp.where(block.starts_row, 0, total), carry.totals)
        # With a length that is compiled in, this is a `scan`.
        return jax.lax.fori_loop(0, length or block.length, update, carry._replace(totals=totals))

    members, specs = jax.vmap(run_block, (0, 0, None, None)), (BY_MEMBER, BY_MEMBER, SHARED, SHARED)
    sharded = jax.shard_map(members, mesh=mesh, in_specs=specs, out_specs=BY_MEMBER, check_vma=False)
    return jax.jit(sharded, donate_argnums=0, compiler_options=backend.compiler_options())


@functools.partial(jax.jit, static_argnames="size")
def draw_rows(odds: Odds, seeds: Array, steps: Array, size: int) -> Array:
    """[members, steps, size]: the rows that a block would draw."""
    return jax.vmap(lambda seed: jax.vmap(lambda step: odds.draw(_key(seed, BATCH_STREAM, step), step, size))(steps))(
        seeds
    )


def _stream(seed: Array, stream: int) -> Array:
    return jax.random.fold_in(jax.random.key(seed), stream)


def _key(seed: Array, stream: int, step: Array) -> Array:
    return jax.random.fold_in(_stream(seed, stream), step)
