"""Every algorithm, on tiny problems whose right answers are known."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import offline_jax
from offline_jax.algorithms import ALGORITHMS
from offline_jax.algorithms.common import q_values
from tests.helpers import make_learner, small_config, target_arrays

QUICK = {"agent__critic_rate": 2e-3, "agent__actor_rate": 2e-3, "agent__target_rate": 0.05}


def chain_arrays(episodes=400):
    """A pays 1 and leads to B, which pays 2 and terminates. C pays 3 and loops until a time limit."""
    a, b, c = np.eye(3)
    return {
        "observations": np.tile([a, b, c], (episodes, 1)),
        "actions": np.tile(np.linspace(-1, 1, episodes), (3, 1)).T.reshape(-1, 1),
        "rewards": np.tile([1.0, 2.0, 3.0], episodes),
        "next_observations": np.tile([b, c, c], (episodes, 1)),
        "terminations": np.tile([False, True, False], episodes),
        "truncations": np.tile([False, False, True], episodes),
    }


@pytest.mark.parametrize(("algorithm", "precision"), [*((name, "float32") for name in ALGORITHMS), ("cql", "bfloat16")])
def test_terminations_stop_the_bootstrap_and_time_limits_do_not(algorithm, precision):
    config = small_config(algorithm, precision=precision, agent__discount=0.5, **QUICK)
    if precision == "bfloat16":
        config.update(num_seeds=2, members_per_device=2)
    if "action_margin" in config.agent:
        # With uniform data over the policy's whole range, the penalty leaves the fixed point alone.
        config.agent.update(action_margin=1.0, penalty_weight=1.0)
    if "tighter_bound" in config.agent:
        config.agent.tighter_bound = "off"  # it raises the values on purpose
    learner = make_learner(config, chain_arrays())
    learner.advance(1200)

    scaling = learner.buffer.scaling
    states = learner.states()
    critics = jax.tree.map(lambda leaf: leaf[0], getattr(states, "cql", states).critics.params)
    hyper = learner.algorithm.Hyper(hidden_sizes=(32, 32))
    actions = np.broadcast_to(np.linspace(-0.9, 0.9, 7)[:, None, None], (7, 3, 1))
    q = q_values(critics, scaling.scale_observations(np.eye(3)), actions, hyper) / scaling.reward_factor
    assert_allclose(q.mean(axis=(0, 1)), [1 + 0.5 * 2, 2, 3 / (1 - 0.5)], rtol=0.04)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_finds_the_best_action_in_random_data(algorithm, tmp_path):
    config = small_config(algorithm, env="Target-v0", steps=1500, eval_every=1500, agent__discount=0.5, **QUICK)
    if "max_perturbation" in config.agent:
        config.agent.max_perturbation = 1.0
    else:
        config.agent.update(penalty_weight=1.0, temperature_rate=5e-3)
    result = offline_jax.train(config, target_arrays(4000), tmp_path / "run")
    assert_allclose(result.policy()([[-0.7, 0], [0, 0], [0.7, 0]])[:, 0], [22, 50, 78], atol=8)
    assert result.summary["dataset_return"] < -2 and result.returns[0] > -0.15
