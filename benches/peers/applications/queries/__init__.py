"""Queries of graphs and tables: their inputs, and their results in NumPy."""

import numpy as np
from numpy.random import Generator

from ...arrays import Array, Arrays, Values, i32, i64, namespace
from ..application import Scale, application, pick


def skewed(rng: Generator, n: int, count: int) -> Array:
    """Numbers below `n` whose frequencies follow a power law. The most frequent has a share of n^(-1/4)."""
    return rng.permutation(n).astype(i32)[(n * rng.random(count) ** 4).astype(i32)]


def pagerank_inputs(rng: Generator, scale: Scale) -> Values:
    n, edges = pick(scale, (1003, 5001), (250_000, 4_000_000), (2_000_000, 32_000_000))
    starts, sources = np.pad(np.bincount(skewed(rng, n, edges), minlength=n).cumsum(), (1, 0)), skewed(rng, n, edges)
    return {
        "starts": starts.astype(i32),
        "sources": sources,
        "degree": np.bincount(sources, minlength=n).astype(i32),
        "steps": i64(10),
    }


def pagerank(starts: Array, sources: Array, degree: Array, steps: int) -> Array:
    n = len(degree)
    rank, targets = np.full(n, 1 / n), np.repeat(np.arange(n), np.diff(starts))
    for _ in range(steps):
        pulled = np.bincount(targets, (rank / np.maximum(degree, 1))[sources], n)
        rank = (0.15 + 0.85 * rank[degree == 0].sum()) / n + 0.85 * pulled
    return np.log(rank)


def tpch_q1_inputs(rng: Generator, scale: Scale) -> Values:
    n = pick(scale, 1003, 6_000_000, 24_000_000)
    shipped = rng.integers(0, 2526, n, i32)
    flag = np.where(shipped + rng.integers(1, 31, n) > 1263, 1, 2 * rng.integers(0, 2, n)).astype(np.uint8)
    keys = {"shipped": shipped, "flag": flag, "status": (shipped > 1263).astype(np.uint8), "cutoff": i32(2436)}
    amounts = {"quantity": rng.integers(1, 51, n) * 1.0, "price": rng.uniform(900, 1e5, n)}
    return keys | amounts | {"discount": rng.integers(0, 11, n) / 100, "tax": rng.integers(0, 9, n) / 100}


def tpch_q1(
    shipped: Array, flag: Array, status: Array, quantity: Array, price: Array, discount: Array, tax: Array, cutoff: int
) -> list[Array]:
    xp, net = namespace(price), price * (1 - discount)
    members = [(shipped <= cutoff) & (flag * 2 + status == group) for group in range(6)]
    count, *sums, off = (
        xp.stack([xp.where(m, v, 0).sum() for m in members])
        for v in (1, quantity, price, net, net * (1 + tax), discount)
    )
    return [count, *sums, off / xp.maximum(count, 1)]


def join_inputs(rng: Generator, scale: Scale) -> Values:
    """Customers and their orders. Each order has one customer, which tells JAX how many pairs there are."""
    n, m = pick(scale, (211, 1003), (500_000, 2_000_000), (8_000_000, 32_000_000))
    left = rng.permutation(4 * n)[:n].astype(i32)
    return {"left": left, "right": left[skewed(rng, n, m)]}


def join(left: Array, right: Array) -> Arrays:
    xp = namespace(left)
    rows = xp.argsort(right, stable=True).astype(i32)
    first, last = (xp.searchsorted(right[rows], left, side) for side in ("left", "right"))
    size = {} if xp is np else {"total_repeat_length": len(right)}
    owner = xp.repeat(xp.arange(len(left), dtype=i32), last - first, **size)
    return owner, rows[xp.arange(len(owner), dtype=i32) + (last - (last - first).cumsum())[owner]]


TPCH_Q1_RESULTS = "count sum_quantity sum_price sum_net sum_charge mean_discount"
APPLICATIONS = [
    application(pagerank, pagerank_inputs, "log_rank", tolerance=1e-3),
    application(tpch_q1, tpch_q1_inputs, TPCH_Q1_RESULTS, tolerance=1e-10),
    application(join, join_inputs, "left_row right_row"),
]
