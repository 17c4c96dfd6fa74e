"""A queue and pooled memory on the device that cltailor ran on, through PyOpenCL."""

import ctypes
from pathlib import Path
from typing import Any

import pyopencl as cl
import pyopencl.array
import pyopencl.tools

from ..arrays import Array
from ..workload import Device, Missing


def find_device(name: str) -> Any:
    """By name, since PyOpenCL has a loader of its own, which may order the platforms differently."""
    try:
        platforms = cl.get_platforms()
    except cl.Error as error:
        raise Missing(f"PyOpenCL finds no platform: {error}") from None
    for platform in platforms:
        for device in platform.get_devices():
            if device.name.strip() == name:
                return device
    raise Missing(f"PyOpenCL does not find {name}")


def load_library(name: str) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(name)
    except OSError as error:
        raise Missing(str(error)) from None


class Queue:
    """It holds every array that it makes, since neither a kernel's argument nor a raw handle keeps one alive.

    So the queue must live as long as the launches that use it.
    """

    def __init__(self, device: Device) -> None:
        self.context = cl.Context([find_device(device.name)])
        self.handle = cl.CommandQueue(self.context)
        self.pool = cl.tools.MemoryPool(cl.tools.ImmediateAllocator(self.handle))
        self.arrays: list[Array] = []

    def finish(self) -> None:
        self.handle.finish()

    def empty(self, shape: Any, dtype: Any) -> Array:
        self.arrays.append(cl.array.empty(self.handle, shape, dtype, allocator=self.pool))
        return self.arrays[-1]

    def like(self, array: Array) -> Array:
        return self.empty(array.shape, array.dtype)

    def upload(self, value: Array) -> Array:
        """A scalar stays on the host."""
        if not value.ndim:
            return value
        array = self.like(value)
        array.set(value)
        return array

    def kernel(self, name: str) -> Any:
        """One of those in kernels.cl."""
        source = Path(__file__).with_name("kernels.cl").read_text()
        return cl.Kernel(cl.Program(self.context, source).build(), name)
