//! Makes kernel specs of statements, and launches them.

use rustc_hash::FxHashSet;

use super::bindings::{Binding, Bindings};
use super::passes::Reused;
use super::{Host, demand};
use crate::analysis::Facts;
use crate::host_ir::{Expr, SlotRead, Step, WaitCause};
use crate::ir::{LabelKind, Parallel, Sink, Stmt, Value};
use crate::spec::{Capture, DeviceArray, KernelSpec, Location, Stage, StageAxis};
use crate::{Origin, ScalarType};

/// What a kernel takes from the host program, as it is gathered.
pub(super) struct KernelInputs<'a> {
    bindings: &'a Bindings,
    /// The values that have a location.
    captures: Vec<Capture>,
    /// The statements that compute the others, each after those that it needs.
    pub stmts: Vec<Stmt>,
    seen: FxHashSet<Value>,
}

impl KernelInputs<'_> {
    pub fn add_all(&mut self, values: &[Value]) {
        for &value in values {
            if !self.seen.insert(value) {
                continue;
            }
            match self.bindings.get(value) {
                Binding::At(location) => self.captures.push(Capture { value, location: location.clone() }),
                Binding::Deferred { stmt, .. } | Binding::InRun(stmt) => self.add_statement(stmt),
            }
        }
    }

    pub fn add_statement(&mut self, stmt: &Stmt) {
        self.add_all(&stmt.inputs());
        self.seen.extend(&stmt.results);
        self.stmts.push(stmt.clone());
    }
}

