//! Traces the sizes that a program compares at run time back to the arguments that they come from.
//!
//! A check names the two places that it compares, such as two parameters of a helper. The caller can change only
//! arguments, so the message names those too. The analysis has two passes, each linear in the program:
//!
//! 1. Callees first, each size of a function is traced to the function's own parameters.
//! 2. Callers first, each helper's parameters are traced to the entry's, over all the calls that the entry reaches.
//!
//! It runs on the IR as it was checked, so the evaluator and every target give the same message.

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use crate::Dimension;
use crate::ir::{Block, Entry, Failure, Function, Input, Module, Op, Parallel, Sink, Stmt, Value};
use crate::ir::{FaultKind, FaultSite};

/// A message lists no more sources than this for one size.
const MOST_SOURCES: usize = 4;

/// A scalar parameter of a function, or one axis of an array parameter.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Source {
    param: usize,
    axis: usize,
}

/// What one size is computed from, in order.
type Sources = SmallVec<[Source; 1]>;

/// The sources of each axis of an array. A scalar has one list, for its own value.
type ValueSources = SmallVec<[Sources; 1]>;

fn extend(sources: &mut Sources, more: &Sources) {
    sources.extend_from_slice(more);
    sources.sort_unstable();
    sources.dedup();
    sources.truncate(MOST_SOURCES);
}

fn extend_axes(axes: &mut ValueSources, more: &ValueSources) {
    for (axis, more) in axes.iter_mut().zip(more) {
        extend(axis, more);
    }
}

/// Replaces a function's own parameters by the sources of its arguments.
fn substitute(sources: &Sources, arguments: &[ValueSources]) -> Sources {
    let mut substituted = Sources::new();
    for source in sources {
        extend(&mut substituted, &arguments[source.param][source.axis]);
    }
    substituted
}

fn without_sources(function: &Function, value: Value) -> ValueSources {
    smallvec![Sources::new(); usize::from(function.type_of(value).rank.max(1))]
}

/// The sources of a function's values, among its own parameters.
struct Trace<'a> {
    function: &'a Function,
    values: Vec<ValueSources>,
}

impl<'a> Trace<'a> {
    fn new(function: &'a Function, helpers: &[Self]) -> Self {
        let values = (0..function.types.len()).map(|index| without_sources(function, Value(index as u32))).collect();
        let mut trace = Self { function, values };
        for (param, value) in function.body.params.iter().enumerate() {
            for (axis, sources) in trace.values[value.index()].iter_mut().enumerate() {
                sources.push(Source { param, axis });
            }
        }
        trace.block(&function.body, helpers);
        trace
    }

    fn of(&self, value: Value) -> &ValueSources {
        &self.values[value.index()]
    }

    fn of_all(&self, values: &[Value]) -> Vec<ValueSources> {
        values.iter().map(|&value| self.of(value).clone()).collect()
    }

    /// The sources of anything that is computed from these scalars.
    fn of_scalars(&self, scalars: &[Value]) -> Sources {
        let mut sources = Sources::new();
        for &scalar in scalars {
            extend(&mut sources, &self.of(scalar)[0]);
        }
        sources
    }

    fn add(&mut self, value: Value, sources: ValueSources) {
        extend_axes(&mut self.values[value.index()], &sources);
    }

    /// Records that each of `to` may take the value of its counterpart in `from`.
    fn flow(&mut self, from: &[Value], to: &[Value]) {
        for (&from, &to) in from.iter().zip(to) {
            self.add(to, self.of(from).clone());
        }
    }

    fn block(&mut self, block: &Block, helpers: &[Self]) {
        for stmt in &block.stmts {
            self.statement(stmt, helpers);
        }
    }

    fn statement(&mut self, stmt: &Stmt, helpers: &[Self]) {
        let results = &stmt.results;
        if let Op::Loop { init, body, .. } = &stmt.op {
            self.flow(init, &body.params[body.params.len() - init.len()..]);
        }
        for block in stmt.op.blocks() {
            self.block(block, helpers);
        }
        match &stmt.op {
            Op::Prim(_, operands) => self.add(results[0], smallvec![self.of_scalars(operands)]),
            Op::Dim { array, axis } => self.add(results[0], smallvec![self.of(*array)[*axis].clone()]),
            Op::Update(access, _) => self.flow(&[access.array], results),
            Op::Reshape { dims, .. } => {
                self.add(results[0], dims.iter().map(|&size| self.of_scalars(&[size])).collect());
            }
            Op::If { then, otherwise, .. } => {
                self.flow(&then.results, results);
                self.flow(&otherwise.results, results);
            }
            Op::Loop { init, body, .. } => {
                self.flow(init, results);
                self.flow(&body.results, results);
                for (_, state) in body.exits() {
                    self.flow(state, results);
                }
            }
            Op::Call { helper, args } => {
                let callee = &helpers[*helper];
                let arguments = self.of_all(args);
                for (&given, &result) in callee.function.body.results.iter().zip(results) {
                    self.add(result, callee.of(given).iter().map(|axis| substitute(axis, &arguments)).collect());
                }
            }
            Op::Parallel(parallel) => self.parallel(parallel, results),
            // A size that is read from an array's elements is not traced.
            Op::Load(_) | Op::Sample { .. } | Op::Pays { .. } => {}
            Op::Const(_) | Op::Literal { .. } | Op::Check { .. } | Op::Exit { .. } => {}
        }
    }

