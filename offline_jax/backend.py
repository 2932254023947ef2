"""Every choice that depends on the hardware."""

from typing import Any

import jax
import numpy as np

INPUTS_PER_PIECE = 3800


def gains_from_bfloat16() -> bool:
    """Whether the default device multiplies bfloat16 natively. Emulating it is slower than float32."""
    device = jax.devices()[0]
    if device.platform == "cpu":
        return bool(np._core._multiarray_umath.__cpu_features__.get("AVX512BF16"))  # type: ignore[attr-defined]
    if device.platform == "gpu":
        return float(getattr(device, "compute_capability", "0").removeprefix("gfx")[:3]) >= 8
    return device.platform == "tpu"


def compiler_options() -> dict[str, Any]:
    if jax.default_backend() != "cpu":
        return {}
    return {
        # XLA stops at 256-bit vectors unless told otherwise. CPUs without wider ones ignore this.
        "xla_cpu_prefer_vector_width": 512,
        # By default the kernel library takes sums too, and fuses them into products that run slowly.
        "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
    }


def num_pieces(batch_size: int, inputs_per_row: int) -> int:
    """Into how many equal pieces to cut a batch, so that a piece's activations stay in a CPU's cache."""
    if jax.default_backend() != "cpu":
        return 1
    wanted = max(1, batch_size * inputs_per_row // INPUTS_PER_PIECE)
    return max(count for count in range(1, wanted + 1) if batch_size % count == 0)


def fits_on_device(size_in_bytes: int) -> bool:
    """Whether data of this size leaves half of the device's memory for training."""
    memory = jax.devices()[0].memory_stats()
    return memory is None or size_in_bytes < memory["bytes_limit"] / 2
