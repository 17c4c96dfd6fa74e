//! The least `k` rows of a range, for one element of a body, in `n log k` steps at most and memory for `k`.
//!
//! The least rows so far are kept in a binary heap with the greatest at its root, which at first is full of rows that
//! come after all others. Most rows are only compared with the root's key, which the loop carries as scalars. At the
//! end a heapsort puts the heap in order.

use super::super::Checker;
use super::keys::RowFormat;
use super::rows::{Sorted, Source, count_to, load_row, narrow, narrow_count, repeat, store_row, widen};
use crate::ir::{Op, Prim, Sink, Value};

pub fn least(checker: &mut Checker, source: Source, kept: Value) -> Sorted {
    let format = source.format.clone();
    let words = format.key_words();
    let [root, one] = [0, 1].map(|constant| checker.index_constant(constant));
    // Even a limit of none has a root to compare with.
    let capacity = checker.prim(Prim::Max, &[kept, one]);
    let size = narrow_count(checker, capacity);
    let greatest = format.greatest_row(checker);
    let heap = checker.over(&[capacity], Sink::Map, |_, _| greatest.clone());

    let state = source.fold(checker, &[&greatest[..words], &heap].concat(), |checker, _, row, state| {
        let (root_key, heap) = state.split_at(words);
        let enters = format.is_less(checker, &row, root_key);
        let insert = |checker: &mut Checker| {
            let heap = replace_root(checker, &format, heap, size, &row);
            [load_row(checker, &heap[..words], &[root]), heap].concat()
        };
        checker.choose(enters, insert, |_| state.to_vec())
    });

    let one = checker.constant(1i32);
    let last = checker.prim(Prim::Sub, &[size, one]);
    let turns = widen(checker, last);
    let sorted = count_to(checker, turns, &state[words..], |checker, turn, heap| {
        let turn = narrow(checker, turn);
        let size = checker.prim(Prim::Sub, &[last, turn]);
        let end = widen(checker, size);
        let [greatest, displaced] = [root, end].map(|at| load_row(checker, heap, &[at]));
        let heap = store_row(checker, heap, &[end], &greatest);
        replace_root(checker, &format, &heap, size, &displaced)
    });
    sorted.into()
}

/// Drops the root of a heap of `size` rows, and moves greater children up until there is a place for `row`.
fn replace_root(checker: &mut Checker, format: &RowFormat, heap: &[Value], size: Value, row: &[Value]) -> Vec<Value> {
    let [root, one] = [0i32, 1].map(|constant| checker.constant(constant));
    let last = checker.prim(Prim::Sub, &[size, one]);
    let state = repeat(checker, None, &[&[root], heap].concat(), |checker, state| {
        let (hole, heap) = (state[0], &state[1..]);
        let exit = |checker: &mut Checker, when| checker.push(Op::Exit { when, state: state.to_vec() }, Vec::new());
        let twice = checker.prim(Prim::Add, &[hole, hole]);
        let left = checker.prim(Prim::Add, &[twice, one]);
        let is_leaf = checker.prim(Prim::Lt, &[last, left]);
        exit(checker, is_leaf);

        let after_left = checker.prim(Prim::Add, &[left, one]);
        let right = checker.prim(Prim::Min, &[after_left, last]);
        let [left_key, right_key] = [left, right].map(|child| {
            let at = widen(checker, child);
            load_row(checker, &heap[..format.key_words()], &[at])
        });
        let is_right_greater = format.is_less(checker, &left_key, &right_key);
        let [_, child_key] = format.in_order(checker, &left_key, &right_key);
        let is_child_greater = format.is_less(checker, row, &child_key);
        let has_place = checker.prim(Prim::Not, &[is_child_greater]);
        exit(checker, has_place);

        let child = checker.prim(Prim::Select, &[is_right_greater, right, left]);
        let [from, to] = [child, hole].map(|position| widen(checker, position));
        let child_row = [child_key, load_row(checker, &heap[format.key_words()..], &[from])].concat();
        [vec![child], store_row(checker, heap, &[to], &child_row)].concat()
    });
    let hole = widen(checker, state[0]);
    store_row(checker, &state[1..], &[hole], row)
}
