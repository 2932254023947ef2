import json

import chex
import jax
import numpy as np
import pytest

from offline_jax import InputError, default_config, sweep, train
from offline_jax.training import loop
from tests.helpers import final_arrays, small_config, target_arrays, write_hdf5


def numbers(groups):
    return [[member.number for member in group] for group in groups]


def test_floats_and_seeds_share_a_group_and_structure_does_not():
    pairs = (("agent.discount", np.array([0.5, 0.9])), ("agent.hidden_sizes", ([8], (8, 8))))
    members = sweep.members({"algorithm": "cql", "seed": 7, "num_seeds": 2, "sweep": pairs})
    assert [(m.plan.agent.discount, m.plan.agent.hidden_sizes, m.seed) for m in members] == [
        (discount, sizes, seed) for discount in (0.5, 0.9) for sizes in ((8,), (8, 8)) for seed in (7, 8)
    ]
    assert numbers(sweep.groups(members)) == [[0, 1, 4, 5], [2, 3, 6, 7]]


def test_a_swept_algorithm_brings_its_defaults_and_takes_only_its_own_keys():
    config = default_config("cql", "paper")
    config.agent.discount = 0.5
    config.sweep = (("algorithm", ("bcq", "rc_cql")), ("agent.penalty_weight", (1, 2)))
    found = [
        (m.settings, m.plan.run.batch_size, m.plan.sampler.name, m.plan.agent.discount) for m in sweep.members(config)
    ]
    assert found == [
        ({"algorithm": "bcq"}, 100, "uniform", 0.5),
        ({"algorithm": "rc_cql", "agent.penalty_weight": 1}, 256, "cluster", 0.5),
        ({"algorithm": "rc_cql", "agent.penalty_weight": 2}, 256, "cluster", 0.5),
    ]


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        ((("agent.discont", (1,)),), "Did you mean 'agent.discount'"),
        ((("agent.discount", (0.5, 2)),), "must be a finite number from 0 to 1, not 2"),
        ((("agent.discount", 0.5),), "must hold pairs"),
        ((("agent.discount", ()),), "must hold pairs"),
        ((("algorithm", "cql"),), "must hold pairs"),
        ((("steps", (1,)), ("steps", (2,))), "twice"),
        ((("num_seeds", (1, 2)),), "cannot be swept"),
        ((("seed", range(10**9)),), "1,000,000,000 members"),
    ],
)
def test_bad_sweeps_are_refused(pairs, message):
    with pytest.raises(InputError, match=message):
        sweep.members({"sweep": pairs})


@pytest.mark.parametrize("members_per_device", [0, 16])
def test_four_values_by_four_seeds_compile_once_and_follow_their_single_runs(members_per_device, tmp_path, caplog):
    weights = (0.5, 1, 5, 20)
    config = small_config("cql", num_seeds=4, sweep=(("agent.penalty_weight", weights),), steps=23)
    config.members_per_device = members_per_device
    loop.block_program.cache_clear()
    with jax.log_compiles():
        train(config, target_arrays(), tmp_path / "sweep")
    assert caplog.text.count("Finished XLA compilation of jit(run_block)") == 1
    together = final_arrays(tmp_path / "sweep")
    for number in (1, 14):
        single = small_config("cql", seed=number % 4, agent__penalty_weight=weights[number // 4], steps=23)
        alone = final_arrays(train(single, target_arrays(), tmp_path / str(number)).workdir)
        for name in alone.keys() - {"steps"}:
            chex.assert_trees_all_close(together[name][number], alone[name][0], rtol=1e-4, atol=1e-4)


def test_groups_of_other_algorithms_and_datasets_fill_one_folder(tmp_path):
    paths = [str(write_hdf5(tmp_path / f"{seed}.h5", target_arrays(seed=seed))) for seed in (0, 1)]
    pairs = (("dataset", paths), ("algorithm", ("bcq", "cql")))
    result = train(small_config("bcq", env="Target-v0", sweep=pairs), workdir=tmp_path / "run")
    alone = train(small_config("cql", env="Target-v0", dataset=paths[1]), workdir=tmp_path / "alone")
    assert result.returns[3] == alone.returns[0] and len(set(result.returns)) == 4
    assert [result.policy(member).algorithm for member in range(4)] == ["bcq", "cql"] * 2
    assert np.isnan(result.metrics["gap"]).all(axis=0).tolist() == [True, False] * 2
    assert result.summary["groups"][3]["dataset_return"] == alone.summary["dataset_return"]
    assert json.loads((result.workdir / "config.json").read_text())["sweep"][0] == ["dataset", paths]


def test_a_group_whose_states_are_too_large_is_split(tmp_path):
    result = train(small_config("cql", num_seeds=3, group_gigabytes=1.2e-4), target_arrays(), tmp_path / "split")
    whole = train(small_config("cql", num_seeds=3), target_arrays(), tmp_path / "whole")
    assert [group["members"] for group in result.summary["groups"]] == [[0, 1], [2]]
    chex.assert_trees_all_equal(result.metrics["q"], whole.metrics["q"])
