//! The parallel operations.

use super::Checker;
use super::arrays::{Layout, positions};
use super::expr::Operand;
use super::infer::Pending;
use super::sizes::{Extent, Linear};
use super::types::{Val, limit_rank};
use super::wide::Wide;
use crate::front::diagnostic::{Result, fail};
use crate::front::syntax::{self, Item, ItemKind, Operation, Operator, Span};
use crate::ir::{Block, Combiner, Op, Parallel, Prim, Range, ScalarType, Sink, Value};

/// One range of an operation.
struct Axis {
    range: Range,
    size: Linear,
    /// What to add to the index, if the range was moved to start at 0.
    shift: Option<Value>,
}

/// What an operation's body gives.
struct Body {
    block: Block,
    /// The value, without the flag, bin, index or key before it.
    value: Val,
    /// The value's layout as scalars; empty for a map.
    layout: Layout,
    /// Whether the block gives the value's arrays whole, although the operation is not a map.
    is_wide: bool,
    span: Span,
}

impl Checker<'_, '_> {
    pub fn parallel(&mut self, syntax: &syntax::Parallel, span: Span) -> Result<Val> {
        let syntax::Parallel { operation, ranges, .. } = syntax;
        let keyword = operation.keyword();
        let keyword_span = Span { end: span.start + keyword.len() as u32, ..span };
        self.expect_allowed(syntax, keyword_span)?;
        let label = self.labels.operation(keyword);
        let operand = match operation {
            Operation::Hist(bins, _) => self.scalar(bins, ScalarType::I64, "the number of bins")?.into(),
            Operation::Scatter(base) => self.expr(base)?,
            _ => Val::unit(),
        };
        let neutral = match operation.operator() {
            Some(Operator::Helper { neutral, .. }) => self.operand(neutral)?,
            _ => (Val::unit(), span),
        };
        let sizes_an_array = matches!(operation, Operation::Map | Operation::Scan(_));
        let axes = ranges.iter().map(|range| self.axis(range, sizes_an_array)).collect::<Result<Vec<_>>>()?;
        let first = self.mark();
        self.labels.enter_body(&label);
        let body = self.body(syntax, &axes)?;

        if let Operation::Scatter(base) = operation {
            self.expect_base(&operand, base.span, &body)?;
        }
        let sizes = self.result_sizes(operation, &operand, &axes);
        if body.is_wide {
            self.labels.leave_body(&label);
            let earlier = self.stmts.len();
            let value = self.wide_operation(operation, &operand, &axes, &sizes, body, first)?;
            for stmt in &mut self.stmts[earlier..] {
                if stmt.op.as_parallel().is_some() {
                    stmt.label = label.clone();
                }
            }
            return Ok(value);
        }
        let sink = match operation {
            Operation::Map => Sink::Map,
            Operation::Reduce(operator) => Sink::Reduce(self.combiner(operator, &neutral, &body)?),
            Operation::Scan(operator) => Sink::Scan(self.combiner(operator, &neutral, &body)?),
            Operation::Filter => Sink::Filter,
            Operation::Hist(_, operator) => {
                Sink::Hist { bins: operand.leaves[0], combiner: self.combiner(operator, &neutral, &body)? }
            }
            Operation::Scatter(_) => Sink::Scatter { bases: self.bases(&operand, &body) },
            Operation::Sort => Sink::Sort,
        };
        self.labels.leave_body(&label);
        let Body { block, value, layout, .. } = body;
        let mut results = Vec::new();
        for &piece in &block.results[usize::from(leading(operation).is_some())..] {
            limit_rank(sizes.len() + self.rank(piece), keyword_span)?;
            let result = self.fresh(self.class(piece), sizes.len() + self.rank(piece));
            results.push(result);
            for (axis, size) in sizes.iter().enumerate() {
                self.facts[result.index()].forms[axis] = size.clone().unwrap_or_else(|| Linear::atom((results[0], 0)));
            }
            self.inherit_sizes(result, sizes.len(), piece, first);
        }
        let ranges = axes.iter().map(|axis| axis.range).collect();
        self.emit_compound(first, Op::Parallel(Box::new(Parallel::new(ranges, block, sink))), results.clone());
        self.label_last(label);
        if let Operation::Map = operation {
            let array = Val { shape: value.shape.with_axes(axes.len() as isize), leaves: results };
            self.assume_field_sizes(&array);
            return Ok(array);
        }
        // The pieces of a neutral element are made after `first`, yet lie outside the operation.
        for result in &results {
            for &leaf in &neutral.0.leaves {
                let variation = self.variation(leaf);
                self.facts[result.index()].variation |= variation;
            }
        }
        layout.iter().try_for_each(|inner| limit_rank(sizes.len() + inner.len(), keyword_span))?;
        Ok(self.implode(&value.shape, &layout, &results))
    }

