"""Each program as a formula of arrays. `xp` is NumPy for the reference, and NumPy, CuPy or `jax.numpy` for a peer."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..arrays import Array, Arrays, Values, f32, f64, i32, neighbour_sum


def in_double_precision(formula: Callable[..., Any], inputs: Values) -> Any:
    return formula(np, **{name: value.astype(f64) if value.dtype == f32 else value for name, value in inputs.items()})


def saxpy(xp: Any, a: float, x: Array, y: Array) -> Array:
    return a * x + y


def brighten(xp: Any, x: Array) -> Array:
    return xp.minimum(x, 215) + 40


def black_scholes(xp: Any, spot: Array, strike: Array, years: Array) -> Array:
    def cdf(d: Array) -> Array:
        k = 1 / (1 + 0.2316419 * abs(d))
        p = k * (0.31938153 + k * (-0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429))))
        tail = 0.39894228 * xp.exp(-0.5 * d * d) * p
        return xp.where(d > 0, 1 - tail, tail)

    v = 0.3 * xp.sqrt(years)
    d1 = (xp.log(spot / strike) + 0.065 * years) / v
    return spot * cdf(d1) - strike * xp.exp(-0.02 * years) * cdf(d1 - v)


def mandelbrot(xp: Any, side: int) -> Array:
    axis = xp.arange(side) * 3 / side
    c = ((axis - 2)[None, :] + 1j * (axis - 1.5)[:, None]).ravel()
    z, live, depth = xp.zeros_like(c), xp.arange(c.size), xp.zeros(c.size, i32)
    for _ in range(256):
        z = z * z + c
        depth[live] += 1
        keep = z.real**2 + z.imag**2 <= 4
        z, c, live = z[keep], c[keep], live[keep]
    return depth.reshape(side, side)


def dot(xp: Any, x: Array, y: Array) -> Array:
    return xp.dot(x, y)


def argmax(xp: Any, x: Array) -> Arrays:
    at = x.argmax()
    return at, x[at]


def row_sums(xp: Any, m: Array) -> Array:
    return m.sum(1)


def col_sums(xp: Any, m: Array) -> Array:
    return m.sum(0)


def softmax(xp: Any, m: Array) -> Array:
    e = xp.exp(m - m.max(1, keepdims=True))
    return e / e.sum(1, keepdims=True)


def blur(xp: Any, image: Array) -> Array:
    (h, w), wide = image.shape, xp.pad(image, 2, mode="edge")
    return sum(wide[y : y + h, x : x + w] for y in range(5) for x in range(5)) / 25


def heat(xp: Any, start: Array, steps: int) -> Array:
    u = start.copy()
    for _ in range(steps):
        u[1:-1, 1:-1] = 0.25 * neighbour_sum(u)
    return u


def transpose(xp: Any, m: Array) -> Array:
    return m.T.copy()


def prefix_sum(xp: Any, x: Array) -> Array:
    return xp.cumsum(x, dtype=i32)


def select(xp: Any, x: Array) -> Array:
    return x[x > 0.5]


def histogram(xp: Any, x: Array) -> Array:
    return xp.bincount(x, length=256) if xp.__name__ == "jax.numpy" else xp.bincount(x, minlength=256)


def sort_keys(xp: Any, x: Array) -> Array:
    return xp.sort(x)


def invert(xp: Any, to: Array) -> Array:
    back = xp.empty_like(to)
    back[to] = xp.arange(to.size, dtype=i32)
    return back


def matmul(xp: Any, a: Array, b: Array) -> Array:
    return a @ b


def nbody(xp: Any, x: Array, y: Array, z: Array) -> Arrays:
    def accelerations(bodies: slice) -> Array:
        d = [c[None, :] - c[bodies, None] for c in (x, y, z)]
        near = 1 / xp.sqrt(d[0] * d[0] + d[1] * d[1] + d[2] * d[2] + 0.01)
        return xp.stack([(c * near * near * near).sum(1) for c in d])

    # NumPy stores every pair, so it takes a block of bodies at a time.
    block = 64 if xp is np else len(x)
    return tuple(xp.concatenate([accelerations(slice(s, s + block)) for s in range(0, len(x), block)], 1))


def spmv(xp: Any, start: Array, col: Array, val: Array, x: Array) -> Array:
    return xp.diff(xp.pad((val * x[col]).cumsum(), (1, 0))[start])


def raycast(xp: Any, volume: Array, side: int) -> Array:
    def sample(a: Array, at: Array) -> Array:
        """Interpolates along the first axis, and makes the samples the last."""
        at = xp.clip(at, 0, len(a) - 1)
        low = xp.floor(at).astype(int)
        return a[low].T * (1 - (at - low)) + a[xp.minimum(low + 1, len(a) - 1)].T * (at - low)

    (d, h, w), at = volume.shape, xp.arange(side) / side
    image = xp.full((side, side), -xp.inf)
    for t in range(d):
        plane = sample(volume, 0.9 * t).T
        image = xp.maximum(image, sample(sample(plane, at * h + 0.2 * t), at * w - 0.1 * t))
    return image
