"""A policy as a file that runs without offline_jax: ONNX, or JAX's own serialised function."""

import json
import os
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from offline_jax import storage
from offline_jax.data.layout import name_actions
from offline_jax.deployment.policy import Policy
from offline_jax.errors import InputError

INPUT, OUTPUT = "observations", "actions"
SUFFIXES = (".onnx", ".jaxexport")
ONNX_OPSET = 21


def export_policy(policy: Policy, path: str | os.PathLike) -> None:
    """Writes `.onnx` or `.jaxexport`, with the scaling inside, and beside it `NAME.json` with the names."""
    path = Path(path).expanduser()
    if path.suffix not in SUFFIXES:
        raise InputError(f"An exported policy's file must end in {' or '.join(SUFFIXES)}, not {path.name}.")
    content = _onnx(policy) if path.suffix == ".onnx" else _serialised(policy)
    with storage.staged(path) as scratch:
        scratch.write_bytes(content)
    storage.write_json(path.with_name(f"{path.name}.json"), describe(policy))


def describe(policy: Policy) -> dict[str, Any]:
    names = {"input_names": policy.layout.names, "history": policy.layout.history}
    if policy.action_labels is not None:
        return names | {
            "output_names": list(policy.action_names or ["action"]),
            "labels": policy.action_labels.tolist(),
        }
    low, high = (side.tolist() for side in policy.action_bounds)
    outputs = name_actions(policy.action_names, len(low))
    return names | {"output_names": outputs, "action_low": low, "action_high": high}


def _serialised(policy: Policy) -> bytes:
    """JAX has no text, and by default no 64-bit numbers. For such labels the output is the label's place."""
    labels, act = policy.action_labels, policy.pure_function()
    holds_labels = labels is not None and labels.dtype.kind in "bif" and np.array_equal(jnp.asarray(labels), labels)

    def actions(observations: jax.Array) -> jax.Array:
        return jnp.asarray(labels)[act(observations)] if holds_labels else act(observations)

    shape = jax.ShapeDtypeStruct((*jax.export.symbolic_shape("batch"), len(policy.layout.names)), np.float32)
    return bytes(jax.export.export(jax.jit(actions), platforms=("cpu", "cuda", "rocm", "tpu"))(shape).serialize())


def _onnx(policy: Policy) -> bytes:
    try:
        import flax.nnx  # noqa: F401 (jax2onnx needs it, and would fail obscurely)
        import jax2onnx
        import onnx
    except ImportError as error:
        raise InputError("ONNX needs the `onnx` extra: pip install '.[onnx]' in a checkout of offline_jax.") from error

    labels, inputs = policy.action_labels, [("batch", len(policy.layout.names))]
    output = OUTPUT if labels is None else "place"
    model: Any = jax2onnx.to_onnx(
        policy.pure_function(),
        inputs,
        model_name="policy",
        opset=ONNX_OPSET,
        input_names=[INPUT],
        output_names=[output],
    )
    if labels is not None:
        table = onnx.numpy_helper.from_array(labels.astype(object) if labels.dtype.kind == "U" else labels, "labels")
        model.graph.initializer.append(table)
        model.graph.node.append(onnx.helper.make_node("Gather", ["labels", output], [OUTPUT]))
        model.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info(OUTPUT, table.data_type, ["batch"]))
    onnx.helper.set_model_props(model, {key: json.dumps(value) for key, value in describe(policy).items()})
    return model.SerializeToString()
