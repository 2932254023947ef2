"""Tells discrete actions from continuous ones, where no action space does."""

import unicodedata

import numpy as np

from offline_jax.data.layout import as_numbers
from offline_jax.errors import InputError

MOST_LABELS = 1_000
# A column of whole numbers holds labels up to the first count of different values, and amounts from the second.
SURELY_LABELS, SURELY_AMOUNTS = 20, 50


def as_actions(values: np.ndarray, action_type: str, may_be_labels: bool = True) -> np.ndarray:
    """Labels as [rows], or amounts as [rows, action] in float32."""
    if values.dtype.kind in "mM":
        raise InputError("The actions are dates or durations. They must be numbers or labels.")
    is_one_column = values.size == len(values)
    if action_type == "discrete" and not is_one_column:
        raise InputError("Discrete actions must be one column. Join the columns into one label for each combination.")
    if is_guessed := action_type == "auto" and is_one_column and may_be_labels:
        action_type = _guess(values.ravel())
    if action_type != "discrete":
        return as_numbers(values, "actions").reshape(len(values), -1)

    labels = values.ravel()
    if labels.dtype.kind in "OST":
        labels = labels.astype(str)
    elif labels.dtype.kind in "iu" or (labels.dtype.kind == "f" and _is_whole(labels)):
        labels = labels.astype(np.int64)
    if (count := len(distinct := np.unique(labels))) > MOST_LABELS:
        raise InputError(
            f"The actions take {count:,} different values. "
            f"Discrete ones may have {MOST_LABELS:,}, and free text is not supported."
        )
    if is_guessed and labels.dtype.kind == "U":
        _refuse_lookalikes(distinct.tolist())
    return labels


def _refuse_lookalikes(labels: list[str]) -> None:
    seen: dict[str, str] = {}
    for label in labels:
        if (other := seen.setdefault(unicodedata.normalize("NFKC", label).casefold().rstrip(". "), label)) != label:
            raise InputError(
                f"The actions {other!a} and {label!a} look like one. Spell them alike, or set action_type=discrete "
                "if they differ."
            )


def _guess(values: np.ndarray) -> str:
    if values.dtype.kind not in "iuf":
        return "discrete"
    if not _is_whole(values) or (count := len(np.unique(values))) >= SURELY_AMOUNTS:
        return "continuous"
    if count > SURELY_LABELS:
        raise InputError(
            f"The actions are {count} different whole numbers, which could be labels or amounts. "
            "Set action_type to discrete or continuous."
        )
    return "discrete"


def _is_whole(values: np.ndarray) -> bool:
    return bool(((values == np.rint(values)) & (np.abs(values) < 2**53)).all())
