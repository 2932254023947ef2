"""How everything reaches the disk: whole or not at all, with a format version, and never pickled."""

import contextlib
import json
import os
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from offline_jax.errors import InputError, first_line

FORMAT_VERSION = 2
SCRATCH_PREFIX = ".partial-"


@contextlib.contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yields a scratch path for a file or a new folder, and moves that to `path` on success."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=SCRATCH_PREFIX, dir=path.parent) as scratch:
        yield Path(scratch, path.name)
        for file in filter(Path.is_file, Path(scratch).rglob("*")):
            with file.open("rb+") as written:
                os.fsync(written.fileno())  # or a power cut could leave the new name on an empty file
        Path(scratch, path.name).replace(path)


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    with staged(path) as scratch:
        scratch.write_text(_stamp(content) + "\n", encoding="utf-8")


def read_json(path: Path) -> dict[str, Any]:
    with _reading(path):
        return _unstamp(path.read_text(encoding="utf-8"))


def write_arrays(path: Path, header: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
    """Writes an `.npz` file whose entry `header` is JSON."""
    with staged(path) as scratch, scratch.open("wb") as file:
        np.savez(file, header=_stamp(header).encode(), **arrays)


def read_arrays(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    with _reading(path), path.open("rb") as raw, np.lib.npyio.NpzFile(raw, allow_pickle=False) as file:
        return _unstamp(file["header"].item()), {name: file[name] for name in file if name != "header"}


def _stamp(content: Mapping[str, Any]) -> str:
    return json.dumps({"format_version": FORMAT_VERSION, **content}, indent=2)


def _unstamp(text: str | bytes) -> dict[str, Any]:
    content = json.loads(text)
    if content["format_version"] > FORMAT_VERSION:
        raise InputError("a newer offline_jax wrote it; upgrade to read it")
    return {key: value for key, value in content.items() if key != "format_version"}


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, InputError) as error:
        raise InputError(f"Cannot read {path}: {first_line(error)}.") from error
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is damaged, or offline_jax did not write it.") from error
