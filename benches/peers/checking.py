"""Compares results with the expected ones."""

import numpy as np

from .arrays import Values


def mismatch(results: Values, expected: Values, tolerance: float, outliers: float) -> str | None:
    """What is wrong with the results, if anything. Integers must be equal, and a NaN is always wrong."""
    for name, value in expected.items():
        have, want = results[name], np.asarray(value)
        if have.shape != want.shape:
            return f"{name} has shape {have.shape}, expected {want.shape}"
        if want.dtype.kind == "f":
            wrong = ~(np.abs(have - want) <= tolerance * np.abs(want).max(initial=0))
        else:
            wrong = have != want
        if wrong.sum() > outliers * wrong.size:
            return f"{name} differs in {wrong.sum()} of {wrong.size} elements"
    return None
