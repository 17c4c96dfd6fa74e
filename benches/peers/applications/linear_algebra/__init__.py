"""Factorizations, solvers and transforms: their inputs, and their results in NumPy."""

import numpy as np
from numpy.random import Generator

from ...arrays import Array, Arrays, Values, f64, namespace, neighbour_sum
from ..application import Scale, application, normal, pick


def dominant(rng: Generator, n: int) -> Array:
    """Well conditioned, and in no need of pivoting."""
    return rng.uniform(-1, 1, (n, n)) + 3 * np.sqrt(n) * np.eye(n)


def cholesky_inputs(rng: Generator, scale: Scale) -> Values:
    a = dominant(rng, pick(scale, 37, 900, 2000))
    return {"a": a + a.T}


def cholesky(a: Array) -> Array:
    return np.linalg.cholesky(a)


def lu_inputs(rng: Generator, scale: Scale) -> Values:
    return {"a": dominant(rng, pick(scale, 37, 700, 2000))}


def lu(a: Array) -> Array:
    f = a.copy()
    for k in range(len(a)):
        f[k + 1 :, k] /= f[k, k]
        f[k + 1 :, k + 1 :] -= np.outer(f[k + 1 :, k], f[k, k + 1 :])
    return f


def trisolv_inputs(rng: Generator, scale: Scale) -> Values:
    n = pick(scale, 37, 6000, 5000)
    return {"low": np.tril(dominant(rng, n)), "b": rng.random(n)}


def trisolv(low: Array, b: Array) -> Array:
    x = np.zeros_like(b)
    for i, row in enumerate(low):
        x[i] = (b[i] - row[:i] @ x[:i]) / row[i]
    return x


def covariance_inputs(rng: Generator, scale: Scale) -> Values:
    return {"data": rng.random(pick(scale, (53, 37), (1400, 1200), (4000, 3200)))}


def covariance(data: Array) -> Array:
    centred = data - data.mean(0)
    return centred.T @ centred / (len(data) - 1)


def stockham_fft_inputs(rng: Generator, scale: Scale) -> Values:
    shape = pick(scale, (7, 32), (1024, 1024), (8192, 4096))
    return {"re": normal(rng, *shape), "im": normal(rng, *shape)}


def stockham_fft(re: Array, im: Array) -> Arrays:
    out = np.fft.fft(re + 1j * im)
    return out.real, out.imag


def cg_inputs(rng: Generator, scale: Scale) -> Values:
    return {"b": rng.standard_normal(pick(scale, (13, 19), (256, 256), (384, 384))), "tol": f64(1e-8)}


def cg_step(state: Arrays) -> Arrays:
    x, r, p, rr = state
    ap = 4 * p - neighbour_sum(namespace(p).pad(p, 1))
    alpha = rr / (p * ap).sum()
    r = r - alpha * ap
    new = (r * r).sum()
    return x + alpha * p, r, r + new / rr * p, new


def cg(b: Array, tol: float) -> Array:
    state: Arrays = (0 * b, b, b, (b * b).sum())
    goal = tol * tol * state[3]
    while state[3] > goal:
        state = cg_step(state)
    return state[0]


APPLICATIONS = [
    application(cholesky, cholesky_inputs, "low", tolerance=1e-10),
    application(lu, lu_inputs, "factors", tolerance=1e-10),
    application(trisolv, trisolv_inputs, "x", tolerance=1e-10),
    application(covariance, covariance_inputs, "cov", tolerance=1e-10),
    application(stockham_fft, stockham_fft_inputs, "out_re out_im", tolerance=1e-5),
    application(cg, cg_inputs, "x", tolerance=1e-7),
]
