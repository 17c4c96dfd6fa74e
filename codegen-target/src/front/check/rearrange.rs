//! The built-ins that take whole arrays: `len`, and those that give [views](super::views).
//!
//! Each works on the *outer* axes of an array of tuples or structs, which are those that all its leaves have. The axes
//! that a leaf has beyond them go along unchanged.

use super::Checker;
use super::expr::Operand;
use super::sizes::{Extent, Linear};
use super::subscripts::{Count, Slice, Subscript};
use super::types::{Val, limit_rank};
use crate::front::diagnostic::{Result, fail};
use crate::front::syntax::Span;
use crate::ir::{Failure, Op, Prim, Value, View};

/// Checks the arguments of one built-in, and gives its value.
type Check<C> = fn(&mut C, &[Operand], Span) -> Result<Val>;

/// One of the arrays that `concat` joins.
struct Piece {
    array: Value,
    /// Where it starts along the axis.
    offset: Value,
}

impl Checker<'_, '_> {
    /// Checks a call, if `name` is one of these built-ins.
    pub fn array_built_in(&mut self, name: &str, args: &[Operand], span: Span) -> Option<Result<Val>> {
        let (check, counts, usage): (Check<Self>, _, _) = match name {
            "len" => (Self::length, 1..=2, "an array, and perhaps an axis"),
            "transpose" => (Self::transpose, 1..=usize::MAX, "an array, and perhaps its axes in their new order"),
            "reverse" => (Self::reverse, 1..=2, "an array, and perhaps an axis"),
            "reshape" => (Self::reshape_view, 2..=usize::MAX, "an array and its new sizes"),
            "broadcast" => (Self::broadcast, 2..=usize::MAX, "a value and the sizes to give it"),
            "concat" => (Self::concat, 2..=usize::MAX, "an axis and the arrays to join along it"),
            _ => return None,
        };
        Some(self.located(span, |checker| {
            if !counts.contains(&args.len()) {
                fail!(span, "`{name}` takes {usage}, but is given {} arguments", args.len());
            }
            check(checker, args, span)
        }))
    }

    fn outer_rank(&self, value: &Val) -> usize {
        self.outer_ranks(&value.shape, &value.leaves, 0).into_iter().min().unwrap_or(0)
    }

    /// The outer rank of an argument that must be an array.
    fn expect_array(&mut self, name: &str, (value, span): &Operand) -> Result<usize> {
        match self.outer_rank(value) {
            0 => fail!(*span, "`{name}` takes an array, but this has type `{}`", self.describe(value)),
            rank => Ok(rank),
        }
    }

    fn axis_among(&mut self, operand: &Operand, rank: usize) -> Result<usize> {
        let axis = self.as_index(operand, "an axis")?;
        match self.linear(axis).as_constant() {
            Some(axis) if (0..rank as i64).contains(&axis) => Ok(axis as usize),
            Some(axis) => fail!(operand.1, "this array's axes are 0 to {}, so it has no axis {axis}", rank - 1),
            None => fail!(operand.1, "an axis must be a constant"),
        }
    }

    fn counts_of(&mut self, array: Value) -> Vec<Count> {
        (0..self.rank(array)).map(|axis| self.count_of(Extent::Axis(array, axis))).collect()
    }

    /// Makes a view of each leaf of a value, with `added` more axes.
    fn view_each(
        &mut self,
        value: &Val,
        added: isize,
        span: Span,
        mut view: impl FnMut(&mut Self, Value) -> Result<Value>,
    ) -> Result<Val> {
        let mut leaves = Vec::new();
        for &leaf in &value.leaves {
            limit_rank(self.rank(leaf).saturating_add_signed(added), span)?;
            leaves.push(view(self, leaf)?);
            self.check_limits(span)?;
        }
        Ok(Val { shape: value.shape.with_axes(added), leaves })
    }

    fn length(&mut self, args: &[Operand], _: Span) -> Result<Val> {
        let rank = self.expect_array("len", &args[0])?;
        let axis = args.get(1).map_or(Ok(0), |axis| self.axis_among(axis, rank))?;
        Ok(self.extent(Extent::Axis(args[0].0.leaves[0], axis)).into())
    }

