//! The parallel operations.

use super::Checker;
use super::arrays::{Layout, positions, scalar_count};
use super::combine::Combination;
use super::expr::Operand;
use super::infer::Pending;
use super::ranges::{Axis, own_ranges};
use super::sizes::{Extent, Linear};
use super::sort::{Sort, SortedValues};
use super::types::{Val, limit_rank};
use super::wide::{Rows, Wide};
use crate::front::diagnostic::{Result, fail};
use crate::front::syntax::{self, Item, ItemKind, Operation, Operator, Span};
use crate::ir::{Block, Combiner, Label, Op, Parallel, Places, Prim, Range, ScalarType, Sink, Value};

/// An operation, with what stands before its ranges checked.
struct Head<'s> {
    syntax: &'s syntax::Parallel,
    /// A `hist`'s number of bins, or a `scatter`'s base.
    operand: Val,
    neutral: Operand,
    /// The position of the range that a `scan` runs along.
    along: usize,
    keyword_span: Span,
}

/// What an operation's body gives.
struct Body {
    block: Block,
    /// The value, without the flag, bin, index or key before it.
    value: Val,
    /// How many indices a `hist`'s or `scatter`'s key stands for.
    key_axes: usize,
    /// The value's layout as scalars; empty for a map and for a wide value.
    layout: Layout,
    /// The sizes of the value's arrays, if the block gives them whole although the operation is not a map.
    rows: Option<Rows>,
    span: Span,
}

impl Checker<'_, '_> {
    pub fn parallel(&mut self, syntax: &syntax::Parallel, span: Span) -> Result<Val> {
        let operation = &syntax.operation;
        let keyword = operation.keyword();
        let keyword_span = Span { end: span.start + keyword.len() as u32, ..span };
        self.expect_allowed(syntax, keyword_span)?;
        self.expect_clear_ranges(syntax)?;
        let along = self.along(syntax)?;
        let label = self.labels.operation(keyword);
        let operand = match operation {
            Operation::Hist(bins, _) => self.bin_counts(bins)?,
            Operation::Scatter(base, _) => self.expr(base)?,
            Operation::Sort(Some(limit)) => self.sort_limit(limit)?.into(),
            _ => Val::unit(),
        };
        let neutral = match operation.operator() {
            Some(Operator::Helper { neutral, .. }) => self.operand(neutral)?,
            _ => (Val::unit(), span),
        };
        self.operation(&Head { syntax, operand, neutral, along, keyword_span }, &syntax.ranges, label)
    }

    /// Emits an operation over the last of its ranges. Those before them belong to operations around it.
    fn operation(&mut self, head: &Head, ranges: &[syntax::Range], label: Label) -> Result<Val> {
        let operation = &head.syntax.operation;
        let (own, nested) = ranges.split_at(own_ranges(operation, ranges));
        let axes = self.axes(operation, own, &label)?;
        let first = self.mark();
        self.labels.enter_body(&label);
        let body = self.body(head, own, &axes, nested)?;
        if body.key_axes <= 1 {
            return self.emit_operation(head, axes, body, first, label);
        }
        let sizes = self.key_sizes(operation, &head.operand, body.key_axes);
        body.value.leaves.iter().try_for_each(|&leaf| limit_rank(sizes.len() + self.rank(leaf), head.keyword_span))?;
        let operand = self.join_axes(operation, &head.operand, &sizes)?;
        let flat =
            self.emit_operation(&Head { operand, neutral: head.neutral.clone(), ..*head }, axes, body, first, label)?;
        Ok(self.replace_axes(&flat, 1, &sizes))
    }

