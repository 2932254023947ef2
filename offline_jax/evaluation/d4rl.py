"""Hopper, Walker2d and HalfCheetah as they were in the MuJoCo that made D4RL's data.

That version gave a capsule the mass and the inertia of a cylinder, and Hopper half of today's contact margin. A policy
learned from D4RL's files belongs in these environments. They build on Gymnasium's v4 models, for v5 changed Walker2d.
"""

import functools
import warnings
from typing import Any

import gymnasium
import numpy as np

TASKS = ("Hopper", "Walker2d", "HalfCheetah")
PREFIX = "offline_jax/D4RL"
DENSITY = 1000.0  # of every limb in these models, in kg/m^3


def d4rl_id(task: str) -> str:
    return f"{PREFIX}{task}-v0"


def make_d4rl_environment(task: str, **kwargs: Any) -> gymnasium.Env:
    import mujoco  # slow to import

    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # Gymnasium recommends v5
        env: Any = gymnasium.make(f"{task}-v4", **kwargs).unwrapped
    model, total_mass = env.model, env.model.body_mass.sum()
    for body in range(1, model.nbody):
        _weigh_as_cylinders(model, body)
    if task == "HalfCheetah":  # its model states the total mass
        mujoco.mj_setTotalmass(model, total_mass)
    if task == "Hopper":
        model.geom_margin *= 0.5
    mujoco.mj_setConst(model, env.data)
    return env


def _weigh_as_cylinders(model: Any, body: int) -> None:
    """Sets a body's mass, centre and inertia. Each capsule counts as a cylinder that is one radius longer."""
    from scipy.spatial.transform import Rotation  # slow to import

    limbs = np.flatnonzero(model.geom_bodyid == body)
    radii, half_lengths = model.geom_size[limbs, :2].T
    lengths = 2 * half_lengths + radii
    masses = DENSITY * np.pi * radii**2 * lengths
    centre = np.average(model.geom_pos[limbs], axis=0, weights=masses)

    inertia = np.zeros((3, 3))
    for limb, mass, radius, length in zip(limbs, masses, radii, lengths, strict=True):
        axis = Rotation.from_quat(model.geom_quat[limb], scalar_first=True).apply([0, 0, 1])
        across, along = radius**2 / 4 + length**2 / 12, radius**2 / 2
        offset = model.geom_pos[limb] - centre
        inertia += mass * (across * np.eye(3) + (along - across) * np.outer(axis, axis))
        inertia += mass * (offset @ offset * np.eye(3) - np.outer(offset, offset))

    moments, axes = np.linalg.eigh(inertia)
    model.body_mass[body], model.body_ipos[body], model.body_inertia[body] = masses.sum(), centre, moments
    model.body_iquat[body] = Rotation.from_matrix(axes * np.sign(np.linalg.det(axes))).as_quat(scalar_first=True)
    model.body_sameframe[body] = 0  # or MuJoCo would go on using the frame that it compiled


for name in TASKS:
    gymnasium.register(d4rl_id(name), functools.partial(make_d4rl_environment, name), max_episode_steps=1000)
