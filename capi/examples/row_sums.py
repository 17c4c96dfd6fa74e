"""Sums the rows of a NumPy array on the default device, through ctypes.

Usage: row_sums.py PATH_TO_THE_SHARED_LIBRARY
"""

import ctypes
import sys
from ctypes import byref, c_char_p, c_size_t, c_uint32, c_void_p

import numpy as np
from numpy.typing import NDArray

SOURCE = b"""
entry row_sums(m: f32[rows, cols]) -> (sums: f32[rows]) {
    map r in 0..rows { reduce(+) c in 0..cols { m[r, c] } }
}
"""
F32, ARRAY = 11, 14

library = ctypes.CDLL(sys.argv[1])
library.cltailor_error_message.restype = c_char_p


class Data(ctypes.Union):
    _fields_ = (("f64", ctypes.c_double), ("array", c_void_p))


class Value(ctypes.Structure):
    _fields_ = (("kind", c_uint32), ("data", Data))


def call(function: str, *args: object) -> None:
    if library[f"cltailor_{function}"](*args) != 0:
        raise RuntimeError(library.cltailor_error_message().decode())


def make(function: str, *args: object) -> c_void_p:
    """Calls a function whose last argument receives a handle."""
    handle = c_void_p()
    call(function, *args, byref(handle))
    return handle


def memory(array: NDArray[np.float32]) -> tuple[c_void_p, c_size_t]:
    return c_void_p(array.ctypes.data), c_size_t(array.nbytes)


def row_sums(matrix: NDArray[np.float32]) -> NDArray[np.float32]:
    matrix = np.ascontiguousarray(matrix, np.float32)
    device = make("device_open", None)
    program = make("program_parse", b"row_sums.kir", SOURCE)
    entry = make("entry_load", device, program, None, None)
    shape = (c_size_t * matrix.ndim)(*matrix.shape)
    argument = make("array_new", device, F32, shape, c_size_t(matrix.ndim), *memory(matrix))

    result, sums = Value(), np.empty(len(matrix), np.float32)
    call("entry_call", entry, byref(Value(ARRAY, Data(array=argument))), c_size_t(1), byref(result), c_size_t(1))
    call("array_read", c_void_p(result.data.array), *memory(sums))
    for handle in (device, program, entry, argument, c_void_p(result.data.array)):
        library.cltailor_release(handle)
    return sums


if __name__ == "__main__":
    print(*row_sums(np.arange(300, dtype=np.float32).reshape(3, 100)))
