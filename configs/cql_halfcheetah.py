"""CQL on a half-trained HalfCheetah policy's episodes."""

from ml_collections import ConfigDict

import offline_jax


def get_config() -> ConfigDict:
    config = offline_jax.default_config("cql")
    config.dataset = "builtin/halfcheetah/medium-v0"
    return config
