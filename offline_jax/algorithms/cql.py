"""Conservative Q-learning (Kumar et al. 2020, arXiv 2006.04779).

Soft actor-critic, with a penalty on the gap between Q at sampled actions and Q at the data's.
"""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from offline_jax import backend
from offline_jax.algorithms import balance, common, penalty
from offline_jax.algorithms.common import Metrics, Params, Trainable, q_value, q_values
from offline_jax.batch import Batch
from offline_jax.networks.gaussian import SquashedGaussian, standard_normal
from offline_jax.settings import static, traced

BATCH_SIZE = 256
SAMPLER = "uniform"
METRICS = (*common.CRITIC_METRICS, "gap", "entropy", "temperature", "weight")
NEEDS = ()
LOG_MULTIPLIER_LIMIT = math.log(1e6)
DEVIATION_WEIGHT = 0.1  # of the policy's standard deviation in the balanced loss; the mean needs the network more
UNBALANCED = ("balanced",)  # a user who gives a setting of the paper's actor loss means that loss


class Hyper(balance.Hyper):
    penalty_weight: float = traced(5.0, unsets=("penalty_rows",))  # w
    penalty_rows: float = traced(0.0)  # above 0, w falls in inverse proportion to the effective rows beyond so many
    num_actions: int = static(10)  # from each of the penalty's three distributions; 0 leaves plain SAC
    gradient: str = static("sampled", choices=("sampled", "exact"))  # of the penalty
    gradient_draws: int = static(2, low=1)  # actions per state that the sampled gradient differentiates
    lagrange: bool = static(False)  # tune a multiplier on w, to hold the gap at `gap_threshold`
    gap_threshold: float = traced(5.0, low=-math.inf)  # in scaled rewards
    backup_actions: int = static(1, low=1)  # the backup takes the best of these; 10 is the "max backup"
    backup_entropy: bool = static(False, unsets=UNBALANCED)  # add SAC's entropy bonus to the backup
    warm_start_steps: int = static(0)  # for this long the actor clones the data, while the critics train
    cloning_weight: float = traced(0.0, unsets=UNBALANCED)  # beta: after that the actor climbs Q + beta log pi(data)
    # The action box fills this much of the tanh's range. At 1 the policy can never reach a bound,
    # and the critics learn to tell it from saturated data by that alone.
    action_margin: float = traced(0.8, low=0.1, high=1)
    initial_temperature: float = traced(1.0, low=1e-8, unsets=UNBALANCED)
    entropy_per_dimension: float = traced(-1.0, low=-math.inf, unsets=UNBALANCED)  # what the temperature aims for
    critic_rate: float = traced(3e-4)  # Adam's step sizes
    actor_rate: float = traced(3e-4)
    temperature_rate: float = traced(3e-4, unsets=UNBALANCED)
    lagrange_rate: float = traced(3e-4)


class State(struct.PyTreeNode):
    critics: Trainable
    actor: Trainable
    log_temperature: Trainable
    log_multiplier: Trainable
    target_critics: Params


class RowWeights(NamedTuple):
    """Where reduced-conservativeness CQL departs from CQL. Each is [rows]."""

    loss: Array  # multiplies the row's critic and actor losses
    penalty: Array  # multiplies w
    delta: Array  # the penalty's data term is (1 + delta) Q(s, a)


def equal_weights(batch: Batch) -> RowWeights:
    ones = jnp.ones_like(batch.rewards)
    return RowWeights(loss=ones, penalty=ones, delta=jnp.zeros_like(ones))


def with_margin(batch: Batch, hyper: Hyper) -> Batch:
    return batch._replace(actions=hyper.action_margin * batch.actions)


def init(key: Array, example: Batch, hyper: Hyper) -> State:
    critic_key, actor_key = jax.random.split(key)
    critics = common.init_critics(critic_key, example, hyper)
    actor = common.init_actor(actor_key, example, hyper, outputs_per_action=2)
    return State(
        critics=Trainable.create(critics),
        actor=Trainable.create(actor),
        log_temperature=Trainable.create(jnp.log(hyper.initial_temperature)),
        log_multiplier=Trainable.create(jnp.zeros(())),
        target_critics=critics,
    )


def distribution(actor: Params, observations: Array, hyper: Hyper) -> SquashedGaussian:
    return SquashedGaussian.from_outputs(common.outputs(actor, observations, hyper))


