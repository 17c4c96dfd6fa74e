//! Puts host statements into the kernel spec, and launches them.

use rustc_hash::FxHashSet;

use super::whole::WHOLE_LOOP;
use super::{Binding, Host, Lowered};
use crate::analysis::Facts;
use crate::host_ir::{Expr, SlotRead, Step, Wait, WaitCause};
use crate::ir::{Op, Parallel, Sink, Stmt, Value};
use crate::spec::Stage;
use crate::spec::{DeviceArray, KernelSpec, Location};
use crate::{Origin, ScalarType};

impl<'a> Host<'a> {
    /// A form with no axes or outputs yet, that has what `needed` takes.
    pub(super) fn form(
        &self,
        keyword: &str,
        origin: &Origin,
        needed: Vec<Value>,
        body: &'a [Stmt],
        results: Vec<Value>,
    ) -> KernelSpec {
        let mut spec = KernelSpec {
            name: keyword.into(),
            origin: origin.clone(),
            function: self.function.clone(),
            captures: Vec::new(),
            prologue: Vec::new(),
            stages: vec![Stage {
                axes: Vec::new(),
                body: body.to_vec(),
                results,
                sink: Sink::Map,
                outputs: Vec::new(),
            }],
            follows_failure: self.may_have_failed,
            fault_sites: Default::default(),
        };
        let mut seen = FxHashSet::default();
        needed.into_iter().for_each(|value| self.capture(value, &mut spec, &mut seen));
        spec
    }

    fn capture(&self, value: Value, spec: &mut KernelSpec, seen: &mut FxHashSet<Value>) {
        match &self.bindings[&value] {
            _ if !seen.insert(value) => {}
            Binding::At(home) => spec.captures.push((value, home.clone())),
            Binding::Deferred(stmt, _) => {
                stmt.op.for_each_operand(|operand| self.capture(operand, spec, seen));
                spec.prologue.push((*stmt).clone());
            }
        }
    }

    pub(super) fn launch(&mut self, mut spec: KernelSpec) -> Lowered {
        if let Some(sharers) = &mut self.sharing_number {
            *sharers += 1;
            spec.name = format!("{}{}.{sharers}", spec.name, self.numbered);
        } else {
            self.numbered += usize::from(spec.name != WHOLE_LOOP);
            spec.name = format!("{}{}", spec.name, self.numbered);
        }
        self.launches.push(spec.name.clone());
        let registry = &mut *self.registry.borrow_mut();
        let launch = registry.add_spec(spec, self.helpers);
        self.may_have_failed |= !registry.specs[launch.0 as usize].fault_sites.is_empty();
        self.steps.push(Step::Launch(launch));
        Ok(())
    }

    pub(super) fn copy_to(&mut self, values: &[Value], outputs: Vec<Location>) -> Lowered {
        let origin = self.deferred_origin(values[0]);
        let mut spec = self.form("store", &origin, values.to_vec(), &[], values.to_vec());
        spec.stage_mut().outputs = outputs;
        self.launch(spec)
    }

    /// Brings to the host what sets the sizes of the arrays made inside a statement, and its own ranges.
    pub(super) fn fetch_sizes(&mut self, stmt: &Stmt) -> Lowered {
        let mut sizes = Vec::new();
        stmt.walk(&mut |inner| match &inner.op {
            Op::Parallel(parallel) if std::ptr::eq(inner, stmt) || !matches!(parallel.sink, Sink::Reduce(_)) => {
                sizes.extend(parallel.ranges.iter().map(|range| range.end))
            }
            Op::Reshape { dims, .. } => sizes.extend(dims),
            _ => {}
        });
        sizes.retain(|size| self.bindings.contains_key(size));
        sizes.into_iter().try_for_each(|size| self.on_host(size).map(drop))
    }

    /// Makes room for the results of a form that stores them: the axes, and then each one's own.
    pub(super) fn store_all(&mut self, mut spec: KernelSpec, results: &[Value]) -> Lowered {
        let facts = Facts::of_spec(&spec);
        let own_shapes: Vec<Vec<Expr>> =
            spec.stage().results.iter().map(|value| facts.shapes.get(value).cloned().unwrap_or_default()).collect();
        for (&result, own) in results.iter().zip(own_shapes) {
            let ty = self.function.type_of(result);
            let home = match ty.is_array() {
                true => Location::Memory(self.allocate(
                    result,
                    spec.stage().axes.iter().map(|axis| axis.1.clone()).chain(own).collect(),
                    &spec.origin,
                )),
                false => Location::Slot(self.registry.borrow_mut().slot()),
            };
            spec.stage_mut().outputs.push(home);
        }
        self.launch_for(spec, results)
    }

    fn launch_for(&mut self, spec: KernelSpec, results: &[Value]) -> Lowered {
        let outputs = spec.stage().outputs.clone();
        self.launch_or_unfuse(spec)?;
        results.iter().zip(outputs).for_each(|(&result, home)| self.define(result, home));
        Ok(())
    }

