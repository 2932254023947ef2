"""A trained policy, and its self-contained file."""

import dataclasses
import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from jax import Array

from offline_jax import backend, settings, storage
from offline_jax.algorithms import get_algorithm
from offline_jax.algorithms.common import Algorithm, Hyper, Params
from offline_jax.console import say
from offline_jax.data.layout import Layout
from offline_jax.data.scaling import Scaling
from offline_jax.deployment.support import Support
from offline_jax.errors import InputError

ROWS_PER_CALL = 256  # bounds the memory of a large batch


@dataclasses.dataclass(eq=False, repr=False)
class Policy:
    """Maps observations to actions, both in the user's units: deterministically, and in float32."""

    algorithm: str
    hyper: Hyper
    params: Params
    scaling: Scaling
    layout: Layout
    step: int = 0  # the updates that made it
    action_labels: np.ndarray | None = None  # if the actions are discrete
    action_names: tuple[str, ...] = ()  # a table's columns
    support: Support | None = None

    def __post_init__(self) -> None:
        self.hyper = self.hyper.replace(bfloat16=False)
        self._window: np.ndarray | None = None

    @property
    def action_bounds(self) -> tuple[np.ndarray, np.ndarray]:
        return self.scaling.action_low, self.scaling.action_high

    @property
    def typical_actions(self) -> np.ndarray:
        return np.mean(self.action_bounds, axis=0)[None] if self.action_labels is None else self.action_labels

    def __call__(self, observations: Any) -> np.ndarray:
        """Acts on one observation or a batch: an array, a dict, or a table with the log's column names.

        A policy that stacks observations remembers the last ones until `reset`. There a batch is of
        episodes that run side by side. Rows that are stacked already leave that memory alone.
        """
        flat = self.layout.flatten(observations)
        if not np.isfinite(flat).all():
            raise InputError("The policy was given a NaN or infinite observation.")
        if flat.shape[-1] < len(self.scaling.observation_mean):
            self._window = flat = self._stacked(flat)
        coded = self.coded_actions(flat.reshape(-1, flat.shape[-1]))
        actions = coded if self.action_labels is None else self.action_labels[coded]
        return actions.reshape((*flat.shape[:-1], *actions.shape[1:]))[()]

    def reset(self) -> None:
        """Forgets the earlier observations. Call it when an episode starts."""
        self._window = None

    def is_outside(self, observations: Any) -> np.ndarray:
        """Whether each observation is unlike all that the policy learned from. It remembers none of them."""
        if self.support is None:
            raise InputError("This policy was not trained on a dataset.")
        flat = self.layout.flatten(observations)
        flat = self._stacked(flat) if flat.shape[-1] < len(self.support.low) else flat
        return self.support.excludes(flat.reshape(-1, flat.shape[-1])).reshape(flat.shape[:-1])[()]

    def coded_actions(self, rows: np.ndarray) -> np.ndarray:
        """For checked, flat rows. A discrete action is its place in `action_labels`."""
        count = len(rows)
        if count > ROWS_PER_CALL:
            pieces = np.split(rows, range(ROWS_PER_CALL, count, ROWS_PER_CALL))
            return np.concatenate([self.coded_actions(piece) for piece in pieces])
        # Padded to a power of two, so that few batch sizes are ever compiled.
        if padding := (1 << max(0, count - 1).bit_length()) - count:
            rows = np.concatenate([rows, np.zeros((padding, rows.shape[1]), np.float32)])
        return np.asarray(self._act(rows))[:count].copy()

    def pure_function(self) -> Callable[[Array], Array]:
        """`coded_actions` in JAX."""
        return functools.partial(act, self.module, self.hyper, self.params, self.scaling)

    def is_finite(self) -> bool:
        return all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(self.params))

    def save(self, path: str | os.PathLike) -> None:
        header = {
            "algorithm": self.algorithm,
            "agent": settings.values(self.hyper),
            "layout": dataclasses.asdict(self.layout),
            "step": self.step,
            "action_labels": None if self.action_labels is None else self.action_labels.tolist(),
            "action_names": self.action_names,
        }
        support = self.support._asdict() if self.support else {}
        arrays = flatten_dict({"params": self.params, "scaling": self.scaling._asdict(), "support": support}, sep="/")
        storage.write_arrays(Path(path), header, arrays)

    @property
    def module(self) -> Algorithm:
        return get_algorithm(self.algorithm, is_discrete=self.action_labels is not None)

    @functools.cached_property
    def _act(self) -> Callable[[np.ndarray], Array]:
        leaves, structure = jax.tree.flatten(jax.device_put((self.hyper, self.params, self.scaling)))
        return functools.partial(_compiled_act(self.module, structure), *leaves)

    def _stacked(self, newest: np.ndarray) -> np.ndarray:
        if self._window is None:
            return np.tile(newest, self.layout.history)
        if self._window.shape[:-1] != newest.shape[:-1]:
            raise InputError("This policy remembers observations of another batch size. Call reset() first.")
        return np.concatenate([self._window[..., self.layout.size :], newest], axis=-1)


def act(algorithm: Algorithm, hyper: Hyper, params: Params, scaling: Scaling, observations: Array) -> Array:
    actions = algorithm.act(params, scaling.scale_observations(observations), hyper)
    return actions if actions.ndim == 1 else scaling.unscale_actions(actions)


@functools.cache
def _compiled_act(algorithm: Algorithm, structure: Any) -> Callable[..., Array]:
    """`act` of plain arrays, for walking the trees at each call would take as long as a small network does."""
    return jax.jit(
        lambda *arrays: act(algorithm, *structure.unflatten(arrays[:-1]), arrays[-1]),  # type: ignore[call-arg]
        compiler_options=backend.compiler_options(),
    )


def policy_path(run_folder: Path, member: int) -> Path:
    return run_folder / "policies" / f"member_{member}.npz"


def load_policy(path: str | os.PathLike, member: int = 0) -> Policy:
    """Opens a policy file, or one member's policy in a run folder."""
    path = Path(path).expanduser()
    file = policy_path(path, member) if path.is_dir() else path
    header, flat_arrays = storage.read_arrays(file)
    arrays = unflatten_dict(flat_arrays, sep="/")
    if not {"params", "scaling"} <= arrays.keys():
        raise InputError(f"{file} is not a policy file.")
    if header["step"] == 0:
        say(f"The policy in {file} is untrained: its run stopped, or diverged, before its first evaluation.")
    return Policy(
        header["algorithm"],
        settings.build(get_algorithm(header["algorithm"]).Hyper, header["agent"], "agent."),
        arrays["params"],
        Scaling(**arrays["scaling"]),
        Layout.from_json(header["layout"]),
        header["step"],
        None if header["action_labels"] is None else np.array(header["action_labels"]),
        tuple(header["action_names"]),
        Support(**arrays["support"]) if "support" in arrays else None,
    )
