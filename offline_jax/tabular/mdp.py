"""A finite MDP, and its exact solutions. A policy is an array [states, actions] of probabilities."""

import dataclasses

import numpy as np

from offline_jax.errors import InputError

TOLERANCE = 1e-9


@dataclasses.dataclass(frozen=True)
class MDP:
    transitions: np.ndarray  # [states, actions, next states]; what a row lacks of 1 is the chance of terminating
    rewards: np.ndarray  # [states, actions], expected
    discount: float

    def __post_init__(self) -> None:
        shape = self.rewards.shape
        if len(shape) != 2 or self.transitions.shape != (*shape, shape[0]):
            raise InputError("An MDP has transitions [states, actions, states] and rewards [states, actions].")
        if not (self.transitions.min() >= 0 and self.transitions.sum(axis=-1).max() <= 1 + TOLERANCE):
            raise InputError("Transition probabilities must not be negative, nor sum to more than 1.")
        if not (0 <= self.discount < 1 and np.isfinite(self.rewards).all()):
            raise InputError("An MDP needs finite rewards, and a discount of at least 0 and below 1.")

    def checked(self, policy: np.ndarray) -> np.ndarray:
        policy = np.asarray(policy, float)
        if policy.shape != self.rewards.shape or policy.min() < 0 or not np.allclose(policy.sum(axis=1), 1):
            raise InputError(f"A policy must have shape {self.rewards.shape}, and probabilities in each row.")
        return policy

    def with_rewards(self, rewards: np.ndarray) -> "MDP":
        return dataclasses.replace(self, rewards=rewards)

    def backup(self, values: np.ndarray) -> np.ndarray:
        """r + gamma E V(s')"""
        return self.rewards + self.discount * self.transitions @ values

    def values(self, policy: np.ndarray) -> np.ndarray:
        """V^pi"""
        return np.linalg.solve(self._system(policy), np.sum(policy * self.rewards, axis=1))

    def q_values(self, policy: np.ndarray) -> np.ndarray:
        """Q^pi"""
        return self.backup(self.values(policy))

    def visitation(self, policy: np.ndarray, start: np.ndarray) -> np.ndarray:
        """mu^pi: the discounted visits to each state, times 1 - gamma, from the distribution `start`."""
        return np.linalg.solve(self._system(policy).T, (1 - self.discount) * np.asarray(start))

    def optimal_q(self, allowed: np.ndarray | None = None) -> np.ndarray:
        """Q of the best policy that takes only `allowed` pairs, by policy iteration."""
        policy = greedy(self.rewards, allowed)
        while True:
            q = self.q_values(policy)
            better = greedy(q, allowed)
            if np.sum((better - policy) * q, axis=1).max() <= TOLERANCE * np.abs(q).max():
                return q
            policy = better

    def _system(self, policy: np.ndarray) -> np.ndarray:
        moves = np.einsum("sa,san->sn", self.checked(policy), self.transitions)
        return np.eye(len(moves)) - self.discount * moves


def greedy(q: np.ndarray, allowed: np.ndarray | None = None) -> np.ndarray:
    """The best of the `allowed` actions in each state, or of all where none is."""
    if allowed is not None:
        q = np.where(allowed | ~allowed.any(axis=1, keepdims=True), q, -np.inf)
    return np.eye(q.shape[1])[q.argmax(axis=1)]
