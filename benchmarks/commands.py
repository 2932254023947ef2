"""What a user waits for on the command line. Each job starts a new process."""

import functools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.paths import Race, Scope
from benchmarks.timing import make_arrays, once
from offline_jax import load_dataset, storage

COMMAND = str(Path(sys.executable).with_name("offline-jax"))


def run(*arguments: object) -> None:
    subprocess.run([COMMAND, *map(str, arguments)], check=True, capture_output=True)


def first_update(data: Path, cache: str | None) -> None:
    """Until the first row of metrics.csv. Without a `cache`, nothing has been compiled before."""
    with tempfile.TemporaryDirectory() as folder:
        settings = {key: value for key, value in os.environ.items() if "CACHE" not in key}
        command = [
            COMMAND,
            "train",
            "--config=cql:paper",
            f"--config.dataset={data}",
            "--config.log_every=1",
            f"--workdir={folder}/run",
        ]
        log = Path(folder, "run/metrics.csv")
        with subprocess.Popen(
            command, env=settings | {"XDG_CACHE_HOME": cache or folder}, stderr=subprocess.DEVNULL
        ) as process:
            while not (log.exists() and log.read_text().count("\n") > 1):
                if process.poll() is not None:
                    raise SystemExit(f"This failed: {command}")
                time.sleep(0.02)
            process.kill()


def starting(scope: Scope) -> Iterator[Race]:
    yield Race("command", "", {"--help": once(lambda: run("--help"))})
    for size in scope.sizes:
        np.savez(data := scope.folder / "data.npz", allow_pickle=False, **make_arrays(size))
        jobs = {
            "first cql update": once(lambda: first_update(data, None)),
            "first cql update, second run": once(lambda: first_update(data, f"{scope.folder}/cache")),
        }
        yield Race("command", size, jobs)


def whole_run(scope: Scope) -> Iterator[Race]:
    """With 20 evaluations. These updates are among the cheapest, so all else weighs most beside them."""
    load_dataset(dataset := "builtin/hopper/medium-v0")
    for algorithm in ("bc", "td3_bc"):
        started, folder = time.perf_counter(), scope.folder / algorithm
        run(
            "train",
            f"--config={algorithm}:paper",
            f"--config.dataset={dataset}",
            "--config.steps=100000",
            "--workdir",
            folder,
        )
        seconds, name = time.perf_counter() - started, f"train {algorithm}, 100,000 updates"
        updating = 100_000 / storage.read_json(folder / "summary.json")["updates_per_second"]
        yield Race("command", "Hopper-v5", {name: seconds}, floors={name: updating})
    jobs = {name: once(functools.partial(run, name, folder)) for name in ("evaluate", "export", "report")}
    yield Race("command", "Hopper-v5", jobs)
