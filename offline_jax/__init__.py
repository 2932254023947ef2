"""Offline reinforcement learning in JAX."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from offline_jax.algorithms import register_algorithm
    from offline_jax.config import default_config
    from offline_jax.data.dataset import Dataset
    from offline_jax.data.replay_buffer import ReplayBuffer
    from offline_jax.data.samplers import sampling_weights
    from offline_jax.deployment.export import export_policy
    from offline_jax.deployment.policy import Policy, load_policy
    from offline_jax.errors import InputError
    from offline_jax.evaluation.estimates import estimate_values
    from offline_jax.evaluation.saved_runs import evaluate
    from offline_jax.reporting.report import report
    from offline_jax.sources import load_dataset
    from offline_jax.training.recorder import Log
    from offline_jax.training.result import Result
    from offline_jax.training.run import train
    from offline_jax.training.run_record import load_config

__version__ = "0.1.0"
__all__ = [
    "Dataset",
    "InputError",
    "Log",
    "Policy",
    "ReplayBuffer",
    "Result",
    "default_config",
    "estimate_values",
    "evaluate",
    "export_policy",
    "load_config",
    "load_dataset",
    "load_policy",
    "register_algorithm",
    "report",
    "sampling_weights",
    "train",
]

# Imported on first use, so that `offline-jax --help` does not wait for JAX.
_MODULES = {
    "Dataset": "data.dataset",
    "InputError": "errors",
    "Log": "training.recorder",
    "Policy": "deployment.policy",
    "ReplayBuffer": "data.replay_buffer",
    "Result": "training.result",
    "default_config": "config",
    "estimate_values": "evaluation.estimates",
    "evaluate": "evaluation.saved_runs",
    "export_policy": "deployment.export",
    "load_config": "training.run_record",
    "load_dataset": "sources",
    "load_policy": "deployment.policy",
    "register_algorithm": "algorithms",
    "report": "reporting.report",
    "sampling_weights": "data.samplers",
    "train": "training.run",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
