"""What every algorithm owes the loop, the samplers, sweeps, checkpoints and export."""

import functools

import chex
import jax
import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose

import offline_jax
from offline_jax import backend, sweep
from offline_jax.algorithms import BUILT_IN, WITH_DISCRETE_FORM, get_algorithm
from offline_jax.config import make_plan
from offline_jax.training import checkpoints, loop
from offline_jax.training.learner import Learner, example_batch, select
from offline_jax.training.setup import set_up
from tests.helpers import ACCELERATOR, small_config, target_arrays

FORMS = [(name, False) for name in BUILT_IN] + [(name, True) for name in WITH_DISCRETE_FORM]
SAMPLERS = ("cluster", "return", "quality", "concurrent", "uniform")
OBSERVATIONS = np.random.default_rng(0).uniform(-2, 2, (16, 2)).astype(np.float32)


@functools.cache
def dataset(is_discrete):
    arrays = target_arrays(1100)
    return offline_jax.load_dataset(arrays | ({"actions": np.arange(1100) % 3} if is_discrete else {}))


def learner_of(members, setup):
    hypers, seeds = [member.plan.agent for member in members], [member.seed for member in members]
    return Learner(setup.algorithm, hypers, seeds, setup.buffer, batch_size=16)


@pytest.mark.parametrize(("name", "is_discrete"), FORMS)
def test_sweeps_continues_and_exports(name, is_discrete, monkeypatch, tmp_path):
    """A sampler changes only which rows are drawn, so the algorithms take the samplers in turn."""
    sampler = SAMPLERS[FORMS.index((name, is_discrete)) % len(SAMPLERS)]
    config = small_config(name, n_step=3, sampler__name=sampler, agent__hidden_sizes=(8,))
    config.sweep = (("agent.discount", (0.5, 0.9)), ("seed", (0, 1)))
    [members] = sweep.groups(sweep.members(config))
    monkeypatch.setattr(backend, "style", lambda: ACCELERATOR)
    with set_up(members[0].plan, dataset(is_discrete), env=None) as setup:
        together, alone = learner_of(members, setup), learner_of(members[-1:] * len(members), setup)
    alone.advance(5), alone.advance(5)
    together.advance(5)
    checkpoints.save(tmp_path, 5, together.snapshot(), {})
    together.advance(5)
    states = together.states()
    chex.assert_trees_all_close(select(states, 3), select(alone.states(), 0), rtol=1e-4, atol=1e-4)
    with pytest.raises(AssertionError):
        chex.assert_trees_all_close(select(states, 2), select(states, 3), atol=1e-2)
    assert np.isfinite(list(together.metrics().values())).all()

    together.restore(checkpoints.load_latest(tmp_path)[0])
    together.advance(5)
    chex.assert_trees_all_equal(together.states(), states)

    setup.policy(members[-1].plan.agent, alone.policy_params()[0], 10).save(tmp_path / "policy.npz")
    policy = offline_jax.load_policy(tmp_path / "policy.npz")
    offline_jax.export_policy(policy, tmp_path / "policy.onnx")
    [exported] = onnxruntime.InferenceSession(tmp_path / "policy.onnx").run(None, {"observations": OBSERVATIONS})
    assert_allclose(exported, policy(OBSERVATIONS), atol=1e-5 * 100, rtol=0)


@pytest.mark.parametrize(("name", "is_discrete"), FORMS)
def test_a_block_lowers_for_cuda_and_tpu_and_never_calls_the_host(name, is_discrete, monkeypatch):
    monkeypatch.setattr(backend, "is_cpu", lambda: False)
    plan, algorithm = make_plan(small_config(name, precision="bfloat16", n_step=2)), get_algorithm(name, is_discrete)
    with set_up(plan, dataset(is_discrete), env=None) as setup:
        buffer, mesh = setup.buffer, jax.sharding.Mesh(jax.devices()[:1], ["member"])
    own = loop.Own(jax.tree.map(lambda value: np.float32([value] * 2), plan.agent), np.uint32([0, 1]))
    carry = jax.eval_shape(
        jax.vmap(functools.partial(loop.initial_carry, algorithm), (0, None)), own, example_batch(buffer)
    )
    shared = loop.Shared(buffer.scaling, buffer.columns, buffer.odds, buffer.lookahead)
    block = loop.block_program.__wrapped__(algorithm, mesh, 16, 7).trace(carry, own, shared, loop.Block(0, None, True))
    text = block.lower(lowering_platforms=("cuda", "tpu")).as_text()
    assert "stablehlo.while" in text and "bf16" in text
    assert not any(word in text for word in ("callback", "infeed", "outfeed", "stablehlo.send", "stablehlo.recv"))
