"""Several devices, and real processes on 127.0.0.1."""

import os
import signal
import socket
import subprocess
import sys
import time

import chex
import pytest
from numpy.testing import assert_allclose

import offline_jax
from offline_jax.cli.config_flags import config_from_flags
from offline_jax.training import checkpoints, metrics_file
from tests.helpers import final_arrays, target_arrays, write_hdf5

STEPS = 60


@pytest.fixture(scope="module")
def flags(tmp_path_factory):
    """Three members, which two or four devices cannot share evenly."""
    path = write_hdf5(tmp_path_factory.mktemp("data") / "log.h5", target_arrays())
    values = {"dataset": path, "env": "tests.conftest:Target-v0", "steps": STEPS, "eval_every": 20, "log_every": 10}
    values |= {"batch_size": 64, "precision": "float32", "agent.hidden_sizes": (32, 32), "eval_episodes": 2}
    values["sweep"] = (("agent.penalty_weight", (1, 2, 3)),)
    return [f"--config.{key}={value}" for key, value in values.items()]


@pytest.fixture(scope="module")
def expected(flags, tmp_path_factory):
    return offline_jax.train(config_from_flags("cql", flags), workdir=tmp_path_factory.mktemp("alone"))


@pytest.fixture
def launch(flags):
    children = []

    def start(folder, *more, devices=1):
        command = [sys.executable, "-m", "experiments.run", "--config=cql", f"--workdir={folder}", *flags, *more]
        environment = os.environ | {"JAX_NUM_CPU_DEVICES": str(devices), "JAX_PLATFORMS": "cpu"}
        children.append(subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True))
        return children[-1]

    yield start
    for child in children:
        child.kill()


def finish(child):
    errors = child.communicate(timeout=200)[1]
    assert child.returncode == 0, errors
    return errors


def assert_close(folder, expected):
    chex.assert_trees_all_close(final_arrays(folder), final_arrays(expected.workdir), rtol=1e-4, atol=1e-4)
    for name, column in metrics_file.read(folder / "metrics.csv", 3).items():
        assert_allclose(column, expected.metrics[name], rtol=1e-4)
    assert len((folder / "metrics.csv").read_text().splitlines()) == 1 + 3 * STEPS // 10


def test_members_spread_over_devices(launch, expected, tmp_path):
    finish(launch(tmp_path, devices=2))
    assert_close(tmp_path, expected)


def test_two_processes_match_one_even_when_one_is_killed(launch, expected, tmp_path):
    def launch_both():
        with socket.create_server(("127.0.0.1", 0)) as probe:
            where = [f"--coordinator=127.0.0.1:{probe.getsockname()[1]}", "--num-processes=2"]
        # The follower's folder differs, as on a machine that shares no disk.
        return [launch(tmp_path / str(number), *where, f"--process-id={number}", devices=2) for number in range(2)]

    leader, follower = launch_both()
    while leader.poll() is None and not checkpoints.saved(tmp_path / "0/checkpoints/group_0"):
        time.sleep(0.002)
    follower.kill()
    errors = leader.communicate(timeout=200)[1]
    assert "The same commands continue the run" in errors or leader.returncode == -signal.SIGABRT  # JAX noticed first

    for child in launch_both():
        assert "Continuing from update" in finish(child)
    assert_close(tmp_path / "0", expected)
    assert not (tmp_path / "1").exists()
