//! A model of the host lowering of release 0.1.0, which does nothing but count its launches.
//!
//! That release launched a `step` for each scalar statement that could fail or was not cheap, and a `store` whenever a
//! value had to move to a slot or to memory. Both depend on where each value was at the time, so the model tracks that.
//! Its rules and numbers describe the past. They share nothing with `host` on purpose, and must not be improved.

use std::collections::BTreeMap;

use cltailor_clinfo::Target;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{Block, Entry, Function, Input, Label, Op, Parallel, Range, Sink, Stmt, Value};
use crate::{Dimension, Element, Prim, ScalarType};

const MAX_DEFERRED_COST: usize = 24;
const MAX_SMALL_LOOP_ELEMENTS: i64 = 4096;
const MAX_SMALL_LOOP_STATEMENTS: usize = 400;

/// For each old name of an operation's launch, the operation's label.
pub(super) fn number_launches(entry: &Entry, target: &Target, has_pins: bool) -> BTreeMap<String, Vec<String>> {
    let function = &entry.function;
    let mut model = Model {
        function,
        has_int64: target.has_int64(),
        runs_small_loops_whole: target.is_cpu() && target.has_int64() && !has_pins,
        places: FxHashMap::default(),
        undo_log: Vec::new(),
        symbols: 0,
        launches: 0,
        names: BTreeMap::new(),
    };
    model.bind_inputs(entry);
    // What happens to the results comes after every operation, so it changes no number.
    model.block(&function.body);
    model.names
}

/// A scalar on the host, as far as it takes to tell whether two sizes are the same.
#[derive(Clone, Copy, PartialEq)]
enum Size {
    Constant(i64),
    Symbol(u32),
}

#[derive(Clone)]
enum Place<'a> {
    Host(Size),
    Slot,
    /// An array, or with no sizes a scalar in memory.
    Memory(Vec<Size>),
    Deferred {
        stmt: &'a Stmt,
        cost: usize,
    },
}

/// For each axis, the size that it has on every path.
type FixedSizes = Vec<Option<Size>>;

struct Model<'a> {
    function: &'a Function,
    has_int64: bool,
    runs_small_loops_whole: bool,
    places: FxHashMap<Value, Place<'a>>,
    /// The places that values had before they moved, which they have again when the present block ends.
    undo_log: Vec<(Value, Place<'a>)>,
    symbols: u32,
    launches: u32,
    names: BTreeMap<String, Vec<String>>,
}

impl<'a> Model<'a> {
    fn bind_inputs(&mut self, entry: &Entry) {
        let signature = &entry.signature;
        let mut named: FxHashMap<&str, Size> = FxHashMap::default();
        for name in signature.sizes.iter().chain(signature.params.iter().map(|port| &port.name)) {
            named.insert(name, self.new_symbol());
        }
        for (&value, &input) in entry.function.body.params.iter().zip(&entry.inputs) {
            let place = match input {
                Input::Size(size) => Place::Host(named[signature.sizes[size].as_str()]),
                Input::Argument(param) | Input::Raw(param) => match &signature.params[param] {
                    port if port.is_scalar() => Place::Host(named[port.name.as_str()]),
                    port if matches!(port.element, Element::Record(_)) => self.variable(value, &[]),
                    port => {
                        let size = |dimension: &Dimension| match dimension {
                            Dimension::Fixed(size) => Some(Size::Constant(*size as i64)),
                            Dimension::Named(name) => named.get(name.as_str()).copied(),
                            Dimension::Computed(_) | Dimension::Any => None,
                        };
                        self.variable(value, &port.shape.iter().map(size).collect::<FixedSizes>())
                    }
                },
            };
            self.define(value, place);
        }
    }

    fn new_symbol(&mut self) -> Size {
        self.symbols += 1;
        Size::Symbol(self.symbols)
    }

    fn define(&mut self, value: Value, place: Place<'a>) {
        if let Some(earlier) = self.places.insert(value, place) {
            self.undo_log.push((value, earlier));
        }
    }

    fn nested(&mut self, run: impl FnOnce(&mut Self)) {
        let checkpoint = self.undo_log.len();
        run(self);
        self.places.extend(self.undo_log.drain(checkpoint..).rev());
    }

    fn is_array(&self, value: Value) -> bool {
        self.function.type_of(value).is_array()
    }

    fn known(&self, value: Value) -> Option<Size> {
        if let Some(Place::Host(size)) = self.places.get(&value) { Some(*size) } else { None }
    }