    fn parallel(&mut self, parallel: &Parallel, results: &[Value]) {
        let bounds: Vec<[Value; 2]> = parallel.ranges.iter().map(|range| [range.start, range.end]).collect();
        let length = match &parallel.sink {
            Sink::Reduce(_) => return,
            Sink::Scatter { bases, .. } => return self.flow(bases, results),
            Sink::Map | Sink::Scan(_) => {
                for (&given, &result) in parallel.body.results.iter().zip(results) {
                    let outer_axes = bounds.iter().map(|bounds| self.of_scalars(bounds));
                    self.add(result, outer_axes.chain(self.of(given).iter().cloned()).collect());
                }
                return;
            }
            Sink::Hist { bins, .. } => self.of_scalars(&[*bins]),
            Sink::Pack { .. } | Sink::Filter | Sink::Sort => self.of_scalars(bounds.as_flattened()),
        };
        for &result in results {
            self.add(result, smallvec![length.clone()]);
        }
    }
}

/// For each check of sizes that an entry reaches, the sources of its two sizes among the entry's inputs.
fn trace_checks(module: &Module, entry: &Entry) -> FxHashMap<FaultSite, [Sources; 2]> {
    let mut traces = Vec::new();
    for function in module.helpers.iter().chain([&entry.function]) {
        traces.push(Trace::new(function, &traces));
    }

    // The sources of each function's parameters, once a call of it has been seen. The entry is last.
    let mut arguments: Vec<Option<Vec<ValueSources>>> = vec![None; module.helpers.len()];
    arguments.push(Some(traces[module.helpers.len()].of_all(&entry.function.body.params)));
    let mut checks: FxHashMap<FaultSite, [Sources; 2]> = FxHashMap::default();
    for trace in traces.iter().rev() {
        let Some(own_arguments) = arguments.pop().flatten() else { continue };
        let resolve = |value: Value| -> ValueSources {
            trace.of(value).iter().map(|axis| substitute(axis, &own_arguments)).collect()
        };
        trace.function.body.walk(&mut |stmt| match &stmt.op {
            Op::Call { helper, args } => {
                let known = arguments[*helper]
                    .get_or_insert_with(|| args.iter().map(|&arg| without_sources(trace.function, arg)).collect());
                for (known, &arg) in known.iter_mut().zip(args) {
                    extend_axes(known, &resolve(arg));
                }
            }
            Op::Check { failure: Failure::Sizes { places, sizes }, .. } => {
                let site = FaultSite { kind: FaultKind::Sizes(places.clone()), origin: stmt.origin.clone() };
                for (known, &size) in checks.entry(site).or_default().iter_mut().zip(sizes) {
                    extend(known, &resolve(size)[0]);
                }
            }
            _ => {}
        });
    }
    checks
}

fn describe(source: Source, entry: &Entry) -> String {
    let signature = &entry.signature;
    match entry.inputs[source.param] {
        Input::Size(size) => {
            let name = &signature.sizes[size];
            match signature.first_axis_of(&Dimension::Named(name.clone())) {
                Some((port, axis)) => format!("axis {axis} of argument `{}`", port.name),
                None => format!("`{name}`"),
            }
        }
        Input::Argument(param) if !signature.params[param].is_scalar() => {
            format!("axis {} of argument `{}`", source.axis, signature.params[param].name)
        }
        Input::Argument(param) | Input::Raw(param) => format!("argument `{}`", signature.params[param].name),
    }
}

/// Adds to each fault of sizes the arguments of `entry` that the two sizes come from.
pub(crate) fn name_size_sources(module: &Module, entry: &Entry, sites: &mut [FaultSite]) {
    if !sites.iter().any(|site| matches!(site.kind, FaultKind::Sizes(_))) {
        return;
    }
    let checks = trace_checks(module, entry);
    for site in sites {
        let Some(both_sources) = checks.get(site) else { continue };
        let FaultKind::Sizes(places) = &mut site.kind else { continue };
        for (place, sources) in places.iter_mut().zip(both_sources) {
            let mut names: Vec<String> = sources.iter().map(|&source| describe(source, entry)).collect();
            names.sort();
            names.dedup();
            if !names.is_empty() {
                *place = format!("{place}, which comes from {},", names.join(" and ")).into();
            }
        }
    }
}
