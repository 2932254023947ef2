"""How to read a source: `data.*` in a config, and the keyword arguments of `load_dataset`."""

import csv
import dataclasses
import io
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from offline_jax import settings
from offline_jax.errors import InputError
from offline_jax.settings import static

LISTS = ("observations", "actions", "next_observations", "action_low", "action_high")
FOR_ANY_SOURCE = ("history", "action_low", "action_high")


@dataclasses.dataclass(frozen=True)
class DataOptions:
    # Columns of a table. Empty means the one with a usual name, and "none" that there is none.
    observations: str = static("")  # names or globs, with commas between them
    actions: str = static("")
    next_observations: str = static("")
    reward: str = static("")  # a column, or an expression of columns
    episode: str = static("")  # an id
    time: str = static("")  # a step number or a time, by which rows are sorted
    terminated: str = static("")  # flags: nothing follows this row
    truncated: str = static("")  # the episode ends here, though the process would go on
    start: str = static("")  # an episode begins here

    time_limit: int = static(0)  # without a `terminated` column, episodes with fewer steps than this terminated
    max_gap: float = static(0.0)  # a longer pause starts a new episode; in seconds for dates
    split_at_missing: bool = static(False)  # a row with a missing value ends its episode, and is no error
    time_format: str = static("")  # as for strptime; needed only where day and month could be swapped
    decimal: str = static("auto", choices=("auto", ".", ","))
    action_type: str = static("auto", choices=("auto", "continuous", "discrete"))
    history: int = static(1, low=1, high=1_000)  # so many observations are stacked, the newest last
    action_low: str = static("")  # one number, or one for each action
    action_high: str = static("")

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> Self:
        """Takes lists and numbers too, where a config has text."""
        as_text = {key: join(value) for key, value in arguments.items() if key in LISTS and not isinstance(value, str)}
        return settings.build(cls, {**arguments, **as_text}, "data.")

    @property
    def given(self) -> dict[str, Any]:
        return {key: value for key, value in settings.values(self).items() if value != getattr(DataOptions, key)}

    @property
    def for_tables(self) -> list[str]:
        """Those given that a source which describes itself has no use for."""
        return [key for key in self.given if key not in FOR_ANY_SOURCE]

    @property
    def implied_action_type(self) -> str:
        has_bounds = self.action_low or self.action_high
        return "continuous" if self.action_type == "auto" and has_bounds else self.action_type

    def bounds(self, own: tuple[np.ndarray, np.ndarray]) -> tuple[Any, Any]:
        try:
            low, high = ([float(item) for item in split(text)] for text in (self.action_low, self.action_high))
        except ValueError:
            raise InputError("action_low and action_high take numbers, with commas between them.") from None
        return low or own[0], high or own[1]


def split(text: str) -> list[str]:
    """Double quotes protect a name that holds a comma."""
    return [item.strip() for row in csv.reader([text], skipinitialspace=True) for item in row if item.strip()]


def join(items: Any) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="").writerow(np.ravel(items).tolist())
    return text.getvalue()
