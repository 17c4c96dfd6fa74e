"""Compiles a function of arrays with JAX."""

import os
from collections.abc import Callable
from typing import Any

from .arrays import Values, arrays_and_constants
from .workload import Device, Launch, Missing


def import_jax(device: Device) -> Any:
    """JAX, set to compute on this kind of device at the precision that the programs ask for."""
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    if device.kind == "cpu":
        os.environ["JAX_PLATFORMS"] = "cpu"
    import jax

    if jax.default_backend() != device.kind:
        raise Missing(f"JAX finds no {device.kind.upper()}")
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_default_matmul_precision", "highest")
    return jax


def jitted(jax: Any, function: Callable[..., Any], inputs: Values) -> Launch:
    """The scalars are constants to XLA, although cltailor takes them as arguments."""
    arrays, constants = arrays_and_constants(inputs)
    held = jax.device_put(arrays)
    compiled = jax.jit(lambda arrays: function(**arrays, **constants))
    return lambda: jax.block_until_ready(compiled(held))
