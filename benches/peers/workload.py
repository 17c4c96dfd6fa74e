"""What describes a comparison: a suite of workloads, each with its program, its reference and its peers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .arrays import Values
from .figures import Group

# Computes a workload from inputs that are already in place, and waits for the end. Like a reference, it gives the
# workload's only result, or a sequence of its results in order.
Launch = Callable[[], Any]


class Missing(Exception):
    """A peer cannot run on this machine. A failed import means the same."""


@dataclass(frozen=True)
class Device:
    kind: str  # "cpu" or "gpu".
    name: str  # As OpenCL gives it, for the device on which cltailor ran.


@dataclass(frozen=True)
class Peer:
    name: str
    group: Group  # A gain is over the best peer of a group.
    # Only this imports the peer's library, so that the rest works without it.
    prepare: Callable[["Workload", Device, Values], Launch]
    devices: tuple[str, ...] = ("cpu", "gpu")


@dataclass(frozen=True)
class Workload:
    name: str
    program: Path
    inputs: Callable[..., Values]  # From a random generator and a size of the suite's. Scalars are NumPy's.
    reference: Callable[..., Any]  # Takes the inputs by name and leaves them unchanged, as the peers must.
    results: Sequence[str]
    peers: Sequence[Peer]
    tolerance: float  # As a share of the largest expected magnitude.
    outliers: float = 0.0  # The share of elements that may differ, through ties or chaotic iterations.
    peer_tolerance: float | None = None  # Replaces `tolerance` for peers that are known to be less accurate.
    passes: int = 0  # How often the data must cross memory, if the time is to be compared with a copy's.

    def named(self, answer: Any) -> Values:
        """The results of the reference or of a launch, by name."""
        return dict(zip(self.results, answer if len(self.results) > 1 else [answer], strict=True))


@dataclass(frozen=True)
class Suite:
    name: str
    workloads: Sequence[Workload]
    timed_sizes: Mapping[str, object]  # For "cpu" and "gpu", and perhaps for "small".
    checked_sizes: Sequence[object]  # Small and awkward ones.
    turns: int = 1  # cltailor and its peers take turns this often, and each keeps its best median.
    # The peer that stands in for the reference at a GPU's sizes, where NumPy would take many minutes.
    gpu_reference: str | None = None
