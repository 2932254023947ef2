"""Puts a table's rows in order, and finds where its episodes end."""

import dataclasses
from collections.abc import Callable
from typing import Self

import numpy as np

from offline_jax.data.options import DataOptions
from offline_jax.errors import InputError

# A pause is a gap from so many times the usual one: in a log with a steady beat, and in any other.
STEADY_GAP, UNSTEADY_GAP = 1.5, 10
Place = Callable[[int], str]  # a row's file and number


@dataclasses.dataclass(frozen=True)
class Marks:
    """What each row says of its episode."""

    rows: np.ndarray  # its place in the table
    group: np.ndarray  # the rank of its file and id
    time: np.ndarray | None  # infinite where missing
    terminated: np.ndarray
    ends: np.ndarray  # by any flag
    starts: np.ndarray
    is_blank: np.ndarray  # it holds no action and no reward, like an episode's final observation

    def take(self, chosen: np.ndarray) -> Self:
        values = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return dataclasses.replace(self, **{name: own[chosen] for name, own in values.items() if own is not None})

    @property
    def group_ends(self) -> np.ndarray:
        return np.append(np.diff(self.group) != 0, True)

    @property
    def marked_ends(self) -> np.ndarray:
        """A final observation in the row after an end flag belongs to that episode."""
        is_last = self.group_ends | np.append(self.starts[1:], True)
        passes_on = np.append(self.ends[:-1] & ~self.is_blank[:-1] & self.is_blank[1:], False) & ~is_last
        return is_last | (self.ends & ~passes_on) | np.roll(passes_on, 1)

    def disorder(self, is_last: np.ndarray) -> np.ndarray:
        """The rows that come no later than the one before them in their episode."""
        if self.time is None:
            return np.zeros(0, int)
        return np.flatnonzero((self.time[1:] <= self.time[:-1]) & ~is_last[:-1]) + 1


def in_order(marks: Marks, has_ids: bool, place: Place) -> Marks:
    """As they are if they are in order. Otherwise by id, and then by time."""
    is_grouped = marks.group_ends.sum() == np.count_nonzero(np.bincount(marks.group))
    grouped = marks if is_grouped else marks.take(np.argsort(marks.group, kind="stable"))
    # Where flags end the episodes, each may count its steps anew.
    fits_flags = not grouped.disorder(grouped.marked_ends).size
    if marks.time is None or not grouped.disorder(grouped.group_ends).size or (fits_flags and not has_ids):
        return grouped
    ordered = marks.take(np.lexsort((marks.time, marks.group)))
    if not (repeats := ordered.disorder(ordered.group_ends)).size:
        return ordered
    if fits_flags:
        return grouped
    first, second = (place(ordered.rows[row]) for row in (repeats[0] - 1, repeats[0]))
    raise InputError(
        f"{second} has the same episode and step or time as {first}. Remove it, or name the right columns with "
        "episode=NAME and time=NAME (time=none keeps the rows' order)."
    )


def gaps(marks: Marks, is_last: np.ndarray, options: DataOptions, must_follow: bool, place: Place) -> np.ndarray:
    """True for the row before each pause at which to split. Unasked for, a gap is an error if rows `must_follow`."""
    if marks.time is None:
        return np.zeros_like(is_last)
    with np.errstate(invalid="ignore"):
        pauses = np.diff(marks.time, append=np.inf)
    is_inner = ~is_last & np.isfinite(pauses)
    if options.max_gap or not (must_follow and is_inner.any()):
        return is_inner & (pauses > (options.max_gap or np.inf))
    usual = np.median(pauses[is_inner])
    limit = usual * (STEADY_GAP if np.mean(np.abs(pauses[is_inner] / usual - 1) < 0.1) > 0.5 else UNSTEADY_GAP)
    if (found := np.flatnonzero(is_inner & (pauses > limit))).size:
        raise InputError(
            f"{place(marks.rows[found[0] + 1])} comes {pauses[found[0]]:g} after the row before it, where {usual:g} is "
            f"usual. Set max_gap={limit:g} to start a new episode at such gaps, "
            f"or {2 * pauses[found].max():g} to keep them."
        )
    return np.zeros_like(is_last)


def short_of_time_limit(marks: Marks, is_last: np.ndarray, time_limit: int, place: Place) -> np.ndarray:
    """True for the last row of each episode with fewer steps than the limit."""
    ends = np.flatnonzero(is_last)
    lengths = np.diff(ends, prepend=-1) - marks.is_blank[ends]
    if lengths.max() > time_limit:
        where = place(marks.rows[ends[lengths.argmax()]])
        raise InputError(
            f"The episode that ends at {where} has {lengths.max():,} steps, more than time_limit={time_limit}."
        )
    found = np.zeros_like(is_last)
    found[ends[lengths < time_limit]] = True
    return found
