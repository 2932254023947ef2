"""Updates per second beside d3rlpy, sampling included. Run it with `make bench`, on an idle machine.

Each contender has its own process. They take turns, so that a slow spell of the machine hits all.
"""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import jax

from benchmarks.worker import REPLY
from offline_jax import backend

OURS: dict[str, dict[str, dict[str, Any]]] = {
    "cql": {
        "default": {},
        "rc_cql, default": {"algorithm": "rc_cql"},
        "float32, exact gradient": {"precision": "float32", "agent": {"gradient": "exact"}},
    },
    "bcq": {"default": {}, "float32": {"precision": "float32"}},
}
SECONDS_TO_SETTLE = 0.3  # a thread pool spins for a moment after its turn


def take_turn(worker: subprocess.Popen) -> float:
    assert worker.stdin and worker.stdout
    time.sleep(SECONDS_TO_SETTLE)
    print(file=worker.stdin, flush=True)
    for line in worker.stdout:
        if line.startswith(REPLY):
            return float(line.removeprefix(REPLY))
    raise SystemExit(f"This worker failed: {worker.args!r}")


def race(commands: dict[str, list[str]], rounds: int) -> dict[str, list[float]]:
    """Each command's updates per second in each round."""
    with contextlib.ExitStack() as stack:
        workers = {}
        for name, command in commands.items():
            process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            workers[name] = stack.enter_context(process)
            take_turn(process)  # waits out its start-up
        turns = [{name: take_turn(worker) for name, worker in workers.items()} for _ in range(rounds)]
    return {name: [turn[name] for turn in turns] for name in commands}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", required=True, help="a Python that has d3rlpy")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--out", type=Path, help="a JSON file for every turn's figure")
    args = parser.parse_args()
    # Several processes share an accelerator, so none may take all of its memory.
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

    machine = {
        "device": jax.devices()[0].device_kind,
        "cores": os.cpu_count(),
        "bfloat16": backend.gains_from_bfloat16(),
        "jax": jax.__version__,
    }
    print(machine, "\n\n| algorithm | run by | updates per second | times d3rlpy (range) |\n| --- | --- | --- | --- |")
    results = {}
    for algorithm, variants in OURS.items():
        commands = {"d3rlpy": [args.peer_python, "-m", "benchmarks.d3rlpy_worker", algorithm]}
        for name, changes in variants.items():
            config = json.dumps({"algorithm": algorithm} | changes)
            commands[name] = [sys.executable, "-m", "benchmarks.offline_jax_worker", config]
        results[algorithm] = rates = race(commands, args.rounds)
        for name, turns in rates.items():
            ratios = [rate / peer for rate, peer in zip(turns, rates["d3rlpy"], strict=True)]
            ratio = f"{statistics.median(ratios):.1f} ({min(ratios):.1f} to {max(ratios):.1f})"
            print(f"| {algorithm} | {name} | {statistics.median(turns):.1f} | {ratio} |", flush=True)
    if args.out:
        args.out.write_text(json.dumps({"machine": machine, "updates_per_second": results}, indent=1) + "\n")


if __name__ == "__main__":
    main()
