"""`evaluate`: fresh episodes, and a video, of a run folder's policies."""

import os
import sys
import warnings
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from offline_jax import storage
from offline_jax.data.dataset import EnvRecord
from offline_jax.deployment.policy import Policy, load_policy
from offline_jax.errors import InputError, first_line
from offline_jax.evaluation.environments import check_fit, open_environments
from offline_jax.evaluation.rollouts import episode_returns
from offline_jax.training import run_record

FRESH_SEEDS = 2**32  # above every member's seed, so that no starting state is one that training saw
ENVS_AT_ONCE = 50
VIDEO_FORMATS = (".mp4", ".gif")


def evaluate(
    folder: str | os.PathLike,
    episodes: int = 10,
    env: str = "",
    seed: int = 0,
    member: int | None = None,
    video: str | os.PathLike | None = None,
) -> dict[int, np.ndarray]:
    """Each member's episode returns. All members meet the same starting states.

    Args:
        env: a Gymnasium id, in place of the run's own.
        member: this one alone.
        video: an `.mp4` or `.gif` file for the first evaluated member's first episode.
    """
    folder = Path(folder).expanduser()
    about = run_record.read_record(folder)["about"]["members"]
    if episodes < 1 or seed < 0:
        raise InputError("Evaluation takes at least one episode, and a seed of 0 or more.")
    if member is not None and not 0 <= member < len(about):
        raise InputError(f"{folder} has members 0 to {len(about) - 1}, and no member {member}.")
    if video and (Path(video).suffix.lower() not in VIDEO_FORMATS or Path(video).exists()):
        raise InputError(f"The video needs a new file that ends in {' or '.join(VIDEO_FORMATS)}, not {video}.")

    returns: dict[int, np.ndarray] = {}
    for number in range(len(about)) if member is None else [member]:
        policy, record = load_policy(folder, number), _environment(about[number]["env"], env)
        with open_environments(record, min(episodes, ENVS_AT_ONCE)) as envs:
            check_fit(envs[0], record.id, policy.layout, policy.typical_actions)
            if video and not returns:
                _film(policy, record, FRESH_SEEDS + seed, Path(video))
            starts = range(0, episodes, len(envs))
            rounds = [episode_returns(envs[: episodes - start], policy, FRESH_SEEDS + seed, start) for start in starts]
        returns[number] = np.concatenate(rounds)
    return returns


def _environment(own: dict[str, Any] | None, env_id: str) -> EnvRecord:
    if env_id:
        return EnvRecord(**own) if own and own["id"] == env_id else EnvRecord(env_id, {}, [])
    # An id that is not registered could name a module for Gymnasium to import.
    if own is None or own["id"] not in gymnasium.registry:
        reason = f"The run's environment, {own['id']}, is not registered here" if own else "The run has no environment"
        raise InputError(f"{reason}. Name one with --env.")
    return EnvRecord(**own)


def _film(policy: Policy, record: EnvRecord, seed: int, path: Path) -> None:
    import imageio  # slow to import

    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        os.environ.setdefault("MUJOCO_GL", "egl")  # its default needs a screen

    with open_environments(record, 1, render_mode="rgb_array") as [env], storage.staged(path) as scratch:
        rate = env.metadata.get("render_fps", 30)
        stride = max(1, round(rate / 30))  # GIF players slow faster videos down
        timing = (
            {"duration": 1000 * stride / rate, "loop": 0} if path.suffix.lower() == ".gif" else {"fps": rate / stride}
        )
        try:
            # JAX warns of any fork, though the encoder's is at once replaced by another program.
            with warnings.catch_warnings(action="ignore"), imageio.get_writer(scratch, mode="I", **timing) as writer:
                episode_returns([_Filmed(env, writer, stride)], policy, seed)
        except Exception as error:  # each renderer and encoder has errors of its own
            raise InputError(
                f"Cannot film {record.id}: {first_line(error)}\n"
                "Videos need the `video` extra and, for MuJoCo without a screen, EGL (or MUJOCO_GL=osmesa)."
            ) from error


class _Filmed(gymnasium.Wrapper):
    def __init__(self, env: gymnasium.Env, writer: Any, stride: int) -> None:
        super().__init__(env)
        self.writer, self.stride, self.steps = writer, stride, 0

    def step(self, action: Any) -> Any:
        if self.steps % self.stride == 0:
            self.writer.append_data(self.env.render())
        self.steps += 1
        return self.env.step(action)
