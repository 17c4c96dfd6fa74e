"""Describes an application as a workload, and finds its peers in its family's modules."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, TypeVar

from numpy.random import Generator

from ..arrays import Array, Values, f32
from ..workload import Device, Launch, Peer, Workload
from ..xla import import_jax, jitted

Scale = Literal["tiny", "cpu", "gpu"]
T = TypeVar("T")


def pick(scale: Scale, tiny: T, cpu: T, gpu: T) -> T:
    return {"tiny": tiny, "cpu": cpu, "gpu": gpu}[scale]


def normal(rng: Generator, *shape: int) -> Array:
    return rng.standard_normal(shape, f32)


def family_module(workload: Workload, name: str) -> Any:
    return import_module(f"{workload.reference.__module__}.{name}")


def prepare_numba(workload: Workload, _: Device, inputs: Values) -> Launch:
    return partial(getattr(family_module(workload, "with_numba"), workload.name), **inputs)


def prepare_xla(workload: Workload, device: Device, inputs: Values) -> Launch:
    """An application with no version for JAX has its reference traced."""
    jax = import_jax(device)
    return jitted(jax, getattr(family_module(workload, "with_xla"), workload.name, workload.reference), inputs)


def prepare_halide(autoscheduler: str, workload: Workload, _: Device, inputs: Values) -> Launch:
    module = family_module(workload, "with_halide")
    launch: Launch = module.scheduled(autoscheduler, *getattr(module, workload.name)(**inputs))
    return launch


PEERS = [Peer("numba", "peers", prepare_numba, devices=("cpu",)), Peer("xla", "peers", prepare_xla)]
HALIDE_PEERS = [
    Peer(f"halide-{autoscheduler}", "peers", partial(prepare_halide, autoscheduler), devices=("cpu",))
    for autoscheduler in ("Adams2019", "Mullapudi2016")
]


def application(
    reference: Callable[..., Any],
    inputs: Callable[[Generator, Scale], Values],
    results: str,
    tolerance: float = 1e-4,
    outliers: float = 0.0,
    halide: bool = False,
) -> Workload:
    """The application has the name of its reference. `results` has the names of the program's, between spaces."""
    name = reference.__name__
    program = Path(__file__).parent / "programs" / f"{name}.kir"
    peers = PEERS + HALIDE_PEERS if halide else PEERS
    return Workload(name, program, inputs, reference, results.split(), peers, tolerance, outliers)