    fn transpose(&mut self, args: &[Operand], span: Span) -> Result<Val> {
        let rank = self.expect_array("transpose", &args[0])?;
        let mut order = Vec::new();
        for operand in &args[1..] {
            let axis = self.axis_among(operand, rank)?;
            if order.contains(&axis) {
                fail!(operand.1, "`transpose` is given axis {axis} twice");
            }
            order.push(axis);
        }
        match order.len() {
            0 => order.extend((0..rank).rev()),
            given if given < rank => fail!(span, "`transpose` takes all {rank} axes or none, but is given {given}"),
            _ => {}
        }
        self.view_each(&args[0].0, 0, span, |checker, leaf| {
            let own = checker.counts_of(leaf);
            let counts = order.iter().map(|&axis| &own[axis]).chain(&own[rank..]).cloned().collect();
            Ok(checker.view(View::Elements, counts, None, span, |checker, at| {
                let mut indices = at.to_vec();
                order.iter().zip(at).for_each(|(&axis, &index)| indices[axis] = index);
                checker.load_unchecked(leaf, indices)
            }))
        })
    }

    fn reverse(&mut self, args: &[Operand], span: Span) -> Result<Val> {
        let rank = self.expect_array("reverse", &args[0])?;
        let chosen = args.get(1).map(|axis| self.axis_among(axis, rank)).transpose()?;
        let backward = self.index_constant(-1);
        let step = |axis| chosen.is_none_or(|chosen| chosen == axis).then_some(backward);
        let subscripts: Vec<_> =
            (0..rank).map(|axis| Subscript::Slice(Slice { step: step(axis), ..Slice::default() })).collect();
        self.view_each(&args[0].0, 0, span, |checker, leaf| {
            let name = checker.name_of(leaf);
            Ok(checker.slice(leaf, &subscripts, &name, span))
        })
    }

    fn new_sizes(&mut self, operands: &[Operand], span: Span) -> Result<Vec<Value>> {
        limit_rank(operands.len(), span)?;
        operands.iter().map(|size| self.as_index(size, "a size")).collect()
    }

    fn broadcast(&mut self, args: &[Operand], span: Span) -> Result<Val> {
        let (value, rank) = (&args[0].0, self.outer_rank(&args[0].0));
        let sizes = self.new_sizes(&args[1..], span)?;
        let Some(added) = sizes.len().checked_sub(rank) else {
            fail!(span, "`broadcast` cannot take axes away, but is given {} sizes for {rank} axes", sizes.len());
        };
        let wanted: Vec<Count> = sizes.iter().map(|&size| self.count_of(Extent::Scalar(size))).collect();
        self.view_each(value, added as isize, span, |checker, leaf| {
            let own = checker.counts_of(leaf);
            let (mut strides, mut is_valid) = (Vec::new(), checker.constant(true));
            for (axis, (own, wanted)) in own.iter().zip(&wanted[added..]).enumerate() {
                let (stride, ok) = checker.stretch_axis(axis, own, wanted, span)?;
                strides.push(stride);
                is_valid = checker.prim(Prim::And, &[is_valid, ok]);
            }
            let counts = wanted.iter().chain(&own[rank..]).cloned().collect();
            Ok(checker.view(View::Elements, counts, Some(is_valid), span, |checker, at| {
                let mut indices = at[added..].to_vec();
                for (index, &stride) in indices.iter_mut().zip(&strides) {
                    *index = checker.prim(Prim::Mul, &[*index, stride]);
                }
                if own.is_empty() { leaf } else { checker.load_unchecked(leaf, indices) }
            }))
        })
    }

    /// Checks that an axis has the wanted size or 1. Gives what multiplies its index, and whether the check passed.
    fn stretch_axis(&mut self, axis: usize, own: &Count, wanted: &Count, span: Span) -> Result<(Value, Value)> {
        let places = [format!("axis {axis} of what is broadcast (unless it is 1)"), "its new size".into()];
        let constant = |count: &Count| count.form.as_constant().map(|size| size.max(0));
        if let (Some(own), Some(wanted)) = (constant(own), constant(wanted))
            && own != 1
            && own != wanted
        {
            fail!(span, "sizes must agree, but {} is {own} and {} is {wanted}", places[0], places[1]);
        }
        let (zero, one) = (self.index_constant(0), self.index_constant(1));
        let sizes = [own.value, wanted.value];
        let fits = [self.prim(Prim::Eq, &sizes), self.prim(Prim::Eq, &[own.value, one])];
        let ok = self.prim(Prim::Or, &fits);
        self.push(Op::Check { ok, failure: Failure::Sizes { places: places.map(Into::into), sizes } }, Vec::new());
        let stride = if constant(own) == Some(1) { zero } else { self.prim(Prim::Select, &[fits[0], one, zero]) };
        Ok((stride, ok))
    }

