import pytest

import offline_jax
from experiments import public_benchmark, study
from offline_jax.data.minari_writer import save_as_minari
from tests.helpers import write_hdf5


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