    /// The sizes of the axes that an operation puts before its value's own. One that only the run can tell is `None`.
    fn result_sizes(&self, operation: &Operation, operand: &Val, axes: &[Axis]) -> Vec<Option<Linear>> {
        match operation {
            Operation::Map | Operation::Scan(_) => axes.iter().map(|axis| Some(axis.size.clone())).collect(),
            Operation::Reduce(_) => Vec::new(),
            Operation::Hist(..) => vec![Some(self.linear(operand.leaves[0]))],
            Operation::Scatter(_) => vec![Some(self.form(Extent::Axis(operand.leaves[0], 0)))],
            Operation::Sort if axes.len() == 1 => vec![Some(axes[0].size.clone())],
            Operation::Filter | Operation::Sort => vec![None],
        }
    }

    fn wide_operation(
        &mut self,
        operation: &Operation,
        operand: &Val,
        axes: &[Axis],
        sizes: &[Option<Linear>],
        Body { block, value, layout, span, .. }: Body,
        first: Value,
    ) -> Result<Val> {
        let ranges: Vec<Range> = axes.iter().map(|axis| axis.range).collect();
        let drops_some = matches!(operation, Operation::Filter | Operation::Scatter(_));
        let elements = self.elements(&ranges, block, &layout, first, drops_some);
        let leaves = self.wide(Wide { operation, operands: &operand.leaves, elements, span })?;
        for (leaf, own_sizes) in leaves.iter().zip(&layout) {
            let outer = sizes.iter().map(|size| size.clone().unwrap_or_else(|| Linear::atom((leaves[0], 0))));
            self.facts[leaf.index()].forms = outer.chain(own_sizes.iter().map(|&size| (size as i64).into())).collect();
        }
        Ok(Val { shape: value.shape.with_axes(sizes.len() as isize), leaves })
    }

    fn expect_allowed(&self, syntax: &syntax::Parallel, span: Span) -> Result<()> {
        let syntax::Parallel { operation, ranges, .. } = syntax;
        match operation {
            Operation::Scan(_) if ranges.len() > 1 => fail!(ranges[1].index.span, "`scan` takes one range"),
            Operation::Map | Operation::Reduce(_) | Operation::Scan(_) => {}
            _ if self.bodies > 0 => {
                fail!(
                    span,
                    "`{}` cannot be inside a parallel body; only `map`, `reduce` and `scan` can",
                    operation.keyword()
                )
            }
            Operation::Hist(_, Operator::Helper { name, commutative: false, .. }) => {
                fail!(name.span, "`hist` needs a commutative operator; write `commutative {name}` if it is one")
            }
            _ => {}
        }
        limit_rank(ranges.len(), span)?;
        super::distinct(ranges.iter().map(|range| &range.index).filter(|index| &*index.text != "_"))
    }

