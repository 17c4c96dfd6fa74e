"""PyOpenCL's reductions, scans and sort."""

import numpy as np
from pyopencl.algorithm import RadixSort, copy_if
from pyopencl.reduction import ReductionKernel
from pyopencl.scan import InclusiveScanKernel

from ..arrays import Array, Arrays, f32, i32, u32
from ..workload import Launch
from .opencl import Queue


def dot(queue: Queue, x: Array, y: Array) -> Launch:
    kernel = ReductionKernel(queue.context, f32, "0", "a+b", "x[i]*y[i]", "float *x, float *y")
    return lambda: kernel(x, y, allocator=queue.pool).get()


def argmax(queue: Queue, x: Array) -> Launch:
    """Floats that are not negative are ordered as their bits are, so a value and its index pack into one word."""
    packed = "(ulong)as_uint(x[i]) << 32 | (uint)~i"
    kernel = ReductionKernel(queue.context, np.uint64, "0", "max(a, b)", packed, "float *x")

    def launch() -> Arrays:
        bits, at = divmod(int(kernel(x, allocator=queue.pool).get()), 1 << 32)
        return ~at & 0xFFFFFFFF, u32(bits).view(f32)

    return launch


def prefix_sum(queue: Queue, x: Array) -> Launch:
    kernel, sums = InclusiveScanKernel(queue.context, i32, "a+b", "0"), queue.like(x)
    return lambda: kernel(x, sums, allocator=queue.pool)


def select(queue: Queue, x: Array) -> Launch:
    def launch() -> Array:
        kept, count, _ = copy_if(x, "ary[i] > 0.5f")
        return kept[: int(count.get())]

    return launch


def sort_keys(queue: Queue, x: Array) -> Launch:
    sort = RadixSort(queue.context, "uint *k", "k[i]", ["k"])
    return lambda: sort(x, key_bits=32, allocator=queue.pool)[0][0]
