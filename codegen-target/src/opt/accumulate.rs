//! Reduction recognition: turns a `for` that only accumulates into a reduce.
//!
//! If each iteration does nothing to a state `s` but combine other values into it with one operator, then it computes
//! `s op iteration(neutral)`, and the iterations are independent. Sums and products of floats stay loops, since
//! regrouping would change their bits.

use rustc_hash::FxHashMap;

use super::edit::{Constants, Writer, edit_body};
use crate::ir::{
    Block, Combiner, Function, Note, Op, Parallel, Prim, Range, Renaming, Scalar, ScalarType, Sink, Stmt, Value, rename,
};

/// A constant loop of at most this many iterations stays a loop, since it will be unrolled.
const MAX_KEPT_TRIPS: u64 = 32;

pub(super) fn reduce_loops(function: &mut Function, notes: &mut Vec<Note>) -> bool {
    let constants = Constants::of(function);
    let notes_before = notes.len();
    edit_body(function, |function, body| Converter { function, constants, notes }.block(body, false));
    notes.len() > notes_before
}

/// One scalar of a reduce.
#[derive(Clone, Copy)]
struct Member {
    operator: Prim,
    scalar: ScalarType,
}

impl Member {
    fn neutral(self) -> Scalar {
        match self.operator {
            Prim::Min => Scalar::from_float(self.scalar, f64::INFINITY),
            Prim::Max => Scalar::from_float(self.scalar, f64::NEG_INFINITY),
            Prim::And => Scalar::from_bits(self.scalar, u64::MAX),
            Prim::Mul => Scalar::from_integer(self.scalar, 1),
            _ => Scalar::from_integer(self.scalar, 0),
        }
    }
}

struct Converter<'a> {
    function: &'a mut Function,
    constants: Constants,
    notes: &'a mut Vec<Note>,
}

impl Converter<'_> {
    /// Tells whether the block, as it was written, could move into a parallel body.
    fn block(&mut self, block: &mut Block, on_device: bool) -> bool {
        let mut is_movable = true;
        for mut stmt in std::mem::take(&mut block.stmts) {
            let parallel = stmt.op.as_parallel();
            // On the host, a loop of reduces has its parallelism inside.
            is_movable &= parallel.is_none_or(|parallel| on_device && matches!(parallel.sink, Sink::Reduce(_)));
            is_movable &= !stmt.results.iter().any(|&value| self.function.type_of(value).is_array());
            let inside_on_device = on_device || parallel.is_some();
            let mut is_inside_movable = true;
            for inner in stmt.op.blocks_mut() {
                is_inside_movable &= self.block(inner, inside_on_device);
            }
            is_movable &= is_inside_movable;
            if is_inside_movable && let Some(members) = self.members(&stmt) {
                self.convert(stmt, members, &mut block.stmts);
            } else {
                block.stmts.push(stmt);
            }
        }
        is_movable
    }

    /// What each state becomes, if the statement is a loop that only accumulates.
    fn members(&self, stmt: &Stmt) -> Option<Vec<Member>> {
        let Op::Loop { range: Some(range), body, .. } = &stmt.op else { return None };
        let is_short = self.constants.count(&[*range]).is_some_and(|trips| trips <= MAX_KEPT_TRIPS);
        if is_short || stmt.results.is_empty() || body.has_exit() {
            return None;
        }
        let totals = stmt.op.loop_state().iter().copied().zip(0..).collect();
        let mut flow = Flow { function: self.function, totals, members: vec![None; stmt.results.len()] };
        let only_accumulates = flow.block(body)
            && body.results.iter().enumerate().all(|(state, &next)| flow.state_in(next) == Some(state));
        if only_accumulates { flow.members.into_iter().collect() } else { None }
    }

    fn convert(&mut self, stmt: Stmt, mut members: Vec<Member>, stmts: &mut Vec<Stmt>) {
        let Stmt { results, op, origin, label } = stmt;
        let Op::Loop { range: Some(range), init, mut body } = op else { unreachable!("only a `for` has members") };
        let mut writer = Writer::new(self.function, stmts, &origin);

        // NaNs alone leave a NaN in a loop, but give an infinity in a reduce. A further member tells that case.
        let is_number = |value| self.constants.get(value).is_some_and(|value| !value.to_float().is_nan());
        let may_stay_nan: Vec<usize> =
            (0..init.len()).filter(|&state| members[state].scalar.is_float() && !is_number(init[state])).collect();
        let mut firsts = Renaming::default();
        for (state, param) in body.params.drain(1..).enumerate() {
            let member = members[state];
            let first = if may_stay_nan.contains(&state) {
                Scalar::from_float(member.scalar, f64::NAN)
            } else {
                member.neutral()
            };
            firsts.insert(param, writer.constant(first));
        }
        rename(&mut body, &firsts);
        for &state in &may_stay_nan {
            let mut inside = Writer::new(writer.function, &mut body.stmts, &origin);
            let met_number = inside.prim(Prim::Eq, &[body.results[state]; 2]);
            body.results.push(met_number);
            members.push(Member { operator: Prim::Or, scalar: ScalarType::Bool });
        }

        let totals = write_reduce(&mut writer, range, body, &members);
        writer.stmts.last_mut().expect("the reduce was just added").label = label;
        for (state, &result) in results.iter().enumerate() {
            let mut op = Op::Prim(members[state].operator, vec![init[state], totals[state]]);
            if let Some(flag) = may_stay_nan.iter().position(|&other| other == state) {
                let combined = writer.op(members[state].scalar, op);
                op = Op::Prim(Prim::Select, vec![totals[init.len() + flag], combined, init[state]]);
            }
            writer.define(vec![result], op);
        }
        self.notes.push(Note { origin, text: "this loop only accumulates, so it runs as a reduce".into() });
    }
}

