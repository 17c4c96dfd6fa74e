"""Simulations on grids and of particles: their inputs, and their results in NumPy."""

from functools import partial
from itertools import product
from typing import Any

import numpy as np
from numpy.random import Generator

from ...arrays import Array, Arrays, Values, f32, f64, i64, namespace, neighbour_sum, repeat
from ..application import Scale, application, pick

# The nine directions of the lattice, the one opposite to each, and their weights at equilibrium.
CX = (0, 1, 0, -1, 0, 1, -1, -1, 1)
CY = (0, 0, 1, 0, -1, 1, 1, -1, -1)
OPPOSITE = (0, 3, 4, 1, 2, 7, 8, 5, 6)
WEIGHT = tuple(f32(w / 36) for w in (16, 4, 4, 4, 4, 1, 1, 1, 1))


def heat_3d_inputs(rng: Generator, scale: Scale) -> Values:
    *shape, steps = pick(scale, (7, 11, 19, 5), (70, 70, 70, 200), (256, 256, 256, 100))
    return {"start": rng.random(shape), "steps": i64(steps)}


def heated(u: Array) -> Array:
    c = slice(1, -1)
    return 0.25 * u[c, c, c] + 0.125 * (
        u[:-2, c, c] + u[2:, c, c] + u[c, :-2, c] + u[c, 2:, c] + u[c, c, :-2] + u[c, c, 2:]
    )


def heat_3d(start: Array, steps: int) -> Array:
    u = start.copy()
    for _ in range(steps):
        u[1:-1, 1:-1, 1:-1] = heated(u)
    return u


def cavity_flow_inputs(rng: Generator, scale: Scale) -> Values:
    h, w, steps, sweeps = pick(scale, (13, 19, 4, 3), (201, 201, 100, 20), (1025, 1025, 40, 20))
    u0, v0 = rng.uniform(-0.01, 0.01, (2, h, w))
    dx = f64(2 / (w - 1))
    return {"u0": u0, "v0": v0, "steps": i64(steps), "sweeps": i64(sweeps), "dt": dx * dx, "dx": dx, "nu": f64(0.1)}


def cavity_step(state: Arrays, sweeps: int, dt: float, dx: float, nu: float) -> Arrays:
    u, v, p = state
    xp, c = namespace(u), slice(1, -1)

    def slopes(f: Array) -> Arrays:
        return 0.5 * (f[c, 2:] - f[c, :-2]), 0.5 * (f[2:, c] - f[:-2, c])

    def advance(f: Array, push: Array) -> Array:
        carried = u[c, c] * (f[c, c] - f[c, :-2]) + v[c, c] * (f[c, c] - f[:-2, c]) + push
        return xp.pad(f[c, c] - dt / dx * carried + nu * dt / (dx * dx) * (neighbour_sum(f) - 4 * f[c, c]), 1)

    (ux, uy), (vx, vy) = slopes(u), slopes(v)
    b = dx / dt * (ux + vy) - ux * ux - 2 * uy * vx - vy * vy
    lid = xp.arange(len(u))[:, None] == len(u) - 1
    p = repeat(xp, sweeps, lambda p: xp.where(lid, 0, xp.pad(0.25 * (neighbour_sum(p) - b), 1, "edge")), p)
    return xp.where(lid, 1, advance(u, slopes(p)[0])), advance(v, slopes(p)[1]), p


def cavity_flow(u0: Array, v0: Array, steps: int, **settings: Any) -> Array:
    return repeat(namespace(u0), steps, partial(cavity_step, **settings), (u0, v0, 0 * u0))


def lbm_inputs(rng: Generator, scale: Scale) -> Values:
    shape = pick(scale, (19, 37), (512, 1024), (4096, 4096))
    start = np.array(WEIGHT)[:, None, None] * (1 + f32(0.2) * rng.random((9, *shape), f32))
    y, x = np.ogrid[: shape[0], : shape[1]]
    return {"start": start, "solid": (y % 128 - 9) ** 2 + (x % 256 - 12) ** 2 < 64, "omega": f32(1.2), "steps": i64(10)}


