//! Takes apart a body that gives arrays, so that any one scalar of any element can be computed alone.
//!
//! A `map` in the body whose only use is to be a part of the value is a *row*. Its body is moved to where its scalars
//! are wanted, so no row is ever stored. The rest of the body is the *preamble*. A short one is repeated there too.
//! Any other runs once for each element, in a `map` that stores what the rows and the sink need of it.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Checker;
use super::emit::access;
use super::sizes::Linear;
use super::wide::Rows;
use crate::ir::{Block, Op, Parallel, Prim, Range, Renaming, ScalarType, Sink, Stmt, Value, rename};

/// The longest preamble that is repeated for each scalar of the value.
const MOST_REPEATED_STATEMENTS: usize = 40;

pub struct Elements {
    /// The length of each range. New bodies count from zero.
    pub counts: Vec<Value>,
    /// The original body's indices, each with the start of its range.
    indices: Vec<(Value, Value)>,
    /// The preamble if it is short, or else its arithmetic on indices.
    repeated: Vec<Stmt>,
    /// The array in which each of its other values is stored.
    stored: FxHashMap<Value, Value>,
    /// The `i64`s whose arrays have a narrower type.
    widened: FxHashSet<Value>,
    /// The flag, bin, index or members of a key before the value.
    leads: Vec<Value>,
    members: Vec<Member>,
}

/// The leaves of the value that have one shape.
pub struct Member {
    pub sizes: Vec<Linear>,
    /// Their positions in the value.
    pub leaves: Vec<usize>,
    /// What the original body gives for them.
    pub values: Vec<Value>,
    rows: Vec<Stmt>,
}

impl Elements {
    pub fn take_members(&mut self) -> Vec<Member> {
        std::mem::take(&mut self.members)
    }
}

/// A body's statements, by what becomes of them.
#[derive(Default)]
struct Parts {
    preamble: Vec<Stmt>,
    rows: Vec<Stmt>,
}

impl Checker<'_, '_> {
    /// Takes apart a body whose results end with leaves of this layout. `first` is the first value that it made.
    /// With `drops_some`, the sink may never ask for some elements' values.
    pub fn elements(
        &mut self,
        ranges: &[Range],
        body: Block,
        layout: &Rows,
        first: Value,
        drops_some: bool,
    ) -> Elements {
        let Block { params, stmts, results } = body;
        let (lead, values) = results.split_at(results.len() - layout.len());
        let stmts = self.hoist_invariants(stmts, first);
        let Parts { preamble, rows } = self.find_rows(stmts, values, drops_some);
        let mut elements = Elements {
            counts: ranges.iter().map(|range| self.prim(Prim::Span, &[range.start, range.end])).collect(),
            indices: params.iter().zip(ranges).map(|(&index, range)| (index, range.start)).collect(),
            repeated: Vec::new(),
            stored: FxHashMap::default(),
            widened: FxHashSet::default(),
            leads: lead.to_vec(),
            members: Vec::new(),
        };

        if Self::is_worth_repeating(&preamble) {
            elements.repeated = preamble;
        } else {
            let wanted: FxHashSet<Value> = rows.iter().flat_map(Stmt::inputs).chain(results.iter().copied()).collect();
            elements.repeated = index_arithmetic(&preamble);
            let repeated: FxHashSet<Value> = elements.repeated.iter().map(|stmt| stmt.results[0]).collect();
            let made = preamble.iter().flat_map(|stmt| &stmt.results).filter(|value| !repeated.contains(value));
            let kept: Vec<Value> = made.copied().filter(|value| wanted.contains(value)).collect();
            // An index that was widened is stored as it was before, which a target with no 64-bit integers can do too.
            let operands: FxHashMap<Value, Value> = preamble.iter().filter_map(|stmt| self.widening(stmt)).collect();
            let results: Vec<Value> = kept.iter().map(|value| *operands.get(value).unwrap_or(value)).collect();
            let arrays = self.arrays_of(&results, ranges.len());
            elements.widened = operands.into_keys().collect();
            elements.stored = kept.iter().copied().zip(arrays.iter().copied()).collect();
            let body = Block { params, stmts: preamble, results };
            self.push(Op::Parallel(Box::new(Parallel::new(ranges.to_vec(), body, Sink::Map))), arrays);
        }
        elements.members = group_by_shape(values, layout, rows);
        elements
    }