    fn concat(&mut self, args: &[Operand], span: Span) -> Result<Val> {
        let arrays = &args[1..];
        let rank = self.expect_array("concat", &arrays[0])?;
        let axis = self.axis_among(&args[0], rank)?;
        for (array, span) in &arrays[1..] {
            self.expect_like(array, &arrays[0].0, *span, &"like the first, this array")?;
        }
        let mut member = 0;
        self.view_each(&arrays[0].0, 0, span, |checker, _| {
            let leaves: Vec<_> = arrays.iter().map(|(array, span)| (array.leaves[member], *span)).collect();
            member += 1;
            checker.join(&leaves, axis, span)
        })
    }

    fn join(&mut self, arrays: &[(Value, Span)], axis: usize, span: Span) -> Result<Value> {
        let first = arrays[0].0;
        let mut counts = self.counts_of(first);
        let mut pieces = vec![Piece { array: first, offset: self.index_constant(0) }];
        let mut is_valid = self.constant(true);
        let mut total = self.extent(Extent::Axis(first, axis));
        for &(array, span) in &arrays[1..] {
            for other in (0..counts.len()).filter(|&other| other != axis) {
                let extents = [Extent::Axis(first, other), Extent::Axis(array, other)];
                self.agree(extents, span, || [format!("axis {other} of the first array"), "that of this one".into()])?;
                let sizes = extents.map(|extent| self.extent(extent));
                let agrees = self.prim(Prim::Eq, &sizes);
                is_valid = self.prim(Prim::And, &[is_valid, agrees]);
            }
            pieces.push(Piece { array, offset: total });
            let length = self.extent(Extent::Axis(array, axis));
            let sum = self.prim(Prim::Add, &[total, length]);
            // Views take no memory, so their sizes can be large enough to wrap.
            total = self.prim(Prim::Max, &[sum, total]);
            self.facts[total.index()].forms = self.facts[sum.index()].forms.clone();
            self.check_limits(span)?;
        }
        counts[axis] = Count { value: total, form: self.linear(total) };
        Ok(self.view(View::Elements, counts, Some(is_valid), span, |checker, at| checker.search(&pieces, axis, at)))
    }

    /// Loads from the piece that holds an element, by binary search.
    fn search(&mut self, pieces: &[Piece], axis: usize, at: &[Value]) -> Value {
        if let [Piece { array, offset }] = *pieces {
            let mut indices = at.to_vec();
            indices[axis] = self.prim(Prim::Sub, &[at[axis], offset]);
            return self.load_unchecked(array, indices);
        }
        let (low, high) = pieces.split_at(pieces.len() / 2);
        let is_low = self.prim(Prim::Lt, &[at[axis], high[0].offset]);
        self.choose(is_low, |it| vec![it.search(low, axis, at)], |it| vec![it.search(high, axis, at)])[0]
    }

    fn reshape_view(&mut self, args: &[Operand], span: Span) -> Result<Val> {
        let rank = self.expect_array("reshape", &args[0])?;
        let sizes = self.new_sizes(&args[1..], span)?;
        let mut open = (0..sizes.len()).filter(|&axis| self.linear(sizes[axis]).as_constant() == Some(-1));
        let inferred = open.next();
        if let Some(second) = open.next() {
            fail!(args[1 + second].1, "only one size of a `reshape` can be -1");
        }
        let wanted: Vec<Count> = sizes.iter().map(|&size| self.count_of(Extent::Scalar(size))).collect();
        self.view_each(&args[0].0, sizes.len() as isize - rank as isize, span, |checker, leaf| {
            let (own, mut wanted) = (checker.counts_of(leaf), wanted.clone());
            if let Some(axis) = inferred {
                wanted.remove(axis);
                let rest = checker.what_remains(&own[..rank], &wanted);
                wanted.insert(axis, rest);
            }
            checker.regroup(leaf, own, rank, wanted, span)
        })
    }

    /// The size that makes `others` hold as many elements as `own`, if any does.
    fn what_remains(&mut self, own: &[Count], others: &[Count]) -> Count {
        let (total, taken) = (self.elements_in(own), self.elements_in(others));
        if let (Some(total), Some(taken)) = (total.form.as_constant(), taken.form.as_constant()) {
            return self.count_of(Extent::Fixed(total.max(0) / taken.max(1)));
        }
        let divisor = self.at_least_one(taken.value);
        let size = self.prim(Prim::Div, &[total.value, divisor]);
        self.count_of(Extent::Scalar(size))
    }

