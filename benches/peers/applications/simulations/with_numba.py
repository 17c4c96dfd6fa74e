"""Simulations on grids and of particles as Numba's loops."""

import numpy as np
from numba import get_num_threads, prange

from ...arrays import Array, Arrays, f32, i64
from ..jit import inlined, parallel, serial, summing
from . import CX, CY, OPPOSITE, WEIGHT


@parallel
def heat_3d(start: Array, steps: int) -> Array:
    u, new = start.copy(), start.copy()
    for _ in range(steps):
        for z in prange(1, u.shape[0] - 1):
            for y in range(1, u.shape[1] - 1):
                for x in range(1, u.shape[2] - 1):
                    near = (
                        u[z - 1, y, x]
                        + u[z + 1, y, x]
                        + u[z, y - 1, x]
                        + u[z, y + 1, x]
                        + u[z, y, x - 1]
                        + u[z, y, x + 1]
                    )
                    new[z, y, x] = 0.25 * u[z, y, x] + 0.125 * near
        u, new = new, u
    return u


@inlined
def advanced(f: Array, i: int, j: int, u: float, v: float, push: float, moving: float, spreading: float) -> Array:
    carried = u * (f[i, j] - f[i, j - 1]) + v * (f[i, j] - f[i - 1, j]) + 0.5 * push
    return (
        f[i, j] - moving * carried + spreading * (f[i, j + 1] + f[i, j - 1] + f[i + 1, j] + f[i - 1, j] - 4 * f[i, j])
    )


@parallel
def cavity_flow(u0: Array, v0: Array, steps: int, sweeps: int, dt: float, dx: float, nu: float) -> Arrays:
    h, w = u0.shape
    u, v, p, new, b = u0, v0, np.zeros((h, w)), np.zeros((h, w)), np.zeros((h, w))
    for _ in range(steps):
        for i in prange(1, h - 1):
            for j in range(1, w - 1):
                ux, uy = 0.5 * (u[i, j + 1] - u[i, j - 1]), 0.5 * (u[i + 1, j] - u[i - 1, j])
                vx, vy = 0.5 * (v[i, j + 1] - v[i, j - 1]), 0.5 * (v[i + 1, j] - v[i - 1, j])
                b[i, j] = dx / dt * (ux + vy) - ux * ux - 2 * uy * vx - vy * vy
        for _ in range(sweeps):
            for i in prange(1, h - 1):
                for j in range(1, w - 1):
                    new[i, j] = 0.25 * (p[i, j + 1] + p[i, j - 1] + p[i + 1, j] + p[i - 1, j] - b[i, j])
                new[i, 0], new[i, w - 1] = new[i, 1], new[i, w - 2]
            for j in range(w):
                new[0, j] = new[1, j]
            p, new = new, p
        next_u, next_v = np.zeros((h, w)), np.zeros((h, w))
        for i in prange(1, h - 1):
            for j in range(1, w - 1):
                next_u[i, j] = advanced(
                    u, i, j, u[i, j], v[i, j], p[i, j + 1] - p[i, j - 1], dt / dx, nu * dt / (dx * dx)
                )
                next_v[i, j] = advanced(
                    v, i, j, u[i, j], v[i, j], p[i + 1, j] - p[i - 1, j], dt / dx, nu * dt / (dx * dx)
                )
        next_u[h - 1] = 1.0
        u, v = next_u, next_v
    return u, v, p


