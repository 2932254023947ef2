"""Times every path beside d3rlpy and beside its floor: `make bench`, on an idle machine.

All sides of a race take turns, so that a slow spell of the machine hits each of them.
"""

import argparse
import functools
import json
import os
import platform
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax

from benchmarks import commands, paths
from benchmarks.floors import fastest_product
from benchmarks.paths import Race, Scope
from benchmarks.timing import ask, seconds_per_unit
from offline_jax import backend
from offline_jax.algorithms import BUILT_IN
from offline_jax.reporting.tables import markdown

PATHS: dict[str, Callable[[Scope], Iterator[Race]]] = {
    path.__name__: path
    for path in (
        *(paths.updates, paths.rc_cql, paths.rows, paths.loading, paths.weights, paths.policy, paths.estimate),
        *(paths.checkpoint, paths.rollouts, commands.starting, commands.whole_run),
    )
}
QUICK = {
    "paths": [name for name in PATHS if name not in ("rc_cql", "rows", "whole_run")],
    "sizes": ["hopper-10k"],
    "algorithms": ["cql", "bcq", "td3_bc"],
    "members": [1],
    "rounds": 1,
}
SECONDS_PER_TURN = 1.0
SECONDS_TO_SETTLE = 0.2  # a thread pool spins for a moment after its turn


def run_race(race: Race, peer: subprocess.Popen, rounds: int) -> Iterator[dict[str, Any]]:
    """For each of our jobs, the seconds of each round: its own, the peer's and its floor's."""
    jobs = [job for job in dict.fromkeys([*race.ours.values(), *race.floors.values()]) if callable(job)]
    for warm_up in jobs:
        warm_up()  # compiles, and warms the caches
    turns: dict[Any, Callable[[], float]] = {
        job: functools.partial(seconds_per_unit, job, SECONDS_PER_TURN) for job in jobs
    }
    if race.peer:
        turns[race.peer] = functools.partial(ask, peer, [race.peer, SECONDS_PER_TURN])
    seconds: dict[Any, list[float]] = {side: [] for side in turns}
    for side in [*turns] * rounds:
        time.sleep(SECONDS_TO_SETTLE)
        seconds[side].append(float(f"{turns[side]():.4g}"))
    for name, job in race.ours.items():
        sides = {"ours": job, "d3rlpy": race.peer, "floor": race.floors.get(name)}
        timed = {key: seconds.get(side, [side]) for key, side in sides.items() if side}
        yield {"path": name, "size": race.size, "per": race.unit} | timed


def duration(seconds: list[float]) -> str:
    middle = statistics.median(seconds)
    return f"{middle:.3g} s" if middle >= 1 else f"{middle * 1e3:.3g} ms"


def table_row(result: dict[str, Any]) -> dict[str, str]:
    row = {key: result[key] for key in ("path", "size", "per")}
    row |= {key: duration(result[key]) if key in result else "" for key in ("ours", "d3rlpy")}
    ratios = [theirs / ours for ours, theirs in zip(result["ours"], result.get("d3rlpy", []), strict=False)]
    row["speed-up (range)"] = (
        f"{statistics.median(ratios):.2f} ({min(ratios):.1f} to {max(ratios):.1f})" if ratios else ""
    )
    if "floor" in result:
        over = statistics.median(result["ours"]) / statistics.median(result["floor"])
        row |= {"floor": duration(result["floor"]), "ours over floor": f"{over:.2f}"}
    return row


def machine() -> dict[str, Any]:
    info = Path("/proc/cpuinfo")
    names = (
        [line.partition(": ")[2] for line in info.read_text().splitlines() if "model name" in line]
        if info.exists()
        else []
    )
    return {
        "processor": names[0] if names else platform.processor(),
        "cores": os.cpu_count(),
        "device": backend.device_kind(),
        "bfloat16": backend.gains_from_bfloat16(),
        "GFLOP/s": round(1e-9 / seconds_per_unit(fastest_product(backend.gains_from_bfloat16()), SECONDS_PER_TURN)),
        "jax": jax.__version__,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", required=True, help="a Python that has d3rlpy")
    parser.add_argument("--quick", action="store_true", help="about two minutes")
    parser.add_argument("--paths", nargs="+", choices=PATHS, default=list(PATHS))
    parser.add_argument("--sizes", nargs="+", default=["hopper-10k", "hopper-10M", "humanoid-1M"])
    parser.add_argument("--algorithms", nargs="+", choices=BUILT_IN, default=BUILT_IN)
    parser.add_argument("--members", nargs="+", type=int, default=[1, 8, 64])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--out", type=Path, help="a file to which a line of JSON is added for each figure")
    if parser.parse_args().quick:
        parser.set_defaults(**QUICK)
    args = parser.parse_args()

    command, rows = [args.peer_python, "-m", "benchmarks.d3rlpy_jobs"], []
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer,
    ):
        # The peer shares the accelerator, so JAX may not take all of its memory.
        os.environ.update(XLA_PYTHON_CLIENT_PREALLOCATE="false", MINARI_DATASETS_PATH=f"{folder}/minari")
        ask(peer, [("policy_call", "bc", "hopper-10k"), 0])  # waits out its start
        print(hardware := machine())
        for name in args.paths:
            for race in PATHS[name](Scope(args.sizes, args.algorithms, args.members, Path(folder))):
                for result in run_race(race, peer, args.rounds):
                    rows.append(table_row(result))
                    print(*rows[-1].values(), sep=" | ", flush=True)
                    with (args.out or Path(os.devnull)).open("a") as file:
                        print(json.dumps(result | {"machine": hardware}), file=file)
    print(f"\n{markdown(rows)}")


if __name__ == "__main__":
    main()