def backup(state: State, batch: Batch, next_policy: SquashedGaussian, noise: Array, hyper: Hyper) -> Array:
    """y = r + gamma min_j max_i Q'_j(s', a_i), with a_i from pi(.|s')."""
    actions, log_densities = next_policy.sample(noise)
    if hyper.balanced:
        actions = actions.clip(-hyper.action_margin, hyper.action_margin)  # as the policy's are, when it acts
    q = q_values(state.target_critics, batch.next_observations, actions, hyper)
    if hyper.backup_entropy:
        q -= jnp.exp(state.log_temperature.params) * log_densities
    return common.bellman_target(batch, q.max(axis=1).min(axis=0), hyper)


def critic_terms(critic: Params, batch: Batch, candidates: penalty.Candidates, hyper: Hyper) -> tuple[Array, Array]:
    """Q(s, a) at the data's actions, and the soft maximum of Q(s, .)."""
    q = functools.partial(q_value, critic, batch.observations, hyper=hyper)
    if hyper.num_actions == 0:
        return (q(batch.actions),) * 2
    if hyper.gradient == "exact":
        return penalty.exact_soft_maximum(q, batch.actions, candidates)
    return penalty.sampled_soft_maximum(q, batch.actions, candidates, hyper.gradient_draws)


def critic_loss(
    critics: Params,
    batch: Batch,
    rows: RowWeights,
    target: Array,
    candidates: penalty.Candidates,
    weight: Array,
    hyper: Hyper,
) -> tuple[Array, Metrics]:
    terms = [critic_terms(critic, batch, candidates, hyper) for critic in critics]
    q, soft_maximum = map(jnp.stack, zip(*terms, strict=True))
    return penalised_loss(q, soft_maximum, rows, target, weight)


def penalised_loss(
    q: Array, soft_maximum: Array, rows: RowWeights, target: Array, weight: Array
) -> tuple[Array, Metrics]:
    """The sum over critics of (Q(s, a) - y)^2 + w (soft maximum - (1 + delta) Q(s, a))."""
    errors, metrics = common.bellman_errors(q, target)
    gap = soft_maximum - q
    losses = errors + weight * rows.penalty * (gap - rows.delta * q)
    return jnp.mean(rows.loss * losses.sum(axis=0)), metrics | {"gap": gap.mean()}


def actor_loss(
    actor: Params, state: State, batch: Batch, rows: RowWeights, noise: Array, step: Array, hyper: Hyper
) -> tuple[Array, Array]:
    """temperature log pi(a|s) - min_j Q_j(s, a) - beta log pi(data), and the entropy. A warm start only clones."""
    policy = distribution(actor, batch.observations, hyper)
    actions, log_densities = policy.sample(noise)
    likelihood = policy.log_density(batch.actions)

    def worth() -> Array:
        q = q_values(state.critics.params, batch.observations, actions, hyper)
        return q.min(axis=0) + hyper.cloning_weight * rows.penalty * likelihood

    gain = jax.lax.cond(step < hyper.warm_start_steps, lambda: likelihood, worth) if hyper.warm_start_steps else worth()
    losses = jnp.exp(state.log_temperature.params) * log_densities - gain
    return jnp.mean(rows.loss * losses), -jnp.mean(rows.loss * log_densities)


def balanced_actor_loss(
    actor: Params, state: State, batch: Batch, rows: RowWeights, noise: Array, step: Array, hyper: Hyper
) -> tuple[Array, Array]:
    """Returns the balanced loss, and the entropy.

    The standard deviation is fitted to the mean's distance from the data. Q's gradient is taken at a sampled action,
    which smooths it over the region that the data covers.
    """
    policy = distribution(actor, batch.observations, hyper)
    mean, (actions, log_densities) = jnp.tanh(policy.mean), policy.sample(noise)
    opinions = balance.ask_critics(state.critics.params, batch.observations, actions, hyper)
    pulls = (step >= hyper.warm_start_steps) * balance.pull(mean, batch.actions, opinions, hyper, hyper.action_margin)
    cloning_weights = jnp.maximum(rows.penalty, 1)[:, None]  # below 1, Q could outweigh the data altogether
    losses = balance.balanced_losses(mean, batch.actions, pulls, cloning_weights)

    likelihood = policy._replace(mean=jax.lax.stop_gradient(policy.mean)).log_density(batch.actions)
    error_size = jax.lax.stop_gradient(balance.root_mean_square(mean - batch.actions))
    losses = losses / error_size - DEVIATION_WEIGHT * likelihood
    return jnp.mean(rows.loss * losses), -jnp.mean(rows.loss * log_densities)


