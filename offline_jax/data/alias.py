"""Walker's alias method: a weighted draw in constant time, with integer arithmetic only."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array


class AliasTable(NamedTuple):
    """A draw picks a slot uniformly, and keeps it with probability `threshold / 2^32`; else its alias."""

    thresholds: Any
    aliases: Any


def build_alias_table(weights: np.ndarray) -> AliasTable:
    """Builds the table with prefix sums, where the textbook has a loop over the rows.

    Heavy rows, in order, top up the light rows' slots, in order. The top-up that exhausts a heavy
    row overdraws its own slot, and the next heavy row covers that.
    """
    keep = weights / weights.mean()
    is_heavy = keep >= min(1, keep.max())
    light, heavy = np.flatnonzero(~is_heavy), np.flatnonzero(is_heavy)
    needed = np.concatenate([[0], np.cumsum(1 - keep[light])])
    spare = np.cumsum(np.maximum(keep[heavy] - 1, 0))

    aliases = np.empty(len(weights), np.int32)
    aliases[light] = heavy[np.searchsorted(spare[:-1], needed[:-1], side="right")]
    aliases[heavy] = np.append(heavy[1:], heavy[-1])
    keep[heavy] = 1 - (needed[np.searchsorted(needed[:-1], spare)] - spare)
    return AliasTable(np.clip(np.rint(keep * 2.0**32), 0, 2**32 - 1).astype(np.uint32), aliases)


def draw_indices(key: Array, count: Array | int, table: AliasTable | None, size: int) -> Array:
    """Draws `size` of the first `count` rows: by the table, or uniformly without one."""
    first, second, coin = jax.random.bits(key, (3, size), jnp.uint32)
    count = jnp.asarray(count, jnp.uint32)
    # A plain modulo would favour some of 10 million rows by 0.2%, so redraw the uneven remainder.
    slots = (jnp.where(first < -count % count, second, first) % count).astype(jnp.int32)
    if table is None:
        return slots
    return jnp.where(coin < table.thresholds[slots], slots, table.aliases[slots])