@parallel
def lbm_step(f: Array, out: Array, solid: Array, omega: float) -> None:
    _, h, w = f.shape
    for y in prange(h):
        g, (rho, ux, uy) = np.empty((9, w), f32), np.zeros((3, w), f32)
        for q in range(9):
            source, into, cx, cy = f[q, (i64(y) - CY[q]) % h], g[q], f32(CX[q]), f32(CY[q])
            into[0], into[w - 1], inner = source[-CX[q] % w], source[(w - 1 - CX[q]) % w], source[1 - CX[q] :]
            for x in range(w - 2):
                into[x + 1] = inner[x]
            for x in range(w):
                rho[x], ux[x], uy[x] = rho[x] + into[x], ux[x] + cx * into[x], uy[x] + cy * into[x]
        for x in range(w):
            ux[x], uy[x] = ux[x] / rho[x], uy[x] / rho[x]
        for q in range(9):
            own, back, cx, cy, weight = g[q], g[OPPOSITE[q]], f32(3 * CX[q]), f32(3 * CY[q]), WEIGHT[q]
            for x in range(w):
                a, bounced = cx * ux[x] + cy * uy[x], back[x]
                rest = weight * rho[x] * (f32(1) + a + f32(0.5) * a * a - f32(1.5) * (ux[x] * ux[x] + uy[x] * uy[x]))
                out[q, y, x] = bounced if solid[y, x] else own[x] + omega * (rest - own[x])


def lbm(start: Array, solid: Array, omega: float, steps: int) -> Array:
    f, spare = start, (np.empty_like(start), np.empty_like(start))
    for step in range(steps):
        lbm_step(f, spare[step % 2], solid, omega)
        f = spare[step % 2]
    return f


@serial
def spline_at(x: float) -> tuple[int, Arrays]:
    base = int(x - f32(0.5))
    f = x - f32(base)
    return base, (f32(0.5) * (f32(1.5) - f) ** 2, f32(0.75) - (f - f32(1)) ** 2, f32(0.5) * (f - f32(0.5)) ** 2)


@parallel
def deposit(position: Array, velocity: Array, mass: Array, side: int) -> Array:
    n, parts = len(mass), get_num_threads()
    grids = np.zeros((parts, side, side, side, 4), f32)
    for part in prange(parts):
        for p in range(part * n // parts, (part + 1) * n // parts):
            (x, wx), (y, wy), (z, wz) = spline_at(position[p, 0]), spline_at(position[p, 1]), spline_at(position[p, 2])
            m, carried = mass[p], (f32(1), velocity[p, 0], velocity[p, 1], velocity[p, 2])
            for i in range(3):
                for j in range(3):
                    line = grids[part, x + i, y + j, z:].reshape(-1)
                    for k in range(3):
                        for c in range(4):
                            line[4 * k + c] += m * wx[i] * wy[j] * wz[k] * carried[c]
    for part in range(1, parts):
        grids[0] += grids[part]
    return grids[0]


@summing
def lennard_jones(position: Array, side: int, cutoff: float) -> Array:
    n, at = len(position), (position / cutoff).astype(i64)
    cell = (at[:, 0] * side + at[:, 1]) * side + at[:, 2]
    starts, order = np.zeros(side**3 + 1, i64), np.empty(n, i64)
    starts[1:] = np.bincount(cell, minlength=side**3).cumsum()
    free, p, force = starts.copy(), np.empty((3, n), f32), np.empty_like(position)
    for i in range(n):
        slot = free[cell[i]]
        order[slot], free[cell[i]], p[0, slot], p[1, slot], p[2, slot] = (
            i,
            slot + 1,
            position[i, 0],
            position[i, 1],
            position[i, 2],
        )
    for i in prange(n):
        (x, y, z), fx, fy, fz = at[order[i]], f32(0), f32(0), f32(0)
        for cx in range(max(x - 1, 0), min(x + 2, side)):
            for cy in range(max(y - 1, 0), min(y + 2, side)):
                column = (cx * side + cy) * side
                for j in range(np.uint64(starts[column + max(z - 1, 0)]), np.uint64(starts[column + min(z + 2, side)])):
                    dx, dy, dz = p[0, i] - p[0, j], p[1, i] - p[1, j], p[2, i] - p[2, j]
                    r2 = dx * dx + dy * dy + dz * dz
                    s2 = f32(1) / r2 if (r2 > 0) & (r2 < cutoff * cutoff) else f32(0)
                    pull = f32(24) * s2**4 * (f32(2) * s2**3 - f32(1))
                    fx, fy, fz = fx + pull * dx, fy + pull * dy, fz + pull * dz
        force[order[i], 0], force[order[i], 1], force[order[i], 2] = fx, fy, fz
    return force
