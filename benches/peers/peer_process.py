"""The process that times one peer on one workload. It answers as `cltailor bench --json --out FOLDER` does."""

import argparse
import json
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import numpy as np

from .arrays import Array
from .processes import load, save
from .suites import WORKLOADS
from .timing import call_seconds, keep_freed_memory
from .workload import Device, Missing


def print_report(measure: Callable[[], dict[str, object]]) -> None:
    """Prints the figures as JSON, or why this machine cannot give them."""
    try:
        print(json.dumps(measure()))
    except (ImportError, Missing) as reason:
        print(json.dumps({"missing": str(reason)}))


def to_host(value: Array) -> Array:
    """CuPy's and PyOpenCL's arrays must be fetched by name."""
    return value.get() if hasattr(value, "get") else np.asarray(value)


def time_peer(options: argparse.Namespace) -> dict[str, object]:
    keep_freed_memory()
    workload = WORKLOADS[options.workload]
    peer = next(peer for peer in workload.peers if peer.name == options.peer)
    inputs = load(options.inputs)
    launch = peer.prepare(workload, Device(options.kind, options.device), inputs)
    start = time.perf_counter()
    answer = launch()
    first = time.perf_counter() - start
    save(options.out, {name: to_host(value) for name, value in workload.named(answer).items()})
    del answer  # The timed calls may then reuse its memory.
    times = call_seconds(launch)
    return {"device": options.device, "first_s": first, "median_s": median(times), "min_s": min(times)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("workload", "peer", "kind", "device"):
        parser.add_argument(name)
    parser.add_argument("inputs", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    print_report(lambda: time_peer(parser.parse_args()))


if __name__ == "__main__":
    main()
