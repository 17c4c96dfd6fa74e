//! Checks that a function is well formed.
//!
//! The checker makes only such functions, and each pass must keep them so. With debug assertions the optimizer verifies
//! after every pass, so that a broken pass is named at once instead of by a wrong kernel much later. The rules are:
//!
//! - Each value is defined once, and is used only after that, in its own block or one inside it.
//! - Each operation has the number and types of operands, block parameters and results that [`Op`] describes.
//! - An exit stands directly in a loop's body, and a helper calls only the helpers before it.

use super::{
    Access, Block, Combiner, Failure, Function, Op, Origin, Parallel, Places, Prim, Range, Sink, Stmt, Type, Value,
};
use crate::ScalarType::{self, Bool, I64, U8};

/// A rule that a function breaks.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{origin}: {rule}")]
pub(crate) struct Malformed {
    pub origin: Origin,
    pub rule: String,
}

/// Verifies a function that may call these helpers.
pub(crate) fn verify(function: &Function, helpers: &[Function]) -> Result<(), Malformed> {
    let states = vec![State::Undefined; function.types.len()];
    let name = Origin(function.name.clone());
    let mut verifier = Verifier { function, helpers, states, origin: &name };
    verifier.block(&function.body, None).map_err(|rule| Malformed { origin: verifier.origin.clone(), rule })
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Undefined,
    InScope,
    OutOfScope,
}

struct Verifier<'a> {
    function: &'a Function,
    helpers: &'a [Function],
    states: Vec<State>,
    /// The place of the statement that is being verified.
    origin: &'a Origin,
}

type Verdict<T = ()> = Result<T, String>;

fn require(holds: bool, rule: &str) -> Verdict {
    if holds { Ok(()) } else { Err(rule.into()) }
}

impl<'a> Verifier<'a> {
    fn define(&mut self, values: &[Value]) -> Verdict {
        for value in values {
            match self.states.get_mut(value.index()) {
                Some(state @ State::Undefined) => *state = State::InScope,
                Some(_) => return Err(format!("{value:?} is defined twice")),
                None => return Err(format!("{value:?} has no type")),
            }
        }
        Ok(())
    }

    fn use_value(&self, value: Value) -> Verdict {
        match self.states.get(value.index()) {
            Some(State::InScope) => Ok(()),
            Some(State::OutOfScope) => Err(format!("{value:?} is used outside its block")),
            _ => Err(format!("{value:?} is used before it is defined")),
        }
    }

    /// `loop_state` is the initial state of the loop whose body this is.
    fn block(&mut self, block: &'a Block, loop_state: Option<&[Value]>) -> Verdict {
        let outer = self.origin;
        self.define(&block.params)?;
        for stmt in &block.stmts {
            self.origin = &stmt.origin;
            self.statement(stmt, loop_state)?;
        }
        self.origin = outer;
        for &result in &block.results {
            self.use_value(result)?;
        }
        for value in block.params.iter().chain(block.stmts.iter().flat_map(|stmt| &stmt.results)) {
            self.states[value.index()] = State::OutOfScope;
        }
        Ok(())
    }

    fn statement(&mut self, stmt: &'a Stmt, loop_state: Option<&[Value]>) -> Verdict {
        let mut in_scope = Ok(());
        stmt.op.for_each_operand(|value| {
            if in_scope.is_ok() {
                in_scope = self.use_value(value);
            }
        });
        in_scope?;
        let own_state = if let Op::Loop { init, .. } = &stmt.op { Some(&init[..]) } else { None };
        for block in stmt.op.blocks() {
            self.block(block, own_state)?;
        }
        self.define(&stmt.results)?;
        let expected = self.result_types(&stmt.op, loop_state)?;
        self.expect("the results", &stmt.results, &expected)
    }

    fn types(&self, values: &[Value]) -> Vec<Type> {
        values.iter().map(|&value| self.function.type_of(value)).collect()
    }

    fn expect(&self, what: &str, values: &[Value], expected: &[Type]) -> Verdict {
        if values.iter().map(|&value| self.function.type_of(value)).eq(expected.iter().copied()) {
            return Ok(());
        }
        let list = |types: &[Type]| types.iter().map(Type::to_string).collect::<Vec<_>>().join(", ");
        Err(format!("{what} should be ({}), not ({})", list(expected), list(&self.types(values))))
    }

