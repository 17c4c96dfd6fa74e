"""Image pipelines: their inputs, and their results in NumPy."""

from itertools import product

import numpy as np
from numpy.random import Generator

from ...arrays import Array, Values, f32, i64, namespace, u8, u32
from ..application import Scale, application, pick

RED, GREEN, BLUE = f32(0.299), f32(0.587), f32(0.114)


def photo(rng: Generator, *shape: int) -> Array:
    """Waves with edges and noise over the last two axes, in 255ths between 0.1 and 1."""
    y, x = np.ogrid[: shape[-2], : shape[-1]]
    wave = (np.sin(y / 17).astype(f32) * np.cos(x / 23).astype(f32) > 0.2) * f32(100) + np.sin(x / 7).astype(f32) * f32(
        30
    )
    return np.round(wave + f32(60) + f32(60) * rng.random(shape, f32)) / f32(255)


def photo_shape(
    scale: Scale, cpu: tuple[int, int] = (3000, 4000), gpu: tuple[int, int] = (6000, 8000)
) -> tuple[int, int]:
    return pick(scale, (37, 53), cpu, gpu)


def harris_inputs(rng: Generator, scale: Scale) -> Values:
    return {"image": photo(rng, 3, *photo_shape(scale))}


def harris(image: Array) -> Array:
    def box(a: Array) -> Array:
        rows = a[:-2] + a[1:-1] + a[2:]
        return rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]

    g = RED * image[0] + GREEN * image[1] + BLUE * image[2]
    dx, dy = g[:, 2:] - g[:, :-2], g[2:] - g[:-2]
    ix, iy = (dx[:-2] + 2 * dx[1:-1] + dx[2:]) / 12, (dy[:, :-2] + 2 * dy[:, 1:-1] + dy[:, 2:]) / 12
    sxx, syy, sxy = box(ix * ix), box(iy * iy), box(ix * iy)
    return sxx * syy - sxy * sxy - 0.04 * (sxx + syy) ** 2


def pyramid_blend_inputs(rng: Generator, scale: Scale) -> Values:
    shape = photo_shape(scale)
    return {"a": photo(rng, *shape), "b": rng.random(shape, f32), "mask": np.round(photo(rng, *shape))}


def pyramid_blend(a: Array, b: Array, mask: Array, levels: int = 5) -> Array:
    xp, (h, w) = namespace(a), a.shape

    def down(p: Array) -> Array:
        p = xp.pad(p, ((1, 1 + h % 2), (1, 1 + w % 2)), "edge")
        p = 0.125 * (p[:-3:2] + p[3::2]) + 0.375 * (p[1:-2:2] + p[2:-1:2])
        return 0.125 * (p[:, :-3:2] + p[:, 3::2]) + 0.375 * (p[:, 1:-2:2] + p[:, 2:-1:2])

    def up(p: Array) -> Array:
        p = xp.pad(p, 1, "edge")
        p = (0.75 * p[:, 1:-1, None] + 0.25 * xp.stack([p[:, :-2], p[:, 2:]], 2)).reshape(len(p), -1)[:, :w]
        return (0.75 * p[1:-1, None] + 0.25 * xp.stack([p[:-2], p[2:]], 1)).reshape(-1, w)[:h]

    if levels == 1:
        return mask * a + (1 - mask) * b
    a1, b1 = down(a), down(b)
    return mask * (a - up(a1)) + (1 - mask) * (b - up(b1)) + up(pyramid_blend(a1, b1, down(mask), levels - 1))


def nl_means_inputs(rng: Generator, scale: Scale) -> Values:
    return {"image": photo(rng, 3, *photo_shape(scale, (512, 768), (1536, 2560))), "sigma": f32(0.12)}


def nl_means(image: Array, sigma: float) -> Array:
    _, h, w = image.shape
    padded = np.pad(image, ((0, 0), (6, 6), (6, 6)), "edge")
    total, norm = np.zeros_like(image), np.zeros_like(image[0])
    for v, u in product(range(7), repeat=2):
        moved = padded[:, v : v + h + 6, u : u + w + 6]
        squares = ((padded[:, 3:-3, 3:-3] - moved) ** 2).sum(0)
        rows = sum(squares[t : t + h] for t in range(7))
        weight = np.exp(-sum(rows[:, t : t + w] for t in range(7)) / (49 * sigma * sigma))
        total += weight * moved[:, 3:-3, 3:-3]
        norm += weight
    return total / norm


def iir_blur_inputs(rng: Generator, scale: Scale) -> Values:
    return {"image": photo(rng, 3, *photo_shape(scale, (1536, 2560), (3000, 4000))), "alpha": f32(0.1)}


def iir_blur(image: Array, alpha: float) -> Array:
    blurred = image.copy()
    for axis, direction in product((1, 2), (1, -1)):
        lines = np.moveaxis(blurred, axis, 0)[::direction]
        for i in range(1, len(lines)):
            lines[i] = (1 - alpha) * lines[i - 1] + alpha * lines[i]
    return blurred


def summed_area_inputs(rng: Generator, scale: Scale) -> Values:
    return median_inputs(rng, scale) | {"radius": i64(7)}


def summed_area(image: Array, radius: int) -> Array:
    xp, (h, w), side = namespace(image), image.shape, 2 * radius + 1
    table = xp.pad(image, (radius + 1, radius)).cumsum(1, dtype=u32).cumsum(0, dtype=u32)
    total = table[side:, side:] - table[:h, side:] - table[side:, :w] + table[:h, :w]
    tall, wide = (
        (np.minimum(np.arange(n), radius) + np.minimum(np.arange(n)[::-1], radius) + 1).astype(f32) for n in (h, w)
    )
    return total.astype(f32) / (xp.asarray(tall)[:, None] * wide)


def median_inputs(rng: Generator, scale: Scale) -> Values:
    return {"image": (255 * photo(rng, *photo_shape(scale))).astype(u8)}


def median(image: Array) -> Array:
    xp, (h, w) = namespace(image), image.shape
    padded = xp.pad(image, 2, "edge")
    v = [padded[y : y + h, x : x + w] for y, x in product(range(5), repeat=2)]
    for i in range(13):
        for j in range(i + 1, 25):
            v[i], v[j] = xp.minimum(v[i], v[j]), xp.maximum(v[i], v[j])
    return v[12]


APPLICATIONS = [
    application(harris, harris_inputs, "response", halide=True),
    application(pyramid_blend, pyramid_blend_inputs, "blend", halide=True),
    application(nl_means, nl_means_inputs, "denoised", halide=True),
    application(iir_blur, iir_blur_inputs, "blurred"),
    application(summed_area, summed_area_inputs, "mean"),
    application(median, median_inputs, "filtered", halide=True),
]