    /// Emits an operation whose body, which began at `first`, has been checked.
    fn emit_operation(&mut self, head: &Head, axes: Vec<Axis>, body: Body, first: Value, label: Label) -> Result<Val> {
        let &Head { syntax, ref operand, ref neutral, along, keyword_span } = head;
        let operation = &syntax.operation;
        if let Operation::Scatter(base, _) = operation {
            self.expect_base(operand, base.span, &body)?;
        }
        let sizes = self.result_sizes(operation, operand, &axes);
        if body.rows.is_some() {
            self.labels.leave_body(&label);
            let earlier = self.stmts.len();
            let value = self.wide_operation(head, &axes, &sizes, body, first, &label)?;
            self.label_operations_since(earlier, &label);
            return Ok(value);
        }
        let sink = match operation {
            Operation::Map => Sink::Map,
            Operation::Reduce(operator) => Sink::Reduce(self.combiner(operator, neutral, &body)?),
            Operation::Scan(operator) => Sink::Scan(self.combiner(operator, neutral, &body)?),
            Operation::Filter => Sink::Filter,
            Operation::Hist(_, operator) => {
                Sink::Hist { bins: operand.leaves[0], combiner: self.combiner(operator, neutral, &body)? }
            }
            Operation::Scatter(_, Some(operator)) => {
                let operators = self.copies_of_operator(|checker| checker.combiner(operator, neutral, &body))?;
                let bases = self.bases(operand, &body);
                self.labels.leave_body(&label);
                let Body { block, value, layout, span, .. } = body;
                let ranges = axes.iter().map(|axis| axis.range).collect();
                let pieces =
                    self.combine_into(Combination { ranges, body: block, bases, operators, label: &label, span })?;
                return Ok(self.implode(&value.shape, &layout, &pieces));
            }
            Operation::Scatter(_, None) => Sink::Scatter { bases: self.bases(operand, &body), places: Places::Any },
            Operation::Sort(_) => return self.sort_operation(operand, axes, body, &label, keyword_span),
        };
        self.labels.leave_body(&label);
        let used: Vec<_> = axes.iter().map(|axis| axis.used.clone()).collect();
        let Body { block, value, layout, span, .. } = body;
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
        let block = self.skip_unused(&axes, block, &sink, first, span)?;
        let parallel = Parallel { along, ..Parallel::new(ranges, block, sink) };
        self.emit_compound(first, Op::Parallel(Box::new(parallel)), results.clone());
        self.label_last(label);
        if let Operation::Map = operation {
            let array = Val { shape: value.shape.with_axes(axes.len() as isize), leaves: results };
            self.assume_field_sizes(&array);
            return Ok(self.used_part(&used, array, keyword_span));
        }
        // The pieces of a neutral element are made after `first`, yet lie outside the operation.
        for result in &results {
            for &leaf in &neutral.0.leaves {
                let variation = self.variation(leaf);
                self.facts[result.index()].variation |= variation;
            }
        }
        layout.iter().try_for_each(|inner| limit_rank(sizes.len() + inner.len(), keyword_span))?;
        let value = self.implode(&value.shape, &layout, &results);
        Ok(self.used_part(&used, value, keyword_span))
    }

    fn sort_operation(&mut self, limit: &Val, axes: Vec<Axis>, body: Body, label: &Label, span: Span) -> Result<Val> {
        let Body { block, value, layout, .. } = body;
        self.labels.leave_body(label);
        layout.iter().try_for_each(|inner| limit_rank(1 + inner.len(), span))?;
        let key_members = block.results.len() - layout.iter().map(|sizes| scalar_count(sizes)).sum::<usize>();
        let earlier = self.stmts.len();
        let limit = limit.leaves.first().copied();
        let SortedValues { arrays, used } = self.sort(Sort { axes, body: block, key_members, limit, span });
        self.label_operations_since(earlier, label);
        let value = self.implode(&value.shape, &layout, &arrays);
        Ok(self.used_part(&[used], value, span))
    }

    /// Gives one label to all the operations that one of the source was spelt as.
    fn label_operations_since(&mut self, earlier: usize, label: &Label) {
        for stmt in self.stmts[earlier..].iter_mut().filter(|stmt| stmt.op.as_parallel().is_some()) {
            stmt.label = label.clone();
        }
    }

