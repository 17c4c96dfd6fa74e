"""Operators of machine learning as Numba's loops."""

import numpy as np
from numba import prange

from ...arrays import Array, Arrays, f32, i32
from ..jit import serial, summing


@summing
def conv2d(x: Array, weights: Array, bias: Array) -> Array:
    kh, kw, cin, cout = weights.shape
    y = np.zeros((len(x), x.shape[1] - kh + 1, x.shape[2] - kw + 1, cout), f32)
    for b in prange(len(x)):
        for i, j in np.ndindex(y.shape[1:3]):
            sums = y[b, i, j]
            for p, q, c in np.ndindex(kh, kw, cin):
                value, row = x[b, i + p, j + q, c], weights[p, q, c]
                for o in range(cout):
                    sums[o] += value * row[o]
            for o in range(cout):
                sums[o] = max(sums[o] + bias[o], 0)
    return y


@serial
def softmax_in_place(x: Array) -> Array:
    for row in x:
        row[:] = np.exp(row - row.max())
        row /= row.sum()
    return x


@serial  # BLAS brings its own threads
def attention(q: Array, k: Array, v: Array) -> Array:
    out, scale = np.empty_like(q), f32(q.shape[-1] ** -0.5)
    for b, h in np.ndindex(q.shape[:2]):
        out[b, h] = softmax_in_place((scale * q[b, h]) @ k[b, h].T) @ v[b, h]
    return out


@summing
def layernorm(x: Array, gamma: Array, beta: Array, dy: Array) -> Arrays:
    n, d = x.shape
    y, dx, sums = np.empty_like(x), np.empty_like(x), np.zeros((16, 2, d), f32)
    for part in prange(16):
        for i in range(n * part // 16, n * (part + 1) // 16):
            mean = spread = shift = slope = f32(0)
            for j in range(d):
                mean += x[i, j]
            mean /= f32(d)
            for j in range(d):
                spread += (x[i, j] - mean) ** 2
            scale = f32((spread / d + 1e-5) ** -0.5)
            for j in range(d):
                unit = (x[i, j] - mean) * scale
                y[i, j] = unit * gamma[j] + beta[j]
                shift += dy[i, j] * gamma[j]
                slope += dy[i, j] * gamma[j] * unit
            for j in range(d):
                unit = (x[i, j] - mean) * scale
                dx[i, j] = scale * (dy[i, j] * gamma[j] - (shift + unit * slope) / f32(d))
                sums[part, 0, j] += dy[i, j] * unit
                sums[part, 1, j] += dy[i, j]
    totals = sums.sum(0)
    return y, dx, totals[0], totals[1]


@summing
def knn(queries: Array, points: Array, k: int) -> Arrays:
    (m, d), across = queries.shape, points.T.copy()
    best, index = np.full((m, k), np.inf, f32), np.full((m, k), -1, i32)
    for q in prange(m):
        buffer = np.empty(1024, f32)
        for first in range(0, len(points), 1024):
            distance = buffer[: len(points) - first]
            distance[:] = 0
            for j in range(d):
                here, line = queries[q, j], across[j, first:]
                for p in range(len(distance)):
                    distance[p] += (here - line[p]) * (here - line[p])
            for p in range(len(distance)):
                if distance[p] < best[q, k - 1]:
                    at = k - 1
                    while at > 0 and best[q, at - 1] > distance[p]:
                        best[q, at], index[q, at], at = best[q, at - 1], index[q, at - 1], at - 1
                    best[q, at], index[q, at] = distance[p], first + p
    return best, index
