//! Sorts outside any body.
//!
//! A key of several words takes one stable sort for each, from the last to the first.
//!
//! For a limit `k`, the `n` rows are cut into chunks, and one pass finds the least key of each. Only the `k` chunks
//! with the least of those can hold one of the first `k` rows, since any other row has one before it in each of them.
//! So the chunks are sorted, and then the rows of those `k`. With chunks of `sqrt(n / k)` rows, either sort has
//! `sqrt(n k)` elements, whatever the keys are. The host knows all these sizes, and never waits.

use super::super::Checker;
use super::keys::RowFormat;
use super::rows::{Source, load_row, narrow, widen};
use crate::ir::{Combiner, Prim, Sink, Value};

/// With fewer rows than this for each that is kept, choosing chunks saves too little.
const LEAST_ROWS_FOR_EACH_KEPT: i64 = 64;
/// Fewer rows than this are sorted in less time than the launches that choose chunks take.
const LEAST_ROWS: i64 = 4096;

/// How the rows are cut. Those after the last whole chunk are always candidates.
struct Chunks {
    length: Value,
    count: Value,
}

pub fn sort(checker: &mut Checker, source: Source, kept: Option<Value>) -> Vec<Value> {
    let (format, count) = (source.format.clone(), source.count);
    let Some(kept) = kept else {
        let columns = source.columns(checker);
        return sort_columns(checker, &format, columns, count);
    };
    // The keys are made into words only where they are read, so that a cheap body fuses and nothing is stored.
    let elements = checker.over(&[count], Sink::Map, |checker, at| source.element(checker, at[0]));
    let chunks = cut(checker, count, kept);
    let chosen = checker.prim(Prim::Min, &[kept, chunks.count]);
    let numbers = least_chunks(checker, &format, &elements, &chunks, chosen);

    let in_chosen = checker.prim(Prim::Mul, &[chosen, chunks.length]);
    let in_chunks = checker.prim(Prim::Mul, &[chunks.count, chunks.length]);
    let skipped = checker.prim(Prim::Sub, &[in_chunks, in_chosen]);
    let count = checker.prim(Prim::Sub, &[count, skipped]);
    let candidates = checker.over(&[count], Sink::Map, |checker, at| {
        let is_in_chunk = checker.prim(Prim::Lt, &[at[0], in_chosen]);
        let in_chunk = |checker: &mut Checker| {
            let [nth, offset] = [Prim::Div, Prim::Rem].map(|prim| checker.prim(prim, &[at[0], chunks.length]));
            let number = checker.load_unchecked(numbers, vec![nth]);
            // The clamp changes nothing, but shows that the position fits 32 bits wherever the count does.
            let (number, zero) = (widen(checker, number), checker.index_constant(0));
            let number = checker.prim(Prim::Max, &[number, zero]);
            let number = checker.prim(Prim::Min, &[number, chunks.count]);
            vec![position_in(checker, &chunks, number, offset)]
        };
        let position =
            checker.choose(is_in_chunk, in_chunk, |checker| vec![checker.prim(Prim::Add, &[at[0], skipped])]);
        row_at(checker, &format, &elements, position[0])
    });
    let sorted = sort_columns(checker, &format, candidates, count);
    checker.over(&[kept], Sink::Map, |checker, at| load_row(checker, &sorted, at))
}

fn row_at(checker: &mut Checker, format: &RowFormat, elements: &[Value], position: Value) -> Vec<Value> {
    let given = load_row(checker, elements, &[position]);
    format.row_of(checker, &given, position)
}

/// Sorts `count` rows, and gives the columns after those of the key.
fn sort_columns(checker: &mut Checker, format: &RowFormat, mut columns: Vec<Value>, count: Value) -> Vec<Value> {
    for word in (0..format.key_words()).rev() {
        let key = columns.remove(word);
        columns.insert(0, key);
        columns = checker.over(&[count], Sink::Sort, |checker, at| load_row(checker, &columns, at));
    }
    columns
}

/// Where chunks would not pay there are none.
fn cut(checker: &mut Checker, rows: Value, kept: Value) -> Chunks {
    let [zero, one, bits, least_ratio, least_rows] =
        [0, 1, i64::BITS.into(), LEAST_ROWS_FOR_EACH_KEPT, LEAST_ROWS].map(|constant| checker.index_constant(constant));
    let divisor = checker.prim(Prim::Max, &[kept, one]);
    let ratio = checker.prim(Prim::Div, &[rows, divisor]);
    let zeros = checker.prim(Prim::Clz, &[ratio]);
    let ratio_bits = checker.prim(Prim::Sub, &[bits, zeros]);
    let root_bits = checker.prim(Prim::Shr, &[ratio_bits, one]);
    let root = checker.prim(Prim::Shl, &[one, root_bits]);
    // This tells the optimizer that no division by the length fails.
    let length = checker.prim(Prim::Max, &[root, one]);
    let whole = checker.prim(Prim::Div, &[rows, length]);
    let conditions = [[least_ratio, ratio], [least_rows, rows]].map(|sides| checker.prim(Prim::Le, &sides));
    let pays = checker.prim(Prim::And, &conditions);
    Chunks { length, count: checker.prim(Prim::Select, &[pays, whole, zero]) }
}

fn position_in(checker: &mut Checker, chunks: &Chunks, number: Value, offset: Value) -> Value {
    let start = checker.prim(Prim::Mul, &[number, chunks.length]);
    checker.prim(Prim::Add, &[start, offset])
}

/// The numbers of the `chosen` chunks with the least keys. They ascend, which keeps rows with equal keys in order.
fn least_chunks(
    checker: &mut Checker,
    format: &RowFormat,
    elements: &[Value],
    chunks: &Chunks,
    chosen: Value,
) -> Value {
    let minima = checker.over(&[chunks.count], Sink::Map, |checker, number| {
        let lesser = lesser_key(checker, format);
        let least = checker.over(&[chunks.length], Sink::Reduce(lesser), |checker, offset| {
            let position = position_in(checker, chunks, number[0], offset[0]);
            row_at(checker, format, elements, position)[..format.key_words()].to_vec()
        });
        [least, vec![narrow(checker, number[0])]].concat()
    });
    let numbers = sort_columns(checker, format, minima, chunks.count);
    checker.over(&[chosen], Sink::Sort, |checker, at| load_row(checker, &numbers, at).repeat(2))[0]
}

/// The operator that gives the lesser of two keys.
fn lesser_key(checker: &mut Checker, format: &RowFormat) -> Combiner {
    let mut neutral = format.greatest_row(checker);
    neutral.truncate(format.key_words());
    let outer = checker.open();
    let params = checker.arrays_of(&neutral.repeat(2), 0);
    let (left, right) = params.split_at(neutral.len());
    let [lesser, _] = format.in_order(checker, left, right);
    Combiner { block: checker.close(outer, params, lesser), neutral, commutative: true }
}
