"""Operators of machine learning: their inputs, and their results in NumPy."""

import numpy as np
from numpy.random import Generator

from ...arrays import Array, Arrays, Values, f32, i64, namespace
from ..application import Scale, application, normal, pick


def conv2d_inputs(rng: Generator, scale: Scale) -> Values:
    n, h, w, cin, cout = pick(scale, (3, 9, 13, 5, 19), (8, 58, 58, 64, 64), (64, 58, 58, 128, 128))
    return {"x": normal(rng, n, h, w, cin), "weights": normal(rng, 3, 3, cin, cout), "bias": normal(rng, cout)}


def conv2d(x: Array, weights: Array, bias: Array) -> Array:
    windows = np.lib.stride_tricks.sliding_window_view(x, weights.shape[:2], (1, 2))
    return np.maximum(np.tensordot(windows, weights, ((4, 5, 3), (0, 1, 2))) + bias, 0)


def softmax(x: Array) -> Array:
    e = namespace(x).exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def attention_inputs(rng: Generator, scale: Scale) -> Values:
    return {name: normal(rng, *pick(scale, (2, 3, 37, 13), (4, 8, 512, 64), (8, 16, 1024, 64))) for name in "qkv"}


def attention(q: Array, k: Array, v: Array) -> Array:
    return softmax(q @ k.mT * q.shape[-1] ** -0.5) @ v


def layernorm_inputs(rng: Generator, scale: Scale) -> Values:
    n, d = pick(scale, (19, 37), (8192, 768), (65536, 1024))
    return {"x": normal(rng, n, d) + 1, "gamma": normal(rng, d), "beta": normal(rng, d), "dy": normal(rng, n, d)}


def layernorm(x: Array, gamma: Array, beta: Array, dy: Array) -> Arrays:
    centred, g = x - x.mean(1, keepdims=True), dy * gamma
    scale = ((centred * centred).mean(1, keepdims=True) + 1e-5) ** -0.5
    unit = centred * scale
    dx = scale * (g - g.mean(1, keepdims=True) - unit * (g * unit).mean(1, keepdims=True))
    return unit * gamma + beta, dx, (dy * unit).sum(0), dy.sum(0)


def knn_inputs(rng: Generator, scale: Scale) -> Values:
    """Whole coordinates, as in SIFT, so that every way to the distances is exact."""
    m, n, d, k = pick(scale, (37, 211, 5, 7), (1024, 16384, 32, 10), (16384, 32768, 32, 10))
    return {
        "queries": rng.integers(0, 256, (m, d)).astype(f32),
        "points": rng.integers(0, 256, (n, d)).astype(f32),
        "k": i64(k),
    }


def knn(queries: Array, points: Array, k: int) -> Arrays:
    distance = (queries * queries).sum(1)[:, None] - 2 * queries @ points.T + (points * points).sum(1)
    index = distance.argsort(1, stable=True)[:, :k]
    return np.take_along_axis(distance, index, 1), index


APPLICATIONS = [
    application(conv2d, conv2d_inputs, "y"),
    application(attention, attention_inputs, "out"),
    application(layernorm, layernorm_inputs, "y dx dgamma dbeta"),
    application(knn, knn_inputs, "distance index"),
]
