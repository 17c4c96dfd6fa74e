// What a simple back end emits: one work-item for each element of the first result, and no bounds checks.
// A kernel takes the entry's parameters, its results, and then its sizes.

#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define G global
#define X ((int)get_global_id(0))
#define Y ((int)get_global_id(1))
#define Z ((int)get_global_id(2))
#define FOR(i, n) for (int i = 0; i < (n); i++)
#define PIXEL(y, x) (int)image[clamp(y, 0, h - 1) * w + clamp(x, 0, w - 1)]

// A scalar result starts at zero. Each group of 256 folds a slice in a tree, and adds its part atomically.
#define FOLD(count, value, combine, atomic) \
    local int part[256]; \
    int own = 0, lane = get_local_id(0), slice = (count) / get_num_groups(0) + 1; \
    for (int i = get_group_id(0) * slice + lane, end = min(count, i - lane + slice); i < end; i += 256) \
        own = combine(own, value); \
    part[lane] = own; \
    for (int step = 128; step > 0; step /= 2) { \
        barrier(CLK_LOCAL_MEM_FENCE); \
        if (lane < step) part[lane] = combine(part[lane], part[lane + step]); \
    } \
    if (lane == 0) atomic((G int*)out, part[0]);

kernel void grey(G uchar* rgb, G uchar* out, int h, int w) {
    int i = Y * w + X;
    out[i] = (77 * rgb[3 * i] + 150 * rgb[3 * i + 1] + 29 * rgb[3 * i + 2]) >> 8;
}

kernel void sobel(G uchar* image, G uchar* out, int h, int w) {
    int gx = 0, gy = 0;
    for (int d = -1; d < 2; d++) {
        gx += (d ? 1 : 2) * (PIXEL(Y + d, X + 1) - PIXEL(Y + d, X - 1));
        gy += (d ? 1 : 2) * (PIXEL(Y + 1, X + d) - PIXEL(Y - 1, X + d));
    }
    out[Y * w + X] = min(abs(gx) + abs(gy), 255u);
}

kernel void life(G uchar* cells, G uchar* out, int h, int w) {
    int around = 0;
    FOR(dy, 3) FOR(dx, 3) around += cells[(Y + dy - 1 + h) % h * w + (X + dx - 1 + w) % w] & 1;
    out[Y * w + X] = around == 3 || (around == 4 && (cells[Y * w + X] & 1));
}

kernel void laplace(G double* u, G double* out, int d, int h, int w) {
    int i = ((Z + 1) * h + Y + 1) * w + X + 1;
    out[(Z * (h - 2) + Y) * (w - 2) + X] = u[i - h * w] + u[i + h * w] + u[i - w] + u[i + w] + u[i - 1] + u[i + 1] - 6 * u[i];
}

kernel void fir(G float* x, G float* taps, G float* out, int n, int m) {
    float sum = 0;
    FOR(k, m) if (X - k >= 0) sum += taps[k] * x[X - k];
    out[X] = sum;
}

kernel void convolve(G float* image, G float* weights, G float* out, int h, int w, int m) {
    float sum = 0;
    FOR(i, m) FOR(j, m) sum += image[(Y + i) * w + X + j] * weights[i * m + j];
    out[Y * (w - m + 1) + X] = sum;
}

kernel void row_norms(G double* m, G double* out, int h, int w) {
    double sum = 0;
    FOR(c, w) sum += m[X * w + c] * m[X * w + c];
    out[X] = sqrt(sum);
}

kernel void min_plus(G int* a, G int* b, G int* out, int h, int m, int w) {
    int best = INT_MAX;
    FOR(k, m) best = min(best, a[Y * m + k] + b[k * w + X]);
    out[Y * w + X] = best;
}

kernel void distances(G float* a, G float* b, G float* out, int h, int m, int w) {
    float sum = 0;
    FOR(k, m) sum += (a[Y * m + k] - b[X * m + k]) * (a[Y * m + k] - b[X * m + k]);
    out[Y * w + X] = sqrt(sum);
}

kernel void product_loop(G double* a, G double* b, G double* out, int h, int m, int w) {
    double sum = 0;
    FOR(k, m) sum += a[Y * m + k] * b[k * w + X];
    out[Y * w + X] = sum;
}

kernel void batched(G float* a, G float* b, G float* out, int n, int m) {
    float sum = 0;
    FOR(k, m) sum += a[(Z * m + Y) * m + k] * b[(Z * m + k) * m + X];
    out[(Z * m + Y) * m + X] = sum;
}