/// Writes a reduce of what `body` gives, and gives its results.
fn write_reduce(writer: &mut Writer, range: Range, body: Block, members: &[Member]) -> Vec<Value> {
    let mut new_values = || -> Vec<Value> { members.iter().map(|it| writer.function.new_value(it.scalar)).collect() };
    let [left, right, totals] = [new_values(), new_values(), new_values()];
    let mut block = Block { params: [&left[..], &right].concat(), ..Block::default() };
    let mut inside = Writer::new(writer.function, &mut block.stmts, writer.origin);
    for (position, member) in members.iter().enumerate() {
        block.results.push(inside.prim(member.operator, &[left[position], right[position]]));
    }
    let neutral = members.iter().map(|member| writer.constant(member.neutral())).collect();
    let sink = Sink::Reduce(Combiner { block, neutral, commutative: true });
    writer.define(totals.clone(), Op::Parallel(Box::new(Parallel::new(vec![range], body, sink))));
    totals
}

/// Follows the states through a loop's body.
struct Flow<'a> {
    function: &'a Function,
    /// The values that are a state with something combined into it, and the position of that state.
    totals: FxHashMap<Value, usize>,
    /// How each state has been combined so far.
    members: Vec<Option<Member>>,
}

impl Flow<'_> {
    fn state_in(&self, value: Value) -> Option<usize> {
        self.totals.get(&value).copied()
    }

    /// Whether the block does nothing with the states but accumulate.
    fn block(&mut self, block: &Block) -> bool {
        block.stmts.iter().all(|stmt| self.statement(stmt))
    }

    fn statement(&mut self, stmt: &Stmt) -> bool {
        match &stmt.op {
            Op::Prim(prim, args) => {
                let result = stmt.results[0];
                match args.iter().map(|&arg| self.state_in(arg)).collect::<Vec<_>>()[..] {
                    [None] | [None, None] | [None, None, None] => true,
                    [None, _, _] if *prim == Prim::Select => self.choose(args[1], args[2], result),
                    [Some(state), None] if *prim == Prim::Sub => self.combine(state, Prim::Add, result),
                    [Some(state), None] | [None, Some(state)] => self.combine(state, *prim, result),
                    _ => false,
                }
            }
            Op::If { condition, then, otherwise } if self.state_in(*condition).is_none() => {
                let mut results = then.results.iter().zip(&otherwise.results).zip(&stmt.results);
                self.block(then)
                    && self.block(otherwise)
                    && results.all(|((&a, &b), &result)| self.choose(a, b, result))
            }
            _ => {
                let mut uses_state = false;
                stmt.for_each_use(&mut |value| uses_state |= self.state_in(value).is_some());
                !uses_state
            }
        }
    }

    /// A choice is allowed between totals of one state, and between values that are of none.
    fn choose(&mut self, a: Value, b: Value, result: Value) -> bool {
        if let Some(state) = self.state_in(a) {
            self.totals.insert(result, state);
        }
        self.state_in(a) == self.state_in(b)
    }

    fn combine(&mut self, state: usize, operator: Prim, result: Value) -> bool {
        let scalar = self.function.type_of(result).scalar;
        let is_associative = match operator {
            Prim::Min | Prim::Max => true,
            Prim::Add | Prim::Mul | Prim::And | Prim::Or | Prim::Xor => !scalar.is_float(),
            _ => false,
        };
        self.totals.insert(result, state);
        is_associative && self.members[state].get_or_insert(Member { operator, scalar }).operator == operator
    }
}
