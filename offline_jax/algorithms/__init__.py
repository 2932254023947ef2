"""One pure module per algorithm. See `common.Algorithm` for what each provides."""

from typing import cast

from offline_jax.algorithms import bcq, cql, discrete_bcq, discrete_cql, discrete_rc_cql, rc_cql
from offline_jax.algorithms.common import Algorithm
from offline_jax.errors import InputError

ALGORITHMS = cast(dict[str, Algorithm], {"bcq": bcq, "cql": cql, "rc_cql": rc_cql})
# Each shares its namesake's settings, for a config is written before the data is seen.
DISCRETE = cast(dict[str, Algorithm], {"bcq": discrete_bcq, "cql": discrete_cql, "rc_cql": discrete_rc_cql})


def get_algorithm(name: str, is_discrete: bool = False) -> Algorithm:
    if not isinstance(name, str) or name not in ALGORITHMS:
        raise InputError(f"Unknown algorithm {name!r}. Choose one of {', '.join(ALGORITHMS)}.")
    return (DISCRETE if is_discrete else ALGORITHMS)[name]
