"""Whatever stops a run, the same call continues it to the very same end."""

import contextlib
import multiprocessing
import os
import resource
import shutil
import signal
import time

import numpy as np
import pytest

from offline_jax import InputError, storage, train
from offline_jax.training import checkpoints, recorder
from tests.helpers import assert_same_run, contents, small_config, target_arrays

GROUP = "checkpoints/group_0"


def run(folder, steps=60, callback=None, eval_every=20, **changes):
    config = small_config(
        "cql", env="Target-v0", steps=steps, eval_every=eval_every, log_every=5, num_seeds=2, **changes
    )
    config.agent.update(hidden_sizes=(8,), critic_layer_norm=False)  # each of many child processes traces it anew
    return train(config, target_arrays(), folder, callback)


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return run(tmp_path_factory.mktemp("whole")).workdir


@pytest.fixture(scope="module")
def first_part(tmp_path_factory):
    return run(tmp_path_factory.mktemp("part"), steps=40).workdir


@pytest.fixture
def part(first_part, tmp_path):
    """A finished run of 40 steps, with checkpoints at 20 and 40."""
    return shutil.copytree(first_part, tmp_path / "part")


def test_more_steps_extend_a_run_and_fewer_are_refused(part, whole):
    before = contents(part)
    with pytest.raises(InputError, match="has made 40 steps"):
        run(part, steps=30)
    assert contents(part) == before
    with (part / "metrics.csv").open("a") as file:
        file.write("45,0,0,,,1.5,1.5,1.5,1.5,1.5,1.5,1.5\n4")  # as a kill leaves it
    steps = []
    run(part, callback=lambda log: steps.append(log.step))
    assert steps == [45, 50, 55, 60]
    assert_same_run(part, whole)
    assert len(checkpoints.saved(part / GROUP)) == 2


def test_a_finished_run_without_checkpoints_is_not_trained_over(part):
    shutil.rmtree(part / "checkpoints")
    with pytest.raises(InputError, match="without checkpoints"):
        run(part)
    assert run(part, steps=40).policy().step == 40


@pytest.mark.parametrize(("number", "exception"), [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, SystemExit)])
def test_a_signal_saves_and_exits(number, exception, whole, tmp_path):
    handler = signal.getsignal(number)
    with pytest.raises(exception):
        run(tmp_path, callback=lambda log: log.step == 25 and signal.raise_signal(number))
    assert checkpoints.latest_step(tmp_path / GROUP) == 25 and signal.getsignal(number) == handler
    run(tmp_path)
    assert_same_run(tmp_path, whole)


def test_a_signal_cuts_an_evaluation_short(whole, tmp_path, monkeypatch):
    calls = []
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(recorder, "episode_returns", lambda *_: calls.append(signal.raise_signal(2)) or np.zeros(2))
        run(tmp_path)
    assert len(calls) == 1
    run(tmp_path)
    assert_same_run(tmp_path, whole)


def flip_a_byte(checkpoint):
    file = max(filter(os.path.isfile, checkpoint.rglob("*")), key=os.path.getsize)
    data = bytearray(file.read_bytes())
    data[len(data) // 2] ^= 1
    file.write_bytes(data)


@pytest.mark.parametrize(
    "damage",
    [flip_a_byte, lambda path: shutil.rmtree(path / "arrays"), lambda path: (path / "progress.json").write_text("{")],
)
def test_a_damaged_newest_checkpoint_gives_way_to_the_one_before(damage, part, whole, capsys):
    damage(checkpoints.saved(part / GROUP)[-1])
    run(part)
    messages = capsys.readouterr().err
    assert "is damaged. Going back" in messages and "Continuing from update 20." in messages
    assert_same_run(part, whole)


def test_with_every_checkpoint_damaged_nothing_is_trained_over(part):
    for checkpoint in checkpoints.saved(part / GROUP):
        flip_a_byte(checkpoint)
    before = contents(part / "policies") | contents(part / GROUP)
    with pytest.raises(InputError, match="Every checkpoint"):
        run(part)
    assert contents(part / "policies") | contents(part / GROUP) == before


@contextlib.contextmanager
def files_limited_to(size):
    """Writes fail in the kernel, as on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_failed_save_costs_no_earlier_checkpoint(part, whole, monkeypatch):
    def save(*arguments, unlimited=checkpoints.save):
        with files_limited_to(1000):
            unlimited(*arguments)

    before = contents(part / GROUP)
    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"Cannot save a checkpoint.*intact"):
        patch.setattr(checkpoints, "save", save)
        run(part)
    assert contents(part / GROUP) == before
    run(part)
    assert_same_run(part, whole)


def run_to_be_killed(folder, is_training):
    run(folder, 10**6, callback=lambda _: is_training.set(), eval_every=100, checkpoint_seconds=0.05)


def test_twenty_kills_at_random_moments(tmp_path):
    context, rng = multiprocessing.get_context("forkserver"), np.random.default_rng(0)
    context.set_forkserver_preload(["tests.conftest", "offline_jax.training.run", "orbax.checkpoint"])
    folder, kills_in_a_save = tmp_path / "killed", 0

    def is_saving():
        return any((folder / GROUP).glob(storage.SCRATCH_PREFIX + "*"))

    for attempt in range(20):
        is_training = context.Event()
        child = context.Process(target=run_to_be_killed, args=(folder, is_training))
        child.start()
        assert is_training.wait(timeout=120)
        time.sleep(rng.uniform(0, 0.25))
        while attempt % 4 == 0 and child.is_alive() and not is_saving():
            time.sleep(0.001)
        child.kill()
        child.join()
        assert child.exitcode == -signal.SIGKILL
        kills_in_a_save += is_saving()
    assert kills_in_a_save
    steps = checkpoints.latest_step(folder / GROUP) + 100
    run(folder, steps, eval_every=100)
    assert_same_run(folder, run(tmp_path / "whole", steps, eval_every=100).workdir)
    assert not list(folder.rglob(storage.SCRATCH_PREFIX + "*"))
