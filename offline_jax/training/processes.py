"""What the processes of one run tell one another. With one process, nothing is sent.

All run the same program and must make these calls in the same order. Only the leader touches the run folder, so the
machines need no shared disk.
"""

import json
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

T = TypeVar("T")
HEARTBEAT_SECONDS = 30  # a process gives up on another after so long


def connect(coordinator: str | None, num_processes: int | None, process_id: int | None) -> None:
    """Joins the other processes. JAX finds what is None from Slurm, MPI or a TPU pod."""
    jax.config.update("jax_enable_preemption_service", False)  # it would swallow SIGTERM
    is_local = coordinator is not None and coordinator.startswith(("127.", "localhost:"))
    jax.distributed.initialize(
        coordinator,
        num_processes,
        process_id,
        heartbeat_timeout_seconds=HEARTBEAT_SECONDS,
        coordinator_bind_address=coordinator if is_local else None,  # JAX's default is every interface
    )


def is_leader() -> bool:
    return jax.process_index() == 0


def gather(value: T) -> list[T]:
    """Each process's value, which must be JSON."""
    if jax.process_count() == 1:
        return [value]
    text = json.dumps(value).encode()
    longest = int(multihost_utils.process_allgather(np.int32(len(text))).max())
    padded = text.ljust(1 << longest.bit_length())  # each length is compiled anew
    return [json.loads(row.tobytes()) for row in multihost_utils.process_allgather(np.frombuffer(padded, np.uint8))]


def by_leader(action: Callable[[], T]) -> T:
    """Runs `action` on the leader, and gives its result to all."""
    return gather(action() if is_leader() else None)[0]  # type: ignore[return-value]


def from_leader(arrays: T, like: Callable[[], T]) -> T:
    """The leader's `arrays`. `like` tells the others their shapes."""
    if jax.process_count() == 1:
        return arrays
    template = like()
    return multihost_utils.broadcast_one_to_all(arrays if is_leader() else template)


def to_host(sharded: Any) -> Any:
    if jax.process_count() == 1:
        return jax.device_get(sharded)
    return multihost_utils.process_allgather(sharded, tiled=True)
