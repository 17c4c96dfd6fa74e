"""Queries of graphs and tables in JAX, for those whose reference it cannot or should not trace."""

import jax.numpy as jnp
from jax.ops import segment_sum

from ...arrays import Array, f32, i32, repeat


def pagerank(starts: Array, sources: Array, degree: Array, steps: int) -> Array:
    n, row = len(degree), jnp.zeros(len(sources), i32).at[starts[1:]].add(1, mode="drop").cumsum(dtype=i32)

    def step(rank: Array) -> Array:
        pulled = segment_sum((rank / jnp.maximum(degree, 1))[sources], row, n, indices_are_sorted=True)
        return (0.15 + 0.85 * jnp.where(degree == 0, rank, 0).sum()) / n + 0.85 * pulled

    return jnp.log(repeat(jnp, steps, step, jnp.full(n, 1 / n, f32)))
