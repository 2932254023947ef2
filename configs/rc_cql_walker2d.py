"""Reduced-conservativeness CQL on Walker2d data that is 90% random and 10% expert."""

from ml_collections import ConfigDict

import offline_jax


def get_config() -> ConfigDict:
    config = offline_jax.default_config("rc_cql")
    config.dataset = "builtin/walker2d/random-900000-v0@0.9+builtin/walker2d/expert-100000-v0@0.1"
    return config