    /// The result and the operand of a conversion to `i64` from a narrower integer.
    fn widening(&mut self, stmt: &Stmt) -> Option<(Value, Value)> {
        let Op::Prim(Prim::Convert(ScalarType::I64), operands) = &stmt.op else { return None };
        let from = self.settle(operands[0]);
        (from.is_integer() && from.bytes() < ScalarType::I64.bytes()).then_some((stmt.results[0], operands[0]))
    }

    /// Whether statements are better repeated where their values are needed than run once to store those.
    pub fn is_worth_repeating(stmts: &[Stmt]) -> bool {
        // Unlike these, an `assert` must run even for an element that the sink drops.
        let is_plain = |stmt: &Stmt| matches!(stmt.op, Op::Prim(..) | Op::Load(_) | Op::Sample { .. } | Op::Dim { .. });
        stmts.len() <= MOST_REPEATED_STATEMENTS && stmts.iter().all(is_plain)
    }

    /// Emits a copy of such statements that reads what `renaming` says, and adds their results to it.
    pub fn repeat_statements(&mut self, stmts: &[Stmt], renaming: &mut Renaming) {
        for stmt in stmts {
            let mut copy = stmt.clone();
            copy.op.for_each_operand_mut(|value| *value = *renaming.get(value).unwrap_or(value));
            copy.results = vec![self.fresh_like(stmt.results[0])];
            renaming.insert(stmt.results[0], copy.results[0]);
            self.stmts.push(copy);
        }
    }

    /// Emits the statements that are the same for every element and cannot fail, and gives the others.
    pub fn hoist_invariants(&mut self, stmts: Vec<Stmt>, first: Value) -> Vec<Stmt> {
        let mut hoisted = FxHashSet::default();
        let mut others = Vec::new();
        for stmt in stmts {
            let is_safe = match stmt.op {
                Op::Prim(prim, _) => !matches!(prim, Prim::Div | Prim::Rem),
                ref op => matches!(op, Op::Const(_) | Op::Dim { .. } | Op::Literal { .. }),
            };
            if is_safe && stmt.inputs().iter().all(|input| *input < first || hoisted.contains(input)) {
                hoisted.extend(stmt.results.iter().copied());
                self.stmts.push(stmt);
            } else {
                others.push(stmt);
            }
        }
        others
    }

    fn find_rows(&self, stmts: Vec<Stmt>, values: &[Value], drops_some: bool) -> Parts {
        let read: FxHashSet<Value> = stmts.iter().flat_map(Stmt::inputs).collect();
        let made = stmts.iter().flat_map(|stmt| &stmt.results);
        let own_arrays: FxHashSet<Value> = made.copied().filter(|&value| self.rank(value) > 0).collect();
        // The host must know the sizes of arrays inside a body, which it would not if they came from the preamble.
        let makes_arrays = |op: &Op| op.as_parallel().is_some_and(|inner| !matches!(inner.sink, Sink::Reduce(_)));
        let may_assert = |op: &Op| matches!(op, Op::Check { .. } | Op::Call { .. });
        let mut parts = Parts::default();
        for stmt in stmts {
            let is_row = stmt.op.as_parallel().is_some_and(|map| {
                map.sink == Sink::Map
                    && stmt.results.iter().any(|result| values.contains(result))
                    && !stmt.results.iter().any(|result| read.contains(result))
                    && !stmt.inputs().iter().any(|input| own_arrays.contains(input))
                    && map.body.results.iter().all(|&value| self.rank(value) == 0)
                    && !map.body.any(&makes_arrays)
                    && !(drops_some && map.body.any(&may_assert))
            });
            if is_row { parts.rows.push(stmt) } else { parts.preamble.push(stmt) }
        }
        parts
    }

    /// The flag, bin, index or members of the key of the element at some indices.
    pub fn leads_of(&mut self, elements: &Elements, at: &[Value]) -> Vec<Value> {
        let renaming = self.enter_element(elements, at);
        elements.leads.iter().map(|&lead| self.scalar_of(elements, &renaming, lead, at, &[])).collect()
    }

