import json
import subprocess
import sys

import jax
import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import offline_jax
from offline_jax.cli.main import main
from tests.helpers import small_config, target_arrays

OBSERVATIONS = np.random.default_rng(0).uniform(-2, 2, (37, 2)).astype(np.float32)
LABELS = {"bcq": np.array(["low", "mid", "high"]), "cql": np.array([-4, 0, 10]), "rc_cql": np.array([1, 2, 2**40])}


def exported(algorithm, arrays, folder):
    policy = offline_jax.train(small_config(algorithm, agent__critic_rate=1e-2), arrays, folder).policy()
    main(["export", str(folder)])
    session = onnxruntime.InferenceSession(folder / "export/member_0.onnx")
    function = jax.export.deserialize(bytearray((folder / "export/member_0.jaxexport").read_bytes()))
    return policy, lambda rows: session.run(["actions"], {"observations": rows})[0], function.call


def test_continuous_policies(tmp_path):
    policy, *functions = exported("bcq", target_arrays(), tmp_path)
    assert policy(OBSERVATIONS).std() > 0.1
    for function in functions:
        for rows in (OBSERVATIONS[:1], OBSERVATIONS):
            assert_allclose(function(rows), policy(rows), atol=1e-5 * 100, rtol=0)


@pytest.mark.parametrize("algorithm", LABELS)
def test_discrete_policies_give_their_labels(algorithm, tmp_path):
    arrays = target_arrays()
    arrays["actions"] = LABELS[algorithm][np.digitize(arrays["observations"][:, 0], [-0.3, 0.3])]
    policy, onnx, serialised = exported(algorithm, arrays, tmp_path)
    expected = policy(OBSERVATIONS)
    assert len(set(expected)) > 1
    assert_array_equal(onnx(OBSERVATIONS), expected)
    labels = np.array(json.loads((tmp_path / "export/member_0.jaxexport.json").read_text())["labels"])
    assert_array_equal(serialised(OBSERVATIONS) if algorithm == "cql" else labels[serialised(OBSERVATIONS)], expected)


def test_onnx_carries_its_names_and_needs_no_jax(tmp_path):
    arrays = target_arrays()
    table = {
        "obs_x": arrays["observations"][:, 0],
        "action_valve": arrays["actions"][:, 0],
        "reward": arrays["rewards"],
    }
    policy = offline_jax.train(small_config("cql", data__history=2), table, tmp_path / "run").policy()
    offline_jax.export_policy(policy, tmp_path / "policy.onnx")
    code = """import sys, json, numpy, onnxruntime
session = onnxruntime.InferenceSession("policy.onnx")
[[action]] = session.run(None, {"observations": numpy.float32([[0.5, -0.5]])})[0]
print(json.dumps([float(action), session.get_modelmeta().custom_metadata_map, "jax" in sys.modules]))"""
    action, names, used_jax = json.loads(subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path))
    assert not used_jax and action == pytest.approx(policy([0.5, -0.5])[0], abs=1e-3)
    assert (names["input_names"], names["output_names"]) == ('["obs_x[t-1]", "obs_x"]', '["action_valve"]')
    with pytest.raises(SystemExit, match="exists already"):
        main(["export", str(tmp_path / "run"), f"--out={tmp_path}/policy.onnx"])
