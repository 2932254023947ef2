import os
import tempfile

import gymnasium
import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")

gymnasium.register("Target-v0", "tests.helpers:TargetEnv", max_episode_steps=5)
gymnasium.register("BonusTarget-v0", "tests.helpers:TargetEnv", max_episode_steps=5, kwargs={"bonus": 3.0})
gymnasium.register("EndlessTarget-v0", "tests.helpers:TargetEnv")

# A sixth less compiling, and tiny networks run no slower.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=1")


def pytest_configure(config):
    """Compiling takes most of the time, so all workers and child processes share what is compiled."""
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        cache = tempfile.TemporaryDirectory()
        config.add_cleanup(cache.cleanup)
        os.environ.update(JAX_COMPILATION_CACHE_DIR=cache.name, JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0")


@pytest.fixture(autouse=True)
def minari_root(tmp_path, monkeypatch):
    """No test touches the user's own Minari datasets."""
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    return tmp_path / "minari"
