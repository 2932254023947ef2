"""Normalised scores."""

from offline_jax.evaluation.d4rl import PREFIX

# D4RL's returns of a random policy and of an expert (Fu et al. 2020, arXiv 2004.07219).
REFERENCE_RETURNS = {
    "Hopper": (-20.272305, 3234.3),
    "Walker2d": (1.629008, 4592.3),
    "HalfCheetah": (-280.178953, 12135.0),
    "Ant": (-325.6, 3879.7),
    "Outside/DMSD": (30.60, 849.51),  # NeoRL-2's own (Polixir 2025, arXiv 2503.19267)
}


def has_references(env_id: str) -> bool:
    return _task(env_id) in REFERENCE_RETURNS


def normalised_score(env_id: str, mean_return: float) -> float:
    """0 for a random policy and 100 for D4RL's expert."""
    random, expert = REFERENCE_RETURNS[_task(env_id)]
    return 100 * (mean_return - random) / (expert - random)


def _task(env_id: str) -> str:
    return env_id.removeprefix(PREFIX).rpartition("-")[0]
