"""Trains the shipped behaviour policies: `python -m experiments.behaviour_policies hopper`.

One online SAC run gives both. Each is the first snapshot whose return, with its dataset's action
noise, meets the task's aim: on a few episodes, and then on 50 others.
"""

import argparse
import math
from pathlib import Path

import gymnasium
import numpy as np

from offline_jax.collection.behaviours import BEHAVIOURS, TASKS, WEIGHTS, weights_path
from offline_jax.collection.online import train_online
from offline_jax.deployment.policy import Policy
from offline_jax.evaluation.rollouts import episode_returns

MEDIUM_TOLERANCE = 0.2


def mean_return(envs: list[gymnasium.Env], policy: Policy, kind: str, seed: int) -> float:
    actor = BEHAVIOURS[kind].actor(policy, len(policy.action_bounds[0]), np.random.default_rng(seed))
    return float(episode_returns(envs, actor, seed).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--steps", type=int, default=1_500_000, help="give up after so many")
    parser.add_argument("--out", type=Path, default=WEIGHTS)
    args = parser.parse_args()

    task = TASKS[args.task]
    envs = [gymnasium.make(task.env) for _ in range(54)]
    wanted = {
        "medium": ((1 - MEDIUM_TOLERANCE) * task.medium_return, (1 + MEDIUM_TOLERANCE) * task.medium_return),
        "expert": (task.expert_return, math.inf),
    }
    for step, policy, _ in train_online(task.env, args.steps, args.seed):
        for kind, (low, high) in list(wanted.items()):
            glimpse = mean_return(envs[:4], policy, kind, step)
            print(f"step {step}: {glimpse:.0f} with the {kind} noise", flush=True)
            if low <= glimpse <= high and low <= (full := mean_return(envs[4:], policy, kind, step + 1)) <= high:
                policy.save(weights_path(args.task, kind, args.out))
                print(f"Saved the {kind} policy of step {step}, with return {full:.0f}.", flush=True)
                del wanted[kind]
        if not wanted:
            return
    raise SystemExit(f"No snapshot met the aim for: {', '.join(wanted)}. Try another --seed.")


if __name__ == "__main__":
    main()
