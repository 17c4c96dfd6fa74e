//! Views on a device: their results, their launches and their failures.

use cltailor::codegen::HostArray;

use crate::harness::Subject;

const SUM: &str = "fn sum(a: i32[n]) -> i32 { reduce(+) i in 0..n { a[i] } }";

#[test]
fn a_chain_of_views_is_one_launch() {
    let subject = Subject::new(
        "entry e(a: i32[h + 2, w], b: i32[w, h]) -> (r: i32[h, 2 * w]) {
            let joined = concat(1, reverse(a[1..h + 1], 0), transpose(b));
            let rows = broadcast(reshape(b, h, w)[.., ..min(w, 1)], h, 2 * w);
            map y in 0..h, x in 0..2 * w { joined[y, x] * joined[y][.. by -1][x] - rows[y, x] }
        }",
    );
    for (h, w) in [(37, 70), (0, 3), (2, 0)] {
        let launches = subject.check_sizes(&[("h", h), ("w", w)]);
        assert!(launches.len() <= subject.entries.len(), "{launches:?}");
    }
}

#[test]
fn a_reshaped_result_is_not_copied() {
    let subject = Subject::new(
        "entry e(a: i32[n]) -> (pairs: i32[n / 2, 2], same: i32[1, n]) {
            (reshape(map i in 0..n { 3 * a[i] }, -1, 2), reshape(a, 1, n))
        }",
    );
    assert_eq!(subject.check_sizes(&[("n", 100)]).len(), subject.entries.len());
    assert!(subject.check_fault(&[HostArray::from_slice(&[1, 2, 3]).into()]).contains("is given"));
}

#[test]
fn a_helper_reduces_ragged_rows_and_a_bad_row_fails_once() {
    let subject = Subject::new(&format!(
        "{SUM} entry e(values: i32[n], starts: u16[rows + 1], rows: i64) -> (sums: i32[rows]) {{
            map r in 0..rows {{ sum(values[starts[r]..starts[r + 1]]) }}
        }}"
    ));
    let values: Vec<i32> = (0..500).collect();
    let args = |last: u16| {
        [HostArray::from_slice(&values).into(), HostArray::from_slice(&[0, 3, 3, 1, 200, last]).into(), 5i64.into()]
    };
    subject.check(&args(500));
    assert!(subject.check_fault(&args(60_000)).contains("index 59999 is out of bounds for axis 0 of `values`"));
}

#[test]
fn chains_of_views_and_rows_need_no_64_bit_integers() {
    let subject = Subject::with_and_without_int64(
        "entry e(a: i32[h, w], keys: u8[h]) -> (r: i32[5, w]) {
            let t = reshape(transpose(reverse(a[.., w - 1..-1 by -1])), h, w);
            hist(5, max) i in 1..h + 1 {
                let y = i - 1;
                let flip = if w > 0 { u8(t[min(i64(u16(t[y, 0])), h - 1), 0]) } else { 0 };
                (flip ^ keys[y], map x in 0..w { t[y, x / 4] + t[min(i64(u16(a[y, x])), h - 1), x] })
            }
        }",
    );
    subject.check_sizes(&[("h", 23), ("w", 9)]);
}
