"""CQL on a half-trained Walker2d policy's episodes."""

from ml_collections import ConfigDict

import offline_jax


def get_config() -> ConfigDict:
    config = offline_jax.default_config("cql")
    config.dataset = "builtin/walker2d/medium-v0"
    return config
