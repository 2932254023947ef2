"""A trained policy, and its self-contained file."""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from jax import Array

from offline_jax import settings, storage
from offline_jax.algorithms import get_algorithm
from offline_jax.algorithms.common import Algorithm, Hyper, Params
from offline_jax.console import say
from offline_jax.data.layout import Layout
from offline_jax.data.scaling import Scaling
from offline_jax.errors import InputError

ROWS_PER_CALL = 256  # bounds the memory of a large batch


class Policy:
    """Maps observations to actions, both in the user's units: deterministically, and in float32."""

    def __init__(
        self, algorithm: str, hyper: Hyper, params: Params, scaling: Scaling, layout: Layout, step: int = 0
    ) -> None:
        self.algorithm, self.params, self.scaling, self.layout = algorithm, params, scaling, layout
        self.hyper = hyper.replace(bfloat16=False)
        self.step = step  # the updates that made it

    @functools.cached_property
    def _act(self) -> Callable[[np.ndarray], Array]:
        on_device = jax.device_put((self.hyper, self.params, self.scaling))
        return functools.partial(_act, get_algorithm(self.algorithm), *on_device)

    @property
    def typical_actions(self) -> np.ndarray:
        return np.mean(self.action_bounds, axis=0)[None]

    @property
    def action_bounds(self) -> tuple[np.ndarray, np.ndarray]:
        return self.scaling.action_low, self.scaling.action_high

    def __call__(self, observations: Any) -> np.ndarray:
        """Acts on one observation or a batch. A dict observation may come as a dict or flattened."""
        flat = self.layout.flatten(observations)
        if not np.isfinite(flat).all():
            raise InputError("The policy was given a NaN or infinite observation.")
        rows = flat.reshape(-1, flat.shape[-1])
        actions = np.empty((len(rows), len(self.scaling.action_low)), np.float32)
        for start in range(0, len(rows), ROWS_PER_CALL):
            piece = rows[start : start + ROWS_PER_CALL]
            count = len(piece)
            # Padded to a power of two, so that few batch sizes are ever compiled.
            padded = np.zeros((1 << (count - 1).bit_length(), rows.shape[1]), np.float32)
            padded[:count] = piece
            actions[start : start + count] = np.asarray(self._act(padded))[:count]
        return actions.reshape(*flat.shape[:-1], actions.shape[1])

    def is_finite(self) -> bool:
        return all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(self.params))

    def save(self, path: str | os.PathLike) -> None:
        header = {
            "algorithm": self.algorithm,
            "agent": settings.values(self.hyper),
            "layout": self.layout.parts,
            "step": self.step,
        }
        arrays = flatten_dict({"params": self.params, "scaling": self.scaling._asdict()}, sep="/")
        storage.write_arrays(Path(path), header, arrays)


def policy_path(run_folder: Path, member: int) -> Path:
    return run_folder / "policies" / f"member_{member}.npz"


def load_policy(path: str | os.PathLike, member: int = 0) -> Policy:
    """Opens a policy file, or one member's policy in a run folder."""
    path = Path(path).expanduser()
    file = policy_path(path, member) if path.is_dir() else path
    header, flat_arrays = storage.read_arrays(file)
    arrays = unflatten_dict(flat_arrays, sep="/")
    if arrays.keys() != {"params", "scaling"}:
        raise InputError(f"{file} is not a policy file.")
    hyper = settings.build(get_algorithm(header["algorithm"]).Hyper, header["agent"], "agent.")
    scaling, layout = Scaling(**arrays["scaling"]), Layout.from_json(header["layout"])
    if header["step"] == 0:
        say(f"The policy in {file} is untrained: its run stopped, or diverged, before its first evaluation.")
    return Policy(header["algorithm"], hyper, arrays["params"], scaling, layout, header["step"])


@functools.partial(jax.jit, static_argnums=0)
def _act(algorithm: Algorithm, hyper: Hyper, params: Params, scaling: Scaling, observations: Array) -> Array:
    return scaling.unscale_actions(algorithm.act(params, scaling.scale_observations(observations), hyper))
