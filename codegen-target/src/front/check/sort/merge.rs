//! A bottom-up merge sort, for one element of a body.
//!
//! Each column has two halves. A pass merges neighbouring runs from one half into the other, and doubles their length.
//! The loops' bounds do not depend on the keys and their bodies have no branch, so neighbouring elements stay in step.

use super::super::Checker;
use super::keys::RowFormat;
use super::rows::{Sorted, Source, count_to, load_row, narrow, narrow_count, repeat, select_row, store_row, widen};
use crate::ir::{Prim, Range, Sink, Value};

/// Two neighbouring runs, as `i32` positions.
struct Runs {
    start: Value,
    middle: Value,
    end: Value,
}

/// The halves that a pass reads and writes.
#[derive(Clone, Copy)]
struct Halves {
    from: Value,
    to: Value,
}

pub fn sort(checker: &mut Checker, source: Source) -> Sorted {
    let format = source.format.clone();
    let count = narrow_count(checker, source.count);
    let [first_half, halves] = [0, 2].map(|constant| checker.index_constant(constant));
    let columns = checker.over(&[halves, source.room], Sink::Map, |checker, _| format.greatest_row(checker));
    let columns = source.fold(checker, &columns, |checker, position, row, columns| {
        store_row(checker, columns, &[first_half, position], &row)
    });

    // There is a pass for each bit of the last position.
    let [one, bits] = [1i32, 32].map(|constant| checker.constant(constant));
    let at_least_one = checker.prim(Prim::Max, &[count, one]);
    let last = checker.prim(Prim::Sub, &[at_least_one, one]);
    let zeros = checker.prim(Prim::Clz, &[last]);
    let passes = checker.prim(Prim::Sub, &[bits, zeros]);
    let end = widen(checker, passes);
    let columns = count_to(checker, end, &columns, |checker, pass, columns| {
        let pass = narrow(checker, pass);
        let next_pass = checker.prim(Prim::Add, &[pass, one]);
        let halves = Halves { from: half_before(checker, pass), to: half_before(checker, next_pass) };
        let length = checker.prim(Prim::Shl, &[one, pass]);
        let last_pair = checker.prim(Prim::Shr, &[last, next_pass]);
        let pairs = checker.prim(Prim::Add, &[last_pair, one]);
        let pairs = widen(checker, pairs);
        count_to(checker, pairs, columns, |checker, pair, columns| {
            let pair = narrow(checker, pair);
            let start = checker.prim(Prim::Shl, &[pair, next_pass]);
            let middle = end_of_run(checker, start, length, count);
            let end = end_of_run(checker, middle, length, count);
            merge(checker, &format, columns, halves, Runs { start, middle, end })
        })
    });
    Sorted { columns, outer: vec![half_before(checker, passes)] }
}

/// The half that holds the rows before a pass.
fn half_before(checker: &mut Checker, pass: Value) -> Value {
    let one = checker.constant(1i32);
    let half = checker.prim(Prim::And, &[pass, one]);
    widen(checker, half)
}

fn end_of_run(checker: &mut Checker, start: Value, length: Value, count: Value) -> Value {
    let end = checker.prim(Prim::Add, &[start, length]);
    checker.prim(Prim::Min, &[end, count])
}

/// Of two equal keys it takes the left one first, which makes the sort stable.
fn merge(checker: &mut Checker, format: &RowFormat, columns: &[Value], halves: Halves, runs: Runs) -> Vec<Value> {
    let Runs { start, middle, end } = runs;
    let one = checker.constant(1i32);
    let last = checker.prim(Prim::Sub, &[end, one]);
    let places = Range { start: widen(checker, start), end: widen(checker, end) };
    let state = repeat(checker, Some(places), &[&[start, middle], columns].concat(), |checker, params| {
        let (place, left, right, columns) = (params[0], params[1], params[2], &params[3..]);
        // A run that is used up still has a row to load: the left one's position is never past `place`.
        let loadable_right = checker.prim(Prim::Min, &[right, last]);
        let [left_row, right_row] = [left, loadable_right].map(|position| {
            let at = widen(checker, position);
            load_row(checker, columns, &[halves.from, at])
        });
        let is_right_less = format.is_less(checker, &right_row, &left_row);
        let has_right = checker.prim(Prim::Lt, &[right, end]);
        let has_no_left = checker.prim(Prim::Le, &[middle, left]);
        let prefers_right = checker.prim(Prim::And, &[has_right, is_right_less]);
        let takes_right = checker.prim(Prim::Or, &[has_no_left, prefers_right]);
        let [after_left, after_right] = [left, right].map(|position| checker.prim(Prim::Add, &[position, one]));
        let positions = select_row(checker, takes_right, &[left, after_right], &[after_left, right]);
        let row = select_row(checker, takes_right, &right_row, &left_row);
        [positions, store_row(checker, columns, &[halves.to, place], &row)].concat()
    });
    state[2..].to_vec()
}
