//! Turns a `for` that only accumulates into a reduce.
//!
//! If each turn does nothing to a state `s` but combine other values into it with one operator, then the turn is
//! `s op turn(neutral)`, and the turns are independent.

use rustc_hash::FxHashMap;

use super::edit::{Constants, Writer, edit_body};
use crate::ir::Note;
use crate::ir::{
    Block, Combiner, Function, Op, Parallel, Prim, Range, Renaming, Scalar, ScalarType, Sink, Stmt, Value, rename,
};

/// A constant loop of at most this many turns stays a loop.
const MAX_KEPT_TURNS: u64 = 32;

pub(super) fn reduce_loops(function: &mut Function, notes: &mut Vec<Note>) -> bool {
    let (constants, noted) = (Constants::of(function), notes.len());
    edit_body(function, |function, body| Converter { function, constants, notes }.block(body, false));
    notes.len() > noted
}

struct Converter<'a> {
    function: &'a mut Function,
    constants: Constants,
    notes: &'a mut Vec<Note>,
}

impl Converter<'_> {
    /// Tells whether the block, as it was written, holds what must not move into a parallel body.
    fn block(&mut self, block: &mut Block, on_device: bool) -> bool {
        let mut is_fixed = false;
        for mut stmt in std::mem::take(&mut block.stmts) {
            let parallel = stmt.op.as_parallel();
            // On the host, a loop of reduces has its parallelism inside.
            let is_own = parallel.is_some_and(|parallel| !on_device || !matches!(parallel.sink, Sink::Reduce(_)));
            let is_inside = on_device || parallel.is_some();
            let holds = stmt.op.blocks_mut().fold(false, |holds, inner| self.block(inner, is_inside) | holds);
            is_fixed |= holds || is_own || stmt.results.iter().any(|&value| self.function.type_of(value).is_array());
            match self.operators(&stmt).filter(|_| !holds) {
                Some(operators) => self.convert(stmt, &operators, &mut block.stmts),
                None => block.stmts.push(stmt),
            }
        }
        is_fixed
    }

    /// The operator of each state, if the statement is a loop that only accumulates.
    fn operators(&self, stmt: &Stmt) -> Option<Vec<Prim>> {
        let Op::Loop { range: Some(range), body, .. } = &stmt.op else { return None };
        let is_short = self.constants.count(&[*range]).is_some_and(|turns| turns <= MAX_KEPT_TURNS);
        if is_short || stmt.results.is_empty() || body.has_exit() {
            return None;
        }
        let totals = body.params[1..].iter().copied().zip(0..).collect();
        let mut flow = Flow { function: self.function, totals, operators: vec![None; stmt.results.len()] };
        flow.block(body)?;
        let ends_well = body.results.iter().enumerate().all(|(k, next)| flow.totals.get(next) == Some(&k));
        flow.operators.into_iter().collect::<Option<_>>().filter(|_| ends_well)
    }

    fn convert(&mut self, Stmt { results, op, origin, label }: Stmt, operators: &[Prim], stmts: &mut Vec<Stmt>) {
        let Op::Loop { range: Some(range), init, mut body } = op else { return };
        let mut writer = Writer { function: self.function, stmts, origin: &origin };
        let types: Vec<_> = init.iter().map(|&value| writer.function.type_of(value).scalar).collect();
        let mut members: Vec<_> = operators.iter().copied().zip(types.iter().copied()).collect();
        // NaNs alone leave a NaN in a loop, but give an infinity in a reduce. A further member tells that case.
        let is_number = |value| self.constants.get(value).is_some_and(|value| !value.to_float().is_nan());
        let watched: Vec<_> = (0..init.len()).filter(|&k| types[k].is_float() && !is_number(init[k])).collect();
        let first =
            |k: usize| if watched.contains(&k) { Scalar::from_float(types[k], f64::NAN) } else { neutral(members[k]) };
        let firsts: Renaming =
            body.params.drain(1..).enumerate().map(|(k, state)| (state, writer.constant(first(k)))).collect();
        rename(&mut body, &firsts);
        for &k in &watched {
            let mut inside = Writer { function: writer.function, stmts: &mut body.stmts, origin: &origin };
            let is_number = inside.prim(Prim::Eq, &[body.results[k]; 2]);
            body.results.push(is_number);
            members.push((Prim::Or, ScalarType::Bool));
        }
        let totals = reduce(&mut writer, range, body, &members);
        writer.stmts.last_mut().expect("the reduce was just added").label = label;
        for (k, &result) in results.iter().enumerate() {
            let mut op = Op::Prim(operators[k], vec![init[k], totals[k]]);
            if let Some(flag) = watched.iter().position(|&other| other == k) {
                op = Op::Prim(Prim::Select, vec![totals[init.len() + flag], writer.op(types[k], op), init[k]]);
            }
            writer.define(vec![result], op);
        }
        self.notes.push(Note { origin, text: "this loop only accumulates, so it runs as a reduce".into() });
    }
}

