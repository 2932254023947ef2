"""Reduced-conservativeness CQL on HalfCheetah data that is 90% random and 10% expert."""

from ml_collections import ConfigDict

import offline_jax


def get_config() -> ConfigDict:
    config = offline_jax.default_config("rc_cql")
    config.dataset = "builtin/halfcheetah/random-900000-v0@0.9+builtin/halfcheetah/expert-100000-v0@0.1"
    return config
