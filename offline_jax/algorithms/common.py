"""What every algorithm provides, and the parts that they share."""

import math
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
# Q may pass the possible values by a share of their range, by so many steps' rewards, or by a new network's output.
ROOM_SHARE, ROOM_REWARDS, ROOM_OUTPUT = 0.25, 25.0, 10.0
CRITIC_METRICS = ("q", "target", "td_error")
# Metrics that carry the reward's unit, and to which power. The loop reports them in the user's.
REWARD_POWERS = {"q": 1, "target": 1, "gap": 1, "advantage": 1, "td_error": 2}


def hidden_sizes_setting(default: tuple[int, ...]) -> tuple[int, ...]:
    """Declares `hidden_sizes`. A user who gives it means both networks, whatever the preset has for each."""
    return static(default, low=1, unsets=("actor_hidden_sizes", "critic_hidden_sizes"))


class Hyper(struct.PyTreeNode):
    """An algorithm's settings, `agent.*` in a config. The traced ones are this pytree's leaves."""

    # These sizes serve the actor and the critics, unless the next two give them their own.
    hidden_sizes: tuple[int, ...] = hidden_sizes_setting((256, 256))
    actor_hidden_sizes: tuple[int, ...] = static((), low=1)
    critic_hidden_sizes: tuple[int, ...] = static((), low=1)
    actor_layer_norm: bool = static(False)
    critic_layer_norm: bool = static(False)
    critic_scale: float = static(1.0, low=1e-3)  # multiplies a critic's output, so that large values are reached soon
    discount: float = traced(0.99, high=1)  # gamma
    target_rate: float = traced(0.005, high=1)  # tau of the Polyak step
    # What is done about values that no sum of the data's rewards could reach. "clip" reports them too.
    value_range: str = static("ignore", choices=("clip", "report", "ignore"))
    weight_decay: float = traced(0.0)  # as in AdamW, on the weight matrices
    max_gradient_norm: float = static(0.0)  # of each step's gradient; 0 means no clipping
    # Adam's step sizes fall along a cosine over so many updates; 0 keeps them.
    decay_steps: int = static(0, unsets=("slowdown_steps",))
    slowdown_steps: int = static(0)  # above 0, they are divided by sqrt(1 + step / slowdown_steps)
    average_share: float = static(0.0, high=1)  # the policy is an average over about this last share of the updates

    bfloat16: bool = struct.field(pytree_node=False, default=False)  # follows the run's `precision`
    # The learner fills in these facts about the data.
    lowest_reward: float = -math.inf  # scaled
    highest_reward: float = math.inf
    effective_rows: float = 1.0  # so many rows, drawn uniformly, would be worth as much as the sampler's draws

    def actor(self, output_size: int) -> MLP:
        return MLP(self.actor_hidden_sizes or self.hidden_sizes, output_size, self.bfloat16, self.actor_layer_norm)

    def critic(self, output_size: int = 1) -> MLP:
        return MLP(self.critic_hidden_sizes or self.hidden_sizes, output_size, self.bfloat16, self.critic_layer_norm)

    def at(self, step: Array) -> Self:
        """As the loop gives them to this step's update. Each `*_rate` but the targets' is a step size."""
        if not (self.decay_steps or self.slowdown_steps):
            return self
        share = optax.cosine_decay_schedule(1.0, self.decay_steps, LAST_RATE_SHARE)(step) if self.decay_steps else 1.0
        if self.slowdown_steps:
            share *= jax.lax.rsqrt(1 + step / self.slowdown_steps)
        names = [name for name in values(self) if name.endswith("_rate") and name != "target_rate"]
        return self.replace(**{name: share * getattr(self, name) for name in names})

    def possible_values(self) -> tuple[Array, Array]:
        """Returns the discounted sums of the lowest reward and of the highest."""
        horizon = 1 / jnp.maximum(1 - self.discount, 1e-9)
        return horizon * self.lowest_reward, horizon * self.highest_reward

    def is_possible(self, q: Array) -> Array:
        """Tells whether `q` is among the possible values, with room for a new critic's noise and for penalties."""
        low, high = self.possible_values()
        room = jnp.maximum(ROOM_SHARE * (high - low), ROOM_REWARDS * (self.highest_reward - self.lowest_reward))
        room = jnp.maximum(room, ROOM_OUTPUT * self.critic_scale)
        return (low - room <= q) & (q <= high + room)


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
    # `regularised` sets these two for the length of an update.
    weight_decay: ArrayLike | None = None
    max_gradient_norm: float = struct.field(pytree_node=False, default=0.0)

    @classmethod
    def create(cls, params: Params) -> Self:
        return cls(params, optax.scale_by_adam().init(params))

    def descend(self, loss: Callable[..., tuple[Array, Any]], rate: ArrayLike, *args: Any) -> tuple[Self, Any]:
        """One Adam step on `loss(params, *args) -> (value, extra)`. Returns `extra` too."""
        gradients, extra = jax.grad(loss, has_aux=True)(self.params, *args)
        return self.step(gradients, rate), extra

    def step(self, gradients: Params, rate: ArrayLike) -> Self:
        if self.max_gradient_norm:
            gradients, _ = optax.clip_by_global_norm(self.max_gradient_norm).update(gradients, optax.EmptyState())
        direction, adam = optax.scale_by_adam().update(gradients, self.adam)
        if self.weight_decay is not None:
            matrices = jax.tree.map(lambda leaf: leaf * (leaf.ndim > 1), self.params)
            direction = optax.tree.add_scale(direction, self.weight_decay, matrices)
        return self.replace(params=optax.tree.add_scale(self.params, jnp.negative(rate), direction), adam=adam)


