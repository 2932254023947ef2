"""One group's checkpoints: Orbax's arrays, and our checksum and progress beside them."""

import contextlib
import json
import logging
import os
import shutil
import tempfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from offline_jax import storage
from offline_jax.console import say
from offline_jax.errors import InputError, first_line

KEPT = 2
ARRAYS, PROGRESS = "arrays", "progress.json"
Arrays = Mapping[str, np.ndarray]


def saved(folder: Path) -> list[Path]:
    """Oldest first. Each is named `STEP_SERIAL`: a step is saved twice if a signal comes during its evaluation."""
    return sorted(folder.glob("[0-9]*_[0-9]*"))


def latest_step(folder: Path) -> int | None:
    return max((int(path.name.partition("_")[0]) for path in saved(folder)), default=None)


def save(folder: Path, step: int, arrays: Arrays, progress: Mapping[str, Any]) -> None:
    """Older checkpoints go only once the new one is whole and on the disk."""
    older = saved(folder)
    serial = int(older[-1].name.partition("_")[2]) + 1 if older else 0
    try:
        with storage.staged(folder.absolute() / f"{step:010d}_{serial:06d}") as scratch:
            scratch.mkdir()
            with _checkpointer() as checkpointer:
                checkpointer.save(scratch / ARRAYS, dict(arrays))
            storage.write_json(scratch / PROGRESS, {"checksum": _checksum(arrays, progress), "progress": progress})
    except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError
        reason = "No space left on device" if "No space left" in str(error) else first_line(error)[:200]
        raise OSError(
            f"Cannot save a checkpoint in {folder}: {reason}. Earlier checkpoints are intact. "
            "Make room, and run the same command to continue."
        ) from error
    for path in older[: 1 - KEPT]:
        shutil.rmtree(path)


def load_latest(folder: Path) -> tuple[Arrays, dict[str, Any]] | None:
    """The newest sound checkpoint. Damaged ones after it are renamed, and not deleted."""
    damaged: list[Path] = []
    for path in reversed(saved(folder)):
        if loaded := _load(path.absolute()):
            for bad in damaged:
                say(f"The checkpoint {bad} is damaged. Going back to the one before it.")
                bad.replace(tempfile.mkdtemp(prefix=f"damaged-{bad.name}-", dir=folder))
            return loaded
        damaged.append(path)
    if damaged:
        raise InputError(f"Every checkpoint in {folder} is damaged. Restore one, or train in another folder.")
    return None


def _load(path: Path) -> tuple[Arrays, dict[str, Any]] | None:
    try:
        record = storage.read_json(path / PROGRESS)
        with _checkpointer() as checkpointer:
            arrays = checkpointer.restore(os.fspath(path / ARRAYS))
        # Orbax would not notice a changed byte in an array.
        return (arrays, record["progress"]) if record["checksum"] == _checksum(arrays, record["progress"]) else None
    except MemoryError:
        raise
    except Exception:  # Orbax, TensorStore and their parsers each have errors of their own
        return None


@contextlib.contextmanager
def _checkpointer() -> Iterator[Any]:
    import orbax.checkpoint as ocp  # slow to import

    leader_alone = ocp.options.MultiprocessingOptions(active_processes={0})
    handler = ocp.PyTreeCheckpointHandler(use_compression=False, multiprocessing_options=leader_alone)
    # Orbax logs a traceback for each failure, before it raises the one that we report.
    level = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with ocp.Checkpointer(handler, multiprocessing_options=leader_alone) as checkpointer:
            yield checkpointer
    finally:
        logging.disable(level)


def _checksum(arrays: Arrays, progress: Mapping[str, Any]) -> int:
    checksum = zlib.crc32(json.dumps([progress, sorted(arrays)]).encode())
    for name in sorted(arrays):
        checksum = zlib.crc32(np.ascontiguousarray(arrays[name]).data, checksum)
    return checksum