    fn shape(&self, value: Value) -> FixedSizes {
        match self.places.get(&value) {
            Some(Place::Memory(sizes)) => sizes.iter().copied().map(Some).collect(),
            Some(Place::Deferred { stmt: Stmt { op: Op::Literal { shape, .. }, .. }, .. }) => constants(shape),
            _ => Vec::new(),
        }
    }

    /// A scalar on the host, or an array in memory whose sizes are new unless they are `fixed`.
    fn variable(&mut self, value: Value, fixed: &[Option<Size>]) -> Place<'a> {
        if !self.is_array(value) {
            return Place::Host(self.new_symbol());
        }
        let mut sizes = Vec::new();
        for axis in 0..usize::from(self.function.type_of(value).rank) {
            sizes.push(fixed.get(axis).copied().flatten().unwrap_or_else(|| self.new_symbol()));
        }
        Place::Memory(sizes)
    }

    fn count_scalar_kernel(&mut self) {
        self.launches += 1;
    }

    /// Records that the launch with the latest number and this keyword ran an operation.
    fn record(&mut self, keyword: &str, label: &Label) {
        self.names.entry(format!("{keyword}{}", self.launches)).or_default().push(label.to_string());
    }

    fn count_operation(&mut self, keyword: &str, label: &Label) {
        self.launches += 1;
        self.record(keyword, label);
    }

    fn bring_to_host(&mut self, value: Value) {
        match self.places[&value] {
            Place::Host(_) => return,
            Place::Slot => {}
            Place::Deferred { stmt: Stmt { op: Op::Prim(_, args), .. }, .. } => {
                for &arg in args {
                    self.bring_to_host(arg);
                }
            }
            Place::Deferred { .. } | Place::Memory(_) => self.count_scalar_kernel(),
        }
        let symbol = self.new_symbol();
        self.define(value, Place::Host(symbol));
    }

    fn bring_to_memory(&mut self, value: Value) {
        if !matches!(self.places[&value], Place::Memory(_)) {
            self.count_scalar_kernel();
        }
    }

    fn assign(&mut self, variables: &[Place<'a>], values: &[Value]) {
        for (variable, &value) in variables.iter().zip(values) {
            match variable {
                Place::Host(_) => self.bring_to_host(value),
                _ => self.bring_to_memory(value),
            }
        }
    }

    fn define_all(&mut self, values: &[Value], places: &[Place<'a>]) {
        for (&value, place) in values.iter().zip(places) {
            self.define(value, place.clone());
        }
    }

    fn block(&mut self, block: &'a Block) {
        self.loop_body(block, &[]);
    }

    /// `state` are the variables that an exit sets.
    fn loop_body(&mut self, block: &'a Block, state: &[Place<'a>]) {
        for stmt in &block.stmts {
            if let Op::Exit { when, state: values } = &stmt.op {
                self.bring_to_host(*when);
                self.nested(|model| model.assign(state, values));
            } else {
                self.statement(stmt);
            }
        }
    }

    fn statement(&mut self, stmt: &'a Stmt) {
        match &stmt.op {
            Op::Const(value) => self.define(stmt.results[0], Place::Host(Size::Constant(value.bits() as i64))),
            Op::Prim(prim, args) => self.prim(stmt, *prim, args),
            Op::Dim { array, axis } => {
                let size = self.shape(*array)[*axis].expect("an array has all its sizes");
                self.define(stmt.results[0], Place::Host(size));
            }
            Op::Literal { .. } => self.defer(stmt),
            Op::Load(access) if access.checked == 0 && self.function.body.params.contains(&access.array) => {
                self.defer(stmt)
            }
            Op::Reshape { array, dims } => {
                self.bring_to_memory(*array);
                self.fetch_sizes(stmt);
                let sizes: FixedSizes = dims.iter().map(|&size| self.known(size)).collect();
                let place = self.variable(stmt.results[0], &sizes);
                self.define(stmt.results[0], place);
            }
            Op::Check { .. } => stmt.op.for_each_operand(|operand| self.bring_to_host(operand)),
            Op::If { condition, then, otherwise } if self.runs_on_host(stmt) => {
                self.branch(stmt, *condition, [then, otherwise])
            }
            Op::Loop { range, init, body } if self.runs_on_host(stmt) => self.any_loop(stmt, *range, init, body),
            Op::Parallel(parallel) => self.parallel(stmt, parallel),
            _ => self.step(stmt),
        }
    }

    fn prim(&mut self, stmt: &'a Stmt, prim: Prim, args: &[Value]) {
        let is_i64 = |&value: &Value| self.function.type_of(value).scalar == ScalarType::I64;
        let needs_host = !self.has_int64 && args.iter().chain(&stmt.results).any(is_i64);
        let divides = matches!(prim, Prim::Div | Prim::Rem) && !self.function.type_of(args[0]).scalar.is_float();
        if needs_host || args.iter().all(|&arg| self.known(arg).is_some()) {
            self.places.insert(stmt.results[0], Place::Deferred { stmt, cost: 1 });
            self.bring_to_host(stmt.results[0]);
        } else if prim.is_approximate() || (divides && self.known(args[1]).is_none()) {
            self.step(stmt);
        } else {
            self.defer(stmt);
        }
    }

    fn defer(&mut self, stmt: &'a Stmt) {
        let mut cost = 1;
        stmt.op.for_each_operand(|operand| {
            if let Place::Deferred { cost: operand_cost, .. } = self.places[&operand] {
                cost += operand_cost;
            }
        });
        if cost > MAX_DEFERRED_COST && !matches!(stmt.op, Op::Literal { .. }) {
            self.step(stmt);
        } else {
            self.define(stmt.results[0], Place::Deferred { stmt, cost });
        }
    }

    fn step(&mut self, stmt: &Stmt) {
        self.fetch_sizes(stmt);
        match stmt.op {
            Op::Loop { .. } => self.count_operation("step", &stmt.label),
            _ => self.count_scalar_kernel(),
        }
        self.define_kernel_results(stmt);
    }

    fn fetch_sizes(&mut self, stmt: &Stmt) {
        let mut sizes = Vec::new();
        let mut is_outermost = true;
        stmt.walk(&mut |inner| {
            match &inner.op {
                Op::Parallel(parallel) if is_outermost || !matches!(parallel.sink, Sink::Reduce(_)) => {
                    sizes.extend(parallel.ranges.iter().map(|range| range.end));
                }
                Op::Reshape { dims, .. } => sizes.extend(dims),
                _ => {}
            }
            is_outermost = false;
        });
        for size in sizes {
            if self.places.contains_key(&size) {
                self.bring_to_host(size);
            }
        }
    }

    fn define_kernel_results(&mut self, stmt: &Stmt) {
        let mut shapes = FxHashMap::default();
        self.find_shapes(stmt, &mut shapes);
        for &result in &stmt.results {
            let place = if self.is_array(result) { self.variable(result, &shapes[&result]) } else { Place::Slot };
            self.define(result, place);
        }
    }

    /// Adds the sizes of the values that a statement makes in a kernel, where every array keeps the sizes it starts
    /// with.
    fn find_shapes(&self, stmt: &Stmt, shapes: &mut FxHashMap<Value, FixedSizes>) {
        let shape_of = |shapes: &FxHashMap<Value, FixedSizes>, value: Value| {
            shapes.get(&value).cloned().unwrap_or_else(|| self.shape(value))
        };
        if let Op::Loop { range, init, body } = &stmt.op {
            for (&param, &first) in body.params[usize::from(range.is_some())..].iter().zip(init) {
                shapes.insert(param, shape_of(shapes, first));
            }
        }
        for inner in stmt.op.blocks().flat_map(|block| &block.stmts) {
            self.find_shapes(inner, shapes);
        }
        for (member, &result) in stmt.results.iter().enumerate() {
            let shape = match &stmt.op {
                Op::Update(access, _) => shape_of(shapes, access.array),
                Op::If { then, .. } => shape_of(shapes, then.results[member]),
                Op::Loop { init, .. } => shape_of(shapes, init[member]),
                Op::Literal { shape, .. } => constants(shape),
                Op::Reshape { dims, .. } => dims.iter().map(|&size| self.known(size)).collect(),
                Op::Parallel(parallel) => {
                    let mut counts: FixedSizes = parallel.ranges.iter().map(|range| self.known(range.end)).collect();
                    match &parallel.sink {
                        Sink::Map | Sink::Scan(_) => counts.extend(shape_of(shapes, parallel.body.results[member])),
                        Sink::Scatter { bases, .. } => counts = self.shape(bases[member]),
                        Sink::Hist { bins, .. } if matches!(self.known(*bins), Some(Size::Constant(_))) => {
                            counts = vec![self.known(*bins)];
                        }
                        Sink::Sort => {}
                        _ => counts.clear(),
                    }
                    counts
                }
                _ => Vec::new(),
            };
            shapes.insert(result, shape);
        }
    }

    fn parallel(&mut self, stmt: &Stmt, parallel: &Parallel) {
        self.fetch_sizes(stmt);
        if let Sink::Hist { bins, .. } = parallel.sink {
            self.bring_to_host(bins);
        }
        if let Sink::Scatter { bases, .. } = &parallel.sink {
            if parallel.body.free_values().iter().any(|value| bases.contains(value)) {
                self.count_operation("map", &stmt.label.derived("updates"));
            }
            for &base in bases {
                self.bring_to_memory(base);
            }
        }
        self.count_operation(parallel.sink.name(), &stmt.label);
        self.define_kernel_results(stmt);
    }

    fn runs_on_host(&self, stmt: &Stmt) -> bool {
        let holds = |test: fn(&Op) -> bool| test(&stmt.op) || stmt.op.blocks().any(|block| block.any(&test));
        let builds_arrays = holds(|op| matches!(op, Op::Update(..) | Op::Literal { .. }));
        let reads = holds(|op| matches!(op, Op::Load(_) | Op::Sample { .. } | Op::Call { .. } | Op::Loop { .. }));
        let gives_arrays = stmt.results.iter().any(|&result| self.is_array(result));
        let is_at_hand = |&value: &Value| self.is_array(value) || self.known(value).is_some();
        holds(|op| matches!(op, Op::Parallel(_)))
            || (gives_arrays && (matches!(stmt.op, Op::If { .. }) || !builds_arrays))
            || (!reads && !builds_arrays && stmt.inputs().iter().all(is_at_hand))
            || self.changes_sizes(stmt)
    }

    fn changes_sizes(&self, stmt: &Stmt) -> bool {
        let mut shapes = FxHashMap::default();
        self.find_shapes(stmt, &mut shapes);
        let shape_of = |value: &Value| shapes.get(value).cloned().unwrap_or_else(|| self.shape(*value));
        let mut changes = false;
        stmt.walk(&mut |inner| {
            let lists = match &inner.op {
                Op::If { otherwise, .. } => vec![&otherwise.results[..]],
                Op::Loop { body, .. } => final_states(body),
                _ => return,
            };
            for list in lists {
                changes |= inner.results.iter().zip(list).any(|(result, value)| shape_of(result) != shape_of(value));
            }
        });
        changes
    }

    /// The sizes of an array that `block` gives, as far as they were known before it ran.
    fn sizes_ahead(&self, array: Value, block: &Block) -> FixedSizes {
        match block.stmts.iter().find(|stmt| stmt.results.contains(&array)).map(|stmt| &stmt.op) {
            Some(Op::Parallel(map)) if map.sink == Sink::Map => {
                map.ranges.iter().map(|range| self.known(range.end)).collect()
            }
            Some(Op::Reshape { dims, .. }) => dims.iter().map(|&size| self.known(size)).collect(),
            Some(_) => Vec::new(),
            None => self.shape(array),
        }
    }

    fn branch(&mut self, stmt: &Stmt, condition: Value, sides: [&'a Block; 2]) {
        self.bring_to_host(condition);
        let mut variables = Vec::new();
        for (member, &result) in stmt.results.iter().enumerate() {
            let [first, second] = sides.map(|side| self.sizes_ahead(side.results[member], side));
            variables.push(self.variable(result, &agreed(&first, &second)));
        }
        for side in sides {
            self.nested(|model| {
                model.block(side);
                model.assign(&variables, &side.results);
            });
        }
        self.define_all(&stmt.results, &variables);
    }

    fn state_sizes(&self, init: &[Value], body: &Block, member: usize) -> FixedSizes {
        let param = body.params[body.params.len() - init.len() + member];
        let mut sizes = self.shape(init[member]);
        for state in final_states(body) {
            if state[member] != param {
                sizes = agreed(&sizes, &self.sizes_ahead(state[member], body));
            }
        }
        sizes
    }

    fn any_loop(&mut self, stmt: &Stmt, range: Option<Range>, init: &[Value], body: &'a Block) {
        if !self.may_run_whole(stmt, init, body) {
            self.host_loop(stmt, range, init, body);
            return;
        }
        // The kernel of the whole loop took the number of the launch before it.
        self.record("loop", &stmt.label);
        let variables: Vec<Place<'a>> = init.iter().map(|&first| self.variable(first, &self.shape(first))).collect();
        self.nested(|model| {
            model.host_loop(stmt, range, init, body);
            model.assign(&variables, &stmt.results);
        });
        self.define_all(&stmt.results, &variables);
    }

    fn host_loop(&mut self, stmt: &Stmt, range: Option<Range>, init: &[Value], body: &'a Block) {
        let mut on_device = FxHashSet::<Value>::default();
        for inner in &body.stmts {
            match &inner.op {
                Op::Parallel(_) | Op::Load(_) => on_device.extend(&inner.results),
                Op::Prim(_, args) if args.iter().any(|arg| on_device.contains(arg)) => on_device.extend(&inner.results),
                _ => {}
            }
        }
        let params = &body.params[usize::from(range.is_some())..];
        let mut current = Vec::new();
        let mut next = Vec::new();
        for (member, &param) in params.iter().enumerate() {
            let fits_device = self.has_int64 || self.function.type_of(param).scalar != ScalarType::I64;
            let is_scalar_in_memory =
                !self.is_array(param) && !body.has_exit() && fits_device && on_device.contains(&body.results[member]);
            let sizes = self.state_sizes(init, body, member);
            for variables in [&mut current, &mut next] {
                variables.push(if is_scalar_in_memory {
                    Place::Memory(Vec::new())
                } else {
                    self.variable(param, &sizes)
                });
            }
        }
        self.assign(&next, init);
        if let Some(range) = range {
            self.bring_to_host(range.start);
            self.bring_to_host(range.end);
            let index = self.new_symbol();
            self.define(body.params[0], Place::Host(index));
        }
        self.nested(|model| {
            model.define_all(params, &current);
            model.loop_body(body, &next);
            model.assign(&next, &body.results);
        });
        self.define_all(&stmt.results, &next);
    }

    fn may_run_whole(&self, stmt: &Stmt, init: &[Value], body: &Block) -> bool {
        let mut statements = 0;
        stmt.walk(&mut |_| statements += 1);
        let keeps_sizes = |member: usize| {
            self.state_sizes(init, body, member).iter().flatten().count() == self.shape(init[member]).len()
        };
        if !self.runs_small_loops_whole || statements > MAX_SMALL_LOOP_STATEMENTS || !(0..init.len()).all(keeps_sizes) {
            return false;
        }
        match self.elements(&body.stmts) {
            Elements::Constant(count) => count <= MAX_SMALL_LOOP_ELEMENTS,
            Elements::Variable => true,
            Elements::Unknown => false,
        }
    }

    /// How many elements some statements visit.
    fn elements(&self, stmts: &[Stmt]) -> Elements {
        let mut total = Elements::Constant(0);
        for stmt in stmts {
            let mut own = Elements::Constant(0);
            for block in stmt.op.blocks() {
                own = own.combine(self.elements(&block.stmts), i64::saturating_add);
            }
            let gives_arrays = stmt.results.iter().any(|&result| self.is_array(result));
            let ranges: &[Range] = match &stmt.op {
                Op::Parallel(parallel) if matches!(parallel.sink, Sink::Map | Sink::Reduce(_)) => &parallel.ranges,
                Op::Loop { range: Some(range), .. } if !gives_arrays => std::slice::from_ref(range),
                Op::If { .. } if !gives_arrays => &[],
                Op::Parallel(_) | Op::Loop { .. } | Op::If { .. } | Op::Check { .. } => return Elements::Unknown,
                Op::Reshape { dims, .. } if dims.iter().any(|&size| self.known(size).is_none()) => {
                    return Elements::Unknown;
                }
                _ => &[],
            };
            for range in ranges {
                let count = match (self.known(range.start), self.known(range.end)) {
                    (Some(Size::Constant(start)), Some(Size::Constant(end))) => {
                        Elements::Constant(end.saturating_sub(start).max(0))
                    }
                    (Some(_), Some(_)) => Elements::Variable,
                    _ => Elements::Unknown,
                };
                own = own.combine(count, |inner, count| inner.max(1).saturating_mul(count));
            }
            total = total.combine(own, i64::saturating_add);
        }
        total
    }
}

/// A count of elements, by how well the host knows it.
#[derive(Clone, Copy)]
enum Elements {
    Constant(i64),
    /// The host can compute it at a call.
    Variable,
    /// It cannot, or one work-item cannot visit them.
    Unknown,
}

impl Elements {
    fn combine(self, other: Self, operator: impl Fn(i64, i64) -> i64) -> Self {
        match (self, other) {
            (Self::Constant(first), Self::Constant(second)) => Self::Constant(operator(first, second)),
            (Self::Unknown, _) | (_, Self::Unknown) => Self::Unknown,
            _ => Self::Variable,
        }
    }
}

fn constants(shape: &[usize]) -> FixedSizes {
    shape.iter().map(|&size| Some(Size::Constant(size as i64))).collect()
}

fn agreed(first: &[Option<Size>], second: &[Option<Size>]) -> FixedSizes {
    first.iter().zip(second).map(|(first, second)| if first == second { *first } else { None }).collect()
}

/// The states that an iteration can end with: that of each exit, and the next.
fn final_states(body: &Block) -> Vec<&[Value]> {
    body.exits().map(|(_, state)| state).chain([&body.results[..]]).collect()
}