    /// For the element at some indices, the scalar of each of a member's leaves in one column.
    pub fn element_of(&mut self, elements: &Elements, member: Member, at: &[Value], column: &[Value]) -> Vec<Value> {
        let mut renaming = self.enter_element(elements, at);
        let mut from_rows = Renaming::default();
        for row in member.rows {
            for input in row.inputs() {
                if elements.stored.contains_key(&input) && !renaming.contains_key(&input) {
                    let loaded = self.scalar_of(elements, &renaming, input, at, &[]);
                    renaming.insert(input, loaded);
                }
            }
            let Op::Parallel(map) = row.op else { unreachable!("a row is a map") };
            let Parallel { ranges, mut body, .. } = *map;
            for ((&index, range), &offset) in body.params.iter().zip(&ranges).zip(column) {
                let start = *renaming.get(&range.start).unwrap_or(&range.start);
                renaming.insert(index, self.prim(Prim::Add, &[start, offset]));
            }
            rename(&mut body, &renaming);
            self.stmts.extend(body.stmts);
            from_rows.extend(row.results.into_iter().zip(body.results));
        }
        let scalar = |value: &Value| match from_rows.get(value) {
            Some(&scalar) => scalar,
            None => self.scalar_of(elements, &renaming, *value, at, column),
        };
        member.values.iter().map(scalar).collect()
    }

    /// Defines the original indices, and repeats what is not stored of the preamble.
    fn enter_element(&mut self, elements: &Elements, at: &[Value]) -> Renaming {
        let mut renaming = Renaming::default();
        for (&(index, start), &offset) in elements.indices.iter().zip(at) {
            renaming.insert(index, self.prim(Prim::Add, &[start, offset]));
        }
        self.repeat_statements(&elements.repeated, &mut renaming);
        renaming
    }

    /// A scalar of the original body that no row makes, or one column of such an array.
    fn scalar_of(
        &mut self,
        elements: &Elements,
        renaming: &Renaming,
        value: Value,
        at: &[Value],
        column: &[Value],
    ) -> Value {
        let name = self.name_of(value);
        match elements.stored.get(&value) {
            Some(&array) => {
                let loaded = self.load(access(array, [at, column].concat(), &name));
                if elements.widened.contains(&value) {
                    self.prim(Prim::Convert(ScalarType::I64), &[loaded])
                } else {
                    loaded
                }
            }
            None if column.is_empty() => *renaming.get(&value).unwrap_or(&value),
            None => self.load(access(value, column.to_vec(), &name)),
        }
    }
}

/// The first statements of a preamble that only do arithmetic on what it is given. An index that is stored would
/// need 64 bits, and would hide the pattern of the loads that it is for.
fn index_arithmetic(preamble: &[Stmt]) -> Vec<Stmt> {
    use Prim::{Add, Div, Max, Min, Mul, Neg, Rem, Sub};
    let mut others = FxHashSet::default();
    let mut arithmetic = Vec::new();
    for stmt in preamble {
        match &stmt.op {
            Op::Prim(Add | Sub | Mul | Div | Rem | Neg | Min | Max, operands)
                if arithmetic.len() < MOST_REPEATED_STATEMENTS
                    && !operands.iter().any(|value| others.contains(value)) =>
            {
                arithmetic.push(stmt.clone())
            }
            _ => others.extend(stmt.results.iter().copied()),
        }
    }
    arithmetic
}

fn group_by_shape(values: &[Value], layout: &Rows, rows: Vec<Stmt>) -> Vec<Member> {
    let mut members: Vec<Member> = Vec::new();
    for (leaf, (&value, sizes)) in values.iter().zip(layout).enumerate() {
        let at = members.iter().position(|member| member.sizes == *sizes).unwrap_or(members.len());
        if at == members.len() {
            members.push(Member { sizes: sizes.clone(), leaves: Vec::new(), values: Vec::new(), rows: Vec::new() });
        }
        members[at].leaves.push(leaf);
        members[at].values.push(value);
    }
    for row in rows {
        let is_home = |member: &&mut Member| row.results.iter().any(|result| member.values.contains(result));
        members.iter_mut().find(is_home).expect("a row is a part of the value").rows.push(row);
    }
    members
}
