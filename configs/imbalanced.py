"""For logs in which good behaviour is rare: the scoreboard's best algorithm and sampler."""

from ml_collections import ConfigDict

import offline_jax


def get_config() -> ConfigDict:
    config = offline_jax.default_config("bc")
    config.dataset = "builtin/walker2d/random-900000-v0@0.99+builtin/walker2d/expert-100000-v0@0.01"
    config.sampler.update(name="return", temperature=0.05)  # it needs whole episodes
    config.steps = config.eval_every = config.agent.decay_steps = 20_000
    config.batch_size = 128
    config.agent.actor_rate = 2e-3
    return config
