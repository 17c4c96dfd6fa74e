"""Inputs of about `n` elements, or fewer where each takes much work."""

from math import isqrt

import numpy as np
from numpy.random import Generator

from ..arrays import Array, Values, f32, i32, i64, u8, u32

TIMED_SIZES = {"small": 1 << 14, "cpu": 1 << 24, "gpu": 1 << 26}
CHECKED_SIZES = (70, 4099, 100_003)
HEAT_STEPS = 100


def floats(rng: Generator, *shape: int) -> Array:
    return rng.random(shape, f32)


def matrix(rng: Generator, n: int, columns: int) -> Array:
    return floats(rng, max(n // columns, 1), columns)


def box(n: int, side: int, rank: int = 2) -> list[int]:
    """A square or a cube at the timed sizes, and uneven sides at the checked ones."""
    step = 3 if n in CHECKED_SIZES else 0
    return [side + step * axis for axis in range(rank)]


def vector(rng: Generator, n: int) -> Values:
    return {"x": floats(rng, n)}


def two_vectors(rng: Generator, n: int) -> Values:
    return {"x": floats(rng, n), "y": floats(rng, n)}


def saxpy(rng: Generator, n: int) -> Values:
    return {"a": f32(2.5)} | two_vectors(rng, n)


def brighten(rng: Generator, n: int) -> Values:
    return {"x": rng.integers(0, 256, 4 * n + n % 4, u8)}


def black_scholes(rng: Generator, n: int) -> Values:
    return {"spot": 5 + 25 * floats(rng, n), "strike": 1 + 99 * floats(rng, n), "years": 0.25 + 9 * floats(rng, n)}


def mandelbrot(_: Generator, n: int) -> Values:
    return {"side": i64(isqrt(n) // 4 + 64)}


def short_rows(rng: Generator, n: int) -> Values:
    return {"m": matrix(rng, n, 24)}


def long_rows(rng: Generator, n: int) -> Values:
    return {"m": matrix(rng, n, 4000)}


def col_sums(rng: Generator, n: int) -> Values:
    return {"m": matrix(rng, n, isqrt(n) + 3)}


def softmax(rng: Generator, n: int) -> Values:
    return {"m": 8 * matrix(rng, n, 1000)}


def blur(rng: Generator, n: int) -> Values:
    return {"image": floats(rng, *box(n, isqrt(n)))}


def heat(rng: Generator, n: int) -> Values:
    return {"start": floats(rng, *box(n, isqrt(n) // 8 + 16)), "steps": i64(HEAT_STEPS)}


def transpose(rng: Generator, n: int) -> Values:
    return {"m": floats(rng, *box(n, isqrt(n)))}


def prefix_sum(rng: Generator, n: int) -> Values:
    return {"x": rng.integers(-9, 10, n, i32)}


def histogram(rng: Generator, n: int) -> Values:
    return {"x": rng.binomial(255, 0.4, n).astype(u8)}


def sort_keys(rng: Generator, n: int) -> Values:
    return {"x": rng.integers(0, 1 << 32, n // 4, u32)}


def invert(rng: Generator, n: int) -> Values:
    return {"to": rng.permutation(n // 4).astype(i32)}


def matmul(rng: Generator, n: int) -> Values:
    rows, inner, columns = box(n, isqrt(n) // 4, 3)
    return {"a": floats(rng, rows, inner), "b": floats(rng, inner, columns)}


def nbody(rng: Generator, n: int) -> Values:
    return {axis: floats(rng, 2 * isqrt(n)) for axis in "xyz"}


def spmv(rng: Generator, n: int) -> Values:
    """A banded matrix in compressed rows, each with up to 31 entries."""
    rows = n // 32 + 2
    start = np.pad(rng.integers(0, 32, rows).cumsum(), (1, 0)).astype(i32)
    col = (np.repeat(np.arange(rows), np.diff(start)) + rng.integers(-2000, 2000, start[-1])) % rows
    return {"start": start, "col": col.astype(i32), "val": floats(rng, start[-1]), "x": floats(rng, rows)}


def raycast(rng: Generator, n: int) -> Values:
    edge = round(n ** (1 / 3))
    return {"volume": floats(rng, *box(n, edge // 2, 3)), "side": i64(2 * edge)}
