"""Whole programs of the kinds in PolyBench, NPBench, Halide's apps, Rodinia and TPC-H.

They are spelt as a DSL's back end would emit them. Each family is a package, which has the inputs and the references,
with a module `with_PEER` for each peer. There, the same algorithm is a function with the application's name.
"""

from ..workload import Suite
from . import images, learning, linear_algebra, queries, simulations

FAMILIES = (images, simulations, linear_algebra, learning, queries)
SUITE = Suite(
    "applications",
    [application for family in FAMILIES for application in family.APPLICATIONS],
    timed_sizes={"cpu": "cpu", "gpu": "gpu"},
    checked_sizes=["tiny"],
    gpu_reference="xla",
)
