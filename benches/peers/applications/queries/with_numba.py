"""Queries of graphs and tables as Numba's loops."""

import numpy as np
from numba import prange

from ...arrays import Array, Arrays, f32, i32, i64, u32
from ..jit import parallel, serial

PARTS = 32  # Private copies of a small table, since Numba has no atomics.


@parallel
def pagerank(starts: Array, sources: Array, degree: Array, steps: int) -> Array:
    n = len(degree)
    rank, share = np.full(n, 1 / n, f32), np.empty(n, f32)
    for _ in range(steps):
        dangling: Array = 0.0
        for v in prange(n):
            share[v] = rank[v] / f32(max(degree[v], 1))
            dangling += f32(0) if degree[v] else rank[v]
        for v in prange(n):
            pulled = 0.0
            for source in sources[starts[v] : starts[v + 1]]:
                pulled += share[u32(source)]
            rank[v] = (0.15 + 0.85 * dangling) / n + 0.85 * pulled
    return np.log(rank)


@parallel
def tpch_q1(
    shipped: Array, flag: Array, status: Array, quantity: Array, price: Array, discount: Array, tax: Array, cutoff: int
) -> Arrays:
    n, sums = len(price), np.zeros((PARTS, 8, 8))
    for part in prange(PARTS):
        for i in range(part * n // PARTS, (part + 1) * n // PARTS):
            if shipped[i] <= cutoff:
                group, net = flag[i] * 2 + status[i], price[i] * (1 - discount[i])
                values = (1.0, quantity[i], price[i], net, net * (1 + tax[i]), discount[i])
                for column in range(6):
                    sums[part, group, column] += values[column]
    t = sums.sum(0)[:6].T
    return t[0].astype(i64), t[1], t[2], t[3], t[4], t[5] / np.maximum(t[0], 1)


@serial
def bucket(key: int, buckets: int) -> int:
    return (key * 0x9E3779B1 >> 16) & (buckets - 1)


@serial
def hash_table(right: Array, buckets: int) -> Arrays:
    starts, rows, keys = np.zeros(buckets + 2, i32), np.empty_like(right), np.empty_like(right)
    for key in right:
        starts[bucket(key, buckets) + 2] += 1
    starts = starts.cumsum().astype(i32)
    for j, key in enumerate(right):
        slot = starts[bucket(key, buckets) + 1]
        rows[slot], keys[slot], starts[bucket(key, buckets) + 1] = j, key, slot + 1
    return starts, rows, keys


@parallel
def join(left: Array, right: Array) -> Arrays:
    """A hash join, with the right rows grouped by bucket."""
    buckets, counts = 1 << int(np.log2(len(left))), np.empty(len(left), i64)
    starts, rows, keys = hash_table(right, buckets)
    for i in prange(len(left)):
        home, count = bucket(left[i], buckets), 0
        for slot in range(starts[home], starts[home + 1]):
            count += keys[slot] == left[i]
        counts[i] = count
    ends = counts.cumsum()
    left_row, right_row = np.empty(counts.sum(), i32), np.empty(counts.sum(), i32)
    for i in prange(len(left)):
        home, at = bucket(left[i], buckets), ends[i] - counts[i]
        for slot in range(starts[home], starts[home + 1]):
            if keys[slot] == left[i]:
                left_row[at], right_row[at], at = i, rows[slot], at + 1
    return left_row, right_row
