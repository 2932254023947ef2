"""Learning from a fixed batch in a finite MDP (Fujimoto, Meger and Precup 2019, arXiv 1812.02900)."""

import dataclasses
from typing import Self

import numpy as np

from offline_jax.errors import InputError
from offline_jax.tabular.mdp import MDP, greedy

TERMINAL = -1


@dataclasses.dataclass(frozen=True)
class FiniteBatch:
    """Transitions, one per row, of states and actions by their numbers."""

    states: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    next_states: np.ndarray  # -1 after a termination
    shape: tuple[int, ...]  # the numbers of states and of actions

    def __post_init__(self) -> None:
        if len({np.shape(column) for column in (self.states, self.actions, self.rewards, self.next_states)}) > 1:
            raise InputError("A batch's columns differ in length.")
        for name, low, size in (("states", 0, 0), ("actions", 0, 1), ("next_states", TERMINAL, 0)):
            if not np.isin(getattr(self, name), range(low, self.shape[size])).all():
                raise InputError(f"A batch's {name} must be whole numbers from {low} to {self.shape[size] - 1}.")

    @classmethod
    def sample(cls, mdp: MDP, states: np.ndarray, actions: np.ndarray, rng: np.random.Generator) -> Self:
        """One transition from each given pair."""
        drawn = np.sum(mdp.transitions[states, actions].cumsum(axis=1) <= rng.random((len(states), 1)), axis=1)
        next_states = np.where(drawn < len(mdp.rewards), drawn, TERMINAL)
        return cls(states, actions, mdp.rewards[states, actions], next_states, mdp.rewards.shape)

    @property
    def seen(self) -> np.ndarray:
        """[states, actions]: whether the batch holds the pair."""
        return self.sum_by_pair(1.0) > 0

    @property
    def is_coherent(self) -> bool:
        """Whether every next state that is not terminal also starts a transition."""
        return bool(np.isin(self.next_states, [TERMINAL, *self.states]).all())

    def sum_by_pair(self, values: np.ndarray | float) -> np.ndarray:
        sums = np.zeros((*self.shape, *np.shape(values)[1:]))
        np.add.at(sums, (self.states, self.actions), values)
        return sums

    def mdp(self, discount: float, initial_q: np.ndarray | float = 0.0) -> MDP:
        """The batch's MDP. It has the batch's frequencies, and an unseen pair pays `initial_q` and terminates."""
        counts = np.maximum(self.sum_by_pair(1.0), 1)
        transitions = self.sum_by_pair(self.next_states[:, None] == np.arange(self.shape[0])) / counts[..., None]
        return MDP(transitions, np.where(self.seen, self.sum_by_pair(self.rewards) / counts, initial_q), discount)


def extrapolation_error(
    mdp: MDP, batch: FiniteBatch, policy: np.ndarray, initial_q: np.ndarray | float = 0.0
) -> np.ndarray:
    """eps(s, a) = Q^pi - Q^pi_batch"""
    return mdp.q_values(policy) - batch.mdp(mdp.discount, initial_q).q_values(policy)


def error_by_recurrence(
    mdp: MDP, batch: FiniteBatch, policy: np.ndarray, initial_q: np.ndarray | float = 0.0
) -> np.ndarray:
    """The solution of eps = (r - r_B) + gamma (p - p_B) V^pi_batch + gamma p E_pi eps.

    That is a Bellman equation, whose reward is the batch's error in one step.
    """
    believed = batch.mdp(mdp.discount, initial_q)
    values = believed.values(policy)
    return mdp.with_rewards(mdp.backup(values) - believed.backup(values)).q_values(policy)


def total_error(mdp: MDP, batch: FiniteBatch, policy: np.ndarray, start: np.ndarray) -> float:
    """sum_s mu^pi(s) sum_a pi(a|s) |eps(s, a)|"""
    errors = np.abs(extrapolation_error(mdp, batch, policy))
    return float(mdp.visitation(policy, start) @ np.sum(policy * errors, axis=1))


def q_learning(
    batch: FiniteBatch,
    discount: float,
    initial_q: np.ndarray | float = 0.0,
    allowed: np.ndarray | None = None,
    passes: int = 1_000,
    rate: float = 0.5,
) -> np.ndarray:
    """Each pass moves every logged pair towards the mean of its rows' targets. The max runs over `allowed` actions."""
    q, counts = np.full(batch.shape, initial_q, float), np.maximum(batch.sum_by_pair(1.0), 1)
    for _ in range(passes):
        errors = _targets(batch, q, discount, allowed) - q[batch.states, batch.actions]
        q += rate * batch.sum_by_pair(errors) / counts
    return q


def bcql(batch: FiniteBatch, discount: float, initial_q: np.ndarray | float = 0.0, passes: int = 1_000) -> np.ndarray:
    """Q-learning whose max runs over the batch's actions at s'. Its policy is `greedy(q, batch.seen)`."""
    return q_learning(batch, discount, initial_q, batch.seen, passes)


def kernel_values(batch: FiniteBatch, kernel: np.ndarray, discount: float, passes: int = 1_000) -> np.ndarray:
    """Kernel-based RL: Q(s, a) is the mean target of action a's rows, weighted by `kernel[s, the row's state]`."""
    weights = kernel[:, None, batch.states] * (batch.actions == np.arange(batch.shape[1])[:, None])
    weights = weights / np.maximum(weights.sum(axis=-1, keepdims=True), np.finfo(float).tiny)
    q, seen = np.zeros(batch.shape), batch.seen
    for _ in range(passes):
        q = weights @ _targets(batch, q, discount, seen)
    return q


def two_state_example(discount: float) -> tuple[MDP, FiniteBatch]:
    """The batch is the best policy's whole cycle, and yet kernel-based RL learns to loop at state 1."""
    mdp = MDP(np.eye(2)[[[0, 1], [0, 1]]], np.array([[0.0, 1.0], [0.0, 0.0]]), discount)
    return mdp, FiniteBatch(np.array([0, 1]), np.array([1, 0]), np.array([1.0, 0.0]), np.array([1, 0]), (2, 2))


def _targets(batch: FiniteBatch, q: np.ndarray, discount: float, allowed: np.ndarray | None) -> np.ndarray:
    values = np.sum(greedy(q, allowed) * q, axis=1)
    return batch.rewards + discount * np.where(batch.next_states == TERMINAL, 0, values[batch.next_states])
