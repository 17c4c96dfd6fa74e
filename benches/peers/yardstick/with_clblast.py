"""CLBlast's routines as shipped, without tuning. The arguments are in the order of its C interface."""

import ctypes

import numpy as np

from ..arrays import Array, f32
from ..workload import Launch
from .opencl import Queue, load_library

ROW_MAJOR, AS_IS, TRANSPOSED = 101, 111, 112


def c_argument(value: Array) -> ctypes.c_float | ctypes.c_size_t:
    if isinstance(value, float):
        return ctypes.c_float(value)
    return ctypes.c_size_t(value if isinstance(value, int) else value.data.int_ptr)


def routine(queue: Queue, name: str, result: Array, arguments: list[Array]) -> Launch:
    function = load_library("libclblast.so.1")[name]
    c_arguments = [*map(c_argument, arguments), ctypes.byref(ctypes.c_void_p(queue.handle.int_ptr)), None]

    def launch() -> Array:
        if status := function(*c_arguments):
            raise RuntimeError(f"{name} gave status {status}")
        return result

    return launch


def product_with_ones(queue: Queue, m: Array, form: int) -> Launch:
    rows, columns = m.shape
    summed, kept = (columns, rows) if form == AS_IS else (rows, columns)
    ones, sums = queue.upload(np.ones(summed, f32)), queue.upload(np.zeros(kept, f32))
    arguments = [ROW_MAJOR, form, rows, columns, 1.0, m, 0, columns, ones, 0, 1, 0.0, sums, 0, 1]
    return routine(queue, "CLBlastSgemv", sums, arguments)


def row_sums(queue: Queue, m: Array) -> Launch:
    return product_with_ones(queue, m, AS_IS)


def col_sums(queue: Queue, m: Array) -> Launch:
    return product_with_ones(queue, m, TRANSPOSED)


def transpose(queue: Queue, m: Array) -> Launch:
    rows, columns = m.shape
    t = queue.empty((columns, rows), f32)
    return routine(queue, "CLBlastSomatcopy", t, [ROW_MAJOR, TRANSPOSED, rows, columns, 1.0, m, 0, columns, t, 0, rows])


def matmul(queue: Queue, a: Array, b: Array) -> Launch:
    (m, k), n = a.shape, b.shape[1]
    c = queue.upload(np.zeros((m, n), f32))
    return routine(queue, "CLBlastSgemm", c, [ROW_MAJOR, AS_IS, AS_IS, m, n, k, 1.0, a, 0, k, b, 0, n, 0.0, c, 0, n])