    /// Whether an array of a branch or loop may take other sizes, which in a kernel none can.
    pub(super) fn changes_sizes(&self, stmt: &'a Stmt) -> bool {
        let mut alternatives = Vec::new();
        stmt.walk(&mut |inner| {
            let lists: Vec<&[Value]> = match &inner.op {
                Op::If { then, otherwise, .. } => vec![&then.results, &otherwise.results],
                Op::Loop { body, .. } => body.exits().map(|exit| exit.1).chain([&body.results[..]]).collect(),
                _ => return,
            };
            let pairs = lists.into_iter().flat_map(|values| inner.results.iter().zip(values));
            alternatives.extend(pairs.filter(|(result, _)| self.function.type_of(**result).is_array()));
        });
        !alternatives.is_empty() && {
            let spec = self.form("", &stmt.origin, stmt.inputs(), std::slice::from_ref(stmt), Vec::new());
            let shapes = Facts::of_spec(&spec).shapes;
            alternatives
                .iter()
                .any(|(result, value)| shapes.get(result).is_none_or(|own| Some(own) != shapes.get(value)))
        }
    }

    /// Runs a statement as a kernel with no axes.
    pub(super) fn sequential(&mut self, stmt: &'a Stmt) -> Lowered {
        self.sequential_as(stmt.op.as_parallel().map_or("step", |parallel| parallel.sink.name()), stmt)
    }

    pub(super) fn sequential_as(&mut self, keyword: &str, stmt: &'a Stmt) -> Lowered {
        self.fetch_sizes(stmt)?;
        let spec = self.form(keyword, &stmt.origin, stmt.inputs(), std::slice::from_ref(stmt), stmt.results.clone());
        self.store_all(spec, &stmt.results)
    }

    pub(super) fn parallel(&mut self, stmt: &'a Stmt, parallel: &'a Parallel, dying: &[Value]) -> Lowered {
        let Parallel { ranges, body, sink, .. } = parallel;
        if let Sink::Reduce(_) = sink {
            return self.sequential(stmt);
        }
        self.fetch_sizes(stmt)?;
        let bins = if let Sink::Hist { bins, .. } = sink { Some(self.on_host(*bins)?) } else { None };
        let bases = if let Sink::Scatter { bases } = sink { &bases[..] } else { &[] };
        let mut needed = stmt.inputs();
        needed.retain(|value| !bases.contains(value));
        let mut spec = self.form(sink.name(), &stmt.origin, needed, &body.stmts, body.results.clone());
        spec.stage_mut().sink = sink.clone();
        spec.stage_mut().axes = body
            .params
            .iter()
            .zip(ranges)
            .map(|(&index, range)| Ok((index, self.on_host(range.end)?)))
            .collect::<Lowered<_>>()?;
        let len = match sink {
            Sink::Map => return self.store_all(spec, &stmt.results),
            Sink::Scatter { .. } => {
                spec.stage_mut().outputs = self.own(stmt, bases, dying)?;
                return self.launch_for(spec, &stmt.results);
            }
            Sink::Pack { stride, .. } => spec.stage().elements().times(*stride as i64),
            _ => bins.map_or_else(|| spec.stage().elements(), |bins| bins.max(0u32)),
        };
        let len = self.bind(len);
        let arrays: Vec<DeviceArray> =
            stmt.results.iter().map(|&result| self.allocate(result, vec![len.clone()], &stmt.origin)).collect();
        spec.stage_mut().outputs = arrays.iter().cloned().map(Location::Memory).collect();
        if *sink != Sink::Filter {
            return self.launch_for(spec, &stmt.results);
        }
        let slot = self.registry.borrow_mut().slot();
        let count = self.registry.borrow_mut().scalar();
        spec.stage_mut().outputs.push(Location::Slot(slot));
        self.launch_or_unfuse(spec)?;
        let slots = vec![SlotRead { scalar: count, slot, of: ScalarType::I64 }];
        self.steps.push(Step::Read(Wait { origin: stmt.origin.clone(), cause: WaitCause::Size, slots }));
        let kept = |array: DeviceArray| Location::Memory(DeviceArray { shape: vec![Expr::Scalar(count)], ..array });
        stmt.results.iter().zip(arrays).for_each(|(&result, array)| self.define(result, kept(array)));
        Ok(())
    }

    /// The bases of a scatter, as memory that it may overwrite. One that is not used again is not copied.
    fn own(&mut self, scatter: &Stmt, bases: &[Value], dying: &[Value]) -> Lowered<Vec<Location>> {
        let mut arrays = Vec::new();
        for &base in bases {
            let array = self.resident(base)?;
            arrays.push(self.share(&array, array.shape.clone()));
        }
        self.release(&bases.iter().copied().filter(|base| dying.contains(base)).collect::<Vec<_>>());
        let own = |(array, &result): (DeviceArray, &Value)| {
            self.steps.push(Step::Own {
                array: array.id,
                bytes: array.len().times(self.function.type_of(result).scalar.bytes() as i64),
                purpose: self.purposes.of(result, &scatter.origin),
            });
            Location::Memory(DeviceArray { at_start: true, ..array })
        };
        Ok(arrays.into_iter().zip(&scatter.results).map(own).collect())
    }
}
