"""Declared settings: each has a default, a range, and is either static or traced.

A declared default never changes, and a new setting is declared with the value that does what the code did without it.
That is how a stored run gains keys. What a new run starts from is a preset (`algorithms/presets.py`).
"""

import dataclasses
import difflib
import math
import numbers
from collections.abc import Mapping
from typing import Any, TypeVar

from flax import struct

from offline_jax.errors import InputError

T = TypeVar("T")


def static(
    default: T, *, low: float = 0, high: float = math.inf, choices: tuple[str, ...] = (), unsets: tuple[str, ...] = ()
) -> T:
    """Declares a setting that shapes the compiled program or prepares the data.

    Args:
        unsets: settings whose preset values would hide this one. They are dropped when a user gives this one.
    """
    metadata = {"low": low, "high": high, "choices": choices, "unsets": unsets}
    return struct.field(pytree_node=False, default=default, metadata=metadata)


def traced(default: float, *, low: float = 0, high: float = math.inf, unsets: tuple[str, ...] = ()) -> float:
    """Declares a float of the update. Changing it needs no new compilation. `unsets` is as for `static`."""
    return struct.field(default=default, metadata={"low": low, "high": high, "choices": (), "unsets": unsets})


def values(declared: Any) -> dict[str, Any]:
    """The declared settings of a dataclass instance."""
    return {name: getattr(declared, name) for name in _declared(type(declared))}


def unsets(declaration: type) -> dict[str, dict[str, Any]]:
    """Returns, for each setting, the others that go back to their declared defaults when a user gives it."""
    fields = _declared(declaration)
    return {name: {other: fields[other].default for other in own.metadata["unsets"]} for name, own in fields.items()}


def build(declaration: type[T], given: Mapping[str, Any], prefix: str = "") -> T:
    """Checks `given` against a dataclass's declared settings, and fills it with them."""
    fields = _declared(declaration)
    for name in given:
        if name not in fields:
            raise unknown_key(prefix + name, [prefix + known for known in fields])
    return declaration(**{name: _checked(prefix + name, given[name], fields[name]) for name in given})


def unknown_key(key: str, known: list[str]) -> InputError:
    close = difflib.get_close_matches(key, known, n=1, cutoff=0.75)
    return InputError(f"Unknown config key {key!r}." + (f" Did you mean {close[0]!r}?" if close else ""))


def _declared(declaration: type) -> dict[str, dataclasses.Field]:
    return {field.name: field for field in dataclasses.fields(declaration) if "choices" in field.metadata}


def _checked(key: str, value: Any, field: dataclasses.Field) -> Any:
    low, high, choices = (field.metadata[name] for name in ("low", "high", "choices"))
    span = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
    span = "" if low == -math.inf else span

    def in_range(number: Any, kind: type) -> bool:
        is_number = isinstance(number, kind) and not isinstance(number, bool)
        return is_number and math.isfinite(number) and low <= number <= high

    match field.default:
        case bool():
            valid, wanted = isinstance(value, bool), "True or False"
        case int():
            valid, wanted = in_range(value, numbers.Integral), f"a whole number {span}"
        case float():
            valid, wanted = in_range(value, numbers.Real), f"a finite number {span}"
        case tuple():
            valid = isinstance(value, tuple | list) and all(in_range(size, numbers.Integral) for size in value)
            valid = valid and bool(value or not field.default)
            wanted = f"a tuple of whole numbers {span}"
            value = tuple(map(int, value)) if valid else value
        case _:
            valid = value in choices if choices else isinstance(value, str)
            wanted = f"one of {', '.join(choices)}" if choices else "a string"
    if not valid:
        raise InputError(f"Config key {key!r} must be {wanted.strip()}, not {value!r}.")
    kind: type = type(field.default)
    return kind(value)
