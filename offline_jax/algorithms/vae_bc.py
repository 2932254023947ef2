"""Behaviour cloning by BCQ's VAE alone (Fujimoto, Meger and Precup 2019, arXiv 1812.02900)."""

import jax
import jax.numpy as jnp
from jax import Array

from offline_jax.algorithms import common, vae
from offline_jax.algorithms.common import Metrics, Params, Trainable
from offline_jax.batch import Batch
from offline_jax.networks.gaussian import standard_normal

Hyper, METRICS = vae.Hyper, vae.METRICS
BATCH_SIZE = 100
SAMPLER = "uniform"
NEEDS = ()


def init(key: Array, example: Batch, hyper: vae.Hyper) -> Trainable:
    encoder_key, decoder_key = jax.random.split(key)
    return Trainable.create(vae.init(encoder_key, decoder_key, example, hyper))


def update(state: Trainable, batch: Batch, key: Array, hyper: vae.Hyper, step: Array) -> tuple[Trainable, Metrics]:
    noise = standard_normal(key, (len(batch.actions), vae.latent_size(batch)))
    return state.descend(vae.loss, hyper.vae_rate, batch, noise, hyper)


def policy_params(state: Trainable) -> Params:
    return {"decoder": state.params["decoder"]}


def act(params: Params, observations: Array, hyper: vae.Hyper) -> Array:
    """Decodes the likeliest latent. The paper draws one, but a `Policy` is deterministic."""
    latent = jnp.zeros((1, vae.LATENTS_PER_ACTION * common.output_size(params["decoder"])))
    return vae.decode(params["decoder"], observations, latent, hyper)
