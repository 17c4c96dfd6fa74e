"""Names and helpers for array code that runs on more than one library."""

from collections.abc import Callable
from typing import Any

import numpy as np

Array = Any  # An array or a scalar of NumPy, JAX, CuPy or PyOpenCL.
Arrays = tuple[Array, ...]
Values = dict[str, Array]

f32, f64, i32, i64, u8, u32 = np.float32, np.float64, np.int32, np.int64, np.uint8, np.uint32


def namespace(array: Array) -> Any:
    """NumPy or `jax.numpy`, whichever made the array."""
    return array.__array_namespace__()


def repeat(xp: Any, steps: int, step: Callable[[Any], Any], state: Any) -> Any:
    """Under JAX this stays a loop, where tracing Python's own would unroll it."""
    if xp is not np:
        from jax import lax

        return lax.fori_loop(0, steps, lambda _, state: step(state), state)
    for _ in range(steps):
        state = step(state)
    return state


def neighbour_sum(f: Array) -> Array:
    """The sum of the four neighbours of each inner element."""
    return f[1:-1, 2:] + f[1:-1, :-2] + f[2:, 1:-1] + f[:-2, 1:-1]


def arrays_and_constants(inputs: Values) -> tuple[Values, Values]:
    """Separates the scalars, as Python's numbers."""
    arrays = {name: value for name, value in inputs.items() if value.ndim}
    return arrays, {name: value.item() for name, value in inputs.items() if not value.ndim}
