"""Single operations from examples/kernels, beside what OpenCL's libraries and the array libraries offer for each."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ..arrays import Values
from ..workload import Peer, Suite, Workload
from . import inputs, references
from .peers import ARRAY_LIBRARIES, BOOST, BY_HAND, CLBLAST, CUPY, NUMPY, PLAIN, PYOPENCL, XLA

KERNELS = Path(__file__).resolve().parents[3] / "examples" / "kernels"


def operation(
    name: str,
    make_inputs: Callable[..., Values],
    results: str,
    peers: Sequence[Peer],
    program: str | None = None,
    tolerance: float = 1e-5,
    outliers: float = 0.0,
    peer_tolerance: float | None = None,
    passes: int = 1,
) -> Workload:
    """The reference, and the function of each OpenCL peer, have the name of the program."""
    program = program or name

    def reference(**values: Any) -> Any:
        return references.in_double_precision(getattr(references, program), values)

    path = KERNELS / f"{program}.kir"
    return Workload(
        name, path, make_inputs, reference, results.split(), peers, tolerance, outliers, peer_tolerance, passes
    )


OPERATIONS = [
    operation("saxpy", inputs.saxpy, "z", [PLAIN, BOOST, *ARRAY_LIBRARIES]),
    operation("brighten", inputs.brighten, "y", [PLAIN, *ARRAY_LIBRARIES]),
    operation("black_scholes", inputs.black_scholes, "call", [PLAIN, XLA]),
    operation("mandelbrot", inputs.mandelbrot, "depth", [PLAIN], outliers=0.006),
    # On a CPU, Boost adds each core's share in order, and so loses a few percent of a large total.
    operation("dot", inputs.two_vectors, "total", [PYOPENCL, BOOST, *ARRAY_LIBRARIES], peer_tolerance=0.1),
    operation("argmax", inputs.vector, "at value", [PYOPENCL, BOOST, *ARRAY_LIBRARIES]),
    operation("short_rows", inputs.short_rows, "sums", [PLAIN, CLBLAST, *ARRAY_LIBRARIES], program="row_sums"),
    operation("long_rows", inputs.long_rows, "sums", [PLAIN, CLBLAST, *ARRAY_LIBRARIES], program="row_sums"),
    operation("col_sums", inputs.col_sums, "sums", [PLAIN, CLBLAST, *ARRAY_LIBRARIES]),
    operation("softmax", inputs.softmax, "p", [PLAIN, *ARRAY_LIBRARIES]),
    operation("blur", inputs.blur, "blurred", [PLAIN, XLA]),
    operation("heat", inputs.heat, "end", [PLAIN], passes=inputs.HEAT_STEPS),
    operation("transpose", inputs.transpose, "t", [PLAIN, CLBLAST, *ARRAY_LIBRARIES]),
    operation("prefix_sum", inputs.prefix_sum, "sums", [PYOPENCL, BOOST, *ARRAY_LIBRARIES]),
    operation("select", inputs.vector, "kept", [PYOPENCL, BOOST, NUMPY, CUPY], tolerance=0),
    operation("histogram", inputs.histogram, "counts", [BY_HAND, *ARRAY_LIBRARIES]),
    operation("sort_keys", inputs.sort_keys, "sorted", [PYOPENCL, BOOST, *ARRAY_LIBRARIES]),
    operation("invert", inputs.invert, "back", [PLAIN]),
    operation("matmul", inputs.matmul, "c", [CLBLAST, *ARRAY_LIBRARIES]),
    operation("nbody", inputs.nbody, "ax ay az", [PLAIN, XLA], tolerance=1e-4),
    operation("spmv", inputs.spmv, "y", [PLAIN]),
    operation("raycast", inputs.raycast, "image", [PLAIN], tolerance=2e-4),
]
SUITE = Suite("yardstick", OPERATIONS, inputs.TIMED_SIZES, inputs.CHECKED_SIZES, turns=2)
