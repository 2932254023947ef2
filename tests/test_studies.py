import numpy as np
import pytest

import offline_jax
from experiments import outside_data, public_benchmark, study, suite
from offline_jax.data.links import successors
from offline_jax.data.minari_writer import save_as_minari
from tests.helpers import target_arrays, write_hdf5


def test_the_public_benchmark_runs_on_both_kinds_of_data_and_only_once(tmp_path, monkeypatch):
    data = offline_jax.load_dataset("builtin/hopper/random-300-v0")
    save_as_minari(data, "mujoco/hopper/simple-v0")
    columns = {name: getattr(data, name) for name in ("observations", "actions", "rewards", "next_observations")}
    write_hdf5(
        tmp_path / "hopper_medium_replay-v2.hdf5",
        columns | {"terminals": data.terminations, "timeouts": data.truncations},
    )
    common = ["--algorithms", "bc", "--steps=1", "--seeds=2", f"--results={tmp_path}", f"--workdir={tmp_path}/runs"]
    public_benchmark.main([*common, "--minari", "mujoco/hopper/simple-v0"])
    public_benchmark.main([*common, f"--d4rl={tmp_path}"])
    table = (tmp_path / "public_benchmark-d4rl.md").read_text()
    [line] = [line for line in table.splitlines() if "hopper-medium-replay" in line]
    assert "±" in line and "29.8" in line
    assert "mujoco/hopper/simple-v0 | bc" in (tmp_path / "public_benchmark.md").read_text()

    monkeypatch.setattr(offline_jax, "train", lambda *_, **__: pytest.fail("it trained again"))
    public_benchmark.main([*common, f"--d4rl={tmp_path}"])
    assert (tmp_path / "public_benchmark-d4rl.md").read_text() == table
    with pytest.raises(SystemExit, match="holds no file"):
        public_benchmark.main([*common, f"--d4rl={tmp_path}/runs"])


def test_a_result_is_shared_by_equal_settings_alone():
    [alone] = study.keys({"algorithm": "bcq", "seed": 1, "agent": {"max_perturbation": 0.5}})
    swept = study.keys({"algorithm": "bcq", "num_seeds": 2, "sweep": (("agent.max_perturbation", (0.1, 0.5)),)})
    assert swept.index(alone) == 3 and len(set(swept)) == 4
    assert study.keys({"steps": 5}) != study.keys({"steps": 6})
    assert study.keys({"dataset": "here/log.npz"}) == study.keys({"dataset": "there/log.npz"})


def test_the_suite_trains_what_is_asked_for_and_marks_the_rest(tmp_path, monkeypatch):
    data = offline_jax.load_dataset("builtin/hopper/random-300-v0")
    names = ("observations", "actions", "rewards", "next_observations", "terminations", "truncations")
    for name in ("bin/make-dataset", "benchmarks/d4rl-10k/hopper-medium.npz"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    np.savez(tmp_path / name, **{column: getattr(data, column) for column in names})
    monkeypatch.setitem(suite.METHODS, "bc", {"algorithm": "bc", "steps": 10, "eval_episodes": 1})
    places = [str(tmp_path), f"--results={tmp_path}", f"--workdir={tmp_path}/runs"]
    suite.main([*places, "--only=^bc on D4RL 10k hopper medium$"])
    summary, details = [line for line in (tmp_path / "suite.md").read_text().splitlines() if line.startswith("| bc  ")]
    assert summary.count("not run") == 4 and details.count("±") == 1 and details.count("not run") == 8
    assert str(tmp_path) not in (tmp_path / "runs.csv").read_text()


@pytest.mark.parametrize("with_gaps", [False, True])
def test_pieces_have_10_to_50_steps_and_join_only_without_gaps(with_gaps):
    arrays = target_arrays()
    flags = {"terminals": arrays.pop("terminations"), "timeouts": np.zeros_like(arrays.pop("truncations"))}
    dataset = offline_jax.load_dataset(outside_data.in_pieces(arrays | flags, with_gaps))
    lengths = np.sort(dataset.episode_lengths)[1:]  # the log's end cuts one short
    assert lengths.min() >= 10 and lengths.max() <= 50 and len(lengths) > 20
    assert np.sum(successors(dataset) == len(dataset)) == (dataset.num_episodes if with_gaps else 1)
