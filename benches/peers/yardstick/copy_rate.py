"""The process that measures the bytes a device reads and writes in a second, by the better of two plain copies."""

import sys
from functools import partial
from statistics import median

import numpy as np

from ..arrays import f32
from ..peer_process import print_report
from ..timing import call_seconds, waited
from ..workload import Device
from .inputs import TIMED_SIZES

VECTOR_WIDTHS = {"cpu": 16, "gpu": 4}


def measure(device: Device) -> dict[str, object]:
    from pyopencl import enqueue_copy

    from .opencl import Queue
    from .with_kernels import plain

    queue, width = Queue(device), VECTOR_WIDTHS[device.kind]
    x = queue.upload(np.ones(2 * TIMED_SIZES[device.kind], f32))
    y = queue.like(x)
    by_kernel = plain(queue, f"copy{width}", [x.size // width], [x], [y])
    by_driver = partial(enqueue_copy, queue.handle, y.data, x.data, byte_count=x.nbytes)
    times = []
    for enqueue in (by_kernel, by_driver):
        launch = waited(enqueue, queue.finish)
        launch()
        times.append(median(call_seconds(launch)))
    return {"rate": 2 * x.nbytes / min(times)}


if __name__ == "__main__":
    print_report(lambda: measure(Device(*sys.argv[1:])))
