"""The yardstick's peers: libraries on cltailor's own OpenCL device, and what a user gets by leaving OpenCL."""

from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from ..arrays import Values, arrays_and_constants
from ..timing import waited
from ..workload import Device, Launch, Peer, Workload
from ..xla import import_jax, jitted
from . import references


def prepare_opencl(module: str, workload: Workload, device: Device, inputs: Values) -> Launch:
    """The module's function takes the inputs on the device, and gives a function that only enqueues the work."""
    from .opencl import Queue

    queue = Queue(device)
    prepare = getattr(import_module(f"{__package__}.{module}"), workload.program.stem)
    enqueue = prepare(queue, **{name: queue.upload(value) for name, value in inputs.items()})
    return waited(enqueue, queue.finish)


def formula(workload: Workload, xp: Any) -> Any:
    return partial(getattr(references, workload.program.stem), xp)


def prepare_xla(workload: Workload, device: Device, inputs: Values) -> Launch:
    jax = import_jax(device)
    return jitted(jax, formula(workload, jax.numpy), inputs)


def prepare_numpy(workload: Workload, _: Device, inputs: Values) -> Launch:
    arrays, constants = arrays_and_constants(inputs)
    return partial(formula(workload, np), **arrays, **constants)


def prepare_cupy(workload: Workload, _: Device, inputs: Values) -> Launch:
    import cupy

    arrays, constants = arrays_and_constants(inputs)
    held = {name: cupy.asarray(array) for name, array in arrays.items()}
    enqueue, wait = partial(formula(workload, cupy), **held, **constants), cupy.cuda.Device().synchronize
    return waited(enqueue, wait)


PLAIN = Peer("plain", "opencl", partial(prepare_opencl, "with_kernels"))
BY_HAND = Peer("by hand", "opencl", partial(prepare_opencl, "with_kernels"))
PYOPENCL = Peer("pyopencl", "opencl", partial(prepare_opencl, "with_pyopencl"))
CLBLAST = Peer("clblast", "opencl", partial(prepare_opencl, "with_clblast"))
BOOST = Peer("boost", "opencl", partial(prepare_opencl, "with_boost"))

XLA = Peer("xla", "other", prepare_xla)
NUMPY = Peer("numpy", "other", prepare_numpy, devices=("cpu",))
CUPY = Peer("cupy", "other", prepare_cupy, devices=("gpu",))
ARRAY_LIBRARIES = (XLA, NUMPY, CUPY)
