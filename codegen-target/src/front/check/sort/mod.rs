//! Sorts.
//!
//! A [`Sink::Sort`] stands outside any body, has no limit, and has one number as its key. Any other sort is spelt in
//! other operations. `keys` turns a key into integer *words* that compare in order, and an element into a *row* of
//! scalars: those words, and then the rest of its value. The rows are then ordered by one of these:
//!
//! | Where | When | How |
//! |---|---|---|
//! | In a body | A short, constant range | A sorting network on scalars, in `network` |
//! | | A small, constant limit | Insertion into so many scalars, in `network` |
//! | | Any other limit | A heap, in `heap` |
//! | | No limit | Merging, in `merge` |
//! | Outside | | One [`Sink::Sort`] for each word, of only the rows that can be within the limit, in `launches` |

mod heap;
mod keys;
mod launches;
mod merge;
mod network;
mod rows;

use self::keys::RowFormat;
use self::rows::{Source, load_row};
use super::Checker;
use super::ranges::Axis;
use super::sizes::{Linear, Variation};
use super::subscripts::Count;
use super::types::Val;
use crate::front::diagnostic::{Result, fail};
use crate::front::syntax::{Expr, Span};
use crate::ir::{Block, Failure, MAX_ELEMENTS, Op, Parallel, Prim, Range, ScalarType, Sink, Value};

/// Inside a body, positions are `i32`s, which every target has, and the sum of two must fit.
const MOST_ELEMENTS_IN_BODY: i64 = 1 << 30;

/// A sort whose body has been checked.
pub struct Sort {
    pub axes: Vec<Axis>,
    /// It gives the members of the key, and then the scalars of the value.
    pub body: Block,
    pub key_members: usize,
    /// The `k` of `sort(k)`.
    pub limit: Option<Value>,
    pub span: Span,
}

/// What a sort gives.
pub struct SortedValues {
    /// A 1-D array for each scalar of the value.
    pub arrays: Vec<Value>,
    /// How much of them is used, if some axis only makes room.
    pub used: Option<Count>,
}

impl Checker<'_, '_> {
    /// The `k` of `sort(k)`.
    pub fn sort_limit(&mut self, written: &Expr) -> Result<Value> {
        let limit = self.index(written, "the limit of a `sort`")?;
        if self.bodies > 0 && !self.demand_uniform(self.variation(limit)) {
            fail!(written.span, "inside a parallel body, the limit of a `sort` must be the same for every element");
        }
        Ok(limit)
    }

    /// The scalars of a key, the most significant first.
    pub fn key_members(&mut self, key: &Val, span: Span) -> Result<Vec<Value>> {
        if key.leaves.is_empty() || key.leaves.iter().any(|&leaf| self.rank(leaf) > 0) {
            fail!(span, "a key is a scalar or a tuple of scalars, but this has type `{}`", self.describe(key));
        }
        let member = |&leaf: &Value| match self.kind(leaf).or_default() {
            ScalarType::Bool => Ok(leaf),
            _ => self.sort_key(leaf.into(), span),
        };
        key.leaves.iter().map(member).collect()
    }

    pub fn sort(&mut self, sort: Sort) -> SortedValues {
        let is_by_number = sort.key_members == 1 && self.kind(sort.body.results[0]).or_default() != ScalarType::Bool;
        if is_by_number && sort.limit.is_none() && self.bodies == 0 { as_sink(self, sort) } else { spell(self, sort) }
    }
}

fn as_sink(checker: &mut Checker, Sort { axes, body, .. }: Sort) -> SortedValues {
    let arrays = checker.arrays_of(&body.results[1..], 1);
    let length = if let [axis] = &axes[..] { axis.size.clone() } else { Linear::atom((arrays[0], 0)) };
    for array in &arrays {
        checker.facts[array.index()].forms[0] = length.clone();
    }
    let ranges = axes.iter().map(|axis| axis.range).collect();
    checker.push(Op::Parallel(Box::new(Parallel::new(ranges, body, Sink::Sort))), arrays.clone());
    SortedValues { arrays, used: None }
}

