"""Our returns beside d3rlpy's, from one Hopper file in D4RL's layout: `python -m benchmarks.scores FILE`.

Both sides' policies run in one simulator, from the same starting states.
"""

import argparse
import json
import subprocess
import tempfile

import gymnasium
import numpy as np

import offline_jax
from benchmarks.timing import ask
from experiments.study import SCALED_PAPER, merged, spread
from offline_jax.evaluation.rollouts import episode_returns

ENV, EPISODES, SEEDS = "Hopper-v5", 10, 3
HIDDEN_SIZES, BATCH_SIZE = (64, 64), 100


def our_returns(args: argparse.Namespace, algorithm: str) -> list[float]:
    run = {"algorithm": algorithm, "env": ENV, "steps": args.steps, "eval_every": args.steps, "eval_episodes": EPISODES}
    sizes = {"agent.hidden_sizes": HIDDEN_SIZES, "agent.vae_hidden_sizes": HIDDEN_SIZES, "batch_size": BATCH_SIZE}
    with tempfile.TemporaryDirectory() as folder:
        return offline_jax.train(merged(SCALED_PAPER, run, sizes, {"num_seeds": SEEDS}), args.file, folder).summary[
            "returns"
        ]


def peer_return(args: argparse.Namespace, algorithm: str, seed: int) -> float:
    request = {"path": args.file, "algorithm": algorithm, "seed": seed, "steps": args.steps}
    request |= {"hidden_sizes": HIDDEN_SIZES, "batch_size": BATCH_SIZE}
    command = [args.peer_python, "-m", "benchmarks.d3rlpy_policy", json.dumps(request)]
    envs = [gymnasium.make(ENV) for _ in range(EPISODES)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer:
        return episode_returns(envs, lambda rows: np.array(ask(peer, rows.tolist())), seed).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--peer-python", default=".venv-d3rlpy/bin/python", help="`make bench` installs this one")
    parser.add_argument("--algorithms", nargs="+", default=["bcq", "cql", "td3_bc", "iql"])
    parser.add_argument("--steps", type=int, default=10_000)
    args = parser.parse_args()
    for name in args.algorithms:
        ours, theirs = our_returns(args, name), [peer_return(args, name, seed) for seed in range(SEEDS)]
        print(f"{name}: ours {spread(ours, digits=0)}, d3rlpy {spread(theirs, digits=0)}", flush=True)


if __name__ == "__main__":
    main()