kernel void nearest(G float* points, G float* centres, G int* out, int n, int d, int m) {
    float best = INFINITY;
    int which = 0;
    FOR(c, m) {
        float distance = 0;
        FOR(k, d) distance += (points[X * d + k] - centres[c * d + k]) * (points[X * d + k] - centres[c * d + k]);
        if (distance < best) best = distance, which = c;
    }
    out[X] = which;
}

kernel void layer_norm(G float* x, G float* gain, G float* out, int h, int w) {
    float mean = 0, variance = 0;
    FOR(c, w) mean += x[X * w + c];
    mean /= w;
    FOR(c, w) variance += (x[X * w + c] - mean) * (x[X * w + c] - mean);
    FOR(c, w) out[X * w + c] = (x[X * w + c] - mean) * rsqrt(variance / w + 0.001f) * gain[c];
}

kernel void matrix_vector(G float* m, G float* x, G float* out, int h, int w) {
    float sum = 0;
    FOR(c, w) sum += m[X * w + c] * x[c];
    out[X] = sum;
}

kernel void row_peaks(G uchar* m, G uchar* out, int h, int w) {
    uchar peak = 0;
    FOR(c, w) peak = max(peak, m[X * w + c]);
    out[X] = peak;
}

kernel void column_peaks(G short* m, G short* out, int h, int w) {
    short peak = SHRT_MIN;
    FOR(r, h) peak = max(peak, m[r * w + X]);
    out[X] = peak;
}

kernel void middle_sums(G int* v, G int* out, int d, int h, int w) {
    int sum = 0;
    FOR(y, h) sum += v[(Y * h + y) * w + X];
    out[Y * w + X] = sum;
}

kernel void row_hashes(G uint* m, G uint* out, int h, int w) {
    uint hash = 0;
    FOR(c, w) hash = hash * (m[X * w + c] | 1) + m[X * w + c];
    out[X] = hash;
}

#define ADD(a, b) ((a) + (b))
kernel void count_above(G short* x, G long* out, int n) { FOLD(n, x[i] > 3, ADD, atomic_add) }

// Floats that are not negative are ordered like their bits.
float change(G float* at, int w) { return fabs(at[w] - at[0]) + fabs(at[1] - at[0]); }
kernel void variation(G float* m, G float* out, int h, int w) {
    FOLD((h - 1) * (w - 1), as_int(change(m + i + i / (w - 1), w)), max, atomic_max)
}

kernel void collatz(G uint* x, G int* out, int n) {
    int steps = 0;
    for (uint v = (x[X] + X) % 10000 + 1; v != 1; v = v % 2 == 0 ? v / 2 : 3 * v + 1) steps++;
    out[X] = steps;
}

kernel void search(G uint* keys, G uint* table, G int* out, int n, int m) {
    int low = 0, high = m;
    while (low < high) {
        int middle = (low + high) / 2;
        if (table[middle] < keys[X]) low = middle + 1; else high = middle;
    }
    out[X] = low;
}

kernel void look_up(G uchar* x, G float* table, G float* out, int n) { out[X] = table[x[X]]; }

kernel void mix_bits(G ulong* x, G ulong* out, int n) {
    ulong a = (x[X] ^ (x[X] >> 30)) * 0xbf58476d1ce4e5b9, b = (a ^ (a >> 27)) * 0x94d049bb133111eb;
    out[X] = b ^ (b >> 31);
}

kernel void waves(G float* x, G float* out, int n) {
    out[X] = sin(x[X]) * cos(0.5f * x[X]) + tanh(x[X]) + pow(fabs(x[X]) + 1, 0.7f);
}

kernel void gaussian(G double* x, G double* out, int n) { out[X] = exp(-0.5 * x[X] * x[X]) + log(fabs(x[X]) + 1); }

kernel void flip_bytes(G uchar* m, G uchar* out, int h, int w) { out[Y * h + X] = m[X * w + Y]; }

kernel void planes(G float* v, G float* out, int h, int w, int d) { out[(Z * h + Y) * w + X] = v[(Y * w + X) * d + Z]; }

kernel void pool(G float* m, G float* out, int h, int w) {
    G float* at = m + 2 * Y * w + 2 * X;
    out[Y * (w / 2) + X] = fmax(fmax(at[0], at[1]), fmax(at[w], at[w + 1]));
}

kernel void turn(G float* m, G float* out, int h, int w) {
    int u = floor(0.75f * X - 0.5f * Y), v = floor(0.5f * X + 0.75f * Y);
    out[Y * w + X] = m[clamp(v, 0, h - 1) * w + clamp(u, 0, w - 1)];
}

