"""The conditional VAE of the BCQ paper, which proposes actions like the data's."""

import chex
import jax.numpy as jnp
from jax import Array

from offline_jax.algorithms import common
from offline_jax.algorithms.common import Metrics, Params, apply, init_network
from offline_jax.batch import Batch
from offline_jax.networks.mlp import MLP
from offline_jax.settings import static, traced

METRICS = ("reconstruction", "kl")
LATENTS_PER_ACTION = 2
LOG_STD_RANGE = (-4.0, 15.0)  # from the authors' code; the paper gives none


class Hyper(common.Hyper):
    vae_hidden_sizes: tuple[int, ...] = static((750, 750), low=1)  # of the encoder and the decoder
    vae_loss: str = static("code", choices=("code", "paper"))  # see `loss`
    vae_rate: float = traced(1e-3)  # Adam's step size

    def encoder(self, latent_size: int) -> MLP:
        return MLP(self.vae_hidden_sizes, 2 * latent_size, self.bfloat16)

    def decoder(self, latent_size: int) -> MLP:
        return MLP(self.vae_hidden_sizes, latent_size // LATENTS_PER_ACTION, self.bfloat16)


def latent_size(batch: Batch) -> int:
    return LATENTS_PER_ACTION * batch.actions.shape[-1]


def init(encoder_key: Array, decoder_key: Array, example: Batch, hyper: Hyper) -> Params:
    size = latent_size(example)
    latents = jnp.zeros((len(example.actions), size))
    return {
        "encoder": init_network(hyper.encoder(size), encoder_key, example.observations, example.actions),
        "decoder": init_network(hyper.decoder(size), decoder_key, example.observations, latents),
    }


def decode(decoder: Params, observations: Array, latents: Array, hyper: Hyper) -> Array:
    return jnp.tanh(apply(hyper.decoder(latents.shape[-1]), decoder, observations, latents))


def loss(vae: Params, batch: Batch, noise: Array, hyper: Hyper) -> tuple[Array, Metrics]:
    """Mean squared error + mean KL / 2 in the authors' code.

    The paper sums the squared error over the action's d dimensions, so its KL weighs d times less.
    """
    outputs = apply(hyper.encoder(noise.shape[-1]), vae["encoder"], batch.observations, batch.actions)
    mean, log_std = jnp.split(outputs, 2, axis=-1)
    log_std = jnp.clip(log_std, *LOG_STD_RANGE)
    decoded = decode(vae["decoder"], batch.observations, mean + jnp.exp(log_std) * noise, hyper)
    chex.assert_equal_shape([decoded, batch.actions])
    reconstruction = jnp.mean((decoded - batch.actions) ** 2)
    kl = jnp.mean(0.5 * (mean**2 + jnp.exp(2 * log_std) - 1) - log_std)
    reconstruction_weight = batch.actions.shape[-1] if hyper.vae_loss == "paper" else 1
    return reconstruction_weight * reconstruction + kl / 2, {"reconstruction": reconstruction, "kl": kl}
