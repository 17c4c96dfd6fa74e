//! Splits a range by a divisor that its index is divided by, so that the quotient and the remainder are indices.
//!
//! Flat code finds its row and column by dividing, and interleaved channels are told apart by a remainder. With ranges of
//! their own, those indices are affine: loads are contiguous, edges are peeled, and a short remainder is unrolled.
//!
//! ```text
//! map k in 0..n { a[k / w, max(k % w - 1, 0)] }
//!
//! becomes    if 64 <= w && n % w == 0 { reshape(map y in 0..n / w, x in 0..w { a[y, max(x - 1, 0)] }, n) }
//!            else { the map as it was }
//! ```
//!
//! The host decides for each call, so nothing need be proved, and only the side that runs is built. The split operation
//! is named after the original, as in `map1-split`.

use rustc_hash::{FxHashMap, FxHashSet};

use super::edit::{Constants, Writer, edit_body, refresh};
use crate::ir::{Block, Function, Note, Op, Parallel, Prim, Range, Renaming, Sink, Stmt, Type, Value, rename};

/// Schedules unroll a last axis of up to this length.
const MAX_UNROLLED_DIVISOR: i64 = 4;
/// A shorter row has too few whole vectors.
const LEAST_ROW: i64 = 64;
/// The largest shift and mask that stand for a division by an `i64`.
const LARGEST_SHIFT: i64 = 62;
const LARGEST_MASK: i64 = (1 << LARGEST_SHIFT) - 1;
/// Vectors are permuted in lanes of this size.
const PERMUTED_BYTES: usize = 4;
/// Fewer elements than this take less time than a launch, however they are indexed.
const LEAST_ELEMENTS: u64 = 1024;
/// Enough for channels, columns and rows.
const MAX_SPLITS: usize = 3;
/// A divisor is taken apart into factors to this depth.
const MAX_FACTOR_DEPTH: u32 = 4;
/// So many divisors are compared with each other, which keeps the time linear.
const MAX_COMPARED_DIVISORS: usize = 16;

pub(super) fn split_ranges(function: &mut Function, notes: &mut Vec<Note>) -> bool {
    let notes_before = notes.len();
    let mut splitter = Splitter {
        constants: Constants::of(function),
        at_hand: function.body.params.iter().copied().collect(),
        factors: FxHashMap::default(),
        notes,
    };
    edit_body(function, |function, body| splitter.block(function, body, false));
    notes.len() > notes_before
}

#[derive(Clone, Copy, PartialEq)]
enum Divisor {
    Constant(i64),
    Scalar(Value),
}

impl Divisor {
    fn write(self, writer: &mut Writer) -> Value {
        match self {
            Self::Constant(constant) => writer.constant(constant),
            Self::Scalar(value) => value,
        }
    }

    fn is_unrolled(self) -> bool {
        matches!(self, Self::Constant(2..=MAX_UNROLLED_DIVISOR))
    }
}

/// A quotient or a remainder of an index.
#[derive(Clone, Copy)]
struct Division {
    result: Value,
    is_quotient: bool,
    divisor: Divisor,
}

impl Division {
    /// Whether a split by its divisor is likely to be faster. A short quotient alone repeats elements, which a
    /// permutation does as well, unless they are narrow.
    fn may_pay(self, loads_narrow: bool) -> bool {
        match self.divisor {
            Divisor::Constant(LEAST_ROW..) | Divisor::Scalar(_) => true,
            short => short.is_unrolled() && (!self.is_quotient || loads_narrow),
        }
    }
}

/// What the host must do for one operation to be split.
#[derive(Default)]
struct Preparation {
    /// Arithmetic that cannot fail, whatever the conditions.
    stmts: Vec<Stmt>,
    conditions: Vec<Value>,
    /// What each quotient of two divisors is known to be, in place of a constant of the function.
    ratios: FxHashMap<Value, Divisor>,
}

struct Splitter<'a> {
    constants: Constants,
    /// The scalars that follow from the entry's arguments and from sizes, so that the host has them with no wait.
    at_hand: FxHashSet<Value>,
    /// The operands of each product, count and maximum among those.
    factors: FxHashMap<Value, [Value; 2]>,
    notes: &'a mut Vec<Note>,
}

