import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from offline_jax import backend
from offline_jax.networks.dense import Dense, product
from offline_jax.networks.gaussian import SquashedGaussian
from tests.algorithms.reference import noise


@pytest.mark.parametrize("outputs", [1, 5])
@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
def test_product_rounds_its_operands_and_nothing_else(dtype, outputs):
    inputs, kernel, cotangent = noise(300, 7), noise(7, outputs, seed=2), noise(300, outputs, seed=3)
    x, w, g = (array.astype(dtype).astype(np.float64) for array in (inputs, kernel, cotangent))
    value, pull_back = jax.vjp(lambda *operands: product(*operands, dtype), inputs, kernel)
    for actual, expected in zip((value, *pull_back(cotangent)), (x @ w, g @ w.T, x.T @ g), strict=True):
        assert actual.dtype == jnp.float32
        assert_allclose(actual, expected, atol=5e-5)


def test_parameters_start_uniform_in_the_whole_fan_in():
    params = Dense(2000).init(jax.random.key(0), jnp.zeros((1, 20)), jnp.zeros((1, 5)))
    for leaf in jax.tree.leaves(params):
        assert_allclose([leaf.min(), leaf.max(), leaf.std()], [-0.2, 0.2, 0.2 / 3**0.5], atol=0.005)


def test_squashed_density_integrates_to_one():
    actions = np.linspace(-1, 1, 20_001)[1:-1, None]
    density = np.exp(SquashedGaussian(jnp.array([0.7]), jnp.array([-0.5])).log_density(actions))
    assert_allclose(np.trapezoid(density, actions[:, 0]), 1, atol=1e-4)


def test_squashed_density_survives_saturation():
    _, log_density = SquashedGaussian(jnp.array([50.0]), jnp.zeros(1)).sample(jnp.zeros(1))
    assert_allclose(log_density, -0.5 * np.log(2 * np.pi) + 100 - np.log(4), rtol=1e-6)


@pytest.mark.parametrize("members", [1, 3])
@pytest.mark.parametrize("sizes", [(256, 256, 256), (100, 400, 300), (1, 64, 64), (64, 1, 32), (7, 3, 5)])
def test_bfloat16_gradients_run_compiled_for_any_number_of_members(members, sizes):
    rows, width, outputs = sizes
    gradients = jax.vmap(jax.grad(lambda x, w: jnp.square(product(x, w, jnp.bfloat16)).sum() / 2, (0, 1)))
    compiled = jax.jit(gradients, compiler_options=backend.compiler_options())
    of_inputs, of_kernel = compiled(jnp.ones((members, rows, width)), jnp.ones((members, width, outputs)))
    assert_allclose(of_inputs, width * outputs)
    assert_allclose(of_kernel, width * rows)
