"""From a table to a `Dataset`."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from offline_jax.data import memory
from offline_jax.data.actions import as_actions
from offline_jax.data.assembly import assemble, dropped_note
from offline_jax.data.dataset import Dataset
from offline_jax.data.layout import Layout
from offline_jax.data.options import DataOptions
from offline_jax.data.tables import cells, episodes, rewards, roles
from offline_jax.data.tables.table import Part, Request, Table, take_matrix
from offline_jax.errors import InputError

FLAGS = ("terminated", "truncated", "start", "done")


def read_table(parts: Sequence[Part], options: DataOptions, reward: Callable[..., Any] | None = None) -> Dataset:
    table = Table(parts)
    formula = reward or rewards.expression(options.reward, table.columns)
    found = roles.find_roles(table.columns, options, computes_reward=formula is not None)
    names = {
        role: _cell_names(parts[0], getattr(found, role)) for role in ("observations", "next_observations", "actions")
    }
    if len(names["next_observations"]) not in (0, len(names["observations"])):
        raise InputError("The observations and the next observations differ in size.")
    memory.require(sum(part.estimated_rows for part in parts), len(names["observations"]), len(names["actions"]))

    columns = _read_columns(table, found, options, is_one_action=len(names["actions"]) == 1)
    values, marks = _values_and_marks(table, found, options, columns)
    num_empty = table.ends[-1] - len(marks.rows)
    marks = episodes.in_order(marks, bool(found.episode), table.place)
    if not np.array_equal(marks.rows, np.arange(table.ends[-1])):
        for role in values:
            values[role] = values[role][marks.rows]

    is_last = marks.marked_ends
    terminated = marks.terminated
    if options.time_limit and not found.terminated:
        terminated = episodes.short_of_time_limit(marks, is_last, options.time_limit, table.place)
    at_gaps = episodes.gaps(marks, is_last, options, not found.next_observations, table.place)
    is_last = is_last | at_gaps
    if formula is not None:
        values["reward"] = rewards.compute(formula, table, marks.rows, is_last)
    names["reward"] = [found.reward or "the computed reward"]
    is_final = marks.is_blank & is_last & ~np.roll(is_last, 1)
    is_broken, lacks_observation = _missing(table, marks.rows, values, names, is_final, options)

    dataset = _assemble(values, terminated, is_last, is_final, is_broken, lacks_observation, options)
    counts = {
        "empty rows were skipped": num_empty,
        "rows hold only an episode's final observation": is_final.sum(),
        "rows with missing values were dropped, and ended their episodes": is_broken.sum(),
        "gaps in time ended their episodes": at_gaps.sum(),
    }
    notes = [*found.notes(table.columns), *(f"{count:,} {what}." for what, count in counts.items() if count)]
    if len(parts) > 1:
        notes.append(f"No episode spans two of the {len(parts):,} files.")
    elif not any(getattr(found, role) for role in ("episode", *FLAGS)) and dataset.num_episodes == 1:
        notes.append("No column marks episodes, so the table is one episode.")
    layout = dataclasses.replace(dataset.layout, columns=tuple(names["observations"]))
    return dataclasses.replace(
        dataset, layout=layout, action_names=tuple(names["actions"]), notes=(*notes, *dataset.notes)
    )


def _cell_names(part: Part, columns: list[str]) -> list[str]:
    widths = {column: part.width(column) for column in columns}
    return [f"{name}[{place}]" if width > 1 else name for name, width in widths.items() for place in range(width)]


def _read_columns(table: Table, found: roles.Roles, options: DataOptions, is_one_action: bool) -> dict[str, list[Any]]:
    """Arrow columns for each role that the table has."""
    requests: dict[tuple[str, str], Request] = {}
    convert: Callable[[Any, str], Any]
    for role, own in dataclasses.asdict(found).items():
        for column in filter(None, [own] if isinstance(own, str) else own):
            width = table.parts[0].width(column)
            if role in FLAGS:
                kind, convert = pa.string(), cells.flags
            elif role == "episode":
                kind, convert = pa.string(), lambda ids, _: cells.plain(ids)
            elif role == "time" or (role == "actions" and is_one_action):
                may_mix = role == "time" or options.action_type == "discrete"
                kind, convert = pa.string(), functools.partial(cells.numbers_or_text, may_mix=may_mix)
            elif role == "reward" and width > 1:
                raise InputError(f"The reward {column!r} must be one number in each row.")
            else:
                kind = pa.float32() if width == 1 else pa.string()
                convert = functools.partial(cells.vectors, width=width)
            requests[role, column] = Request(column, kind, convert)
    columns: dict[str, list[Any]] = {}
    for (role, _), arrays in table.read(requests).items():
        columns.setdefault(role, []).extend(arrays)
    return columns


def _values_and_marks(
    table: Table, found: roles.Roles, options: DataOptions, columns: dict[str, list[Any]]
) -> tuple[dict[str, np.ndarray], episodes.Marks]:
    """The values of all rows, and the marks of those that are not empty."""
    size, values = table.ends[-1], {}
    if size == 0:
        raise InputError("The table has no rows.")
    is_null = {
        role: functools.reduce(pc.and_, (pc.is_null(column, nan_is_null=True) for column in own)).to_numpy()
        for role, own in columns.items()
        if role not in FLAGS
    }
    is_empty, is_blank = np.logical_and.reduce(list(is_null.values())), is_null["actions"] & is_null.get("reward", True)
    for role, is_allowed in (("episode", is_empty), ("time", is_blank)):
        if role in is_null and (lacking := np.flatnonzero(is_null[role] & ~is_allowed)).size:
            raise table.error(lacking[0], getattr(found, role), "the value is missing")
    if is_empty.all():
        raise InputError("The table has no rows.")

    if columns["actions"][0].type != pa.float32():  # a lone column, which may hold labels
        [column] = columns.pop("actions")
        values["actions"] = (column.fill_null("") if cells.is_text(column) else column).to_numpy()[:, None]
    for role in ("observations", "next_observations", "actions", "reward"):
        if role in columns:
            values[role] = take_matrix(columns.pop(role))
            pa.default_memory_pool().release_unused()
    try:
        time = cells.seconds(columns["time"][0], options.time_format) if found.time else None
    except cells.CellError as error:
        raise table.error(error.row, found.time, str(error)) from None

    flags = {
        role: columns[role][0].fill_null(False).to_numpy() if role in columns else np.zeros(size, bool)
        for role in FLAGS
    }
    group = np.repeat(np.arange(len(table.parts)), np.diff(table.ends, prepend=0))
    if found.episode:
        ranks = _ranks(columns["episode"][0])
        group = np.unique(group * (ranks.max() + 1) + ranks, return_inverse=True)[1] if len(table.parts) > 1 else ranks
    ends = flags["terminated"] | flags["truncated"] | flags["done"]
    terminated = (
        flags["done"] & ~flags["truncated"] if found.truncated and not found.terminated else flags["terminated"]
    )
    time = None if time is None else np.where(np.isnan(time), np.inf, time)
    marks = episodes.Marks(np.arange(size), group, time, terminated, ends, flags["start"], is_blank)
    return values, marks.take(~is_empty) if is_empty.any() else marks


def _ranks(ids: pa.ChunkedArray) -> np.ndarray:
    unique = pc.unique(ids).to_pylist()
    in_order = pa.array(sorted(unique, key=lambda name: roles.natural_key(str(name))), ids.type)
    return pc.index_in(ids, in_order).to_numpy()


def _missing(
    table: Table,
    rows: np.ndarray,
    values: dict[str, np.ndarray],
    names: dict[str, list[str]],
    is_final: np.ndarray,
    options: DataOptions,
) -> tuple[np.ndarray, np.ndarray]:
    """The rows that lack a value which they need, and those that lack an observation."""
    lacks = {}
    for role, matrix in values.items():
        is_bad = matrix == "" if matrix.dtype == object else ~np.isfinite(matrix)
        if role != "observations":
            is_bad[is_final] = False
        lacks[role] = is_bad.any(axis=1) if is_bad.any() else np.zeros_like(is_final)
        if lacks[role].any() and not options.split_at_missing:
            row = lacks[role].argmax()
            problem = f"the value is missing or infinite ({lacks[role].sum():,} of {len(rows):,} rows)"
            remedy = "Fill them, or set split_at_missing=True to end an episode at each"
            raise table.error(rows[row], names[role][is_bad[row].argmax()], f"{problem}. {remedy}")
    return np.logical_or.reduce(list(lacks.values())), lacks["observations"]


def _assemble(
    values: dict[str, np.ndarray],
    terminated: np.ndarray,
    is_last: np.ndarray,
    is_final: np.ndarray,
    is_broken: np.ndarray,
    lacks_observation: np.ndarray,
    options: DataOptions,
) -> Dataset:
    """A final or broken row is no step. Its observation, if it has one, still ends the step before it."""
    is_step = ~(is_final | is_broken)
    if not is_step.any():
        raise InputError("Every row has a missing value.")
    terminated = (terminated | np.roll(terminated & is_final, -1)) & is_step
    is_last = is_last | ~is_step | np.append(lacks_observation[1:], True)
    if not is_step.all():
        for role, matrix in values.items():
            if role != "observations":
                values[role] = matrix = matrix if matrix.flags.writeable else matrix.copy()
                matrix[~is_step] = 0 if role == "reward" else matrix[is_step.argmax()]
        values["observations"][lacks_observation] = 0

    actions = as_actions(values.pop("actions"), options.implied_action_type)
    observations, next_observations = values.pop("observations"), values.pop("next_observations", None)
    layout = Layout.of(observations, leading_axes=1)
    dataset = assemble(
        observations,
        actions,
        values["reward"][:, 0],
        terminated,
        is_last,
        layout,
        next_observations,
        ~is_step,
        may_overwrite=True,
    )
    lost = is_step.sum() - len(dataset)
    return dataclasses.replace(dataset, notes=dropped_note(int(lost)))