fn reduce(writer: &mut Writer, range: Range, body: Block, members: &[(Prim, ScalarType)]) -> Vec<Value> {
    let [left, right, totals] =
        [(); 3].map(|()| members.iter().map(|member| writer.function.new_value(member.1)).collect::<Vec<_>>());
    let mut block = Block { params: [&left[..], &right].concat(), ..Block::default() };
    let mut inside = Writer { function: writer.function, stmts: &mut block.stmts, origin: writer.origin };
    block.results = members.iter().enumerate().map(|(k, member)| inside.prim(member.0, &[left[k], right[k]])).collect();
    let neutral = members.iter().map(|&member| writer.constant(neutral(member))).collect();
    let sink = Sink::Reduce(Combiner { block, neutral, commutative: true });
    writer.define(totals.clone(), Op::Parallel(Box::new(Parallel::new(vec![range], body, sink))));
    totals
}

fn neutral((operator, of): (Prim, ScalarType)) -> Scalar {
    match operator {
        Prim::Min => Scalar::from_float(of, f64::INFINITY),
        Prim::Max => Scalar::from_float(of, f64::NEG_INFINITY),
        Prim::And => Scalar::from_bits(of, u64::MAX),
        operator => Scalar::from_integer(of, (operator == Prim::Mul).into()),
    }
}

/// Follows the states through a loop's body.
struct Flow<'a> {
    function: &'a Function,
    /// The values that are a state with something combined into it, and which state.
    totals: FxHashMap<Value, usize>,
    operators: Vec<Option<Prim>>,
}

impl Flow<'_> {
    /// Gives `None` if a state is used in any other way.
    fn block(&mut self, block: &Block) -> Option<()> {
        for stmt in &block.stmts {
            let state = |value: &Value| self.totals.get(value).copied();
            match &stmt.op {
                Op::Prim(prim, args) => match args.iter().map(state).collect::<Vec<_>>()[..] {
                    [None] | [None, None] | [None, None, None] => {}
                    [None, Some(k), Some(other)] if *prim == Prim::Select && k == other => {
                        _ = self.totals.insert(stmt.results[0], k)
                    }
                    [Some(k), None] if *prim == Prim::Sub => self.combine(k, Prim::Add, stmt.results[0])?,
                    [Some(k), None] | [None, Some(k)] => self.combine(k, *prim, stmt.results[0])?,
                    _ => return None,
                },
                Op::If { condition, then, otherwise } if state(condition).is_none() => {
                    self.block(then).and(self.block(otherwise))?;
                    for (k, &result) in stmt.results.iter().enumerate() {
                        let [a, b] = [then, otherwise].map(|side| self.totals.get(&side.results[k]).copied());
                        (a == b).then(|| self.totals.extend(a.map(|state| (result, state))))?;
                    }
                }
                _ => {
                    let mut is_used = false;
                    stmt.for_each_use(&mut |value| is_used |= state(&value).is_some());
                    (!is_used).then_some(())?;
                }
            }
        }
        Some(())
    }

    fn combine(&mut self, state: usize, operator: Prim, result: Value) -> Option<()> {
        let of = self.function.type_of(result).scalar;
        let regroups = match operator {
            Prim::Min | Prim::Max => true,
            Prim::Add | Prim::Mul | Prim::And | Prim::Or | Prim::Xor => !of.is_float(),
            _ => false,
        };
        self.totals.insert(result, state);
        (regroups && *self.operators[state].get_or_insert(operator) == operator).then_some(())
    }
}