fn spell(checker: &mut Checker, Sort { axes, body, key_members, limit, span }: Sort) -> SortedValues {
    let ranges: Vec<Range> = axes.iter().map(|axis| axis.range).collect();
    let mut lengths = Vec::from_iter(ranges.iter().map(|range| checker.prim(Prim::Span, &[range.start, range.end])));
    let room = count_elements(checker, &lengths, &axes);
    let kept = count_kept(checker, limit, &room);
    let (mut count, mut used) = (room.value, None);
    if axes.iter().any(|axis| axis.used.is_some()) {
        for (length, axis) in lengths.iter_mut().zip(&axes) {
            *length = axis.used.as_ref().map_or(*length, |used| used.value);
        }
        let product =
            lengths[1..].iter().fold(lengths[0], |product, &length| checker.prim(Prim::Mul, &[product, length]));
        // This changes only a product that has failed the run.
        let within_room = count_kept(checker, Some(product), &room);
        count = within_room.value;
        used = Some(count_kept(checker, limit, &within_room));
    }
    let format = RowFormat::new(checker, &body, key_members, span);
    let source = Source { ranges, lengths, count, room: room.value, body, format };
    let arrays = match checker.bodies {
        0 => launches::sort(checker, source, limit.map(|_| kept.value)),
        _ => sort_in_body(checker, source, limit, kept.value),
    };
    for array in &arrays {
        checker.facts[array.index()].forms[0] = kept.form.clone();
    }
    SortedValues { arrays, used }
}

/// Gives arrays of `kept` values.
fn sort_in_body(checker: &mut Checker, mut source: Source, limit: Option<Value>, kept: Value) -> Vec<Value> {
    let constant = |count: Value| usize::try_from(checker.linear(count).as_constant()?).ok();
    let (count, room, constant_limit) = (constant(source.count), constant(source.room), limit.and_then(constant));
    source.format.share_with_key(checker, &source.body);
    let short = count.filter(|&count| network::is_short(count, source.format.width()));
    // Only merging is stable by itself.
    if short.is_some() || limit.is_some() {
        source.format.break_ties(room);
    }
    let format = source.format.clone();
    let few = constant_limit.filter(|&limit| network::is_few(limit, format.width()));
    let sorted = match (short, few, limit) {
        (Some(count), ..) => network::sort(checker, source, count),
        (_, Some(few), _) => network::least(checker, source, few),
        (.., Some(_)) => heap::least(checker, source, kept),
        _ => merge::sort(checker, source),
    };
    let arrays = checker.over(&[kept], Sink::Map, |checker, at| {
        let row = load_row(checker, &sorted.columns, &[&sorted.outer, at].concat());
        format.value_of(checker, &row)
    });
    // Like all that a loop in a body gives, they cannot be sizes.
    for array in &arrays {
        checker.facts[array.index()].variation |= Variation::ELEMENT;
    }
    arrays
}

/// How many elements the ranges have together. The run fails if that is too many.
fn count_elements(checker: &mut Checker, lengths: &[Value], axes: &[Axis]) -> Count {
    let most = if checker.bodies > 0 { MOST_ELEMENTS_IN_BODY } else { MAX_ELEMENTS as i64 - 1 };
    let product =
        axes.iter().try_fold(1i64, |product, axis| Some(product.saturating_mul(axis.size.as_constant()?.max(0))));
    if let Some(count) = product.filter(|&count| count <= most) {
        return Count { value: checker.index_constant(count), form: count.into() };
    }
    let [one, limit, too_many] = [1, most, most + 1].map(|constant| checker.index_constant(constant));
    let mut value = lengths[0];
    for &length in &lengths[1..] {
        // Each factor is cut down to just what makes the product too large, so that it cannot wrap around.
        let length = checker.prim(Prim::Min, &[length, too_many]);
        let divisor = checker.prim(Prim::Max, &[length, one]);
        let room = checker.prim(Prim::Div, &[limit, divisor]);
        let past_room = checker.prim(Prim::Add, &[room, one]);
        let factor = checker.prim(Prim::Min, &[value, past_room]);
        value = checker.prim(Prim::Mul, &[factor, length]);
    }
    let ok = checker.prim(Prim::Le, &[value, limit]);
    let message = format!("a `sort` here has at most {most} elements");
    checker.push(Op::Check { ok, failure: Failure::Assertion(message.into()) }, Vec::new());
    match axes {
        [axis] => Count { value, form: axis.size.clone() },
        _ => Count { value, form: Linear::atom((value, 0)) },
    }
}

/// How many elements a limit leaves. One that is negative leaves none.
fn count_kept(checker: &mut Checker, limit: Option<Value>, count: &Count) -> Count {
    let Some(limit) = limit else { return count.clone() };
    if let (Some(limit), Some(count)) = (checker.linear(limit).as_constant(), count.form.as_constant()) {
        let kept = limit.min(count).max(0);
        return Count { value: checker.index_constant(kept), form: kept.into() };
    }
    let zero = checker.index_constant(0);
    let least = checker.prim(Prim::Min, &[limit, count.value]);
    let value = checker.prim(Prim::Span, &[zero, least]);
    checker.facts[value.index()].is_size = true;
    Count { value, form: Linear::atom((value, 0)) }
}
