//! Random numbers, extrema that pass NaN on, and `bf16`.

use cltailor::codegen::{HostArray, HostValue};

use crate::harness::{Subject, scalars};

/// The `philox4x32 10` rows of Random123's `tests/kat_vectors`: the counter, the key and the result.
const KNOWN_ANSWERS: [([u32; 4], [u32; 2], [u32; 4]); 3] = [
    ([0; 4], [0; 2], [0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8]),
    ([u32::MAX; 4], [u32::MAX; 2], [0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd]),
    (
        [0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344],
        [0xa4093822, 0x299f31d0],
        [0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1],
    ),
];

#[test]
fn philox_gives_the_published_answers() {
    let subject = Subject::with_and_without_int64(
        "entry f(c: u32[n, 4], k: u32[n, 2]) -> (words: u32[n, 4], uniform: f32[n]) {
            let r = map i in 0..n { philox((c[i, 0], c[i, 1], c[i, 2], c[i, 3]), (k[i, 0], k[i, 1])) };
            (map i in 0..n { [r[i].0, r[i].1, r[i].2, r[i].3] }, map i in 0..n { ldexp(f32(r[i].0 >> 8), -24) })
        }",
    );
    // Enough rows to fill vectors.
    let rows = KNOWN_ANSWERS.repeat(33);
    let counters = Vec::from_iter(rows.iter().flat_map(|row| row.0));
    let keys = Vec::from_iter(rows.iter().flat_map(|row| row.1));
    let args = [counters, keys]
        .map(|words| HostValue::from(HostArray::with_shape(&[rows.len(), words.len() / rows.len()], &words).unwrap()));
    let results = subject.program.evaluate(None, &args).unwrap();
    assert_eq!(scalars(&results[0]), Vec::from_iter(rows.iter().flat_map(|row| row.2.map(Into::into))));
    assert_eq!(scalars(&results[1])[0].to_float(), f64::from(0x6627e8) / f64::from(1 << 24));
    subject.check(&args);
}

#[test]
fn a_short_is_rotated_by_a_count_from_a_byte() {
    Subject::new(
        "entry f(x: u8[n], y: i16[n]) -> (a: u16[n], b: i16[n], widened: u16[n], twice_widened: u32[n]) {
            map i in 0..n {
                let (word, long, count) = (u32(x[i]), u64(x[i]), u16(x[i]));
                let widened = u16(word << (count & 15) | word >> ((0 - count) & 15));
                let twice_widened = u32(long << (x[i] & 31) | long >> ((0 - x[i]) & 31));
                (rotate(count, count), y[i] >> x[i], widened, twice_widened)
            }
        }",
    )
    .check_sizes(&[("n", 333)]);
}

#[test]
fn minimum_and_maximum_pass_nan_on_in_every_operation() {
    let subject = Subject::new(
        "entry f(x: f32[n]) -> (top: f32, least: f32[n], bins: f32[9]) {(
            reduce(maximum) i in 0..n { x[i] },
            scan(minimum) i in 0..n { x[i] },
            hist(9, maximum) i in 0..n { (i % 7, x[i]) },
        )}",
    );
    let numbers = Vec::from_iter((0..5000).map(|i| (i * 7919 % 4999) as f32));
    for nan_at in [None, Some(0), Some(2345), Some(4999)] {
        let mut x = numbers.clone();
        if let Some(at) = nan_at {
            x[at] = f32::NAN;
        }
        subject.check(&[HostArray::from_slice(&x).into()]);
    }
}

/// The ties between neighbouring `bf16`s at each magnitude below `2^bits`, and the integers on both sides of them.
fn around_ties(bits: u32) -> Vec<i64> {
    let ties = (0..bits - 9).flat_map(|shift| [257, 259, 511].map(|tie: i64| tie << shift));
    ties.flat_map(|tie| [tie - 1, tie, tie + 1]).flat_map(|size| [size, -size]).collect()
}

#[test]
fn bf16_is_rounded_once_from_wide_types() {
    let subject = Subject::new(
        "entry f(x: i64[n]) -> (y: (bf16, bf16, bf16, bf16)[n]) {
            map i in 0..n { (bf16(x[i]), bf16(u64(x[i])), bf16(f64(x[i])), bf16(i * 65537 * 257 + 1)) }
        }",
    );
    subject.check(&[HostArray::from_slice(&around_ties(64)).into()]);
}

#[test]
fn bf16_needs_nothing_of_a_target() {
    let subject = Subject::with_and_without_int64(
        "struct Pair { tag: u8, weight: bf16 }
        entry f(x: i32[n], scale: bf16) -> (y: (bf16, bf16, bf16, f16, f32)[n], pairs: Pair[n]) {(
            map i in 0..n {
                let any = bf16(from_bits(u32(x[i]) | 0x7f000000));
                (bf16(x[i]), bf16(u32(x[i])), any, f16(bf16(x[i])), f32([0.5bf16, 3.0, -inf][i % 3]) * f32(scale))
            },
            map i in 0..n { Pair(1, if i % 2 == 0 { scale } else { bf16(i) }) },
        )}",
    );
    let x = Vec::from_iter(around_ties(32).into_iter().map(|value| value as i32));
    subject.check(&[HostArray::from_slice(&x).into(), cltailor::runtime::bf16::from_f32(1.5).into()]);
}