    /// The sizes of the axes that an operation puts before its value's own. One that only the run can tell is `None`.
    fn result_sizes(&self, operation: &Operation, operand: &Val, axes: &[Axis]) -> Vec<Option<Linear>> {
        match operation {
            Operation::Map | Operation::Scan(_) => axes.iter().map(|axis| Some(axis.size.clone())).collect(),
            Operation::Reduce(_) => Vec::new(),
            Operation::Hist(..) => vec![Some(self.linear(operand.leaves[0]))],
            Operation::Scatter(..) => vec![Some(self.form(Extent::Axis(operand.leaves[0], 0)))],
            Operation::Sort(None) if axes.len() == 1 => vec![Some(axes[0].size.clone())],
            Operation::Filter | Operation::Sort(_) => vec![None],
        }
    }

    fn wide_operation(
        &mut self,
        &Head { syntax, ref operand, along, .. }: &Head,
        axes: &[Axis],
        sizes: &[Option<Linear>],
        Body { block, value, rows, span, .. }: Body,
        first: Value,
        label: &Label,
    ) -> Result<Val> {
        let operation = &syntax.operation;
        let ranges: Vec<Range> = axes.iter().map(|axis| axis.range).collect();
        let drops_some = matches!(operation, Operation::Filter | Operation::Scatter(_, None));
        let rows = rows.expect("the value is wide");
        let elements = self.elements(&ranges, block, &rows, first, drops_some);
        let leaves = self.wide(Wide { operation, operands: &operand.leaves, elements, along, label, span })?;
        for (leaf, own_sizes) in leaves.iter().zip(rows) {
            let outer = sizes.iter().map(|size| size.clone().unwrap_or_else(|| Linear::atom((leaves[0], 0))));
            self.facts[leaf.index()].forms = outer.chain(own_sizes).collect();
        }
        Ok(Val { shape: value.shape.with_axes(sizes.len() as isize), leaves })
    }

    fn expect_allowed(&self, syntax: &syntax::Parallel, span: Span) -> Result<()> {
        let syntax::Parallel { operation, ranges, .. } = syntax;
        match operation {
            Operation::Map | Operation::Reduce(_) | Operation::Scan(_) | Operation::Sort(_) => {}
            _ if self.bodies > 0 => {
                fail!(
                    span,
                    "`{}` cannot be inside a parallel body; only `map`, `reduce`, `scan` and `sort` can",
                    operation.keyword()
                )
            }
            _ if let Some(Operator::Helper { name, commutative: false, .. }) = operation.operator() => {
                let keyword = operation.keyword();
                fail!(name.span, "`{keyword}` needs a commutative operator; write `commutative {name}` if it is one")
            }
            _ => {}
        }
        limit_rank(ranges.len(), span)?;
        super::distinct(ranges.iter().map(|range| &range.index).filter(|index| &*index.text != "_"))
    }

