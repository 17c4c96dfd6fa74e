"""Launches the kernels of kernels.cl. Each function takes its inputs on the device."""

from collections.abc import Sequence
from typing import Any

import pyopencl as cl

from ..arrays import Array, f32, i32
from ..workload import Launch
from .opencl import Queue

# The histogram's kernel has these numbers too.
BINS, BYTES_PER_GROUP = 256, 16384


def plain(
    queue: Queue, name: str, grid: Sequence[int], inputs: list[Array], results: list[Array], sizes: Sequence[int] = ()
) -> Launch:
    """Leaves the size of a group to the driver."""
    kernel, arguments = queue.kernel(name), [*inputs, *results]
    kernel.set_args(*(value.data if value.ndim else value for value in arguments), *map(i32, sizes))
    grid, answer = tuple(map(int, grid)), results if len(results) > 1 else results[0]

    def launch() -> Any:
        cl.enqueue_nd_range_kernel(queue.handle, kernel, grid, None)
        return answer

    return launch


def saxpy(queue: Queue, a: Array, x: Array, y: Array) -> Launch:
    return plain(queue, "saxpy", x.shape, [a, x, y], [queue.like(x)])


def brighten(queue: Queue, x: Array) -> Launch:
    return plain(queue, "brighten", x.shape, [x], [queue.like(x)])


def black_scholes(queue: Queue, spot: Array, strike: Array, years: Array) -> Launch:
    return plain(queue, "black_scholes", spot.shape, [spot, strike, years], [queue.like(spot)])


def mandelbrot(queue: Queue, side: Array) -> Launch:
    shape = int(side), int(side)
    return plain(queue, "mandelbrot", shape, [side], [queue.empty(shape, i32)])


def row_sums(queue: Queue, m: Array) -> Launch:
    return plain(queue, "row_sums", m.shape[:1], [m], [queue.empty(m.shape[0], f32)], m.shape)


def col_sums(queue: Queue, m: Array) -> Launch:
    return plain(queue, "col_sums", m.shape[1:], [m], [queue.empty(m.shape[1], f32)], m.shape)


def softmax(queue: Queue, m: Array) -> Launch:
    return plain(queue, "softmax", m.shape[:1], [m], [queue.like(m)], m.shape)


def blur(queue: Queue, image: Array) -> Launch:
    return plain(queue, "blur", image.shape[::-1], [image], [queue.like(image)], image.shape)


def heat(queue: Queue, start: Array, steps: int) -> Launch:
    kernel, (h, w) = queue.kernel("heat_step"), start.shape
    kernel.set_scalar_arg_dtypes([None, None, i32, i32])
    pair = [queue.like(start), queue.like(start)]

    def launch() -> Array:
        u = start
        for step in range(steps):
            kernel(queue.handle, (w, h), None, u.data, pair[step % 2].data, h, w)
            u = pair[step % 2]
        return u

    return launch


def transpose(queue: Queue, m: Array) -> Launch:
    return plain(queue, "transpose", m.shape, [m], [queue.empty(m.shape[::-1], f32)], m.shape)


def histogram(queue: Queue, x: Array) -> Launch:
    kernel, counts = queue.kernel("histogram"), queue.empty(BINS, i32)
    kernel.set_args(x.data, counts.data, i32(x.size))
    groups = (x.size + BYTES_PER_GROUP - 1) // BYTES_PER_GROUP

    def launch() -> Array:
        counts.fill(0)
        cl.enqueue_nd_range_kernel(queue.handle, kernel, (groups * BINS,), (BINS,))
        return counts

    return launch


def invert(queue: Queue, to: Array) -> Launch:
    return plain(queue, "invert", to.shape, [to], [queue.like(to)])


def nbody(queue: Queue, x: Array, y: Array, z: Array) -> Launch:
    return plain(queue, "nbody", x.shape, [x, y, z], [queue.like(axis) for axis in (x, y, z)], x.shape)


def spmv(queue: Queue, start: Array, col: Array, val: Array, x: Array) -> Launch:
    return plain(queue, "spmv", x.shape, [start, col, val, x], [queue.like(x)])


def raycast(queue: Queue, volume: Array, side: Array) -> Launch:
    shape = int(side), int(side)
    return plain(queue, "raycast", shape, [volume, side], [queue.empty(shape, f32)], volume.shape)