    fn axis(&mut self, written: &syntax::Range, sizes_an_array: bool) -> Result<Axis> {
        let range = self.range(written)?;
        let (start, end) = (self.linear(range.start), self.linear(range.end));
        let size = match (start.as_constant(), end.as_constant()) {
            (Some(start), Some(end)) => end.saturating_sub(start).into(),
            _ => end.plus(-1, &start),
        };
        let mut axis = Axis { range, size, shift: None };
        if sizes_an_array && self.bodies > 0 {
            let (variation, mut of_bounds) = (self.form_variation(&axis.size), self.variation(range.start));
            of_bounds |= self.variation(range.end);
            if !self.demand_uniform(variation) {
                let span = written.start.span.to(written.end.span);
                fail!(
                    span,
                    "a `map` or `scan` inside a parallel body must have the same size for every element, but this range varies"
                );
            }
            // Later stages then see a size that does not vary, where only the bounds did.
            if variation != of_bounds {
                axis.range = Range { start: self.index_constant(0), end: self.compute(&axis.size) };
                axis.shift = Some(range.start);
            }
        }
        Ok(axis)
    }

    fn body(&mut self, syntax: &syntax::Parallel, axes: &[Axis]) -> Result<Body> {
        let (keyword, span) = (syntax.operation.keyword(), syntax.body.value_span());
        let (checkpoint, outer) = (self.scope.checkpoint(), self.open());
        self.bodies += 1;
        let params: Vec<_> = axes.iter().map(|_| self.varying(ScalarType::I64)).collect();
        for ((range, axis), &param) in syntax.ranges.iter().zip(axes).zip(&params) {
            let index = axis.shift.map_or(param, |shift| self.prim(Prim::Add, &[shift, param]));
            self.declare(&range.index, index.into(), false);
        }
        let (mut value, mut results) = (self.block_value(&syntax.body)?, Vec::new());
        if let Some((role, of)) = leading(&syntax.operation) {
            let Some([lead, rest]) = value.members(2).and_then(|pair| <[Val; 2]>::try_from(pair).ok()) else {
                fail!(
                    span,
                    "the body of `{keyword}` must give `({role}, value)`, but has type `{}`",
                    self.describe(&value)
                );
            };
            results.push(match of {
                Some(of) => self.expect_scalar(&lead, of, span, &format!("`{role}` in `({role}, value)`"))?,
                None => self.sort_key(lead, span)?,
            });
            value = rest;
        }
        if value.leaves.is_empty() {
            fail!(span, "the body of `{keyword}` must give a value: its last expression, with no `;` after it");
        }
        let is_map = matches!(syntax.operation, Operation::Map);
        let layout = if is_map { Layout::new() } else { self.layout(&value, span)? };
        let is_wide = self.bodies == 1 && self.is_wide(&syntax.operation, axes.len(), &layout);
        if is_map || is_wide {
            results.extend(&value.leaves);
        } else {
            results.extend(self.explode(&value, &layout, span, "the value")?);
        }
        self.bodies -= 1;
        self.scope.rewind(checkpoint);
        Ok(Body { block: self.close(outer, params, results), value, layout, is_wide, span })
    }

    fn sort_key(&mut self, mut key: Val, span: Span) -> Result<Value> {
        if let [leaf] = key.leaves[..]
            && self.settle(leaf) == ScalarType::F16
        {
            key = self.convert(ScalarType::F32, &(key, span))?.into();
        }
        self.admit(Prim::Min, "sort", &(key, span))
    }

    /// The parameters of an operator on scalars like these: the left operand's, then the right one's.
    fn operands_like(&mut self, pieces: &[Value]) -> Vec<Value> {
        pieces.iter().chain(pieces).map(|&piece| self.varying(self.class(piece))).collect()
    }

    /// A built-in operator on scalars of the types of `pieces`.
    pub fn built_in_combiner(&mut self, symbol: &str, pieces: &[Value], span: Span) -> Result<Combiner> {
        let prims = [Prim::Add, Prim::Mul, Prim::Min, Prim::Max, Prim::And, Prim::Or, Prim::Xor];
        let prim = prims[Operator::BUILT_IN.iter().take_while(|other| **other != symbol).count()];
        let params = self.operands_like(pieces);
        let (left, right) = params.split_at(pieces.len());
        let mut neutral = Vec::new();
        for (&piece, &operand) in pieces.iter().zip(left) {
            self.admit(prim, symbol, &(operand.into(), span))?;
            neutral.push(self.deferred_constant(self.class(piece), Pending::Neutral(prim), span));
        }
        let outer = self.open();
        let results = left.iter().zip(right).map(|(&a, &b)| self.prim(prim, &[a, b])).collect();
        Ok(Combiner { block: self.close(outer, params, results), neutral, commutative: true })
    }

