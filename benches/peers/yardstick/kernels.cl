// What a simple back end emits: one work-item for each element of the result, and no bounds checks.
// A kernel takes the inputs, then the results, then the sizes.

#define POSITION int i = get_global_id(0), j = get_global_id(1)

kernel void saxpy(float a, global float *x, global float *y, global float *z) {
    POSITION;
    z[i] = a * x[i] + y[i];
}

kernel void brighten(global uchar *x, global uchar *y) {
    POSITION;
    y[i] = min(x[i] + 40, 255);
}

float cdf(float d) {
    float k = 1 / (1 + 0.2316419f * fabs(d));
    float tail = 0.39894228f * exp(-0.5f * d * d) * k *
        (0.31938153f + k * (-0.356563782f + k * (1.781477937f + k * (-1.821255978f + k * 1.330274429f))));
    return d > 0 ? 1 - tail : tail;
}

kernel void black_scholes(global float *spot, global float *strike, global float *years, global float *call) {
    POSITION;
    float v = 0.3f * sqrt(years[i]), d = (log(spot[i] / strike[i]) + 0.065f * years[i]) / v;
    call[i] = spot[i] * cdf(d) - strike[i] * exp(-0.02f * years[i]) * cdf(d - v);
}

kernel void mandelbrot(long side, global int *depth) {
    POSITION;
    float cr = i * 3.0f / side - 2, ci = j * 3.0f / side - 1.5f, re = 0, im = 0;
    int k = 0;
    for (; k < 256 && re * re + im * im <= 4; k++) {
        float next = re * re - im * im + cr;
        im = 2 * re * im + ci;
        re = next;
    }
    depth[j * side + i] = k;
}

kernel void row_sums(global float *m, global float *sums, int h, int w) {
    POSITION;
    float sum = 0;
    for (int c = 0; c < w; c++) sum += m[i * w + c];
    sums[i] = sum;
}

kernel void col_sums(global float *m, global float *sums, int h, int w) {
    POSITION;
    float sum = 0;
    for (int r = 0; r < h; r++) sum += m[r * w + i];
    sums[i] = sum;
}

kernel void softmax(global float *m, global float *p, int h, int w) {
    POSITION;
    m += i * w;
    p += i * w;
    float top = -INFINITY, sum = 0;
    for (int c = 0; c < w; c++) top = fmax(top, m[c]);
    for (int c = 0; c < w; c++) sum += p[c] = exp(m[c] - top);
    for (int c = 0; c < w; c++) p[c] /= sum;
}

kernel void blur(global float *image, global float *blurred, int h, int w) {
    POSITION;
    float sum = 0;
    for (int y = -2; y < 3; y++)
        for (int x = -2; x < 3; x++) sum += image[clamp(j + y, 0, h - 1) * w + clamp(i + x, 0, w - 1)];
    blurred[j * w + i] = sum / 25;
}

kernel void heat_step(global const float *u, global float *v, int h, int w) {
    POSITION;
    int p = j * w + i;
    v[p] = i == 0 || j == 0 || i == w - 1 || j == h - 1 ? u[p] : 0.25f * (u[p - w] + u[p + w] + u[p - 1] + u[p + 1]);
}

kernel void transpose(global float *m, global float *t, int h, int w) {
    POSITION;
    t[j * h + i] = m[i * w + j];
}

kernel void invert(global int *to, global int *back) {
    POSITION;
    back[to[i]] = i;
}

kernel void nbody(global float *x, global float *y, global float *z,
                  global float *ax, global float *ay, global float *az, int n) {
    POSITION;
    float a = 0, b = 0, c = 0;
    for (int k = 0; k < n; k++) {
        float u = x[k] - x[i], v = y[k] - y[i], w = z[k] - z[i], r = rsqrt(u * u + v * v + w * w + 0.01f);
        r *= r * r;
        a += u * r;
        b += v * r;
        c += w * r;
    }
    ax[i] = a;
    ay[i] = b;
    az[i] = c;
}

kernel void spmv(global int *start, global int *col, global float *val, global float *x, global float *y) {
    POSITION;
    float sum = 0;
    for (int k = start[i]; k < start[i + 1]; k++) sum += val[k] * x[col[k]];
    y[i] = sum;
}

#define ROW(z, y) mix(volume[(z * h + y) * w + x0], volume[(z * h + y) * w + x1], x - x0)

kernel void raycast(global float *volume, long side, global float *image, int d, int h, int w) {
    POSITION;
    float top = -INFINITY;
    for (int t = 0; t < d; t++) {
        float z = clamp(0.9f * t, 0.f, d - 1.f);
        float y = clamp((float)j * h / side + 0.2f * t, 0.f, h - 1.f);
        float x = clamp((float)i * w / side - 0.1f * t, 0.f, w - 1.f);
        int z0 = z, y0 = y, x0 = x, z1 = min(z0 + 1, d - 1), y1 = min(y0 + 1, h - 1), x1 = min(x0 + 1, w - 1);
        top = fmax(top, mix(mix(ROW(z0, y0), ROW(z0, y1), y - y0), mix(ROW(z1, y0), ROW(z1, y1), y - y0), z - z0));
    }
    image[j * side + i] = top;
}

// What an expert writes instead: each group of 256 counts 16,384 bytes in local memory.
kernel void histogram(global const uchar *x, global int *counts, int n) {
    local int part[256];
    int lane = get_local_id(0);
    part[lane] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = get_group_id(0) * 16384 + lane, end = min(n, i - lane + 16384); i < end; i += 256)
        atomic_inc(part + x[i]);
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_add(counts + lane, part[lane]);
}

// Copies at the width that suits a GPU, and a CPU.
kernel void copy4(global float4 *x, global float4 *y) { y[get_global_id(0)] = x[get_global_id(0)]; }
kernel void copy16(global float16 *x, global float16 *y) { y[get_global_id(0)] = x[get_global_id(0)]; }
