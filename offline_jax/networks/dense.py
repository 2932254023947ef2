"""The dense layer, with its optional bfloat16 product."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from offline_jax import backend


def _contract(subscripts: str, left: Array, right: Array, dtype: DTypeLike) -> Array:
    operands = left.astype(dtype), right.astype(dtype)
    # "highest", or a GPU or TPU would round float32 operands too.
    return jnp.einsum(subscripts, *operands, precision="highest", preferred_element_type=jnp.float32)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def product(inputs: Array, kernel: Array, dtype: DTypeLike) -> Array:
    """`inputs @ kernel` with the operands in `dtype` and the sums in float32, backwards too."""
    return _contract("ri,io->ro", inputs, kernel, dtype)


def _forward(inputs: Array, kernel: Array, dtype: DTypeLike) -> tuple[Array, tuple[Array, Array]]:
    return product(inputs, kernel, dtype), (inputs, kernel)


def _backward(dtype: DTypeLike, operands: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    inputs, kernel = operands
    return _contract("ro,io->ri", cotangent, kernel, dtype), _kernel_cotangent(inputs, cotangent, dtype)


def _kernel_cotangent(inputs: Array, cotangent: Array, dtype: DTypeLike) -> Array:
    """`inputs.T @ cotangent`"""
    if cotangent.shape[1] == 1:
        return _contract("r,ri->i", cotangent[:, 0], inputs, dtype)[:, None]
    if dtype == jnp.float32 and cotangent.shape[1] < inputs.shape[1]:
        return _kernel_cotangent(cotangent, inputs, dtype).T  # the narrower is the quicker to transpose
    if not backend.transposes_apart(inputs.size, dtype == jnp.bfloat16):
        return _contract("ri,ro->io", inputs, cotangent, dtype)
    # A row of padding keeps XLA from folding the transpose into the product.
    transposed = jnp.pad(inputs.T.astype(dtype), ((0, 1), (0, 0)))
    return _contract("ir,ro->io", transposed, cotangent, dtype)[:-1]


product.defvjp(_forward, _backward)


@jax.custom_vjp
def add_bias(rows: Array, bias: Array) -> Array:
    return rows + bias


def _bias_backward(_: None, cotangent: Array) -> tuple[Array, Array]:
    # On a CPU a product with ones is many times faster than a sum over rows.
    return cotangent, _contract("r,ro->o", jnp.ones(len(cotangent)), cotangent, jnp.float32)


add_bias.defvjp(lambda rows, bias: (rows + bias, None), _bias_backward)


class Dense(nn.Module):
    """An affine map of several inputs, as if they were concatenated.

    Their leading axes broadcast after the product, so a state's share is computed once for all of
    its candidate actions. Weights and biases start uniform in +-1/sqrt(fan-in), as in PyTorch.
    """

    features: int
    bfloat16: bool = False

    @nn.compact
    def __call__(self, *inputs: Array) -> Array:
        bound = sum(part.shape[-1] for part in inputs) ** -0.5

        def uniform(key: Array, shape: tuple[int, ...]) -> Array:
            return jax.random.uniform(key, shape, jnp.float32, -bound, bound)

        dtype = jnp.bfloat16 if self.bfloat16 else jnp.float32
        bias = self.param("bias", uniform, (self.features,))
        shares: list[Array] = []
        for index, part in enumerate(inputs):
            kernel = self.param(f"kernel_{index}", uniform, (part.shape[-1], self.features))
            rows = product(part.reshape(-1, part.shape[-1]), kernel, dtype)
            rows = rows if shares else add_bias(rows, bias)
            shares.append(rows.reshape(*part.shape[:-1], self.features))
        return functools.reduce(jnp.add, shares)