    fn combiner(&mut self, operator: &Operator, (neutral, neutral_span): &Operand, body: &Body) -> Result<Combiner> {
        let Body { block, value, layout, span, .. } = body;
        let count: usize = layout.iter().map(|sizes| sizes.iter().product::<usize>()).sum();
        let pieces = &block.results[block.results.len() - count..];
        match operator {
            Operator::BuiltIn(symbol) => self.built_in_combiner(symbol, pieces, *span),
            Operator::Helper { name, commutative, .. } => {
                let params = self.operands_like(pieces);
                let (left, right) = params.split_at(count);
                let Some(&item @ Item { kind: ItemKind::Helper { .. }, .. }) = self.items.by_name.get(&*name.text)
                else {
                    fail!(name.span, "there is no helper `{name}`; a built-in operator takes no neutral element");
                };
                let outer = self.open();
                self.bodies += 1;
                let args = [self.implode(&value.shape, layout, left), self.implode(&value.shape, layout, right)];
                let label = self.labels.call(&name.text);
                let combined = self.call_helper(item, &args.map(|arg| (arg, *span)), name.span, label)?;
                self.expect_like(
                    &combined,
                    value,
                    name.span,
                    &format_args!("like its operands, the result of `{name}`"),
                )?;
                let results = self.explode(&combined, layout, name.span, "the operator's result")?;
                self.bodies -= 1;
                let block = self.close(outer, params, results);
                self.expect_like(neutral, value, *neutral_span, &"the neutral element")?;
                let neutral = self.explode(neutral, layout, *neutral_span, "the neutral element")?;
                Ok(Combiner { block, neutral, commutative: *commutative })
            }
        }
    }

    /// Checks that a scatter's base is an array of what its body gives.
    fn expect_base(&mut self, base: &Val, span: Span, body: &Body) -> Result<()> {
        let types: Vec<_> = body.value.leaves.iter().map(|&leaf| (self.class(leaf), self.rank(leaf) + 1)).collect();
        self.expect(base, &body.value.shape.with_axes(1), &types, span, &"to take the body's values, the base")?;
        let length = Extent::Axis(base.leaves[0], 0);
        for (k, (&leaf, sizes)) in base.leaves.iter().zip(&body.layout).enumerate() {
            let places = || ["the length of the base's first member".into(), format!("that of member {k}")];
            self.agree([length, Extent::Axis(leaf, 0)], span, places)?;
            self.expect_sizes(leaf, 1, sizes, span, "the base")?;
        }
        Ok(())
    }

    /// One 1-D array for each scalar of the body's value.
    fn bases(&mut self, base: &Val, body: &Body) -> Vec<Value> {
        let (length, mut bases) = (Extent::Axis(base.leaves[0], 0), Vec::new());
        for (&leaf, sizes) in base.leaves.iter().zip(&body.layout) {
            if sizes.is_empty() {
                bases.push(leaf);
                continue;
            }
            for position in positions(sizes) {
                bases.push(self.tabulate(&[length], |checker, at| {
                    let indices: Vec<_> =
                        at.iter().copied().chain(position.iter().map(|&k| checker.index_constant(k))).collect();
                    checker.scalars_at(leaf, &indices, &[])[0]
                }));
            }
        }
        bases
    }
}

/// What the body gives before its value, and its type unless it is any number.
fn leading(operation: &Operation) -> Option<(&'static str, Option<ScalarType>)> {
    match operation {
        Operation::Filter => Some(("keep", Some(ScalarType::Bool))),
        Operation::Hist(..) => Some(("bin", Some(ScalarType::I64))),
        Operation::Scatter(_) => Some(("index", Some(ScalarType::I64))),
        Operation::Sort => Some(("key", None)),
        Operation::Map | Operation::Reduce(_) | Operation::Scan(_) => None,
    }
}