def lbm(start: Array, solid: Array, omega: float, steps: int) -> Array:
    xp = namespace(start)

    def step(f: Array) -> Array:
        g = [xp.roll(f[q], (CY[q], CX[q]), (0, 1)) for q in range(9)]
        rho = sum(g)
        ux, uy = (sum(c[q] * g[q] for q in range(9) if c[q]) / rho for c in (CX, CY))
        along = [3 * (CX[q] * ux + CY[q] * uy) for q in range(9)]
        rest = [WEIGHT[q] * rho * (1 + a + 0.5 * a * a - 1.5 * (ux * ux + uy * uy)) for q, a in enumerate(along)]
        return xp.stack([xp.where(solid, g[OPPOSITE[q]], g[q] + omega * (rest[q] - g[q])) for q in range(9)])

    return repeat(xp, steps, step, start)


def deposit_inputs(rng: Generator, scale: Scale) -> Values:
    n, side = pick(scale, (1003, 11), (500_000, 64), (8_000_000, 128))
    position = 1 + f32(side - 3) * rng.random((n, 3), f32)
    return {
        "position": position,
        "velocity": rng.standard_normal((n, 3), f32),
        "mass": 1 + rng.random(n, f32),
        "side": i64(side),
    }


def deposit(position: Array, velocity: Array, mass: Array, side: int) -> Array:
    base = (position - 0.5).astype(i64).T
    f = position.T - base
    spline = [0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2]
    grid = np.zeros((side**3, 4))
    for i, j, k in product(range(3), repeat=3):
        node = ((base[0] + i) * side + base[1] + j) * side + base[2] + k
        share = mass * spline[i][0] * spline[j][1] * spline[k][2]
        for channel, carried in enumerate((1, *velocity.T)):
            grid[:, channel] += np.bincount(node, share * carried, side**3)
    return grid.reshape(side, side, side, 4)


def lennard_jones_inputs(rng: Generator, scale: Scale) -> Values:
    """A shuffled, shaken lattice at the density of a liquid."""
    along = pick(scale, 11, 48, 128)
    lattice = rng.permutation(np.indices((along,) * 3, f32).reshape(3, -1).T)
    position = np.ascontiguousarray(f32(1.1) * (lattice + f32(0.4) + f32(0.15) * rng.random(lattice.shape, f32)))
    return {"position": position, "side": i64(1.1 * along / 2.5 + 1), "cutoff": f32(2.5)}


def lennard_jones(position: Array, side: int, cutoff: float) -> Array:
    """Each cell's particles against all those of the 27 cells around it."""
    cells: dict[tuple[int, ...], list[int]] = {}
    for particle, cell in enumerate((position / cutoff).astype(i64).tolist()):
        cells.setdefault(tuple(cell), []).append(particle)
    force = np.empty_like(position)
    for (x, y, z), own in cells.items():
        near = [p for i, j, k in product((-1, 0, 1), repeat=3) for p in cells.get((x + i, y + j, z + k), [])]
        delta = position[own, None] - position[near]
        r2 = (delta * delta).sum(2, keepdims=True)
        s2 = np.divide(1, r2, out=np.zeros_like(r2), where=(r2 > 0) & (r2 < cutoff * cutoff))
        force[own] = (24 * s2**4 * (2 * s2**3 - 1) * delta).sum(1)
    return force


APPLICATIONS = [
    application(heat_3d, heat_3d_inputs, "end", tolerance=1e-10),
    application(cavity_flow, cavity_flow_inputs, "u v p", tolerance=1e-10),
    application(lbm, lbm_inputs, "end"),
    application(deposit, deposit_inputs, "grid"),
    application(lennard_jones, lennard_jones_inputs, "force", outliers=1e-4),
]
