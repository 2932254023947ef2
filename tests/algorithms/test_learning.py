"""Every algorithm, on tiny problems whose right answers are known."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from offline_jax import Policy
from offline_jax.config import make_plan
from offline_jax.data.layout import Layout
from offline_jax.training.learner import select
from tests.helpers import make_learner, small_config, target_arrays

WITH_CRITICS = ("bcq", "cql", "rc_cql", "td3_bc", "iql", "rebrac", "ddpg", "dqn", "ensemble")
STATES = np.eye(3)[:, :2]  # as wide as the other problem's, so that both run one compiled program


def quick_config(algorithm, **changes):
    config = small_config(algorithm, agent__discount=0.5, agent__target_rate=0.05, **changes)
    config.agent.update({key: 2e-3 for key in ("critic_rate", "actor_rate", "value_rate") if key in config.agent})
    return config


def learned_actions(config, arrays):
    """At three observations, whose best actions are 22, 50 and 78."""
    learner = make_learner(config, arrays)
    learner.advance(1500)
    scaling, observations = learner.buffer.scaling, np.float32([[-0.7, 0], [0, 0], [0.7, 0]])
    policy = Policy(
        config.algorithm, make_plan(config).agent, learner.policy_params()[0], scaling, Layout.of(observations, 1)
    )
    return policy(observations)[:, 0]


def chain_arrays(episodes=400):
    """A pays 1 and leads to B, which pays 2 and terminates. C pays 3 and loops until a time limit."""
    a, b, c = STATES
    return {
        "observations": np.tile([a, b, c], (episodes, 1)),
        "actions": np.tile(np.linspace(-1, 1, episodes), (3, 1)).T.reshape(-1, 1),
        "rewards": np.tile([1.0, 2.0, 3.0], episodes),
        "next_observations": np.tile([b, c, c], (episodes, 1)),
        "terminations": np.tile([False, True, False], episodes),
        "truncations": np.tile([False, False, True], episodes),
    }


@pytest.mark.parametrize(
    ("algorithm", "precision"), [*((name, "float32") for name in WITH_CRITICS), ("cql", "bfloat16")]
)
def test_terminations_stop_the_bootstrap_and_time_limits_do_not(algorithm, precision):
    config = quick_config(algorithm, precision=precision)
    if precision == "bfloat16":
        config.update(num_seeds=2, members_per_device=2)
    if "action_margin" in config.agent:
        # With uniform data over the policy's whole range, the penalty leaves the fixed point alone.
        config.agent.update(action_margin=1.0, penalty_weight=1.0)
    if "tighter_bound" in config.agent:
        config.agent.tighter_bound = "off"  # it raises the values on purpose
    learner = make_learner(config, chain_arrays())
    learner.advance(1200)

    scaling, hyper = learner.buffer.scaling, make_plan(config).agent.replace(bfloat16=False)
    observations, actions = (
        np.repeat(scaling.scale_observations(STATES), 7, axis=0),
        np.tile(np.linspace(-0.9, 0.9, 7), 3),
    )
    q = jax.jit(learner.algorithm.value)(select(learner.states(), 0), observations, actions[:, None], hyper)
    assert_allclose(q.reshape(3, 7).mean(axis=1) / scaling.reward_factor, [1 + 0.5 * 2, 2, 3 / (1 - 0.5)], rtol=0.04)


BOLD = {
    "bcq": {"max_perturbation": 1.0, "balanced": False},
    "cql": {"penalty_weight": 1.0, "temperature_rate": 5e-3},
    "rc_cql": {"penalty_weight": 1.0, "temperature_rate": 5e-3},
    "td3_bc": {"value_weight": 25.0},
    "iql": {"inverse_temperature": 10.0},
    "rebrac": {"balanced": False},
    "ddpg": {},
    "dqn": {},
}


@pytest.mark.parametrize("algorithm", BOLD)
def test_finds_the_best_action_in_random_data(algorithm):
    config = quick_config(algorithm)
    config.agent.update(BOLD[algorithm])
    assert_allclose(learned_actions(config, target_arrays(4000)), [22, 50, 78], atol=8)


@pytest.mark.parametrize("algorithm", ["bcq", "cql", "rebrac"])
def test_the_balanced_loss_moves_from_the_datas_mean_towards_the_best_action(algorithm):
    config = quick_config(algorithm, **({"agent__penalty_weight": 0.2} if algorithm == "cql" else {}))
    low, middle, high = learned_actions(config, target_arrays(4000))
    assert 17 < low < 40 and 45 < middle < 55 and 60 < high < 83


@pytest.mark.parametrize("algorithm", ["bc", "vae_bc"])
def test_clones_noisy_demonstrations(algorithm):
    arrays = target_arrays(4000)
    arrays["actions"] = 50 + 40 * arrays["observations"][:, :1] + (arrays["actions"] - 50) / 10
    assert_allclose(learned_actions(quick_config(algorithm), arrays), [22, 50, 78], atol=2)
