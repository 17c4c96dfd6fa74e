//! What the builder folds, shares and counts.

use crate::ScalarType::{F32, I32, I64, U32};
use crate::kernel::testing::{assert_lines, kernel};
use crate::kernel::{Builder, Intrinsic};

#[test]
fn equal_polynomials_are_one_value() {
    let b = &Builder::new(I32);
    let [i, j, n] = ["i", "j", "n"].map(|name| b.extent(name));
    assert!((i + 1) * n + j == n * i + j + n);
    assert!((i * 8 + 16) / 8 == i + 2);
    assert_eq!((i + j).lt(j + i + 1).as_bool(), Some(true));
    assert!((i + 3).min(i + 5) == i + 3);
    assert_eq!(i.lt(j).as_bool(), None);
}

#[test]
fn only_indices_are_regrouped() {
    let b = &Builder::new(I32);
    let wrapping = b.scalar("w", I32);
    assert_eq!(wrapping.lt(wrapping + 1).as_bool(), None);
    let float = b.scalar("f", F32);
    assert!(float + 0 != float);
    assert!(wrapping.to(I64).to(I32) == wrapping);
}

#[test]
fn the_stride_between_lanes_is_read_off_an_index() {
    let b = &Builder::new(I32);
    let [i, n] = ["i", "n"].map(|name| b.extent(name));
    let column = (b.iota(4) + i) * n + 7;
    assert!(column.affine() == Some((i * n + 7, n)));
    assert!(column.lane(2) == (i + 2) * n + 7);
    assert!((b.iota(4) * b.iota(4)).affine().is_none());
}

#[test]
fn multiples_follow_from_coefficients_and_assumptions() {
    let b = &Builder::new(I32);
    let [i, j, n] = ["i", "j", "n"].map(|name| b.extent(name));
    assert!(!b.is_multiple(i * n + j * 4, 2));
    b.assume_multiple(n, 4);
    assert!(b.is_multiple(i * n + j * 4, 4) && b.is_multiple(n * 2 + 8, 8));
    assert!(!b.is_multiple(i * n + 2, 4) && !b.is_multiple(n, 8) && !b.is_multiple(n * 3, 3));
    b.assume_multiple(j - 2, 4);
    assert!(b.is_multiple(j - 2, 4) && !b.is_multiple(j, 4));
}

#[test]
fn a_value_is_shared_only_where_it_is_in_scope() {
    let b = &Builder::new(I32);
    let x = b.scalar("x", F32);
    let outer = x * x;
    let (_, inner) = b.fragment(|| {
        assert!(x * x == outer);
        x + x
    });
    assert!(x + x != inner);
    b.routine("f", false, || {
        assert!(x * x != outer);
        Default::default()
    });
}

#[test]
fn only_loads_from_read_only_memory_are_shared() {
    let b = &Builder::new(I32);
    let i = b.extent("i");
    let (x, y) = (b.input("x", F32), b.output("y", F32));
    assert!(x.load(i) == x.load(i));
    assert!(y.load(i) != y.load(i));
}

#[test]
fn barriers_and_collectives_are_counted() {
    let b = &Builder::new(I32);
    let word = b.collective(Intrinsic::FailedDispatch, &[], U32.into());
    assert_eq!(b.synchronizations(), 0);
    b.barrier();
    b.repeat(|| _ = b.collective(Intrinsic::Shuffle, &[word, word], U32.into()));
    b.collective(Intrinsic::Ballot, &[word], U32.into());
    assert_eq!(b.synchronizations(), 3);
}

#[test]
fn distinct_stores_are_put_next_to_their_neighbours() {
    let ir = kernel(1, |b| {
        let [i, j] = ["i", "j"].map(|name| b.extent(name));
        let stores = [(i + 1, 0), (j, 1), (i, 2), (j, 3)].map(|(index, value)| (index, b.constant(value)));
        b.output("y", I32).store_distinct(&stores);
    });
    assert_lines(&ir, &["{", "store y[i] = 2", "store y[i + 1] = 0", "store y[j] = 1", "}"]);
    assert_eq!(ir.body.len(), 3);
}

#[test]
fn values_can_wait_for_their_first_use() {
    let ir = kernel(1, |b| {
        let (x, y) = (b.input("x", F32), b.output("y", F32));
        let (mut fragment, ()) = b.fragment(|| {
            let loaded = [x.load(b.index(0)), x.load(b.index(1)), y.load(b.index(2))];
            for (at, value) in (0..).zip(loaded) {
                y.store(b.index(at), value);
            }
        });
        b.order_by_demand(&mut fragment);
        b.place(&[], fragment);
    });
    let order = ["%: f32 = load y[2]", "%: f32 = load x[0]", "store y[0] = %", "%: f32 = load x[1]", "store y[1] = %"];
    assert_lines(&ir, &order);
}
