"""TD3+BC (Fujimoto and Gu 2021, arXiv 2106.06860): TD3 whose actor also clones the data."""

from jax import Array

from offline_jax.algorithms import common, deterministic, td3
from offline_jax.algorithms.common import Metrics, Params
from offline_jax.algorithms.deterministic import State
from offline_jax.batch import Batch
from offline_jax.settings import traced

BATCH_SIZE = 256
SAMPLER = "uniform"
METRICS = common.CRITIC_METRICS
NEEDS = ()


class Hyper(td3.Hyper):
    value_weight: float = traced(2.5, unsets=("balanced",))  # alpha
    critic_rate: float = traced(3e-4)
    actor_rate: float = traced(3e-4)


def actor_loss(actions: Array, critics: Params, batch: Batch, hyper: Hyper) -> Array:
    """-alpha Q_1 / mean |Q_1| + (pi(s) - a)^2, a mean over the action's dimensions as in the authors' code."""
    q = common.q_value(critics[0], batch.observations, actions, hyper)
    error = deterministic.squared_distances(actions, batch.actions).mean() / actions.shape[-1]
    return error - hyper.value_weight * td3.relative_value(q)


def update(state: State, batch: Batch, key: Array, hyper: Hyper, step: Array) -> tuple[State, Metrics]:
    target = common.bellman_target(batch, td3.next_values(state, batch, key, hyper)[0], hyper)
    return td3.learn(state, batch, target, actor_loss, hyper, step)


init, policy_params, act, value = td3.init, deterministic.policy_params, deterministic.act, common.mean_q
