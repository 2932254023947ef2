"""BCQ on noisy demonstrations of HalfCheetah."""

from ml_collections import ConfigDict

import offline_jax


def get_config() -> ConfigDict:
    config = offline_jax.default_config("bcq")
    config.dataset = "builtin/halfcheetah/imperfect-v0"
    return config
