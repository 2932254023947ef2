import gymnasium
import minari
import numpy as np
import pytest
from minari.storage import get_dataset_path
from numpy.testing import assert_allclose, assert_array_equal

from offline_jax import InputError, load_dataset, load_policy
from offline_jax.collection import online, recipes
from offline_jax.collection.behaviours import BEHAVIOURS, WEIGHTS
from offline_jax.evaluation.rollouts import episode_returns

ID = "builtin/hopper/imperfect-500-v0"


def test_a_recipe_becomes_a_real_minari_dataset_and_is_reused(monkeypatch):
    dataset = load_dataset(ID)
    theirs = minari.load_dataset(ID)
    assert ID in minari.list_local_datasets()
    assert (theirs.total_steps, theirs.total_episodes) == (len(dataset), dataset.num_episodes)
    assert len(dataset) - dataset.episode_lengths[-1] < 500 <= len(dataset)
    assert theirs.recover_environment().spec.id == dataset.env.id == "Hopper-v5"
    assert_array_equal(theirs[0].actions, dataset.actions[: dataset.episode_ends[0]])
    monkeypatch.setattr(recipes, "roll_out", lambda *_: pytest.fail("it was collected again"))
    assert load_dataset(ID).fingerprint() == dataset.fingerprint()


def test_an_interrupted_collection_leaves_no_dataset(minari_root, monkeypatch):
    episodes = recipes.Recipe.episodes

    def interrupted(recipe):
        yield next(episodes(recipe))
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(recipes.Recipe, "episodes", interrupted)
        load_dataset(ID)
    assert not list(minari_root.rglob("*.hdf5"))
    assert len(load_dataset(ID)) >= 500


@pytest.mark.parametrize(
    ("name", "low", "high"),
    [
        ("hopper/random", 5, 50),
        ("hopper/medium", 1000, 2400),
        ("hopper/expert", 3000, 4000),
        ("walker2d/medium", 1800, 3200),
        ("walker2d/expert", 4000, 5000),
        ("halfcheetah/medium", 3000, 5500),
        ("halfcheetah/expert", 9000, 11_000),
    ],
)
def test_the_shipped_behaviours_earn_their_names(name, low, high):
    assert low < load_dataset(f"builtin/{name}-{500 if 'random' in name else 10_000}-v0").mean_return < high


def test_the_shipped_weights_are_small():
    assert max(path.stat().st_size for path in WEIGHTS.iterdir()) < 1_000_000


def test_imperfect_behaviour_mixes_uniform_actions_with_noisy_ones():
    actor = BEHAVIOURS["imperfect"].actor(lambda rows: np.zeros((len(rows), 1)), 1, np.random.default_rng(0))
    assert_allclose(actor(np.zeros((100_000, 2))).var(), 0.3 / 3 + 0.7 * 0.3**2, rtol=0.02)


@pytest.mark.parametrize("name", ["hopper/great-v0", "ant/expert-v0", "hopper/random-20000000-v0", "hopper/random"])
def test_unknown_and_oversized_recipes_are_refused(name):
    with pytest.raises(InputError, match="built-in dataset"):
        load_dataset(f"builtin/{name}")


def test_online_training_solves_a_tiny_problem():
    hyper = online.SAC.hyper.replace(hidden_sizes=(32, 32), discount=0.5, initial_temperature=0.05, critic_rate=3e-3)
    agent = online.SAC._replace(random_steps=300, hyper=hyper)
    [(steps, policy, _)] = online.train_online("Target-v0", 1500, seed=0, agent=agent)
    assert steps == 1500
    assert episode_returns([gymnasium.make("Target-v0") for _ in range(10)], policy, 0).mean() > -0.1


def test_the_papers_batches_come_from_one_ddpg_run(monkeypatch):
    imitation = load_dataset("builtin/hopper/ddpg-imitation-1100-v0")
    monkeypatch.setattr(recipes, "run_ddpg", lambda *_: pytest.fail("it was trained again"))
    concurrent, imperfect = (
        load_dataset(f"builtin/hopper/ddpg-{kind}-1100-v0") for kind in ("concurrent", "imperfect")
    )
    agent = load_policy(get_dataset_path(concurrent.source) / recipes.AGENT_FILE)
    assert (len(concurrent), agent.algorithm) == (1100, "ddpg") and concurrent.has_whole_episodes()
    assert_allclose(imitation.actions, agent(imitation.observations), atol=1e-5)
    assert (imperfect.actions - agent(imperfect.observations)).std() > 0.3
