"""Image pipelines as Numba's loops."""

import numpy as np
from numba import prange

from ...arrays import Array, f32, i64, u32
from ..jit import parallel, serial
from . import BLUE, GREEN, RED


@parallel
def harris(image: Array) -> Array:
    _, h, w = image.shape
    g = RED * image[0] + GREEN * image[1] + BLUE * image[2]
    ix, iy, out = np.empty((h - 2, w - 2), f32), np.empty((h - 2, w - 2), f32), np.empty((h - 4, w - 4), f32)
    for y in prange(h - 2):
        a, b, c = g[y], g[y + 1], g[y + 2]
        for x in range(w - 2):
            ix[y, x] = (a[x + 2] - a[x] + f32(2) * (b[x + 2] - b[x]) + c[x + 2] - c[x]) * f32(1 / 12)
            iy[y, x] = (c[x] - a[x] + f32(2) * (c[x + 1] - a[x + 1]) + c[x + 2] - a[x + 2]) * f32(1 / 12)
    for y in prange(h - 4):
        for x in range(w - 4):
            sxx = syy = sxy = f32(0)
            for v in range(3):
                for u in range(3):
                    p, q = ix[y + v, x + u], iy[y + v, x + u]
                    sxx, syy, sxy = sxx + p * p, syy + q * q, sxy + p * q
            out[y, x] = sxx * syy - sxy * sxy - f32(0.04) * (sxx + syy) * (sxx + syy)
    return out


