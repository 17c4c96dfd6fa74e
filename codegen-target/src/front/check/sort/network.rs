//! Sorting on scalars, by exchanges at places that do not depend on the keys.
//!
//! With no branch and no memory, such code vectorizes across elements, and the removal of dead code leaves only the
//! exchanges that lead to the values that are read. The network is Batcher's merge exchange, which takes any number of
//! rows (Knuth, The Art of Computer Programming, volume 3, algorithm 5.2.2M).

use super::super::Checker;
use super::keys::RowFormat;
use super::rows::{Sorted, Source, load_row};
use crate::ir::Value;

/// The optimizer keeps no longer array as scalars.
const MOST_ROWS: usize = 64;
/// The most scalars in all the rows of a network. The driver's time grows faster than they do.
const MOST_NETWORK_SCALARS: usize = 100;
/// Insertion takes an exchange for each row that is kept, where a heap takes one for each level.
const MOST_INSERTED_ROWS: usize = 16;
/// The most scalars that a loop carries for insertion, which should stay in registers.
const MOST_CARRIED_SCALARS: usize = 64;

/// Whether a network sorts so many rows of this width.
pub fn is_short(count: usize, width: usize) -> bool {
    (1..=MOST_ROWS).contains(&count) && count * width <= MOST_NETWORK_SCALARS
}

/// Whether the rows within a limit are best kept as scalars.
pub fn is_few(limit: usize, width: usize) -> bool {
    (1..=MOST_INSERTED_ROWS).contains(&limit) && limit * width <= MOST_CARRIED_SCALARS
}

/// Sorts all the `count` rows.
pub fn sort(checker: &mut Checker, source: Source, count: usize) -> Sorted {
    let format = source.format.clone();
    let columns = source.columns(checker);
    let mut rows = Vec::new();
    for position in 0..count {
        let at = checker.index_constant(position as i64);
        rows.push(load_row(checker, &columns, &[at]));
    }
    for pair in merge_exchange(count) {
        exchange(checker, &format, &mut rows, pair);
    }
    as_columns(checker, &rows)
}

/// Keeps the least `few` rows in order. A row that is less than the last takes its place and moves forward.
pub fn least(checker: &mut Checker, source: Source, few: usize) -> Sorted {
    let format = source.format.clone();
    let as_rows = |scalars: &[Value]| Vec::from_iter(scalars.chunks(format.width()).map(<[Value]>::to_vec));
    let init = format.greatest_row(checker).repeat(few);
    let kept = source.fold(checker, &init, |checker, _, row, kept| {
        let mut rows = as_rows(kept);
        let enters = format.is_less(checker, &row, &rows[few - 1]);
        let insert = |checker: &mut Checker| {
            rows[few - 1] = row;
            for place in (1..few).rev() {
                exchange(checker, &format, &mut rows, [place - 1, place]);
            }
            rows.concat()
        };
        checker.choose(enters, insert, |_| kept.to_vec())
    });
    as_columns(checker, &as_rows(&kept))
}

fn exchange(checker: &mut Checker, format: &RowFormat, rows: &mut [Vec<Value>], [low, high]: [usize; 2]) {
    [rows[low], rows[high]] = format.in_order(checker, &rows[low], &rows[high]);
}

fn as_columns(checker: &mut Checker, rows: &[Vec<Value>]) -> Sorted {
    let column = |column: usize| checker.literal(vec![rows.len()], rows.iter().map(|row| row[column]).collect());
    Vec::from_iter((0..rows[0].len()).map(column)).into()
}

/// The pairs of places that sort `count` rows, when each is put in order in turn.
fn merge_exchange(count: usize) -> Vec<[usize; 2]> {
    let mut pairs = Vec::new();
    let halvings = |from: usize| std::iter::successors(Some(from), |size| Some(size / 2)).take_while(|&size| size > 0);
    let top = count.next_power_of_two() / 2;
    // After the round of a stride, any two rows that are so far apart are in order.
    for stride in halvings(top) {
        let mut compare = |distance: usize, bit: usize| {
            pairs.extend((0..count - distance).filter(|low| low & stride == bit).map(|low| [low, low + distance]));
        };
        compare(stride, 0);
        for span in halvings(top).take_while(|&span| span > stride) {
            compare(span - stride, stride);
        }
    }
    pairs
}