def regularised(state: Any, hyper: Hyper | None) -> Any:
    """Gives each `Trainable` in a state the weight decay and the clipping of `hyper`. None takes them out again."""

    def configured(part: Any) -> Any:
        if not isinstance(part, Trainable):
            return part
        if hyper is None:
            return part.replace(weight_decay=None, max_gradient_norm=0.0)
        return part.replace(weight_decay=hyper.weight_decay, max_gradient_norm=hyper.max_gradient_norm)

    return jax.tree.map(configured, state, is_leaf=lambda part: isinstance(part, Trainable))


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
    depth = sum(name.startswith("Dense") for name in params)
    return params[f"Dense_{depth - 1}"]["bias"].shape[-1]


def apply(network: MLP, params: Params, *inputs: Array) -> Array:
    return jnp.asarray(network.apply({"params": params}, *inputs))


def init_actor(key: Array, example: Batch, hyper: Hyper, outputs_per_action: int = 1) -> Params:
    return init_network(hyper.actor(outputs_per_action * example.actions.shape[-1]), key, example.observations)


def outputs(params: Params, observations: Array, hyper: Hyper) -> Array:
    """Applies an actor's network to the observations."""
    return apply(hyper.actor(output_size(params)), params, observations)


def init_state_critic(key: Array, example: Batch, hyper: Hyper, size: int) -> Params:
    """Makes a critic that reads the observations alone, and gives `size` values."""
    return init_network(hyper.critic(size), key, example.observations)


def state_values(critic: Params, observations: Array, hyper: Hyper) -> Array:
    """Applies a critic from `init_state_critic`."""
    return hyper.critic_scale * apply(hyper.critic(output_size(critic)), critic, observations)


def init_critics(key: Array, example: Batch, hyper: Hyper, count: int = 2) -> tuple[Params, ...]:
    """Kept apart: two calls are faster on a CPU than one under `vmap`."""
    inputs = example.observations, example.actions
    return tuple(init_network(hyper.critic(), own, *inputs) for own in jax.random.split(key, count))


def q_value(critic: Params, observations: Array, actions: Array, hyper: Hyper) -> Array:
    """Q(s, a). `actions` may have a leading axis of candidates."""
    return hyper.critic_scale * apply(hyper.critic(), critic, observations, actions)[..., 0]


def q_values(critics: tuple[Params, ...], observations: Array, actions: Array, hyper: Hyper) -> Array:
    """`q_value` of each critic, along a new first axis."""
    return jnp.stack([q_value(critic, observations, actions, hyper) for critic in critics])


def bellman_target(batch: Batch, next_values: Array, hyper: Hyper) -> Array:
    """y = r + gamma (1 - terminated) V(s')."""
    target = batch.rewards + hyper.discount * batch.continues * next_values
    return jnp.clip(target, *hyper.possible_values()) if hyper.value_range == "clip" else target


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