@parallel
def downsample(a: Array) -> Array:
    h, w = a.shape
    out = np.empty(((h + 1) // 2, (w + 1) // 2), f32)
    for y in prange(len(out)):
        p, q, r, s = a[max(2 * i64(y) - 1, 0)], a[2 * y], a[min(2 * y + 1, h - 1)], a[min(2 * y + 2, h - 1)]
        row = np.empty(w + 3, f32)
        for x in range(w):
            row[x + 1] = f32(0.125) * (p[x] + s[x]) + f32(0.375) * (q[x] + r[x])
        row[0], row[w + 1 :] = row[1], row[w]
        for x in range(out.shape[1]):
            out[y, x] = f32(0.125) * (row[2 * x] + row[2 * x + 3]) + f32(0.375) * (row[2 * x + 1] + row[2 * x + 2])
    return out


@serial
def upsample_row(a: Array, y: int) -> Array:
    h, w = a.shape
    near, far, row, out = (
        a[y // 2],
        a[min(max(y // 2 - 1 + y % 2 * 2, 0), h - 1)],
        np.empty(w + 2, f32),
        np.empty(2 * w, f32),
    )
    for x in range(w):
        row[x + 1] = f32(0.75) * near[x] + f32(0.25) * far[x]
    row[0], row[w + 1] = row[1], row[w]
    for x in range(w):
        out[2 * x], out[2 * x + 1] = (
            f32(0.75) * row[x + 1] + f32(0.25) * row[x],
            f32(0.75) * row[x + 1] + f32(0.25) * row[x + 2],
        )
    return out


@parallel
def blend_level(a: Array, b: Array, mask: Array, a1: Array, b1: Array, coarse: Array) -> Array:
    out = np.empty_like(a)
    for y in prange(len(a)):
        p, q, r = upsample_row(a1, i64(y)), upsample_row(b1, i64(y)), upsample_row(coarse, i64(y))
        for x in range(a.shape[1]):
            out[y, x] = mask[y, x] * (a[y, x] - p[x]) + (f32(1) - mask[y, x]) * (b[y, x] - q[x]) + r[x]
    return out


def pyramid_blend(a: Array, b: Array, mask: Array, levels: int = 5) -> Array:
    if levels == 1:
        return mask * a + (1 - mask) * b
    a1, b1 = downsample(a), downsample(b)
    return blend_level(a, b, mask, a1, b1, pyramid_blend(a1, b1, downsample(mask), levels - 1))


@parallel
def nl_means_strips(p: Array, gain: float) -> Array:
    h, w = p.shape[1] - 12, p.shape[2] - 12
    out = np.empty((3, h, w), f32)
    for strip in prange((h + 31) // 32):
        top, rows = 32 * strip, min(32, h - 32 * strip)
        d, row, weight = np.empty((rows + 6, w + 6), f32), np.empty(w + 6, f32), np.empty(w, f32)
        sums = np.zeros((4, rows, w), f32)
        for v in range(7):
            for u in range(7):
                d[:] = 0
                for y in range(rows + 6):
                    for c in range(3):
                        here, there = p[c, top + y + 3, 3:], p[c, top + y + v, u:]
                        for x in range(w + 6):
                            d[y, x] += (here[x] - there[x]) * (here[x] - there[x])
                for y in range(rows):
                    for x in range(w + 6):
                        row[x] = (
                            d[y, x] + d[y + 1, x] + d[y + 2, x] + d[y + 3, x] + d[y + 4, x] + d[y + 5, x] + d[y + 6, x]
                        )
                    for x in range(w):
                        weight[x] = np.exp(
                            gain
                            * (row[x] + row[x + 1] + row[x + 2] + row[x + 3] + row[x + 4] + row[x + 5] + row[x + 6])
                        )
                        sums[3, y, x] += weight[x]
                    for c in range(3):
                        there = p[c, top + y + v + 3, u + 3 :]
                        for x in range(w):
                            sums[c, y, x] += weight[x] * there[x]
        for c in range(3):
            out[c, top : top + rows] = sums[c] / sums[3]
    return out


def nl_means(image: Array, sigma: float) -> Array:
    return nl_means_strips(np.pad(image, ((0, 0), (6, 6), (6, 6)), "edge"), f32(-1 / (49 * sigma * sigma)))


@serial
def sweep_columns(a: Array, alpha: float) -> None:
    h, w = a.shape
    for step in range(2 * h - 2):
        row, last = (a[step + 1], a[step]) if step < h - 1 else (a[2 * h - 3 - step], a[2 * h - 2 - step])
        for x in range(w):
            row[x] = (f32(1) - alpha) * last[x] + alpha * row[x]


@parallel
def iir_blur(image: Array, alpha: float) -> Array:
    _, h, w = image.shape
    out = np.empty_like(image)
    for job in prange((w + 127) // 128 * 3):
        c, x = job % 3, job // 3 * 128
        strip = image[c, :, x : x + 128].copy()
        sweep_columns(strip, alpha)
        out[c, :, x : x + 128] = strip
    for job in prange((h + 31) // 32 * 3):
        c, y = job % 3, job // 3 * 32
        strip = out[c, y : y + 32].T.copy()
        sweep_columns(strip, alpha)
        out[c, y : y + 32] = strip.T
    return out


@parallel
def summed_area(image: Array, radius: int) -> Array:
    h, w = image.shape
    table: Array = np.zeros((h + 1, w + 1), u32)
    out = np.empty((h, w), f32)
    for y in range(h):
        run = 0
        for x in range(w):
            run += image[y, x]
            table[y + 1, x + 1] = table[y, x + 1] + run
    for y in prange(h):
        top, low = max(i64(y) - radius, 0), min(i64(y) + radius + 1, h)
        band = table[low] - table[top]
        for x in range(w):
            left, right = max(x - radius, 0), min(x + radius + 1, w)
            out[y, x] = f32(u32(band[right] - band[left])) / f32((low - top) * (right - left))
    return out


@parallel
def median_rows(padded: Array) -> Array:
    h, w = padded.shape[0] - 4, padded.shape[1] - 4
    out = np.empty((h, w), np.uint8)
    for y in prange(h):
        v = np.empty((25, w), np.uint8)
        for k in range(25):
            source = padded[y + k // 5, k % 5 :]
            for x in range(w):
                v[k, x] = source[x]
        for i in range(13):
            for j in range(i + 1, 25):
                a, b = v[i], v[j]
                for x in range(w):
                    a[x], b[x] = min(a[x], b[x]), max(a[x], b[x])
        out[y] = v[12]
    return out


def median(image: Array) -> Array:
    return median_rows(np.pad(image, 2, "edge"))
