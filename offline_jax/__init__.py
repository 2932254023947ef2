"""Offline reinforcement learning in JAX."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from offline_jax.config import default_config
    from offline_jax.data.dataset import Dataset
    from offline_jax.data.replay_buffer import ReplayBuffer
    from offline_jax.data.samplers import sampling_weights
    from offline_jax.deployment.policy import Policy, load_policy
    from offline_jax.errors import InputError
    from offline_jax.sources import load_dataset
    from offline_jax.training.run import Result, train

__version__ = "0.1.0"
__all__ = [
    "Dataset",
    "InputError",
    "Policy",
    "ReplayBuffer",
    "Result",
    "default_config",
    "load_dataset",
    "load_policy",
    "sampling_weights",
    "train",
]

# Imported on first use, so that `offline-jax --help` does not wait for JAX.
_MODULES = {
    "Dataset": "data.dataset",
    "InputError": "errors",
    "Policy": "deployment.policy",
    "ReplayBuffer": "data.replay_buffer",
    "Result": "training.run",
    "default_config": "config",
    "load_dataset": "sources",
    "load_policy": "deployment.policy",
    "sampling_weights": "data.samplers",
    "train": "training.run",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
