//! The integers in and around a map's body, as affine forms in arithmetic that does not wrap.
//!
//! The map has the shape of an array that exists, so its sizes and indices are far from wrapping. Other values may be
//! anything, and a sum is taken apart only if its bounds show that it stays an `i64`.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::Interval;
use crate::ir::{Affine, Block, Function, Op, Parallel, Prim, Range, ScalarType, Value};
use crate::opt::edit::Constants;
use crate::opt::simplify::Shape;

/// A sum of multiples of `i64`s.
pub(super) type Form = Affine<Value, i128>;

/// Values are followed through this many operations.
const MAX_DEPTH: u32 = 6;

/// What is known of the values of an entry, whichever map is looked at.
pub(super) struct Surroundings {
    pub constants: Constants,
    /// How each `i64` was computed.
    operations: FxHashMap<Value, (Prim, Vec<Value>)>,
    /// The range of each loop's index.
    ranges: FxHashMap<Value, Range>,
    /// The sizes of arguments, and of arrays whose sizes come from data.
    sizes: FxHashSet<Value>,
    /// The types of all values.
    types: Vec<ScalarType>,
    /// The values outside any parallel body, each with whether it is in a loop.
    outside: FxHashMap<Value, bool>,
    /// Those of them that follow from what kernels compute, so that the host would have to wait for them.
    from_device: FxHashSet<Value>,
}

impl Surroundings {
    pub fn of(function: &Function, shapes: &FxHashMap<Value, Shape>) -> Self {
        let of_arguments = function.body.params.iter().filter_map(|param| shapes.get(param));
        let mut found = Self {
            constants: Constants::of(function),
            operations: FxHashMap::default(),
            ranges: FxHashMap::default(),
            sizes: of_arguments.flatten().flatten().copied().collect(),
            types: function.types.iter().map(|of| of.scalar).collect(),
            outside: FxHashMap::default(),
            from_device: FxHashSet::default(),
        };
        function.body.walk(&mut |stmt| match &stmt.op {
            Op::Prim(prim, args) if function.type_of(stmt.results[0]).scalar == ScalarType::I64 => {
                found.operations.insert(stmt.results[0], (*prim, args.clone()));
            }
            Op::Loop { range: Some(range), body, .. } => _ = found.ranges.insert(body.params[0], *range),
            Op::Dim { .. } => _ = found.sizes.insert(stmt.results[0]),
            _ => {}
        });
        // The second walk follows what the first has found of the states of loops.
        for _ in 0..2 {
            found.add_host_block(&function.body, false);
        }
        found
    }

    fn add_host_block(&mut self, block: &Block, is_in_loop: bool) {
        let defined = block.params.iter().chain(block.stmts.iter().flat_map(|stmt| &stmt.results));
        self.outside.extend(defined.map(|&value| (value, is_in_loop)));
        for stmt in &block.stmts {
            if stmt.op.as_parallel().is_none() {
                for inner in stmt.op.blocks() {
                    self.add_host_block(inner, is_in_loop || stmt.op.repeats());
                }
            }
            let is_from_device = match &stmt.op {
                Op::Const(_) | Op::Dim { .. } => false,
                Op::Prim(_, args) => args.iter().any(|arg| self.from_device.contains(arg)),
                _ => true,
            };
            if is_from_device {
                self.from_device.extend(&stmt.results);
            }
            // The host waits for the state of a loop that it may leave in any case.
            if let Op::Loop { body, .. } = &stmt.op
                && !body.has_exit()
            {
                for (&state, next) in stmt.op.loop_state().iter().zip(&body.results) {
                    if self.from_device.contains(next) {
                        self.from_device.insert(state);
                    }
                }
            }
        }
    }
}

/// The same for one map.
pub(super) struct Integers<'a> {
    surroundings: &'a Surroundings,
    pub indices: Vec<Value>,
    pub sizes: Vec<Value>,
}

impl<'a> Integers<'a> {
    pub fn new(surroundings: &'a Surroundings, map: &Parallel) -> Self {
        let sizes = map.ranges.iter().map(|range| range.end).collect();
        Self { surroundings, indices: map.body.params.clone(), sizes }
    }