impl<'a> Host<'a> {
    pub(super) fn kernel_inputs(&self) -> KernelInputs<'_> {
        KernelInputs { bindings: &self.bindings, captures: Vec::new(), stmts: Vec::new(), seen: FxHashSet::default() }
    }

    /// A spec that has no name yet.
    pub(super) fn spec(&self, inputs: KernelInputs<'_>, origin: &Origin, stage: Stage) -> KernelSpec {
        KernelSpec {
            name: String::new(),
            origin: origin.clone(),
            fused: Vec::new(),
            function: self.function.clone(),
            captures: inputs.captures,
            prologue: inputs.stmts,
            stages: vec![stage],
            pipeline: None,
            follows_failure: self.may_have_failed,
            is_repeated: !self.loops.is_empty(),
            fault_sites: Default::default(),
        }
    }

    /// The spec of a stage that stands for a statement, and reads these values of the host program.
    pub(super) fn spec_of(&self, stmt: &Stmt, reads: &[Value], stage: Stage) -> KernelSpec {
        let mut inputs = self.kernel_inputs();
        inputs.add_all(reads);
        KernelSpec { name: stmt.label.to_string(), fused: fused_into(stmt), ..self.spec(inputs, &stmt.origin, stage) }
    }

    /// The spec of a kernel with no axes, whose body is one statement. It has no outputs yet.
    pub(super) fn single_item_spec(&self, stmt: &Stmt) -> KernelSpec {
        self.spec_of(stmt, &stmt.inputs(), Stage::single_item(vec![stmt.clone()], stmt.results.clone()))
    }

    /// The spec of a parallel operation whose sizes the host has. It has no outputs yet.
    pub(super) fn parallel_spec(&self, stmt: &Stmt, parallel: &Parallel) -> KernelSpec {
        let Parallel { ranges, body, sink, .. } = parallel;
        let mut reads = stmt.inputs();
        match sink {
            Sink::Reduce(_) => return self.single_item_spec(stmt),
            Sink::Scatter { bases, .. } => {
                let read_by_body = body.free_values();
                reads.retain(|value| !bases.contains(value) || read_by_body.contains(value));
            }
            _ => {}
        }
        let mut axes = Vec::new();
        for (&index, range) in body.params.iter().zip(ranges) {
            axes.push(StageAxis { index, extent: self.known(range.end).expect("the sizes were fetched") });
        }
        let stage = if parallel.scans_lines() {
            let line = &self.alternatives.lines[&stmt.label];
            axes.remove(parallel.along);
            let axes_after_value = axes.len() - parallel.along;
            Stage { axes, axes_after_value, ..Stage::single_item(vec![line.clone()], line.results.clone()) }
        } else if let Some(picks) = parallel.picks()
            && axes[picks.axis].extent.as_integer() == Some(picks.len as i64)
        {
            axes.remove(picks.axis);
            Stage::picking(axes, picks)
        } else {
            Stage { axes, sink: sink.clone(), ..Stage::single_item(body.stmts.clone(), body.results.clone()) }
        };
        self.spec_of(stmt, &reads, stage)
    }

    pub(super) fn launch(&mut self, spec: KernelSpec) {
        let launch = self.registry.add_spec(spec, self.helpers);
        self.may_have_failed |= !self.registry.specs[launch.0 as usize].fault_sites.is_empty();
        self.emit(Step::Launch(launch));
    }

    /// Launches a spec that stores its values, and defines `results` as those. Gives where they are.
    pub(super) fn launch_storing(&mut self, mut spec: KernelSpec, results: &[Value]) -> Vec<Location> {
        let outputs = self.allocate_results(&spec, results);
        spec.stage_mut().outputs = outputs.clone();
        self.launch(spec);
        self.define_all(results, outputs.clone());
        outputs
    }

    /// Brings to the host the sizes that it must know to launch a statement.
    pub(super) fn fetch_sizes(&mut self, stmt: &Stmt) {
        let mut sizes = demand::sizes(stmt);
        sizes.retain(|&size| self.bindings.contains(size));
        self.fetch_all(&sizes, WaitCause::Size);
    }

    /// Makes room for the results of a spec that stores its values: a slot for a scalar, and for an array memory with
    /// the spec's axes and the value's own.
    pub(super) fn allocate_results(&mut self, spec: &KernelSpec, results: &[Value]) -> Vec<Location> {
        let stage = spec.stage();
        // The analysis is the slowest part of lowering, and few bodies give arrays.
        let gives_arrays = stage.results.iter().any(|&value| self.is_array(value));
        let own_shapes = if gives_arrays { Facts::of_spec(spec).shapes } else { Default::default() };

        let mut locations = Vec::new();
        for (&result, value) in results.iter().zip(&stage.results) {
            if !self.is_array(result) {
                locations.push(Location::Slot(self.registry.new_slot()));
                continue;
            }
            let mut shape: Vec<Expr> = stage.axes.iter().map(|axis| axis.extent.clone()).collect();
            let own_axis = stage.axes_before_value();
            shape.splice(own_axis..own_axis, own_shapes.get(value).into_iter().flatten().cloned());
            locations.push(Location::Memory(self.allocate(result, shape, &spec.origin)));
        }
        locations
    }

    pub(super) fn lower_parallel(&mut self, stmt: &Stmt, parallel: &Parallel, dying: &[Value]) {
        self.fetch_sizes(stmt);
        let mut bases = Vec::new();
        if let Sink::Scatter { bases: values, .. } = &parallel.sink {
            // Every work-item runs the prologue, at any time, so that must read nothing that the kernel overwrites.
            if self.run_misses(parallel) && values.iter().all(|&base| self.memory_of(base).is_some()) {
                self.finish_run_or_make_prologue();
            }
            bases = self.finish_run_with(&[], values);
        } else {
            self.finish_run_or_make_prologue();
        }

        let mut spec = self.parallel_spec(stmt, parallel);
        let elements = spec.stage().elements();
        let mut outputs = match &parallel.sink {
            _ if let Some(reused) = self.reusable_inputs(stmt, parallel, &spec) => self.reuse(stmt, reused, &mut spec),
            Sink::Map | Sink::Reduce(_) => self.allocate_results(&spec, &stmt.results),
            Sink::Scan(_) if parallel.scans_lines() => self.allocate_results(&spec, &stmt.results),
            Sink::Scan(_) | Sink::Sort | Sink::Filter => self.allocate_flat(stmt, elements),
            Sink::Pack { stride, .. } => self.allocate_flat(stmt, elements.times(*stride as i64)),
            Sink::Hist { bins, .. } => {
                let bins = self.fetch(*bins, WaitCause::Size);
                self.allocate_flat(stmt, bins.max(0u32))
            }
            Sink::Scatter { bases: values, .. } => {
                let given_up: Vec<Value> = values.iter().copied().filter(|base| dying.contains(base)).collect();
                let outputs = self.own_bases(stmt, &bases, &given_up);
                for (base, output) in values.iter().zip(&outputs).filter(|(base, _)| given_up.contains(base)) {
                    spec.relocate(*base, output);
                }
                outputs
            }
        };
        // A slot would be overwritten while the next iteration still reads it, so it would take a launch to copy it.
        for (output, &result) in outputs.iter_mut().zip(&stmt.results) {
            if self.loops.last().is_some_and(|innermost| innermost.carried.next.contains(&result)) {
                *output = Location::Memory(self.allocate(result, Vec::new(), &stmt.origin));
            }
        }
        spec.stage_mut().outputs = outputs.clone();

        if parallel.sink == Sink::Filter {
            self.launch_filter(stmt, spec, outputs);
        } else {
            self.launch_or_unfuse(stmt, spec);
            self.define_all(&stmt.results, outputs);
        }
    }

    /// The inputs that a map's results can go over, given their sizes and what the kernel's prologue reads.
    fn reusable_inputs(&self, stmt: &Stmt, parallel: &Parallel, spec: &KernelSpec) -> Option<&'a [Reused]> {
        let reused = self.alternatives.reused.get(&stmt.label)?;
        let read_early: Vec<Value> = spec.prologue.iter().flat_map(Stmt::inputs).collect();
        let extents: Vec<Expr> = parallel.ranges.iter().map(|range| self.known(range.end)).collect::<Option<_>>()?;
        let fits = |input: &Reused| {
            self.shape(input.array) == extents && !input.names.iter().any(|name| read_early.contains(name))
        };
        // In place, a CPU ends each row with scalars instead of a last vector, which short rows would not make up for.
        let may_have_short_rows = self.machine.is_cpu && extents.len() > 1;
        (!may_have_short_rows && reused.iter().all(fits)).then_some(reused)
    }

    /// Gives a map's results the memory of its inputs, where the kernel then reads those.
    fn reuse(&mut self, stmt: &Stmt, reused: &[Reused], spec: &mut KernelSpec) -> Vec<Location> {
        let arrays: Vec<DeviceArray> = reused.iter().map(|input| self.array_in_memory(input.array)).collect();
        let names: Vec<Value> = reused.iter().flat_map(|input| &input.names).copied().collect();
        let owned = self.own_bases(stmt, &arrays, &names);
        for (input, output) in reused.iter().zip(&owned) {
            spec.relocate(input.array, output);
        }
        let totals = stmt.results.len() - owned.len();
        (0..totals).map(|_| Location::Slot(self.registry.new_slot())).chain(owned).collect()
    }

    /// Allocates an array of one length for each result of a statement.
    fn allocate_flat(&mut self, stmt: &Stmt, length: Expr) -> Vec<Location> {
        let length = self.evaluate_once(length);
        let mut locations = Vec::new();
        for &result in &stmt.results {
            locations.push(Location::Memory(self.allocate(result, vec![length.clone()], &stmt.origin)));
        }
        locations
    }

    /// Launches a filter whose outputs have room for every element, and waits to learn how many it kept.
    fn launch_filter(&mut self, stmt: &Stmt, mut spec: KernelSpec, mut outputs: Vec<Location>) {
        let slot = self.registry.new_slot();
        spec.stage_mut().outputs.push(Location::Slot(slot));
        self.launch_or_unfuse(stmt, spec);

        let scalar = self.registry.variables.new_scalar();
        self.wait_and_read(vec![SlotRead { scalar, slot, of: ScalarType::I64 }], WaitCause::Size);
        for output in &mut outputs {
            if let Location::Memory(array) = output {
                array.shape = vec![Expr::Scalar(scalar)];
            }
        }
        self.define_all(&stmt.results, outputs);
    }

    /// The bases of a scatter, or the inputs that a map reuses, as memory that it may overwrite.
    ///
    /// The runtime copies a base that has another reference. Releasing the `dying` ones first lets it work in place.
    fn own_bases(&mut self, scatter: &Stmt, bases: &[DeviceArray], dying: &[Value]) -> Vec<Location> {
        let references: Vec<DeviceArray> = bases.iter().map(|base| self.share(base, base.shape.clone())).collect();
        // Arrays that have died before may still be read by the prologue, and are released after the launch.
        for array in self.references(dying) {
            self.emit(Step::Release(array));
        }
        // The totals of a `reduce` come before its arrays.
        let arrays = references.into_iter().zip(&scatter.results[scatter.results.len() - bases.len()..]);
        arrays.map(|(array, &result)| self.own(array, result, &scatter.origin)).collect()
    }

    /// Makes a reference the only one to its memory, in which the operation at `origin` then leaves `result`.
    pub(super) fn own(&mut self, array: DeviceArray, result: Value, origin: &Origin) -> Location {
        let bytes = self.bytes(result, &array);
        let purpose = self.purposes.of(result, origin);
        self.emit(Step::Own { array: array.id, bytes, purpose });
        Location::Memory(DeviceArray { at_start: true, ..array })
    }
}

/// The names of the source's operations that were fused into a statement, at any depth.
fn fused_into(stmt: &Stmt) -> Vec<String> {
    let mut seen = FxHashSet::default();
    let mut names = Vec::new();
    stmt.walk(&mut |inner| {
        for label in inner.op.as_parallel().into_iter().flat_map(|parallel| &parallel.fused) {
            if label.kind == LabelKind::Operation && *label != stmt.label && seen.insert(label) {
                names.push(label.to_string());
            }
        }
    });
    names
}
