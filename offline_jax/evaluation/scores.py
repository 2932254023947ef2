"""Normalised scores."""

# D4RL's returns of a random policy and of an expert (Fu et al. 2020, arXiv 2004.07219).
REFERENCE_RETURNS = {
    "Hopper": (-20.272305, 3234.3),
    "Walker2d": (1.629008, 4592.3),
    "HalfCheetah": (-280.178953, 12135.0),
    "Ant": (-325.6, 3879.7),
}


def has_references(env_id: str) -> bool:
    return env_id.rpartition("-")[0] in REFERENCE_RETURNS


def normalised_score(env_id: str, mean_return: float) -> float:
    """0 for a random policy and 100 for D4RL's expert."""
    random, expert = REFERENCE_RETURNS[env_id.rpartition("-")[0]]
    return 100 * (mean_return - random) / (expert - random)
