"""Fitted Q evaluation beside the truth: `python -m experiments.estimate_accuracy NAME SOURCE ENV [--KEY=VALUE ...]`.

It trains nine small CQL policies of different quality on the log, estimates their values with the default settings,
and measures those values in the simulator. The results go to `results/estimates-NAME.csv`.
"""

import argparse
from pathlib import Path

import gymnasium
import numpy as np
from scipy import stats

import offline_jax
from experiments.study import SCALED_PAPER
from offline_jax.cli.config_flags import data_options_from_flags
from offline_jax.config import EstimateSettings
from offline_jax.evaluation.rollouts import roll_out
from offline_jax.training import metrics_file

EPISODES = 100
CONFIG = SCALED_PAPER | {
    "algorithm": "cql",
    "steps": 4_000,
    "eval_episodes": 0,
    "agent": {"hidden_sizes": (64, 64), "num_actions": 3, "actor_rate": 1e-3, "target_rate": 0.02},
    "sweep": (("agent.critic_rate", (3e-5, 3e-4, 3e-3)), ("agent.penalty_weight", (0.1, 1, 10))),
    "estimate": {"when": "always"},
}


def true_value(policy: offline_jax.Policy, envs: list[gymnasium.Env]) -> float:
    episodes = roll_out(envs, policy, range(len(envs)))
    return float(np.mean([own.rewards @ EstimateSettings.discount ** np.arange(len(own.rewards)) for own in episodes]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    for name in ("name", "source", "env"):
        parser.add_argument(name)
    args, flags = parser.parse_known_args()
    result = offline_jax.train(
        CONFIG | {"dataset": args.source, "env": args.env, "data": data_options_from_flags(flags)}
    )

    envs = [gymnasium.make(args.env) for _ in range(EPISODES)]
    rows = [
        member["settings"] | member["estimate"] | {"true_value": true_value(result.policy(member["member"]), envs)}
        for member in result.summary["members"]
        if member["estimate"]
    ]
    path = Path(__file__).parent / "results" / f"estimates-{args.name}.csv"
    path.unlink(missing_ok=True)
    metrics_file.append(path, list(rows[0]), [{key: f"{value:.5g}" for key, value in row.items()} for row in rows])
    estimated, true = (np.array([row[key] for row in rows]) for key in ("value", "true_value"))
    print(
        f"True values {true.min():.4g} to {true.max():.4g}; "
        f"rank correlation {stats.spearmanr(estimated, true)[0]:.2f}; "
        f"mean absolute error {np.abs(estimated - true).mean():.3g}; mean error {np.mean(estimated - true):+.3g}"
    )


if __name__ == "__main__":
    main()
