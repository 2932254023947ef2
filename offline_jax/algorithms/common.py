"""What every algorithm provides, and the parts that they share."""

from collections.abc import Callable
from typing import Any, Protocol, Self

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jax import Array
from jax.typing import ArrayLike

from offline_jax.batch import Batch
from offline_jax.networks.mlp import MLP
from offline_jax.settings import static, traced, values

Params = Any
Metrics = dict[str, Array]

LAST_RATE_SHARE = 0.03  # not 0, so that a run that is extended still learns
CRITIC_METRICS = ("q", "target", "td_error")
# Metrics that carry the reward's unit, and to which power. The loop reports them in the user's.
REWARD_POWERS = {"q": 1, "target": 1, "gap": 1, "advantage": 1, "td_error": 2}


class Hyper(struct.PyTreeNode):
    """An algorithm's settings, `agent.*` in a config. The traced ones are this pytree's leaves."""

    hidden_sizes: tuple[int, ...] = static((256, 256), low=1)  # of the actor and each critic
    discount: float = traced(0.99, high=1)  # gamma
    target_rate: float = traced(0.005, high=1)  # tau of the Polyak step
    decay_steps: int = static(0)  # Adam's step sizes fall along a cosine over so many updates; 0 keeps them
    bfloat16: bool = struct.field(pytree_node=False, default=False)  # follows the run's `precision`

    def network(self, output_size: int, hidden_sizes: tuple[int, ...] = ()) -> MLP:
        return MLP(hidden_sizes or self.hidden_sizes, output_size, self.bfloat16)

    def critic(self) -> MLP:
        return self.network(1)

    def at(self, step: Array) -> Self:
        """As the loop gives them to this step's update. Each `*_rate` but the targets' is a step size."""
        if not self.decay_steps:
            return self
        share = optax.cosine_decay_schedule(1.0, self.decay_steps, LAST_RATE_SHARE)(step)
        names = [name for name in values(self) if name.endswith("_rate") and name != "target_rate"]
        return self.replace(**{name: share * getattr(self, name) for name in names})


class Algorithm(Protocol):
    """A module of pure functions for one member. The loop adds `jit`, `scan` and `vmap`.

    One with a critic also has `value(state, observations, actions, hyper)`, its Q for each row.
    """

    Hyper: type[Hyper]
    BATCH_SIZE: int  # its defaults for these two config keys
    SAMPLER: str
    METRICS: tuple[str, ...]  # the keys of what `update` reports
    NEEDS: tuple[str, ...]  # in `Batch.extras`: "clusters", "following_actions" or neither

    def __hash__(self) -> int: ...

    def init(self, key: Array, example: Batch, hyper: Any) -> Any:
        """The whole training state, as one pytree."""

    def update(self, state: Any, batch: Batch, key: Array, hyper: Any, step: Array) -> tuple[Any, Metrics]:
        """One step of learning."""

    def policy_params(self, state: Any) -> Params:
        """The part of the state that `act` needs, as nested dicts of arrays."""

    def act(self, params: Params, observations: Array, hyper: Any) -> Array:
        """Deterministic actions for a batch of observations. The caller clips them to [-1, 1].

        Discrete actions are [rows] of their numbers.
        """


class Trainable(struct.PyTreeNode):
    """Parameters with their Adam state."""

    params: Params
    adam: optax.OptState

    @classmethod
    def create(cls, params: Params) -> Self:
        return cls(params, optax.scale_by_adam().init(params))

    def descend(self, loss: Callable[..., tuple[Array, Any]], rate: ArrayLike, *args: Any) -> tuple[Self, Any]:
        """One Adam step on `loss(params, *args) -> (value, extra)`. Returns `extra` too."""
        gradients, extra = jax.grad(loss, has_aux=True)(self.params, *args)
        return self.step(gradients, rate), extra

    def step(self, gradients: Params, rate: ArrayLike) -> Self:
        direction, adam = optax.scale_by_adam().update(gradients, self.adam)
        return self.replace(params=optax.tree.add_scale(self.params, jnp.negative(rate), direction), adam=adam)


def mean_over_pieces(function: Callable[..., Any], count: int, *rows: Any) -> Any:
    """`function(*rows)` in `count` equal pieces, for a function that returns means over its rows."""
    if count == 1:
        return function(*rows)
    pieces = jax.tree.map(lambda leaf: leaf.reshape(count, len(leaf) // count, *leaf.shape[1:]), rows)
    results = jax.lax.map(lambda piece: function(*piece), pieces)
    return jax.tree.map(lambda leaf: sum(leaf) / count, results)


def init_network(network: MLP, key: Array, *inputs: Array) -> Params:
    return network.init(key, *inputs)["params"]


def output_size(params: Params) -> int:
    return params[f"Dense_{len(params) - 1}"]["bias"].shape[-1]


def apply(network: MLP, params: Params, *inputs: Array) -> Array:
    return jnp.asarray(network.apply({"params": params}, *inputs))


def init_actor(key: Array, example: Batch, hyper: Hyper, outputs_per_action: int = 1) -> Params:
    return init_network(hyper.network(outputs_per_action * example.actions.shape[-1]), key, example.observations)


def outputs(params: Params, observations: Array, hyper: Hyper) -> Array:
    """Of a network that reads the observations alone."""
    return apply(hyper.network(output_size(params)), params, observations)


def init_critics(key: Array, example: Batch, hyper: Hyper, count: int = 2) -> tuple[Params, ...]:
    """Kept apart: two calls are faster on a CPU than one under `vmap`."""
    inputs = example.observations, example.actions
    return tuple(init_network(hyper.critic(), own, *inputs) for own in jax.random.split(key, count))


def q_value(critic: Params, observations: Array, actions: Array, hyper: Hyper) -> Array:
    """Q(s, a). `actions` may have a leading axis of candidates."""
    return apply(hyper.critic(), critic, observations, actions)[..., 0]


def q_values(critics: tuple[Params, ...], observations: Array, actions: Array, hyper: Hyper) -> Array:
    """`q_value` of each critic, along a new first axis."""
    return jnp.stack([q_value(critic, observations, actions, hyper) for critic in critics])


def bellman_target(batch: Batch, next_values: Array, hyper: Hyper) -> Array:
    """y = r + gamma (1 - terminated) V(s')."""
    return batch.rewards + hyper.discount * batch.continues * next_values


def bellman_errors(q: Array, target: Array) -> tuple[Array, Metrics]:
    """(Q - y)^2 for each critic and row."""
    errors = (q - target) ** 2
    return errors, {"td_error": errors.mean(), "q": q.mean(), "target": target.mean()}


def critic_loss(critics: tuple[Params, ...], batch: Batch, target: Array, hyper: Hyper) -> tuple[Array, Metrics]:
    """The sum over critics of the mean of (Q(s, a) - y)^2."""
    errors, metrics = bellman_errors(q_values(critics, batch.observations, batch.actions, hyper), target)
    return errors.sum(axis=0).mean(), metrics


def mean_q(state: Any, observations: Array, actions: Array, hyper: Hyper) -> Array:
    """`value` for a state that has `critics`."""
    return q_values(state.critics.params, observations, actions, hyper).mean(axis=0)


def polyak(target: Params, source: Trainable, hyper: Hyper) -> Params:
    return optax.incremental_update(source.params, target, hyper.target_rate)