impl Splitter<'_> {
    fn block(&mut self, function: &mut Function, block: &mut Block, is_in_loop: bool) {
        for mut stmt in std::mem::take(&mut block.stmts) {
            match &mut stmt.op {
                Op::Const(_) | Op::Dim { .. } => self.at_hand.extend(&stmt.results),
                Op::Prim(prim, args) if args.iter().all(|arg| self.at_hand.contains(arg)) => {
                    self.at_hand.extend(&stmt.results);
                    if matches!(prim, Prim::Mul | Prim::Span | Prim::Max) {
                        self.factors.insert(stmt.results[0], [args[0], args[1]]);
                    }
                }
                // The host waits for a scalar that a branch gives, which in a loop would cost more than is gained.
                Op::Parallel(parallel)
                    if parallel.sink == Sink::Map || (matches!(parallel.sink, Sink::Reduce(_)) && !is_in_loop) =>
                {
                    stmt = self.version(function, stmt, &mut block.stmts);
                }
                Op::Parallel(_) => {}
                op => {
                    let is_inside_loop = is_in_loop || op.repeats();
                    op.blocks_mut().for_each(|inner| self.block(function, inner, is_inside_loop));
                }
            }
            block.stmts.push(stmt);
        }
    }

    /// The operation, or a branch between it and a split copy. The condition is appended to `before`.
    fn version(&mut self, function: &mut Function, mut stmt: Stmt, before: &mut Vec<Stmt>) -> Stmt {
        let original = stmt.op.as_parallel().expect("only operations are split");
        let mut preparation = Preparation::default();
        let gives_arrays = original.body.results.iter().any(|&value| function.type_of(value).is_array());
        let Some(mut axis) = original.ranges.len().checked_sub(1) else { return stmt };
        let is_tiny = self.constants.count(&original.ranges).is_some_and(|elements| elements < LEAST_ELEMENTS);
        if gives_arrays || is_tiny || self.choose(function, original, axis, &preparation).is_none() {
            return stmt;
        }
        let written = original.ranges.clone();
        let mut renaming = Renaming::default();
        let mut copy = refresh(stmt.clone(), function, &mut renaming);
        for (&old, &new) in &renaming {
            function.name_after(new, old);
        }
        copy.label = stmt.label.derived("split");
        let Op::Parallel(parallel) = &mut copy.op else { unreachable!("it is a copy of an operation") };
        for _ in 0..MAX_SPLITS {
            let Some(divisor) = self.choose(function, parallel, axis, &preparation) else { break };
            self.split(function, &stmt, parallel, axis, divisor, &mut preparation);
            // Vectors lie along the remainder, unless that is unrolled.
            axis += usize::from(!divisor.is_unrolled());
        }
        let then = reshaped(function, copy, &written);

        let text =
            "the last range is split by what its index is divided by, in calls where that divides it evenly".into();
        self.notes.push(Note { origin: stmt.origin.clone(), text });
        before.append(&mut preparation.stmts);
        let condition = Writer::new(function, before, &stmt.origin).fold(Prim::And, true, &preparation.conditions);
        let own_results = Vec::from_iter(stmt.results.iter().map(|&result| function.new_value_like(result)));
        let results = std::mem::replace(&mut stmt.results, own_results.clone());
        let origin = stmt.origin.clone();
        let otherwise = Block { params: Vec::new(), stmts: vec![stmt], results: own_results };
        Stmt::new(results, Op::If { condition, then, otherwise }, &origin)
    }

    fn as_divisor(&self, value: Value, preparation: &Preparation) -> Option<Divisor> {
        match self.constants.integer(value) {
            Some(constant) => Some(Divisor::Constant(constant as i64)),
            None if self.at_hand.contains(&value) => Some(Divisor::Scalar(value)),
            None => preparation.ratios.get(&value).copied(),
        }
    }

    /// The division of `index` that a statement is. The index is not negative, so shifts and masks count.
    fn division(&self, stmt: &Stmt, index: Value, preparation: &Preparation) -> Option<Division> {
        let Op::Prim(prim, args) = &stmt.op else { return None };
        let &[dividend, operand] = &args[..] else { return None };
        let divisor = match (prim, self.as_divisor(operand, preparation).filter(|_| dividend == index)?) {
            (Prim::Div | Prim::Rem, divisor @ (Divisor::Constant(2..) | Divisor::Scalar(_))) => divisor,
            (Prim::Shr, Divisor::Constant(count @ 1..=LARGEST_SHIFT)) => Divisor::Constant(1 << count),
            (Prim::And, Divisor::Constant(mask @ 1..=LARGEST_MASK)) if mask & (mask + 1) == 0 => {
                Divisor::Constant(mask + 1)
            }
            _ => return None,
        };
        Some(Division { result: stmt.results[0], is_quotient: matches!(prim, Prim::Div | Prim::Shr), divisor })
    }

    /// The divisor to split a range by: of those that go into a load's index or condition, the one with the most multiples.
    fn choose(
        &self,
        function: &Function,
        parallel: &Parallel,
        axis: usize,
        preparation: &Preparation,
    ) -> Option<Divisor> {
        let mut stmts = Vec::new();
        parallel.body.walk(&mut |stmt| stmts.push(stmt));
        let mut indexing: FxHashSet<Value> = FxHashSet::default();
        let mut loads_narrow = false;
        let mut divisors = Vec::new();
        for stmt in stmts.into_iter().rev() {
            match &stmt.op {
                Op::Load(access) => {
                    indexing.extend(&access.indices);
                    loads_narrow |= function.type_of(access.array).scalar.bytes() < PERMUTED_BYTES;
                }
                // A flat stencil finds its row and column only to test for the edges.
                Op::If { condition, then, otherwise }
                    if [then, otherwise].iter().any(|side| side.any(&|op| matches!(op, Op::Load(_)))) =>
                {
                    indexing.insert(*condition);
                }
                Op::Prim(_, args) if indexing.contains(&stmt.results[0]) => {
                    indexing.extend(args);
                    let division = self.division(stmt, parallel.body.params[axis], preparation);
                    if let Some(Division { divisor, .. }) = division.filter(|it| it.may_pay(loads_narrow))
                        && !divisors.contains(&divisor)
                        && divisors.len() < MAX_COMPARED_DIVISORS
                    {
                        divisors.push(divisor);
                    }
                }
                _ => {}
            }
        }
        let multiples = |divisor: &Divisor| {
            divisors.iter().filter(|&&other| self.is_multiple(other, *divisor, MAX_FACTOR_DEPTH)).count()
        };
        divisors.iter().copied().max_by_key(multiples)
    }

    /// Whether one divisor looks like a multiple of another. The host checks that it is.
    fn is_multiple(&self, multiple: Divisor, of: Divisor, depth: u32) -> bool {
        match (multiple, of) {
            _ if multiple == of => true,
            (Divisor::Constant(multiple), Divisor::Constant(of)) => multiple != 0 && multiple % of == 0,
            (Divisor::Scalar(product), _) if depth > 0 => {
                self.factors.get(&product).into_iter().flatten().any(|&factor| {
                    self.as_divisor(factor, &Preparation::default())
                        .is_some_and(|factor| self.is_multiple(factor, of, depth - 1))
                })
            }
            _ => false,
        }
    }

    /// What a count looks like the product of, with `factor`. The host checks that it is.
    fn cofactor(&self, count: Value, factor: Value, depth: u32) -> Option<Value> {
        match *self.factors.get(&count)? {
            [zero, inner] if depth > 0 && self.constants.integer(zero) == Some(0) => {
                self.cofactor(inner, factor, depth - 1)
            }
            [a, b] if a == factor || b == factor => Some(if a == factor { b } else { a }),
            _ => None,
        }
    }

    /// Replaces a range by one for the quotient and one for the remainder.
    fn split(
        &self,
        function: &mut Function,
        original: &Stmt,
        parallel: &mut Parallel,
        axis: usize,
        divisor: Divisor,
        preparation: &mut Preparation,
    ) {
        let index = parallel.body.params[axis];
        let mut divisions = Vec::new();
        parallel.body.walk(&mut |stmt| {
            let division = self.division(stmt, index, preparation);
            divisions.extend(division.filter(|it| self.is_multiple(it.divisor, divisor, MAX_FACTOR_DEPTH)));
        });

        let Preparation { stmts, conditions, ratios } = preparation;
        let mut host = Writer::new(function, stmts, &original.origin);
        let length = divisor.write(&mut host);
        if !divisor.is_unrolled() {
            let least = host.constant(LEAST_ROW);
            conditions.push(host.prim(Prim::Le, &[least, length]));
        }
        let nonzero = host.fold(Prim::Max, 1i64, &[length]);
        let mut exact_quotient = |host: &mut Writer, dividend: Value| {
            let (remainder, zero) = (host.prim(Prim::Rem, &[dividend, nonzero]), host.constant(0i64));
            conditions.push(host.prim(Prim::Eq, &[remainder, zero]));
            host.prim(Prim::Div, &[dividend, nonzero])
        };
        let Range { start, end } = parallel.ranges[axis];
        let quotient = exact_quotient(&mut host, end);
        // Edges are found by comparisons with the end of their axis, so that must be the program's own count of rows.
        let written_rows = self.cofactor(end, length, MAX_FACTOR_DEPTH);
        let rows = written_rows.map_or(quotient, |rows| host.prim(Prim::Span, &[start, rows]));
        parallel.ranges.splice(axis..=axis, [rows, length].map(|end| Range { start, end }));

        let [row, column] = [(); 2].map(|()| host.function.new_value_like(index));
        parallel.body.params.splice(axis..=axis, [row, column]);
        let mut renaming = Renaming::default();
        let mut by_multiples = FxHashMap::default();
        for Division { result, is_quotient, divisor: multiple } in divisions {
            if multiple == divisor {
                renaming.insert(result, if is_quotient { row } else { column });
                continue;
            }
            let dividend = multiple.write(&mut host);
            let ratio = exact_quotient(&mut host, dividend);
            ratios.insert(
                ratio,
                match (multiple, divisor) {
                    (Divisor::Constant(multiple), Divisor::Constant(divisor)) => Divisor::Constant(multiple / divisor),
                    _ => Divisor::Scalar(ratio),
                },
            );
            by_multiples.insert(result, (is_quotient, ratio));
        }

        if written_rows.is_some() {
            conditions.push(host.prim(Prim::Eq, &[rows, quotient]));
        }

        let parts = Parts { row, column, length, by_multiples };
        parts.divide_rows(function, &mut parallel.body);
        let mut stmts = Vec::new();
        parts.join(&mut Writer::new(function, &mut stmts, &original.origin), row, index);
        parallel.body.stmts.splice(..0, stmts);
        rename(&mut parallel.body, &renaming);
    }
}

