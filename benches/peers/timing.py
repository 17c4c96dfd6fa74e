"""Times a peer as `cltailor bench` times a program: the wall time of a call whose inputs are in place."""

import ctypes
import time
from collections.abc import Callable

from .workload import Launch

LEAST_CALLS, MOST_CALLS = 3, 200
LEAST_SECONDS, MOST_SECONDS = 0.2, 2.0
# glibc's parameters for `mallopt`.
M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -4, -8


def keep_freed_memory() -> None:
    """cltailor pools its memory. Without this the peers would fault in new pages at each call, at half the speed."""
    for parameter, value in ((M_TRIM_THRESHOLD, -1), (M_MMAP_MAX, 0), (M_ARENA_MAX, 1)):
        ctypes.CDLL(None).mallopt(parameter, value)


def call_seconds(launch: Launch) -> list[float]:
    """The caller has already launched once, so nothing is left to compile."""
    times: list[float] = []
    while len(times) < MOST_CALLS and sum(times) < (MOST_SECONDS if len(times) < LEAST_CALLS else LEAST_SECONDS):
        start = time.perf_counter()
        launch()
        times.append(time.perf_counter() - start)
    return times


def waited(enqueue: Launch, wait: Callable[[], object]) -> Launch:
    """A launch that ends when the device has done the work."""

    def launch() -> object:
        results = enqueue()
        wait()
        return results

    return launch
