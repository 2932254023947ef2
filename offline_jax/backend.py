"""Every choice that depends on the hardware."""

import os
from typing import Any, NamedTuple

import jax
import numpy as np
import platformdirs
from jax.experimental.compilation_cache import compilation_cache

INPUTS_PER_PIECE = 3800
LARGEST_TRANSPOSE = 100_000
CACHE_BYTES = 1_000_000_000

# Waking another thread takes longer than a policy's whole call. JAX reads this when it starts its CPU back end.
jax.config.update("jax_cpu_enable_async_dispatch", False)


class Style(NamedTuple):
    """How the loop drives a kind of device."""

    vmaps_members: bool  # all of a device's; else one at a time, on as many threads as there are cores
    # One program serves every length of block. A GPU would ask the host for that loop's condition at each step.
    traces_length: bool
    keeps_rows: bool  # on the device, if they fit; a CPU would only hold them twice
    overlaps_evaluation: bool  # with training; on a CPU the two would share the cores


def is_cpu() -> bool:
    return jax.default_backend() == "cpu"


def style() -> Style:
    if is_cpu():
        return Style(vmaps_members=False, traces_length=True, keeps_rows=False, overlaps_evaluation=False)
    has_host = "cpu" in (jax.config.jax_platforms or "cpu")  # type: ignore[attr-defined]
    return Style(vmaps_members=True, traces_length=False, keeps_rows=True, overlaps_evaluation=has_host)


def on_host() -> Any:
    """A context in which this thread's work does not queue behind an accelerator's updates."""
    return jax.default_device(jax.local_devices(backend="cpu")[0])


def keep_compiled_programs() -> None:
    """Turns on JAX's persistent cache, unless the user has chosen a folder for it."""
    if jax.config.jax_compilation_cache_dir is None:  # type: ignore[attr-defined]
        jax.config.update("jax_compilation_cache_dir", platformdirs.user_cache_dir("offline_jax"))
        jax.config.update("jax_compilation_cache_max_size", CACHE_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)
        compilation_cache.reset_cache()  # JAX looks for the folder at its first compilation alone


def num_threads() -> int:
    """So many compiled programs may run at once."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return 1 if style().vmaps_members else max(1, cores // jax.local_device_count())


def device_kind() -> str:
    return jax.local_devices()[0].device_kind


def device_memory() -> float:
    """Each device's, in bytes."""
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", np.inf)


def gains_from_bfloat16() -> bool:
    """Whether the default device multiplies bfloat16 natively. Emulating it is slower than float32."""
    device = jax.local_devices()[0]
    if device.platform == "cpu":
        return bool(np._core._multiarray_umath.__cpu_features__.get("AVX512BF16"))  # type: ignore[attr-defined]
    if device.platform == "gpu":
        return float(getattr(device, "compute_capability", "0").removeprefix("gfx")[:3]) >= 8
    return device.platform == "tpu"


def compiler_options(runs_once: bool = False) -> dict[str, Any]:
    if not is_cpu():
        return {}
    if runs_once:
        return {"xla_backend_optimization_level": 0}
    return {
        # XLA stops at 256-bit vectors unless told otherwise. CPUs without wider ones ignore this.
        "xla_cpu_prefer_vector_width": 512,
        # By default the kernel library takes sums too, and fuses them into products that run slowly.
        "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
    }


def num_pieces(batch_size: int, inputs_per_row: int) -> int:
    """Into how many equal pieces to cut a batch, so that a piece's activations stay in a CPU's cache."""
    if not is_cpu():
        return 1
    wanted = max(1, batch_size * inputs_per_row // INPUTS_PER_PIECE)
    return max(count for count in range(1, wanted + 1) if batch_size % count == 0)


def transposes_apart(size: int, bfloat16: bool) -> bool:
    """Whether to transpose a product's left operand beforehand.

    XLA's fast CPU kernels take no transposed one. Without them float32 is slower, unless the operand
    is too large for the cache, and bfloat16 fails under `vmap`.
    """
    return is_cpu() and (bfloat16 or size <= LARGEST_TRANSPOSE)
