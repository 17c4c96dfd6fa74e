"""Image pipelines in JAX, for those whose reference it cannot or should not trace."""

from itertools import product

import jax.numpy as jnp
from jax import lax

from ...arrays import Array, f32


def nl_means(image: Array, sigma: float) -> Array:
    _, h, w = image.shape
    p = jnp.pad(image, ((0, 0), (6, 6), (6, 6)), "edge")

    def add(offset: Array, sums: tuple[Array, Array]) -> tuple[Array, Array]:
        moved = lax.dynamic_slice(p, (0, offset // 7, offset % 7), (3, h + 6, w + 6))
        d = lax.optimization_barrier(sum((p[c, 3:-3, 3:-3] - moved[c]) ** 2 for c in range(3)))
        rows = lax.optimization_barrier(sum(d[t : t + h] for t in range(7)))
        weight = jnp.exp(sum(rows[:, t : t + w] for t in range(7)) * (-1 / (49 * sigma * sigma)))
        return sums[0] + weight * moved[:, 3:-3, 3:-3], sums[1] + weight

    total, norm = lax.fori_loop(0, 49, add, (jnp.zeros_like(image), jnp.zeros((h, w), f32)))
    return total / norm


def iir_blur(image: Array, alpha: float) -> Array:
    """Parallel scans of affine maps, since `lax.scan` would launch a kernel for each row on a GPU."""
    for axis, reverse in product((1, 2), (False, True)):
        keep = (
            jnp.full(image.shape[axis], 1 - alpha, f32)
            .at[-reverse]
            .set(0)
            .reshape((1, -1, 1) if axis == 1 else (1, 1, -1))
        )
        image = lax.associative_scan(
            lambda p, q: (p[0] * q[0], p[1] * q[0] + q[1]), (keep, (1 - keep) * image), reverse, axis
        )[1]
    return image
