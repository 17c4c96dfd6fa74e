"""Operators of machine learning in JAX, for those whose reference it cannot or should not trace."""

import jax.numpy as jnp
from jax import lax

from ...arrays import Array, Arrays


def conv2d(x: Array, weights: Array, bias: Array) -> Array:
    return jnp.maximum(
        lax.conv_general_dilated(x, weights, (1, 1), "VALID", dimension_numbers=("NHWC", "HWIO", "NHWC")) + bias, 0
    )


def knn(queries: Array, points: Array, k: int) -> Arrays:
    nearness, index = lax.top_k(2 * queries @ points.T - (points * points).sum(1), k)
    return (queries * queries).sum(1)[:, None] - nearness, index
