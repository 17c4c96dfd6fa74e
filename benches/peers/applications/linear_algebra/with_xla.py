"""Factorizations, solvers and transforms in JAX, for those whose reference it cannot or should not trace."""

import jax.numpy as jnp
import numpy as np
from jax import lax

from ...arrays import Array, Arrays
from . import cg_step


def cholesky(a: Array) -> Array:
    def step(k: Array, low: Array) -> Array:
        column = a[:, k] - low @ low[k]
        return low.at[:, k].set(jnp.where(jnp.arange(len(a)) >= k, column / jnp.sqrt(column[k]), 0))

    return lax.fori_loop(0, len(a), step, jnp.zeros_like(a))


def lu(a: Array) -> Array:
    def step(k: Array, f: Array) -> Array:
        later = jnp.arange(len(a)) > k
        column = jnp.where(later, f[:, k] / f[k, k], f[:, k])
        return (f - jnp.outer(column * later, f[k] * later)).at[:, k].set(column)

    return lax.fori_loop(0, len(a), step, a)


def trisolv(low: Array, b: Array) -> Array:
    return lax.fori_loop(0, len(b), lambda i, x: x.at[i].set((b[i] - low[i] @ x) / low[i, i]), jnp.zeros_like(b))


def stockham_fft(re: Array, im: Array) -> Arrays:
    x, (rows, n) = lax.complex(re, im), re.shape
    for span in 2 ** np.arange(n.bit_length() - 1):
        halves = x.reshape(rows, 2, -1, span)
        a, b = halves[:, 0], halves[:, 1] * np.exp(-1j * np.pi * np.arange(span) / span).astype(np.complex64)
        x = jnp.stack([a + b, a - b], 2).reshape(rows, n)
    return x.real, x.imag


def cg(b: Array, tol: float) -> Array:
    rr = (b * b).sum()
    return lax.while_loop(lambda state: state[3] > tol * tol * rr, cg_step, (0 * b, b, b, rr))[0]
