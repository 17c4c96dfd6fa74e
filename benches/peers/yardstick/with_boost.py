"""Boost.Compute's algorithms, through the library that is built from boost_peer.cpp and named by BOOST_PEER."""

import ctypes
import os
from collections.abc import Callable
from functools import partial
from typing import Any

from ..arrays import Array, Arrays
from ..workload import Launch
from .opencl import Queue, load_library


def algorithm(queue: Queue, name: str, returns: Any, *arrays: Array) -> Callable[..., Any]:
    """The function, with its queue, count and buffers filled in."""
    function = load_library(os.environ.get("BOOST_PEER", "libboost_peer.so"))[f"boost_{name}"]
    function.restype = returns
    buffers = [ctypes.c_void_p(array.data.int_ptr) for array in arrays]
    return partial(function, ctypes.c_void_p(queue.handle.int_ptr), ctypes.c_size_t(arrays[0].size), *buffers)


def filling(queue: Queue, name: str, inputs: list[Array], *scalars: ctypes.c_float) -> Launch:
    """An algorithm that fills an array like its first input."""
    result = queue.like(inputs[0])
    call = algorithm(queue, name, None, *inputs, result)

    def launch() -> Array:
        call(*scalars)
        return result

    return launch


def saxpy(queue: Queue, a: float, x: Array, y: Array) -> Launch:
    return filling(queue, "saxpy", [x, y], ctypes.c_float(a))


def dot(queue: Queue, x: Array, y: Array) -> Launch:
    return algorithm(queue, "dot", ctypes.c_float, x, y)


def argmax(queue: Queue, x: Array) -> Launch:
    """Boost gives only the position. The value is looked up on the host, which spares the peer a transfer."""
    call, values = algorithm(queue, "argmax", ctypes.c_size_t, x), x.get()

    def launch() -> Arrays:
        at = call()
        return at, values[at]

    return launch


def prefix_sum(queue: Queue, x: Array) -> Launch:
    return filling(queue, "prefix_sum", [x])


def select(queue: Queue, x: Array) -> Launch:
    kept = queue.like(x)
    call = algorithm(queue, "select", ctypes.c_size_t, x, kept)
    return lambda: kept[: call()]


def sort_keys(queue: Queue, x: Array) -> Launch:
    return filling(queue, "sort_keys", [x])
