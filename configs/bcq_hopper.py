"""BCQ on noisy demonstrations of Hopper: the first run."""

from ml_collections import ConfigDict

import offline_jax


def get_config() -> ConfigDict:
    config = offline_jax.default_config("bcq")
    config.dataset = "builtin/hopper/imperfect-v0"
    return config
