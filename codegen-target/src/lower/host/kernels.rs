//! Puts host statements into the kernel form, and launches them.

use rustc_hash::FxHashSet;

use super::whole::WHOLE_LOOP;
use super::{Binding, Host, Lowered};
use crate::form::{Facts, Form, Home, Resident};
use crate::ir::{Op, Parallel, Sink, Stmt, Value};
use crate::lower::launch;
use crate::plan::{Expr, Step};
use crate::{Origin, ScalarType};

static STORE: Sink = Sink::Map;

impl<'a> Host<'a> {
    /// A form with no axes or outputs yet, that has what `needed` takes.
    pub(super) fn form(
        &self,
        keyword: &str,
        origin: &Origin,
        needed: Vec<Value>,
        body: &'a [Stmt],
        results: Vec<Value>,
    ) -> Form<'a> {
        let mut form = Form {
            name: keyword.into(),
            origin: origin.clone(),
            function: self.function,
            captures: Vec::new(),
            prologue: Vec::new(),
            axes: Vec::new(),
            body,
            results,
            sink: &STORE,
            outputs: Vec::new(),
            follows_failure: self.may_have_failed,
        };
        let mut seen = FxHashSet::default();
        needed.into_iter().for_each(|value| self.capture(value, &mut form, &mut seen));
        form
    }

    fn capture(&self, value: Value, form: &mut Form<'a>, seen: &mut FxHashSet<Value>) {
        match &self.bindings[&value] {
            _ if !seen.insert(value) => {}
            Binding::At(home) => form.captures.push((value, home.clone())),
            Binding::Deferred(stmt, _) => {
                stmt.op.for_each_operand(|operand| self.capture(operand, form, seen));
                form.prologue.push(stmt);
            }
        }
    }

    pub(super) fn launch(&mut self, mut form: Form<'a>) -> Lowered {
        if let Some(sharers) = &mut self.sharing_number {
            *sharers += 1;
            form.name = format!("{}{}.{sharers}", form.name, self.numbered);
        } else {
            self.numbered += usize::from(form.name != WHOLE_LOOP);
            form.name = format!("{}{}", form.name, self.numbered);
        }
        let kernels = self.registry.borrow().kernels.len();
        self.steps.extend(launch::lower(
            &form,
            self.machine,
            self.options.schedules.get(&form.name),
            self.tuned_choices(&form.name),
            self.helpers,
            self.registry,
        )?);
        self.may_have_failed |= self.registry.borrow().kernels[kernels..].iter().any(|kernel| kernel.can_fail);
        self.launches.push(form.name);
        Ok(())
    }

    pub(super) fn copy_to(&mut self, values: &[Value], outputs: Vec<Home>) -> Lowered {
        let origin = self.deferred_origin(values[0]);
        self.launch(Form { outputs, ..self.form("store", &origin, values.to_vec(), &[], values.to_vec()) })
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
    pub(super) fn store_all(&mut self, mut form: Form<'a>, results: &[Value]) -> Lowered {
        let facts = Facts::of_form(&form);
        let own_shapes: Vec<Vec<Expr>> =
            form.results.iter().map(|value| facts.shapes.get(value).cloned().unwrap_or_default()).collect();
        for (&result, own) in results.iter().zip(own_shapes) {
            let ty = self.function.type_of(result);
            let home = match ty.is_array() {
                true => Home::Memory(self.allocate(
                    result,
                    form.axes.iter().map(|axis| axis.1.clone()).chain(own).collect(),
                    &form.origin,
                )),
                false => Home::Slot(self.registry.borrow_mut().slot()),
            };
            form.outputs.push(home);
        }
        self.launch_for(form, results)
    }

    fn launch_for(&mut self, form: Form<'a>, results: &[Value]) -> Lowered {
        let outputs = form.outputs.clone();
        self.launch_or_unfuse(form)?;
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
            let form = self.form("", &stmt.origin, stmt.inputs(), std::slice::from_ref(stmt), Vec::new());
            let shapes = Facts::of_form(&form).shapes;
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
        let form = self.form(keyword, &stmt.origin, stmt.inputs(), std::slice::from_ref(stmt), stmt.results.clone());
        self.store_all(form, &stmt.results)
    }

    pub(super) fn parallel(&mut self, stmt: &'a Stmt, parallel: &'a Parallel, dying: &[Value]) -> Lowered {
        let Parallel { ranges, body, sink } = parallel;
        if let Sink::Reduce(_) = sink {
            return self.sequential(stmt);
        }
        self.fetch_sizes(stmt)?;
        let bins = if let Sink::Hist { bins, .. } = sink { Some(self.on_host(*bins)?) } else { None };
        let bases = if let Sink::Scatter { bases } = sink { &bases[..] } else { &[] };
        let mut needed = stmt.inputs();
        needed.retain(|value| !bases.contains(value));
        let mut form = Form { sink, ..self.form(sink.name(), &stmt.origin, needed, &body.stmts, body.results.clone()) };
        form.axes = body
            .params
            .iter()
            .zip(ranges)
            .map(|(&index, range)| Ok((index, self.on_host(range.end)?)))
            .collect::<Lowered<_>>()?;
        let len = match sink {
            Sink::Map => return self.store_all(form, &stmt.results),
            Sink::Scatter { .. } => {
                form.outputs = self.own(stmt, bases, dying)?;
                return self.launch_for(form, &stmt.results);
            }
            Sink::Pack { stride, .. } => form.elements().times(*stride as i64),
            _ => bins.map_or_else(|| form.elements(), |bins| bins.at_least(0u32)),
        };
        let len = self.bind(len);
        let arrays: Vec<Resident> =
            stmt.results.iter().map(|&result| self.allocate(result, vec![len.clone()], &stmt.origin)).collect();
        form.outputs = arrays.iter().cloned().map(Home::Memory).collect();
        if *sink != Sink::Filter {
            return self.launch_for(form, &stmt.results);
        }
        let slot = self.registry.borrow_mut().slot();
        let count = self.registry.borrow_mut().scalar();
        form.outputs.push(Home::Slot(slot));
        self.launch_or_unfuse(form)?;
        self.steps.push(Step::Read(vec![(count, slot, ScalarType::I64)]));
        let kept = |array: Resident| Home::Memory(Resident { shape: vec![Expr::Scalar(count)], ..array });
        stmt.results.iter().zip(arrays).for_each(|(&result, array)| self.define(result, kept(array)));
        Ok(())
    }

    /// The bases of a scatter, as memory that it may overwrite. One that is not used again is not copied.
    fn own(&mut self, scatter: &Stmt, bases: &[Value], dying: &[Value]) -> Lowered<Vec<Home>> {
        let mut arrays = Vec::new();
        for &base in bases {
            let array = self.resident(base)?;
            arrays.push(self.share(&array, array.shape.clone()));
        }
        self.release(&bases.iter().copied().filter(|base| dying.contains(base)).collect::<Vec<_>>());
        let own = |(array, &result): (Resident, &Value)| {
            self.steps.push(Step::Own {
                array: array.id,
                bytes: array.len().times(self.function.type_of(result).scalar.bytes() as i64),
                purpose: self.purposes.of(result, &scatter.origin),
            });
            Home::Memory(Resident { at_start: true, ..array })
        };
        Ok(arrays.into_iter().zip(&scatter.results).map(own).collect())
    }
}
