"""Batch-constrained Q-learning (Fujimoto, Meger and Precup 2019, arXiv 1812.02900).

A conditional VAE proposes actions like the data's, a perturbation network moves each a little,
and twin critics rank them.
"""

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from offline_jax.algorithms import balance, common, vae
from offline_jax.algorithms.common import Metrics, Params, Trainable, apply, init_network, q_value, q_values
from offline_jax.batch import Batch
from offline_jax.networks.gaussian import standard_normal
from offline_jax.settings import static, traced

BATCH_SIZE = 100
SAMPLER = "uniform"
METRICS = (*common.CRITIC_METRICS, *vae.METRICS)
NEEDS = ()


class Hyper(balance.Hyper, vae.Hyper):
    hidden_sizes: tuple[int, ...] = common.hidden_sizes_setting(
        (400, 300)
    )  # of the perturbation network and each critic
    num_candidates: int = static(10, low=1)  # actions compared in the backup
    num_policy_candidates: int = static(100, low=1)  # and when acting: the authors' code; the paper has 10
    max_perturbation: float = traced(0.05)  # Phi, as a share of half the action range
    min_weight: float = traced(0.75, high=1)  # lambda, the weight of the lower critic in the backup
    latent_limit: float = traced(0.5)  # sampled latents are clipped to plus or minus this
    likelihood_threshold: float = traced(0.3, high=1)  # tau of discrete BCQ
    critic_rate: float = traced(1e-3)  # Adam's step sizes
    actor_rate: float = traced(1e-3)


class State(struct.PyTreeNode):
    vae: Trainable
    critics: Trainable
    actor: Trainable  # the perturbation network, xi
    target_critics: Params
    target_actor: Params
    policy_noise: Array  # fixed, so that the policy is deterministic


def init(key: Array, example: Batch, hyper: Hyper) -> State:
    encoder_key, decoder_key, critic_key, actor_key, noise_key = jax.random.split(key, 5)
    critics = common.init_critics(critic_key, example, hyper)
    actor = init_network(hyper.actor(example.actions.shape[-1]), actor_key, example.observations, example.actions)
    return State(
        vae=Trainable.create(vae.init(encoder_key, decoder_key, example, hyper)),
        critics=Trainable.create(critics),
        actor=Trainable.create(actor),
        target_critics=critics,
        target_actor=actor,
        policy_noise=standard_normal(noise_key, (hyper.num_policy_candidates, 1, vae.latent_size(example))),
    )


def propose(decoder: Params, observations: Array, noise: Array, hyper: Hyper) -> Array:
    """Actions like the data's, from standard normal noise."""
    return vae.decode(decoder, observations, jnp.clip(noise, -hyper.latent_limit, hyper.latent_limit), hyper)


def perturb(actor: Params, observations: Array, actions: Array, hyper: Hyper) -> Array:
    shift = jnp.tanh(apply(hyper.actor(actions.shape[-1]), actor, observations, actions))
    return jnp.clip(actions + hyper.max_perturbation * shift, -1, 1)


def backup(state: State, batch: Batch, noise: Array, hyper: Hyper) -> Array:
    """y = r + gamma max_i [lambda min_j Q'_j + (1 - lambda) max_j Q'_j](s', a_i)."""
    proposals = propose(state.vae.params["decoder"], batch.next_observations, noise, hyper)
    candidates = perturb(state.target_actor, batch.next_observations, proposals, hyper)
    q = q_values(state.target_critics, batch.next_observations, candidates, hyper)
    blended = hyper.min_weight * q.min(axis=0) + (1 - hyper.min_weight) * q.max(axis=0)
    return common.bellman_target(batch, blended.max(axis=0), hyper)


def actor_loss(actor: Params, state: State, batch: Batch, noise: Array, hyper: Hyper) -> tuple[Array, None]:
    """-Q_1(s, a + xi(s, a)), with a from the VAE, or else the balanced loss of that action."""
    proposals = propose(state.vae.params["decoder"], batch.observations, noise, hyper)
    actions = perturb(actor, batch.observations, proposals, hyper)
    if hyper.balanced:
        return balance.actor_loss(actions, state.critics.params, batch, hyper), None
    return -q_value(state.critics.params[0], batch.observations, actions, hyper).mean(), None


def update(state: State, batch: Batch, key: Array, hyper: Hyper, step: Array) -> tuple[State, Metrics]:
    noise = standard_normal(key, (2 + hyper.num_candidates, len(batch.actions), vae.latent_size(batch)))

    generator, vae_metrics = state.vae.descend(vae.loss, hyper.vae_rate, batch, noise[0], hyper)
    state = state.replace(vae=generator)
    target = backup(state, batch, noise[2:], hyper)
    critics, critic_metrics = state.critics.descend(common.critic_loss, hyper.critic_rate, batch, target, hyper)
    state = state.replace(critics=critics)
    actor, _ = state.actor.descend(actor_loss, hyper.actor_rate, state, batch, noise[1], hyper)
    state = state.replace(
        actor=actor,
        target_critics=common.polyak(state.target_critics, critics, hyper),
        target_actor=common.polyak(state.target_actor, actor, hyper),
    )
    return state, critic_metrics | vae_metrics


def policy_params(state: State) -> Params:
    return {
        "decoder": state.vae.params["decoder"],
        "actor": state.actor.params,
        "critic": state.critics.params[0],
        "noise": state.policy_noise,
    }


def act(params: Params, observations: Array, hyper: Hyper) -> Array:
    """The best perturbed proposal by Q_1."""
    proposals = propose(params["decoder"], observations, params["noise"], hyper)
    candidates = perturb(params["actor"], observations, proposals, hyper)
    best = q_value(params["critic"], observations, candidates, hyper).argmax(axis=0)
    return jnp.take_along_axis(candidates, best[None, :, None], axis=0)[0]


value = common.mean_q