    fn at_least_one(&mut self, size: Value) -> Value {
        let one = self.index_constant(1);
        self.prim(Prim::Max, &[size, one])
    }

    /// The product of some sizes, which saturates.
    pub fn elements_in(&mut self, counts: &[Count]) -> Count {
        let Some((first, others)) = counts.split_first() else { return self.count_of(Extent::Fixed(1)) };
        let mut total = first.clone();
        for Count { value, form } in others {
            let (zero, most) = (self.index_constant(0), self.index_constant(i64::MAX));
            let [low, high] = [Prim::Mul, Prim::MulHi].map(|prim| self.prim(prim, &[total.value, *value]));
            let tests = [self.prim(Prim::Eq, &[high, zero]), self.prim(Prim::Le, &[zero, low])];
            let fits = self.prim(Prim::And, &tests);
            total.value = self.prim(Prim::Select, &[fits, low, most]);
            total.form = match (total.form.as_constant(), form.as_constant()) {
                (Some(a), Some(b)) => a.max(0).saturating_mul(b.max(0)).into(),
                _ => Linear::atom((total.value, 0)),
            };
        }
        total
    }

    /// The view of an array whose first `rank` axes are regrouped as `wanted`.
    fn regroup(&mut self, array: Value, own: Vec<Count>, rank: usize, wanted: Vec<Count>, span: Span) -> Result<Value> {
        let places = ["the number of elements that `reshape` is given", "the product of their new sizes"];
        let totals = [self.elements_in(&own[..rank]), self.elements_in(&wanted)];
        if let [Some(a), Some(b)] = totals.each_ref().map(|total| total.form.as_constant().map(|size| size.max(0)))
            && a != b
        {
            fail!(span, "sizes must agree, but {} is {a} and {} is {b}", places[0], places[1]);
        }

        // Axes at either end that keep their size keep their index, and only those between are regrouped.
        let mut counts: Vec<Count> = wanted.into_iter().chain(own[rank..].iter().cloned()).collect();
        let keeps_size = |(old, new): &(&Count, &Count)| old.form == new.form;
        let back = own.iter().rev().zip(counts.iter().rev()).take_while(keeps_size).count();
        let (old_end, new_end) = (own.len() - back, counts.len() - back);
        let front = own[..old_end].iter().zip(&counts[..new_end]).take_while(keeps_size).count();
        counts[..front].clone_from_slice(&own[..front]);
        counts[new_end..].clone_from_slice(&own[old_end..]);
        let (from, to) = (&own[front..old_end], counts[front..new_end].to_vec());

        let (zero, most) = (self.index_constant(0), self.index_constant(i64::MAX));
        let between = [self.elements_in(from).value, self.elements_in(&to).value];
        let mut ok = self.prim(Prim::Eq, &between);
        if from.len() > 1 && to.len() > 1 {
            let is_exact = self.prim(Prim::Lt, &[between[0], most]);
            ok = self.prim(Prim::And, &[ok, is_exact]);
        }
        for kept in own[..front].iter().chain(&own[old_end..rank.max(old_end)]) {
            let is_empty = self.prim(Prim::Eq, &[kept.value, zero]);
            ok = self.prim(Prim::Or, &[ok, is_empty]);
        }
        let failure = Failure::Sizes { places: places.map(Into::into), sizes: totals.map(|total| total.value) };
        self.push(Op::Check { ok, failure }, Vec::new());

        let divisors: Vec<Value> = from.iter().skip(1).map(|count| self.at_least_one(count.value)).collect();
        Ok(self.view(View::Reshape, counts, Some(ok), span, |checker, at| {
            let mut position = zero;
            for (&index, count) in at[front..].iter().zip(&to) {
                position = checker.multiply_add(position, Extent::Scalar(count.value), index);
            }
            let mut regrouped = Vec::new();
            for &divisor in divisors.iter().rev() {
                regrouped.insert(0, checker.prim(Prim::Rem, &[position, divisor]));
                position = checker.prim(Prim::Div, &[position, divisor]);
            }
            if !from.is_empty() {
                regrouped.insert(0, position);
            }
            checker.load_unchecked(array, [&at[..front], &regrouped, &at[new_end..]].concat())
        }))
    }
}
