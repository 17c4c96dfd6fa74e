"""Simulations on grids and of particles in JAX, for those whose reference it cannot or should not trace."""

from itertools import product

import jax.numpy as jnp
import numpy as np
from jax import lax

from ...arrays import Array, f32, i32
from . import heated


def heat_3d(start: Array, steps: int) -> Array:
    return lax.fori_loop(0, steps, lambda _, u: u.at[1:-1, 1:-1, 1:-1].set(heated(u)), start)


def deposit(position: Array, velocity: Array, mass: Array, side: int) -> Array:
    base, nodes = (position - 0.5).astype(i32), np.array(list(product(range(3), repeat=3)), i32)
    f, strides = position - base, np.array([side * side, side, 1], i32)
    spline = jnp.stack([0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2], 2)
    share = (spline[:, 0, :, None, None] * spline[:, 1, None, :, None] * spline[:, 2, None, None, :]).reshape(-1, 27, 1)
    carried = mass[:, None] * jnp.pad(velocity, ((0, 0), (1, 0)), constant_values=1)
    index = (base * strides).sum(1, dtype=i32)[:, None] + nodes @ strides
    return jnp.zeros((side**3, 4), f32).at[index].add(share * carried[:, None]).reshape(side, side, side, 4)


def lennard_jones(position: Array, side: int, cutoff: float) -> Array:
    at = (position / cutoff).astype(i32) + 1  # an empty cell on every side
    cell = (at[:, 0] * (side + 2) + at[:, 1]) * (side + 2) + at[:, 2]
    order = jnp.argsort(cell)
    starts = jnp.pad(jnp.zeros((side + 2) ** 3, i32).at[cell].add(1).cumsum(dtype=i32), (1, 0))
    columns = (
        np.array([(x * (side + 2) + y) * (side + 2) for x, y in product((-1, 0, 1), repeat=2)], i32)[:, None]
        + cell[order]
    )
    first, last, p = starts[columns - 1], starts[columns + 2], position[order].T

    def add(slot: Array, force: Array) -> Array:
        delta = [axis - axis[first + slot] for axis in p]
        r2 = sum(d * d for d in delta)
        s2 = jnp.where((first + slot < last) & (r2 > 0) & (r2 < cutoff * cutoff), 1 / r2, 0)
        pull = 24 * s2**4 * (2 * s2**3 - 1)
        return force + jnp.stack([sum(pull * d) for d in delta])

    return jnp.zeros_like(position).at[order].set(lax.fori_loop(i32(0), (last - first).max(), add, jnp.zeros_like(p)).T)
