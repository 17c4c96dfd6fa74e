//! The sizes at which each program is timed.

pub struct Case {
    pub name: &'static str,
    /// In the order of the entry's size names.
    pub sizes: Vec<usize>,
    /// How many of the result's axes the plain kernel has a work-item for, if not all.
    pub axes: Option<usize>,
}

/// Inputs of about `n` elements, or fewer where each takes much work.
pub fn cases(n: usize) -> Vec<Case> {
    let (side, edge) = (n.isqrt(), (n as f64).cbrt() as usize);
    let case = |name, sizes: &[usize]| Case { name, sizes: sizes.into(), axes: None };
    let by_rows = |name, sizes: &[usize]| Case { axes: Some(1), ..case(name, sizes) };
    vec![
        case("grey", &[side, side]),
        case("sobel", &[side + 1, side + 3]),
        case("life", &[side, side]),
        case("laplace", &[edge / 2 + 2, edge + 2, edge + 2]),
        case("fir", &[n / 4, 31]),
        case("convolve", &[side / 2 + 6, side / 2 + 6, 7]),
        case("row_norms", &[n / 1000, 500]),
        case("min_plus", &[side / 6, side / 6 + 1, side / 6 + 2]),
        case("distances", &[side / 4, 100, side / 4]),
        case("product_loop", &[side / 8, side / 8, side / 8]),
        case("batched", &[n / 1024, 16]),
        case("nearest", &[n / 128, 16, 32]),
        by_rows("layer_norm", &[n / 768, 768]),
        case("matrix_vector", &[side, side + 1]),
        case("row_peaks", &[4 * n / 1001, 1001]),
        case("column_peaks", &[n / 12, 12]),
        case("middle_sums", &[edge, edge, edge]),
        case("row_hashes", &[side, side]),
        case("count_above", &[2 * n]),
        case("variation", &[side, side]),
        case("collatz", &[n / 64]),
        case("search", &[n / 16, 4096]),
        case("look_up", &[n]),
        case("mix_bits", &[n / 2]),
        case("waves", &[n / 8]),
        case("gaussian", &[n / 4]),
        case("flip_bytes", &[2 * side, side]),
        case("planes", &[side / 2, side / 2, 3]),
        case("pool", &[side, side]),
        case("turn", &[side, side]),
        case("median", &[side / 2, side / 2]),
        case("add_bias", &[n, 100]),
        case("outer", &[side + 1, side + 1]),
        by_rows("unit_vectors", &[n / 3]),
        case("layer", &[16, side / 32 + 2, side / 32 + 2, 32]),
        case("colour_blur", &[side / 2, side / 2, 3]),
        case("enlarge", &[side / 2, side / 2]),
        case("reverse", &[n / 2]),
        case("widen", &[n]),
        case("centre_columns", &[64, n / 1024]),
        case("column_loop", &[side, side]),
        case("row_argmin", &[n / 100, 100]),
        case("triangle", &[side]),
        case("hamming", &[side, 4, side]),
        case("covariance", &[n / 256, 32]),
        case("embed", &[n / 64, 20_000, 64]),
        case("flat_stencil", &[n, side]),
        case("horner", &[n / 8, 20]),
        case("branches", &[n / 2]),
        by_rows("smooth", &[side, side]),
    ]
}
