"""One pure module per algorithm. See `common.Algorithm` for what each provides."""

from typing import cast

from offline_jax.algorithms import bcq, cql, rc_cql
from offline_jax.algorithms.common import Algorithm
from offline_jax.errors import InputError

ALGORITHMS = cast(dict[str, Algorithm], {"bcq": bcq, "cql": cql, "rc_cql": rc_cql})


def get_algorithm(name: str) -> Algorithm:
    if not isinstance(name, str) or name not in ALGORITHMS:
        raise InputError(f"Unknown algorithm {name!r}. Choose one of {', '.join(ALGORITHMS)}.")
    return ALGORITHMS[name]
