import numpy as np
import pytest
from numpy.testing import assert_allclose

import offline_jax
from offline_jax.cli.main import main
from offline_jax.evaluation.estimates import find_starts
from tests.helpers import small_config, target_arrays


class Rule:
    def __init__(self, dataset, function):
        self.layout, self.function = dataset.layout, function

    def __call__(self, observations):
        return self.function(observations)


def test_known_values_under_a_time_limit():
    dataset = offline_jax.load_dataset(target_arrays(5000) | {"rewards": 1e4 * target_arrays(5000)["rewards"]})
    rules = [Rule(dataset, lambda rows, slope=slope: 50 + slope * rows[:, :1]) for slope in (40, 0, -40)]
    estimates = offline_jax.estimate_values(rules, dataset, discount=0.9, steps=1500, critics=2)
    # A step costs ((40 - slope) x / 50)^2, where x is uniform in [-1, 1], and an episode has 5 steps.
    steps = sum(0.9**step for step in range(5))
    expected = [-1e4 * steps * (miss / 50) ** 2 / 3 for miss in (0, 40, 80)]
    assert_allclose([estimate.value for estimate in estimates], expected, rtol=0.05, atol=300)
    assert all(0 < estimate.spread < 1000 for estimate in estimates)
    assert estimates[0].logged_value == pytest.approx((dataset.rewards.reshape(-1, 5) @ 0.9 ** np.arange(5)).mean())
    assert estimates[1].action_distance == pytest.approx(0.25, abs=0.02)  # from the middle of a uniform action


def test_known_values_with_terminations_and_labels():
    """Every step pays 1. The action "quit" terminates, and "stay" goes on."""
    quits = np.append(np.random.default_rng(0).random(2999) < 0.3, True)
    arrays = {"observations": np.zeros(3000), "actions": np.where(quits, "quit", "stay"), "rewards": np.ones(3000)}
    dataset = offline_jax.load_dataset(arrays | {"terminations": quits})
    rules = [Rule(dataset, lambda rows, label=label: np.full(len(rows), label)) for label in ("quit", "stay")]
    quitting, staying = offline_jax.estimate_values(rules, dataset, discount=0.8, steps=1500, critics=2)
    assert_allclose([quitting.value, staying.value], [1, 1 / (1 - 0.8)], rtol=0.05)
    assert staying.action_distance == pytest.approx(0.3, abs=0.03)


def test_one_long_episode_starts_all_along_it_and_shuffled_rows_have_no_logged_value():
    arrays = {"observations": np.arange(5.0), "actions": np.zeros(5), "rewards": [1, 2, 4, 8, 16]}
    starts = find_starts(offline_jax.load_dataset(arrays), discount=0.5)
    assert (starts.steps_left.tolist(), starts.logged_value) == ([4, 3, 2, 1], (4 + 6 + 8 + 8) / 4)
    assert find_starts(offline_jax.load_dataset(arrays | {"next_obs": np.zeros(5)}), 0.5).logged_value is None


def test_without_an_environment_a_sweep_is_ranked_and_its_best_member_exported(tmp_path):
    config = small_config("cql", steps=600, eval_every=600, estimate__when="auto", estimate__steps=600)
    config.agent.update(discount=0.5, critic_rate=2e-3, penalty_weight=1.0, temperature_rate=5e-3)
    config.sweep = (("agent.actor_rate", (0, 2e-3, 1e30)),)
    result = offline_jax.train(config, target_arrays(), tmp_path)
    idle, learned, diverged = (member["estimate"] for member in result.summary["members"])
    assert learned["value"] > idle["value"] > idle["logged_value"] and diverged is None
    assert result.best_member == 1 and "| 1    | 1      | 0.002 " in str(result)
    main(["export", str(tmp_path)])
    assert (tmp_path / "export/member_1.onnx").exists()