    /// Those of a scatter into a region of an array with these sizes.
    pub fn of_region(surroundings: &'a Surroundings, scatter: &Parallel, sizes: &[Value]) -> Self {
        Self { surroundings, indices: scatter.body.params.clone(), sizes: sizes.to_vec() }
    }

    pub fn constants(&self) -> &Constants {
        &self.surroundings.constants
    }

    pub fn operation(&self, value: Value) -> Option<(Prim, &'a [Value])> {
        self.surroundings.operations.get(&value).map(|(prim, args)| (*prim, &args[..]))
    }

    /// The form of an `i64`.
    pub fn form(&self, value: Value) -> Form {
        self.form_within(value, MAX_DEPTH)
    }

    fn form_within(&self, value: Value, depth: u32) -> Form {
        if let Some(constant) = self.surroundings.constants.integer(value) {
            return Form::constant(constant);
        }
        let form = |value| self.form_within(value, depth - 1);
        let unwrapped = match self.operation(value) {
            _ if depth == 0 || self.sizes.contains(&value) => None,
            Some((Prim::Add, &[a, b])) => Some(form(a).plus(1, &form(b))),
            Some((Prim::Sub, &[a, b])) => Some(form(a).minus(&form(b))),
            Some((Prim::Neg, &[a])) => Some(form(a).times(-1)),
            Some((Prim::Mul, &[a, b])) => form(b).as_constant().map(|factor| form(a).times(factor)),
            _ => None,
        };
        unwrapped.filter(|form| self.fits(form)).unwrap_or_else(|| Form::atom(value))
    }

    /// Whether a form is always an `i64`, so that arithmetic that wraps computes it.
    pub fn fits(&self, form: &Form) -> bool {
        self.range(form).is_within(Interval::of_type(ScalarType::I64))
    }

    pub fn range(&self, form: &Form) -> Interval {
        form.range(|&value| self.bounds(value))
    }

    pub fn bounds(&self, value: Value) -> Interval {
        self.bounds_within(value, MAX_DEPTH)
    }

    fn bounds_within(&self, value: Value, depth: u32) -> Interval {
        let Surroundings { constants, ranges, sizes, types, .. } = self.surroundings;
        let any = Interval::of_type(types[value.index()]);
        let bounds = |value| self.bounds_within(value, depth - 1);
        if let Some(constant) = constants.integer(value) {
            Interval::point(constant)
        } else if self.indices.contains(&value) || self.sizes.contains(&value) || sizes.contains(&value) {
            Interval::SIZES
        } else if depth == 0 {
            any
        } else if let Some(range) = ranges.get(&value) {
            let least = bounds(range.start).least;
            Interval::new(least, least.max(bounds(range.end).greatest - 1))
        } else if let Some((prim, args)) = self.operation(value) {
            let operands: Vec<Interval> = args.iter().map(|&arg| bounds(arg)).collect();
            let bounds = Interval::of_prim(prim, types[args[0].index()], &operands);
            bounds.filter(|bounds| bounds.is_within(any)).unwrap_or(any)
        } else {
            any
        }
    }

    /// The axes whose indices a form holds.
    pub fn axes_of(&self, form: &Form) -> Vec<usize> {
        (0..self.indices.len()).filter(|&axis| form.coefficient(self.indices[axis]) != 0).collect()
    }

    /// Whether a value is defined outside the map.
    pub fn is_invariant(&self, value: Value) -> bool {
        self.surroundings.outside.contains_key(&value)
    }

    /// Whether a form may be another in each iteration of a loop around the map.
    pub fn moves(&self, form: &Form) -> bool {
        form.atoms().any(|atom| self.surroundings.outside.get(atom) == Some(&true) && !self.sizes.contains(atom))
    }

    /// Whether the host would have to wait for a form.
    pub fn is_from_device(&self, form: &Form) -> bool {
        form.atoms().any(|atom| self.surroundings.from_device.contains(atom) && !self.sizes.contains(atom))
    }
}