    fn expect_all(&self, what: &str, values: &[Value], scalar: ScalarType) -> Verdict {
        values.iter().try_for_each(|&value| self.expect(what, &[value], &[scalar.into()]))
    }

    /// Checks the types of an operation's operands and blocks, and gives those that its results must have.
    fn result_types(&self, op: &Op, loop_state: Option<&[Value]>) -> Verdict<Vec<Type>> {
        let type_of = |value: &Value| self.function.type_of(*value);
        Ok(match op {
            Op::Const(constant) => vec![constant.scalar_type().into()],
            Op::Prim(prim, args) => vec![self.primitive(*prim, args)?.into()],
            Op::Dim { array, axis } => {
                require(*axis < usize::from(type_of(array).rank), "the array has no such axis")?;
                vec![I64.into()]
            }
            Op::Load(access) => vec![self.access(access)?.into()],
            Op::Update(access, element) => {
                self.expect_all("the new element", &[*element], self.access(access)?)?;
                vec![type_of(&access.array)]
            }
            Op::Literal { shape, elements } => {
                require(shape.iter().product::<usize>() == elements.len(), "a literal must fill its shape")?;
                let scalar = elements.first().map(type_of).ok_or("a literal has no elements")?.scalar;
                self.expect_all("an element", elements, scalar)?;
                vec![Type { scalar, rank: shape.len() as u8 }]
            }
            Op::Reshape { array, dims } => {
                require(type_of(array).is_array(), "only an array has a shape")?;
                self.expect_all("a size", dims, I64)?;
                vec![Type { rank: dims.len() as u8, ..type_of(array) }]
            }
            Op::Sample { array, coordinates, .. } => {
                require(
                    coordinates.len() == usize::from(type_of(array).rank),
                    "a sample takes a coordinate for each axis",
                )?;
                self.expect_all("a coordinate", coordinates, ScalarType::F32)?;
                vec![ScalarType::F32.into()]
            }
            Op::Check { ok, failure } => {
                self.expect_all("the condition", &[*ok], Bool)?;
                if let Failure::Sizes { sizes: [a, b], .. } | Failure::Bounds { index: a, size: b, .. } = failure {
                    self.expect_all("a detail of the failure", &[*a, *b], I64)?;
                }
                Vec::new()
            }
            Op::Call { helper, args } => {
                let callee = self.helpers.get(*helper).ok_or("only an earlier helper can be called")?;
                let types = |values: &[Value]| values.iter().map(|&value| callee.type_of(value)).collect::<Vec<_>>();
                self.expect("the arguments", args, &types(&callee.body.params))?;
                types(&callee.body.results)
            }
            Op::Pays { operands, .. } => {
                self.expect_all("the size of the rows", operands.get(..2).ok_or("a form has rows of a length")?, I64)?;
                vec![Bool.into()]
            }
            Op::If { condition, then, otherwise } => {
                self.expect_all("the condition", &[*condition], Bool)?;
                require(then.params.is_empty() && otherwise.params.is_empty(), "a branch takes no parameters")?;
                let results = self.types(&then.results);
                self.expect("the results of `else`", &otherwise.results, &results)?;
                results
            }
            Op::Loop { range, init, body } => {
                let state = self.types(init);
                let params = [self.indices(range.as_slice())?, state.clone()].concat();
                self.expect("the loop's parameters", &body.params, &params)?;
                self.expect("the next state", &body.results, &state)?;
                state
            }
            Op::Exit { when, state } => {
                let init = loop_state.ok_or("an exit must stand directly in a loop's body")?;
                self.expect_all("the condition", &[*when], Bool)?;
                self.expect("the last state", state, &self.types(init))?;
                Vec::new()
            }
            Op::Parallel(parallel) => self.parallel(parallel)?,
        })
    }