def dual_loss(log_multiplier: Array, slack: Array) -> tuple[Array, None]:
    """Shrinks a constraint's multiplier while the constraint has slack, and grows it otherwise."""
    return log_multiplier * slack, None


def penalty_weight(log_multiplier: Trainable, hyper: Hyper) -> Array:
    """Returns w. The penalty makes up for missing data, and with much data it only hides what the actions do."""
    share = jnp.where(hyper.penalty_rows > 0, jnp.minimum(hyper.penalty_rows / hyper.effective_rows, 1), 1)
    return share * hyper.penalty_weight * jnp.exp(log_multiplier.params)


def tune_temperature(log_temperature: Trainable, entropy: Array, action_size: int, hyper: Hyper) -> Trainable:
    if hyper.balanced:
        return log_temperature
    spare_entropy = entropy - hyper.entropy_per_dimension * action_size
    return log_temperature.descend(dual_loss, hyper.temperature_rate, spare_entropy)[0]


def tune_multiplier(log_multiplier: Trainable, gap: Array, hyper: Hyper) -> Trainable:
    if not hyper.lagrange:
        return log_multiplier
    dual, _ = log_multiplier.descend(dual_loss, hyper.lagrange_rate, hyper.gap_threshold - gap)
    return dual.replace(params=jnp.clip(dual.params, -LOG_MULTIPLIER_LIMIT, LOG_MULTIPLIER_LIMIT))


def update(state: State, batch: Batch, key: Array, hyper: Hyper, step: Array) -> tuple[State, Metrics]:
    return weighted_update(state, with_margin(batch, hyper), equal_weights(batch), key, hyper, step)


def weighted_update(
    state: State, batch: Batch, rows: RowWeights, key: Array, hyper: Hyper, step: Array
) -> tuple[State, Metrics]:
    """One update, on a batch whose actions have their margin."""
    noise_key, candidate_key = jax.random.split(key)
    noise = standard_normal(noise_key, (1 + hyper.backup_actions, *batch.actions.shape))
    policy = distribution(state.actor.params, batch.observations, hyper)
    next_policy = distribution(state.actor.params, batch.next_observations, hyper)

    target = backup(state, batch, next_policy, noise[1:], hyper)
    candidates = penalty.draw_candidates(candidate_key, policy, next_policy, hyper.num_actions)
    weight = penalty_weight(state.log_multiplier, hyper)
    gradients, metrics = common.mean_over_pieces(
        functools.partial(jax.grad(critic_loss, has_aux=True), state.critics.params, weight=weight, hyper=hyper),
        backend.num_pieces(len(target), 3 * hyper.num_actions * (2 if hyper.gradient == "exact" else 1)),
        batch,
        rows,
        target,
        candidates,
    )
    critics = state.critics.step(gradients, hyper.critic_rate)
    state = state.replace(critics=critics)
    loss = balanced_actor_loss if hyper.balanced else actor_loss
    actor, entropy = state.actor.descend(loss, hyper.actor_rate, state, batch, rows, noise[0], step, hyper)

    log_temperature = tune_temperature(state.log_temperature, entropy, batch.actions.shape[-1], hyper)
    state = state.replace(
        actor=actor,
        log_temperature=log_temperature,
        log_multiplier=tune_multiplier(state.log_multiplier, metrics["gap"], hyper),
        target_critics=common.polyak(state.target_critics, critics, hyper),
    )
    return state, metrics | {
        "entropy": entropy,
        "temperature": jnp.exp(log_temperature.params),
        "weight": weight,
    }


def value(state: State, observations: Array, actions: Array, hyper: Hyper) -> Array:
    return common.mean_q(state, observations, hyper.action_margin * actions, hyper)


def policy_params(state: State) -> Params:
    return {"actor": state.actor.params}


def act(params: Params, observations: Array, hyper: Hyper) -> Array:
    return jnp.tanh(distribution(params["actor"], observations, hyper).mean) / hyper.action_margin