    /// The body of an operation over the ranges `own`. With `nested` ranges, it is the same operation over those.
    fn body(&mut self, head: &Head, own: &[syntax::Range], axes: &[Axis], nested: &[syntax::Range]) -> Result<Body> {
        let syntax = head.syntax;
        let (keyword, span) = (syntax.operation.keyword(), syntax.body.value_span());
        let (first, checkpoint, outer) = (self.mark(), self.scope.checkpoint(), self.open());
        self.bodies += 1;
        let params: Vec<_> = axes.iter().map(|_| self.varying(ScalarType::I64)).collect();
        self.declare_indices(own, axes, &params);
        let mut value = if nested.is_empty() {
            self.block_value(&syntax.body)?
        } else {
            let label = self.labels.operation(keyword);
            self.operation(head, nested, label)?
        };
        let (mut results, mut key_axes) = (Vec::new(), 0);
        if let Some(role) = leading(&syntax.operation) {
            let Some([lead, rest]) = value.members(2).and_then(|pair| <[Val; 2]>::try_from(pair).ok()) else {
                fail!(
                    span,
                    "the body of `{keyword}` must give `({role}, value)`, but has type `{}`",
                    self.describe(&value)
                );
            };
            let what = format!("`{role}` in `({role}, value)`");
            results = match &syntax.operation {
                Operation::Filter => vec![self.expect_scalar(&lead, ScalarType::Bool, span, &what)?],
                operation @ (Operation::Hist(..) | Operation::Scatter(..)) => {
                    let key = self.key(operation, &head.operand, &(lead, span), &what)?;
                    key_axes = key.axes;
                    vec![key.flat]
                }
                _ => self.key_members(&lead, span)?,
            };
            value = rest;
        }
        if value.leaves.is_empty() {
            fail!(span, "the body of `{keyword}` must give a value: its last expression, with no `;` after it");
        }
        let is_map = matches!(syntax.operation, Operation::Map);
        let may_be_wide = self.bodies == 1 && !is_map;
        let rows = if may_be_wide { self.wide_rows(&syntax.operation, axes.len(), &value, first, span)? } else { None };
        let mut layout = Layout::new();
        if is_map || rows.is_some() {
            results.extend(&value.leaves);
        } else {
            layout = self.layout(&value, span)?;
            results.extend(self.explode(&value, &layout, span, "the value")?);
        }
        self.bodies -= 1;
        self.scope.rewind(checkpoint);
        Ok(Body { block: self.close(outer, params, results), value, key_axes, layout, rows, span })
    }

    pub fn sort_key(&mut self, mut key: Val, span: Span) -> Result<Value> {
        if let [leaf] = key.leaves[..]
            && self.settle(leaf).is_only_for_storage()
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
        let prims = [Prim::Add, Prim::Mul, Prim::Min, Prim::Max, Prim::And, Prim::Or, Prim::Xor, Prim::Min, Prim::Max];
        let prim = prims[Operator::BUILT_IN.iter().take_while(|other| **other != symbol).count()];
        let params = self.operands_like(pieces);
        let (left, right) = params.split_at(pieces.len());
        let mut neutral = Vec::new();
        for (&piece, &operand) in pieces.iter().zip(left) {
            self.admit(prim, symbol, &(operand.into(), span))?;
            neutral.push(self.deferred_constant(self.class(piece), Pending::Neutral(prim), span));
        }
        let outer = self.open();
        let combine = |(&a, &b)| match symbol {
            "minimum" | "maximum" => self.extremum_or_nan(prim, a, b),
            _ => self.prim(prim, &[a, b]),
        };
        let results = left.iter().zip(right).map(combine).collect();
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
                let Some(item @ Item { kind: ItemKind::Helper { .. }, .. }) = self.items.by_name.get(&name.text) else {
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
        self.expect_common_axes(base, 1, span)?;
        for (&leaf, sizes) in base.leaves.iter().zip(&body.layout) {
            self.expect_sizes(leaf, 1, sizes, span, "the base")?;
        }
        for (&leaf, sizes) in base.leaves.iter().zip(body.rows.iter().flatten()) {
            for (axis, size) in (1..).zip(sizes) {
                let count = self.count_from(size);
                let places = || [format!("axis {axis} of the base"), "that of the other elements".into()];
                self.agree_with_count(Extent::Axis(leaf, axis), &count, span, places)?;
            }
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

/// What the body gives before its value.
fn leading(operation: &Operation) -> Option<&'static str> {
    match operation {
        Operation::Filter => Some("keep"),
        Operation::Hist(..) => Some("bin"),
        Operation::Scatter(..) => Some("index"),
        Operation::Sort(_) => Some("key"),
        Operation::Map | Operation::Reduce(_) | Operation::Scan(_) => None,
    }
}
