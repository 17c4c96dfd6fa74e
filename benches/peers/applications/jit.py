"""The ways in which Numba compiles the peers. NumPy's error model spares each division a test for zero."""

from collections.abc import Callable
from typing import Any

from numba import njit

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

# Lets sums be vectorized, with none of fast math's other liberties.
REORDERED_SUMS = {"reassoc", "contract"}

serial: Decorator = njit(error_model="numpy")
parallel: Decorator = njit(error_model="numpy", parallel=True)
summing: Decorator = njit(error_model="numpy", parallel=True, fastmath=REORDERED_SUMS)
serial_summing: Decorator = njit(fastmath=REORDERED_SUMS)
inlined: Decorator = njit(inline="always")
