"""The datasets of the outside suite. Some are files in its folder, and the rest are made by its `bin/make-dataset`."""

import importlib
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import filelock
import h5py
import numpy as np

from offline_jax import storage
from offline_jax.collection.behaviours import TASKS
from offline_jax.evaluation.d4rl import d4rl_id

RECIPES = {
    "imperfect": "imperfect:100000",
    "medium": "medium:200000",
    "99% random": "random:990000 expert:10000",
    "90% random": "random:900000 expert:100000",
    "70% random": "random:700000 expert:300000",
    "50% random": "random:500000 expert:500000",
    "10% random": "random:100000 expert:900000",
    "saturated": "random:6500 saturated:100000",
}
SHUFFLED, IN_PIECES, WITH_GAPS = "shuffled", "in pieces", "in pieces with gaps"  # made from the 90% random data
D4RL, DMSD = "D4RL 10k", "DMSD"
D4RL_KINDS = ("medium", "medium-replay", "medium-expert")
PIECE_LENGTHS = (10, 50)


class Data(NamedTuple):
    family: str
    task: str
    kind: str = ""  # of a D4RL file

    @property
    def name(self) -> str:
        return f"{self.task} {self.kind}".strip()

    @property
    def env(self) -> str:
        if self.family == DMSD:
            return "Outside/DMSD-v0"
        stock = TASKS[self.task].env
        return d4rl_id(stock.rpartition("-")[0]) if self.family == D4RL else stock


def datasets(family: str) -> list[Data]:
    if family == DMSD:
        return [Data(family, DMSD)]
    tasks = [task for task in TASKS if (family, task) != ("saturated", "halfcheetah")]
    return [Data(family, task, kind) for task in tasks for kind in (D4RL_KINDS if family == D4RL else [""])]


class OutsideData(NamedTuple):
    folder: Path  # the suite's own, which is only read
    made: Path  # where the other files go

    def path(self, data: Data) -> Path:
        if data.family == DMSD:
            return self.made / "DMSD.hdf5"
        if data.family == D4RL:
            return self.folder / f"benchmarks/d4rl-10k/{data.task}-{data.kind}.npz"
        return self.made / f"{data.task}-{data.family.replace('%', '').replace(' ', '-')}.hdf5"

    def prepare(self, data: Data) -> None:
        """Makes the dataset's file unless it is there, and registers its environment."""
        if data.family == DMSD:
            sys.path.append(str(self.folder / "simulators"))
            importlib.import_module("outside_envs")
        if data.family == D4RL:
            return
        with filelock.FileLock(f"{self.path(data)}.lock"):
            if not self.path(data).exists():
                with storage.staged(self.path(data)) as scratch:
                    self._write(data, scratch)

    def _write(self, data: Data, path: Path) -> None:
        if data.family in RECIPES:
            recipe = RECIPES[data.family].split()
            subprocess.run(
                [sys.executable, self.folder / "bin/make-dataset", data.task, *recipe, "-o", path], check=True
            )
            return
        with h5py.File(path, "w") as target:
            target.update(self._derived_columns(data))

    def _derived_columns(self, data: Data) -> dict[str, np.ndarray]:
        if data.family == DMSD:  # its `done` marks terminations, which the reader would not assume
            with np.load(self.folder / "benchmarks/neorl2/DMSD.npz") as file:
                return {"terminated" if name == "done" else name: file[name] for name in file}
        self.prepare(whole := data._replace(family="90% random"))
        with h5py.File(self.path(whole)) as source:
            columns = {name: source[name][()] for name in source if name != "infos"}
        return shuffled(columns) if data.family == SHUFFLED else in_pieces(columns, data.family == WITH_GAPS)


def shuffled(columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    order = np.random.default_rng(0).permutation(len(columns["rewards"]))
    return {name: column[order] for name, column in columns.items()}


def in_pieces(columns: dict[str, np.ndarray], with_gaps: bool) -> dict[str, np.ndarray]:
    """Cuts the episodes into pieces, and shuffles those. A gap is a row left out, so that pieces cannot be joined."""
    shortest, longest = PIECE_LENGTHS
    rng, count = np.random.default_rng(0), len(columns["rewards"])
    cuts = np.cumsum(with_gaps + rng.integers(shortest, longest + 1, count // shortest))
    pieces = [piece[with_gaps:] for piece in np.split(np.arange(count), cuts[cuts < count - 1])]
    ends = [piece[-1] for piece in pieces]
    timeouts = columns["timeouts"].copy()
    timeouts[ends] = ~columns["terminals"][ends]
    order = np.concatenate([pieces[place] for place in rng.permutation(len(pieces))])
    return {name: column[order] for name, column in (columns | {"timeouts": timeouts}).items()}
