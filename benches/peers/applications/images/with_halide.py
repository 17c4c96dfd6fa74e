"""Image pipelines in Halide, scheduled by its own autoschedulers."""

import os
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

import halide as hl
import numpy as np

from ...arrays import Array, f32
from ...workload import Launch

Func = Any
Pipeline = tuple[Func, Array]  # The last stage, and the array that it fills.

x, y, c, u, v = (hl.Var(name) for name in "xycuv")


def scheduled(autoscheduler: str, output: Func, result: Array) -> Launch:
    """Like the other peers, this compiles in its first call."""

    @cache
    def compiled() -> Any:
        plugin = next(Path(hl.__file__).parent.rglob(f"libautoschedule_{autoscheduler.lower()}.so"))
        hl.load_plugin(str(plugin))
        target = hl.get_jit_target_from_environment().with_feature(hl.TargetFeature.NoAsserts)
        output.set_estimates([(0, extent) for extent in reversed(result.shape)])
        pipeline = hl.Pipeline(output)
        cores = len(os.sched_getaffinity(0))
        pipeline.apply_autoscheduler(target, hl.AutoschedulerParams(autoscheduler, {"parallelism": str(cores)}))
        return pipeline.compile_to_callable([], target)

    def launch() -> Array:
        compiled()(result)
        return result

    return launch


def stage(axes: tuple[Any, ...], value: Any) -> Func:
    func = hl.Func()
    func[axes] = value
    return func


def harris(image: Array) -> Pipeline:
    def box(f: Func) -> Func:
        return stage((x, y), sum(f[x + i, y + j] for i, j in product(range(3), repeat=2)))

    a, (_, h, w) = hl.Buffer(image), image.shape
    g = stage((x, y), hl.f32(0.299) * a[x, y, 0] + hl.f32(0.587) * a[x, y, 1] + hl.f32(0.114) * a[x, y, 2])
    ix = stage((x, y), sum(k * (g[x + 2, y + j] - g[x, y + j]) for j, k in enumerate((1, 2, 1))) * hl.f32(1 / 12))
    iy = stage((x, y), sum(k * (g[x + i, y + 2] - g[x + i, y]) for i, k in enumerate((1, 2, 1))) * hl.f32(1 / 12))
    xx, yy, xy = (box(stage((x, y), p[x, y] * q[x, y]))[x, y] for p, q in ((ix, ix), (iy, iy), (ix, iy)))
    return stage((x, y), xx * yy - xy * xy - hl.f32(0.04) * (xx + yy) * (xx + yy)), np.empty((h - 4, w - 4), f32)


def nl_means(image: Array, sigma: float) -> Pipeline:
    p, search = hl.BoundaryConditions.repeat_edge(hl.Buffer(image)), hl.RDom([(-3, 7), (-3, 7)])
    d = stage((x, y, u, v), sum(hl.pow(p[x, y, k] - p[x + u, y + v, k], 2) for k in range(3)))
    blur_y = stage((x, y, u, v), sum(d[x, y + t, u, v] for t in range(-3, 4)))
    gain = hl.f32(-1 / (49 * float(sigma) ** 2))
    weight = stage((x, y, u, v), hl.exp(sum(blur_y[x + t, y, u, v] for t in range(-3, 4)) * gain))
    total, share = stage((x, y), hl.Tuple((hl.f32(0),) * 4)), weight[x, y, search.x, search.y]
    terms = [share * p[x + search.x, y + search.y, k] for k in range(3)] + [share]
    total[x, y] = hl.Tuple(tuple(total[x, y][k] + term for k, term in enumerate(terms)))
    return stage((x, y, c), hl.mux(c, [total[x, y][k] for k in range(3)]) / total[x, y][3]), np.empty_like(image)


def downsample(f: Func, h: int, w: int) -> Func:
    taps = list(enumerate(map(hl.f32, (0.125, 0.375, 0.375, 0.125)), -1))
    rows = stage((x, y), sum(k * f[x, hl.clamp(2 * y + t, 0, h - 1)] for t, k in taps))
    return stage((x, y), sum(k * rows[hl.clamp(2 * x + t, 0, w - 1), y] for t, k in taps))


def upsample(f: Func, h: int, w: int) -> Func:
    far_x, far_y = hl.clamp(x // 2 - 1 + 2 * (x % 2), 0, w - 1), hl.clamp(y // 2 - 1 + 2 * (y % 2), 0, h - 1)
    rows = stage((x, y), hl.lerp(f[x // 2, y], f[far_x, y], hl.f32(0.25)))
    return stage((x, y), hl.lerp(rows[x, y // 2], rows[x, far_y], hl.f32(0.25)))


def pyramid_blend(a: Array, b: Array, mask: Array) -> Pipeline:
    sizes, levels = [a.shape], [[hl.Buffer(image) for image in (a, b, mask)]]
    for _ in range(4):
        levels.append([downsample(f, *sizes[-1]) for f in levels[-1]])
        sizes.append(tuple((size + 1) // 2 for size in sizes[-1]))
    blend = stage((x, y), hl.lerp(*(levels[4][k][x, y] for k in (1, 0, 2))))
    for level in (3, 2, 1, 0):
        fine, coarse, size = levels[level], levels[level + 1], sizes[level + 1]
        first, second = (fine[k][x, y] - upsample(coarse[k], *size)[x, y] for k in (0, 1))
        blend = stage((x, y), hl.lerp(second, first, fine[2][x, y]) + upsample(blend, *size)[x, y])
    return blend, np.empty_like(a)


def median(image: Array) -> Pipeline:
    p = hl.BoundaryConditions.repeat_edge(hl.Buffer(image))
    values = [p[x + i, y + j] for j, i in product(range(-2, 3), repeat=2)]
    for i in range(13):
        for j in range(i + 1, 25):
            values[i], values[j] = hl.min(values[i], values[j]), hl.max(values[i], values[j])
    return stage((x, y), values[12]), np.empty_like(image)
