"""ReBRAC (Tarasov et al. 2023, arXiv 2305.09836): TD3+BC with deeper networks, layer norm and a penalised backup."""

from jax import Array

from offline_jax.algorithms import common, deterministic, td3
from offline_jax.algorithms.common import Metrics, Params
from offline_jax.algorithms.deterministic import State
from offline_jax.batch import Batch
from offline_jax.settings import static, traced

BATCH_SIZE = 256
SAMPLER = "uniform"
METRICS = common.CRITIC_METRICS
NEEDS = ("following_actions",)


class Hyper(td3.Hyper):
    hidden_sizes: tuple[int, ...] = common.hidden_sizes_setting((256, 256, 256))
    critic_layer_norm: bool = static(True)
    actor_penalty: float = traced(0.05, unsets=("balanced",))  # beta_1; the paper tunes both for each dataset
    critic_penalty: float = traced(0.01)  # beta_2


def backup(state: State, batch: Batch, key: Array, hyper: Hyper) -> Array:
    """y = r + gamma (min_j Q'_j(s', a') - beta_2 |a' - the logged next action|^2), where the log has one."""
    values, actions = td3.next_values(state, batch, key, hyper)
    distances = deterministic.squared_distances(actions, batch.extras["following_actions"])
    return common.bellman_target(batch, values - hyper.critic_penalty * batch.extras["is_followed"] * distances, hyper)


def actor_loss(actions: Array, critics: Params, batch: Batch, hyper: Hyper) -> Array:
    """-Q / mean |Q| + beta_1 |pi(s) - a|^2, with the lower critic's Q."""
    q = common.q_values(critics, batch.observations, actions, hyper).min(axis=0)
    distance = deterministic.squared_distances(actions, batch.actions).mean()
    return hyper.actor_penalty * distance - td3.relative_value(q)


def update(state: State, batch: Batch, key: Array, hyper: Hyper, step: Array) -> tuple[State, Metrics]:
    return td3.learn(state, batch, backup(state, batch, key, hyper), actor_loss, hyper, step)


init, policy_params, act, value = td3.init, deterministic.policy_params, deterministic.act, common.mean_q
