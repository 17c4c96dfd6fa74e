"""Factorizations, solvers and transforms as Numba's loops."""

import numpy as np
from numba import prange

from ...arrays import Array, Arrays
from ..jit import parallel, serial, serial_summing, summing


@serial_summing
def dot(a: Array, b: Array) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@serial
def subtract(row: Array, factor: float, other: Array) -> None:
    for i in range(len(row)):
        row[i] -= factor * other[i]


@parallel
def cholesky(a: Array) -> Array:
    low = np.zeros_like(a)
    for k in range(len(a)):
        low[k, k] = pivot = np.sqrt(a[k, k] - dot(low[k, :k], low[k, :k]))
        for i in prange(k + 1, len(a)):
            low[i, k] = (a[i, k] - dot(low[i, :k], low[k, :k])) / pivot
    return low


@parallel
def lu(a: Array) -> Array:
    f = a.copy()
    for k in range(len(a)):
        for i in prange(k + 1, len(a)):
            f[i, k] /= f[k, k]
            subtract(f[i, k + 1 :], f[i, k], f[k, k + 1 :])
    return f


@serial
def trisolv(low: Array, b: Array) -> Array:
    x = np.empty_like(b)
    for i in range(len(b)):
        x[i] = (b[i] - dot(low[i, :i], x[:i])) / low[i, i]
    return x


@serial
def covariance(data: Array) -> Array:
    centred = data - data.sum(0) / len(data)
    return centred.T @ centred / (len(data) - 1)


@parallel
def stockham_fft(re: Array, im: Array) -> Arrays:
    n = re.shape[1]
    roots = np.exp(-2j * np.pi * np.arange(n // 2) / n).astype(np.complex64)
    out_re, out_im = np.empty_like(re), np.empty_like(im)
    for r in prange(len(re)):
        x, y, span = np.empty(n, np.complex64), np.empty(n, np.complex64), 1
        for i in range(n):
            x[i] = complex(re[r, i], im[r, i])
        while span < n:
            blocks = n // (2 * span)
            for block in range(blocks):
                for k in range(span):
                    a, b = x[block * span + k], x[n // 2 + block * span + k] * roots[k * blocks]
                    y[2 * block * span + k], y[(2 * block + 1) * span + k] = a + b, a - b
            x, y, span = y, x, 2 * span
        for i in range(n):
            out_re[r, i], out_im[r, i] = x[i].real, x[i].imag
    return out_re, out_im


@summing
def cg(b: Array, tol: float) -> Array:
    h, w = b.shape
    x, r, ap, p = np.zeros_like(b), b.copy(), np.empty_like(b), np.zeros((h + 2, w + 2))
    rr, beta = (b * b).sum(), 0.0
    goal = tol * tol * rr
    while rr > goal:
        for i in prange(h):
            for j in range(w):
                p[i + 1, j + 1] = r[i, j] + beta * p[i + 1, j + 1]
        curvature, new = 0.0, 0.0
        for i in prange(h):
            for j in range(w):
                ap[i, j] = 4 * p[i + 1, j + 1] - p[i, j + 1] - p[i + 2, j + 1] - p[i + 1, j] - p[i + 1, j + 2]
                curvature += p[i + 1, j + 1] * ap[i, j]
        alpha = rr / curvature
        for i in prange(h):
            for j in range(w):
                x[i, j] += alpha * p[i + 1, j + 1]
                r[i, j] -= alpha * ap[i, j]
                new += r[i, j] * r[i, j]
        rr, beta = new, new / rr
    return x
