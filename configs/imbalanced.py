"""For logs in which good behaviour is rare: it clones the best episodes, which need not be marked or in order."""

from ml_collections import ConfigDict

import offline_jax


def get_config() -> ConfigDict:
    config = offline_jax.default_config("bc")
    config.dataset = "builtin/walker2d/random-900000-v0@0.99+builtin/walker2d/expert-100000-v0@0.01"
    config.sampler.name = "quality"
    return config