kernel void median(G uchar* image, G uchar* out, int h, int w) {
    int v[9];
    FOR(k, 9) v[k] = PIXEL(Y + k / 3 - 1, X + k % 3 - 1);
    FOR(i, 5) for (int j = i + 1; j < 9; j++) {
        int low = min(v[i], v[j]), high = max(v[i], v[j]);
        v[i] = low, v[j] = high;
    }
    out[Y * w + X] = v[4];
}

kernel void add_bias(G float* flat, G float* bias, G float* out, int n, int m) { out[X] = fmax(flat[X] + bias[X % m], 0); }

kernel void outer(G float* a, G float* b, G float* out, int h, int w) { out[Y * w + X] = a[Y] * b[X]; }

kernel void unit_vectors(G float* v, G float* out, int n) {
    float3 own = vload3(X, v);
    vstore3(own * rsqrt(dot(own, own) + 1), X, out);
}

kernel void layer(G float* x, G float* weights, G float* out, int c, int h, int w, int o) {
    float sum = 0;
    FOR(k, c) FOR(i, 3) FOR(j, 3) sum += x[(k * h + Y + i) * w + X + j] * weights[((Z * c + k) * 3 + i) * 3 + j];
    out[(Z * (h - 2) + Y) * (w - 2) + X] = fmax(sum, 0);
}

kernel void colour_blur(G uchar* rgb, G uchar* out, int h, int w, int c) {
    uint sum = 0;
    FOR(dx, 5) sum += rgb[(Z * w + clamp(Y + dx - 2, 0, w - 1)) * c + X];
    out[(Z * w + Y) * c + X] = sum / 5;
}

kernel void enlarge(G ushort* m, G ushort* out, int h, int w) { out[Y * 2 * w + X] = m[Y / 2 * w + X / 2]; }

kernel void reverse(G long* x, G long* out, int n) { out[X] = x[n - 1 - X]; }

kernel void widen(G half* x, G half* out, int n) { vstore_half(vload_half(X, x) * 0.5f + 1, X, out); }

kernel void centre_columns(G float* m, G float* out, int h, int w) {
    float top = -INFINITY;
    FOR(k, h) top = fmax(top, m[k * w + X]);
    out[Y * w + X] = m[Y * w + X] - top;
}

kernel void column_loop(G float* m, G float* out, int h, int w) {
    float sum = 0;
    FOR(r, h) sum = 0.5f * sum + m[r * w + X];
    out[X] = sum;
}

kernel void row_argmin(G int* m, G long* out, int h, int w) {
    int least = INT_MAX, place = -1;
    FOR(c, w) if (m[X * w + c] < least) least = m[X * w + c], place = c;
    out[X] = place;
}

kernel void triangle(G float* m, G float* x, G float* out, int n) {
    float sum = 0;
    FOR(c, X + 1) sum += m[X * n + c] * x[c];
    out[X] = sum;
}

kernel void hamming(G ulong* a, G ulong* b, G ulong* out, int h, int m, int w) {
    ulong least = ULONG_MAX;
    FOR(j, w) {
        ulong bits = 0;
        FOR(k, m) bits += popcount(a[X * m + k] ^ b[j * m + k]);
        least = min(least, bits);
    }
    out[X] = least;
}

kernel void covariance(G float* x, G float* out, int n, int m) {
    float sum = 0;
    FOR(s, n) sum += x[s * m + Y] * x[s * m + X];
    out[Y * m + X] = sum;
}

kernel void embed(G ushort* rows, G float* values, G float* out, int n, int m, int d) { out[Y * d + X] = values[rows[Y] * d + X]; }

kernel void flat_stencil(G float* u, G uchar* row, G float* out, int n, int w) {
    int i = X, x = i % w;
    out[i] = x > 0 && x < w - 1 && i >= w && i + w < n ? u[i - 1] + u[i + 1] + u[i - w] + u[i + w] : 0;
}

kernel void horner(G double* x, G double* terms, G double* out, int n, int m) {
    double sum = 0;
    FOR(k, m) sum = sum * 0.125 * x[X] + terms[k];
    out[X] = sum;
}

kernel void branches(G float* x, G float* y, G float* out, int n) {
    out[X] = x[X] > 1 ? sqrt(x[X]) * y[X] : x[X] < -1 ? exp(y[X]) : x[X];
}

kernel void smooth(G float* x, G float* out, int h, int w) {
    float state = 0;
    FOR(c, w) out[X * w + c] = state = 0.5f * state + x[X * w + c];
}
