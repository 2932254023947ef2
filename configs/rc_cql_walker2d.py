"""Reduced-conservativeness CQL on Walker2d data that is 90% random and 10% expert, as the study runs it."""

from typing import Any

from ml_collections import ConfigDict

import offline_jax

# Chosen on seeds from 100 up, for Walker2d and HalfCheetah at every share. It fails on Hopper.
SETTING: dict[str, Any] = {
    "sampler.power": 2.0,
    "sampler.lift": "rewarding",
    "agent.critic_rate": 1e-3,
    "agent.actor_rate": 1e-3,
    "agent.target_rate": 0.01,
    "agent.initial_temperature": 0.1,
    "agent.temperature_rate": 0.0,
    "agent.cloning_weight": 0.5,
    "agent.rare_penalty_power": 2.0,
    "agent.rare_penalty_limit": 10.0,
    "agent.max_delta": 0.02,
}
SIZE: dict[str, Any] = {
    "steps": 50_000,
    "batch_size": 64,
    "agent.hidden_sizes": (128, 128),
    "agent.num_actions": 1,
    "agent.gradient_draws": 1,
}


def get_config(task: str = "walker2d") -> ConfigDict:
    config = offline_jax.default_config("rc_cql")
    config.dataset = f"builtin/{task}/random-900000-v0@900000+builtin/{task}/expert-100000-v0@100000"
    config.update_from_flattened_dict(SETTING | SIZE)
    config.agent.decay_steps = config.steps
    return config