/// The indices that stand for one that was split, which is `row * length + column`.
struct Parts {
    row: Value,
    column: Value,
    length: Value,
    /// For each division of that index by a multiple of the length: whether it is a quotient, and the multiple's ratio.
    by_multiples: FxHashMap<Value, (bool, Value)>,
}

impl Parts {
    /// Defines `result` as the index of the column in this row.
    fn join(&self, writer: &mut Writer, row: Value, result: Value) {
        let start = writer.prim(Prim::Mul, &[row, self.length]);
        writer.define(vec![result], Op::Prim(Prim::Add, vec![start, self.column]));
    }

    /// Has the divisions by multiples divide only the row.
    fn divide_rows(&self, function: &mut Function, block: &mut Block) {
        for mut stmt in std::mem::take(&mut block.stmts) {
            stmt.op.blocks_mut().for_each(|inner| self.divide_rows(function, inner));
            let mut writer = Writer::new(function, &mut block.stmts, &stmt.origin);
            match stmt.results.first().and_then(|result| self.by_multiples.get(result)) {
                Some(&(true, ratio)) => writer.define(stmt.results, Op::Prim(Prim::Div, vec![self.row, ratio])),
                Some(&(false, ratio)) => {
                    let row = writer.prim(Prim::Rem, &[self.row, ratio]);
                    self.join(&mut writer, row, stmt.results[0]);
                }
                None => block.stmts.push(stmt),
            }
        }
    }
}

/// A block that runs a split operation, and gives its results the shape of the ranges as they were `written`.
fn reshaped(function: &mut Function, mut split: Stmt, written: &[Range]) -> Block {
    let results = split.results.clone();
    let mut reshapes = Vec::new();
    let rank = split.op.ranges().len() as u8;
    if !split.op.is_reduce() {
        for result in &mut split.results {
            let array = function.new_namesake(*result, Type { rank, ..function.type_of(*result) });
            let dims = written.iter().map(|range| range.end).collect();
            reshapes.push(Stmt::new(
                vec![std::mem::replace(result, array)],
                Op::Reshape { array, dims },
                &split.origin,
            ));
        }
    }
    Block { params: Vec::new(), stmts: [split].into_iter().chain(reshapes).collect(), results }
}
