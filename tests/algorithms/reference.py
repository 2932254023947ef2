"""The networks again, in float64 numpy, written from the papers' formulas and sharing no code."""

import jax
import numpy as np
from scipy import stats

from offline_jax.batch import Batch

ROWS, OBSERVATIONS, ACTIONS = 12, 4, 3


def random_batch(seed=0):
    rng = np.random.default_rng(seed)
    batch = Batch(
        observations=rng.normal(size=(ROWS, OBSERVATIONS)),
        actions=rng.uniform(-0.8, 0.8, (ROWS, ACTIONS)),
        rewards=rng.normal(size=ROWS),
        next_observations=rng.normal(size=(ROWS, OBSERVATIONS)),
        continues=np.arange(ROWS) % 3 > 0,
        extras={},
    )
    return jax.tree.map(np.float32, batch)


def noise(*shape, seed=1):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def shaken(tree, seed=2):
    """Moves every parameter, so that targets differ from their sources and no network is nearly flat."""
    rng = np.random.default_rng(seed)
    return jax.tree.map(lambda leaf: np.float32(leaf + 0.2 * rng.normal(size=leaf.shape)), tree)


def mlp(params, *inputs):
    hidden = np.concatenate(inputs, axis=-1, dtype=np.float64)
    for index in range(sum(name.startswith("Dense") for name in params)):
        hidden, layer = np.maximum(hidden, 0) if index else hidden, params[f"Dense_{index}"]
        if norm := params.get(f"LayerNorm_{index - 1}"):
            centred = hidden - hidden.mean(axis=-1, keepdims=True)
            hidden = centred / np.sqrt(hidden.var(axis=-1, keepdims=True) + 1e-6) * norm["scale"] + norm["bias"]
        kernel = np.vstack([layer[f"kernel_{part}"] for part in range(len(layer) - 1)], dtype=np.float64)
        hidden = hidden @ kernel + np.float64(layer["bias"])
    return hidden


def q(critic, observations, actions):
    return mlp(critic, observations, actions)[:, 0]


def gaussian(actor, observations):
    mean, log_std = np.split(mlp(actor, observations), 2, axis=1)
    return mean, np.exp(np.clip(log_std, -5, 2))


def log_density(mean, std, actions):
    actions = np.float64(actions)
    return (stats.norm.logpdf(np.arctanh(actions), mean, std) - np.log(1 - actions**2)).sum(axis=-1)


def sample(actor, observations, noise):
    mean, std = gaussian(actor, observations)
    actions = np.tanh(mean + std * noise)
    return actions, log_density(mean, std, actions)
