"""BCQ on noisy demonstrations of Hopper: the first run."""

from ml_collections import ConfigDict

import offline_jax


def get_config() -> ConfigDict:
    config = offline_jax.default_config("bcq")
    config.dataset = "builtin/hopper/imperfect-v0"
    config.steps = 30_000
    # A quarter of the work of the paper's sizes, so that it takes minutes on any two cores.
    config.agent.hidden_sizes = config.agent.vae_hidden_sizes = (256, 256)
    return config