    fn primitive(&self, prim: Prim, args: &[Value]) -> Verdict<ScalarType> {
        require(args.len() == prim.arity(), "the primitive takes another number of operands")?;
        let scalar = |position: usize| self.function.type_of(args[position]).scalar;
        match prim {
            Prim::Select => self.expect("the operands", args, &[Bool.into(), scalar(1).into(), scalar(1).into()])?,
            Prim::Shl | Prim::Shr => self.expect("the operands", args, &[scalar(0).into(), scalar(1).into()])?,
            Prim::Ldexp => self.expect("the operands", args, &[scalar(0).into(), ScalarType::I32.into()])?,
            Prim::Span => self.expect_all("an operand", args, I64)?,
            _ => self.expect_all("an operand", args, scalar(0))?,
        }
        if let Prim::Reinterpret(to) = prim {
            require(to.bytes() == scalar(0).bytes(), "only a type of the same size can be reinterpreted")?;
        }
        Ok(prim.result_type(scalar))
    }

    /// The type of the element.
    fn access(&self, access: &Access) -> Verdict<ScalarType> {
        let array = self.function.type_of(access.array);
        require(array.is_array() && access.indices.len() == usize::from(array.rank), "each axis takes one index")?;
        self.expect_all("an index", &access.indices, I64)?;
        Ok(array.scalar)
    }

    /// The types of the ranges' indices.
    fn indices(&self, ranges: &[Range]) -> Verdict<Vec<Type>> {
        for range in ranges {
            self.expect_all("an end of a range", &[range.start, range.end], I64)?;
        }
        Ok(vec![I64.into(); ranges.len()])
    }

    fn parallel(&self, Parallel { ranges, body, sink, along, .. }: &Parallel) -> Verdict<Vec<Type>> {
        let is_scan = matches!(sink, Sink::Scan(_));
        require(if is_scan { *along < ranges.len() } else { *along == 0 }, "a scan alone runs along a range")?;
        self.expect("the body's parameters", &body.params, &self.indices(ranges)?)?;
        let (key, values) = body.results.split_at_checked(sink.key_count()).ok_or("the body gives no key")?;
        let values = self.types(values);
        let gives_array = self.types(&body.results).iter().any(|given| given.is_array());
        require(*sink == Sink::Map || !gives_array, "only a map's body may give arrays")?;
        let members = match sink {
            Sink::Reduce(combiner) => combiner.neutral.len().min(values.len()),
            _ => values.len(),
        };
        if let Some(combiner) = sink.combiner() {
            self.combiner(combiner, &values[..members])?;
        }
        let with_axes = |axes: usize| -> Vec<Type> {
            values.iter().map(|value| Type { rank: value.rank + axes as u8, ..*value }).collect()
        };
        Ok(match sink {
            Sink::Map | Sink::Scan(_) => with_axes(ranges.len()),
            Sink::Reduce(_) => [&values[..members], &with_axes(ranges.len())[members..]].concat(),
            Sink::Sort => with_axes(1),
            Sink::Pack { offsets, .. } => {
                require(offsets.len() == values.len(), "each packed value has one offset")?;
                vec![Type { scalar: U8, rank: 1 }]
            }
            Sink::Filter => {
                self.expect_all("the predicate", key, Bool)?;
                with_axes(1)
            }
            Sink::Hist { bins, .. } => {
                self.expect_all("a bin, and their count,", &[key[0], *bins], I64)?;
                with_axes(1)
            }
            Sink::Scatter { bases, places: Places::Region { rank } } => {
                self.expect_all("whether the region is valid", &key[..1], Bool)?;
                self.expect_all("an index", &key[1..], I64)?;
                self.expect("the bases", bases, &with_axes(*rank))?;
                with_axes(*rank)
            }
            Sink::Scatter { bases, places: Places::Any } => {
                self.expect_all("the index", key, I64)?;
                self.expect("the bases", bases, &with_axes(1))?;
                with_axes(1)
            }
        })
    }

    fn combiner(&self, combiner: &Combiner, members: &[Type]) -> Verdict {
        self.expect("the neutral element", &combiner.neutral, members)?;
        self.expect("the operator's parameters", &combiner.block.params, &members.repeat(2))?;
        self.expect("the operator's results", &combiner.block.results, members)
    }
}
