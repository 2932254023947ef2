import gymnasium
import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")

gymnasium.register("Target-v0", "tests.helpers:TargetEnv", max_episode_steps=5)
gymnasium.register("EndlessTarget-v0", "tests.helpers:TargetEnv")


@pytest.fixture(autouse=True)
def minari_root(tmp_path, monkeypatch):
    """No test touches the user's own Minari datasets."""
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    return tmp_path / "minari"
