"""Double DQN (van Hasselt, Guez and Silver 2016, arXiv 1509.06461), for actions that are discrete already."""

from jax import Array

from offline_jax.algorithms import common, discrete, dqn
from offline_jax.algorithms.common import Metrics, Params, Trainable
from offline_jax.algorithms.dqn import State
from offline_jax.batch import Batch

Hyper, BATCH_SIZE, SAMPLER, METRICS, NEEDS = dqn.Hyper, dqn.BATCH_SIZE, dqn.SAMPLER, dqn.METRICS, dqn.NEEDS
policy_params, value = dqn.policy_params, discrete.value


def init(key: Array, example: Batch, hyper: dqn.Hyper) -> State:
    critic = discrete.init_critic(key, example, hyper)
    return State(Trainable.create(critic), critic)


def update(state: State, batch: Batch, key: Array, hyper: dqn.Hyper, step: Array) -> tuple[State, Metrics]:
    next_actions = act(policy_params(state), batch.next_observations, hyper)
    target = discrete.double_q_target(state.target_critic, batch, next_actions, hyper)
    critic, metrics = state.critic.descend(discrete.critic_loss, hyper.critic_rate, batch, target, hyper)
    return State(critic, common.polyak(state.target_critic, critic, hyper)), metrics


def act(params: Params, observations: Array, hyper: dqn.Hyper) -> Array:
    return common.state_values(params["critic"], observations, hyper).argmax(axis=-1)
