//! One variant of a launch while it is being lowered.

use std::cell::RefCell;

use super::body::{Emitter, Source};
use super::launch::{Helpers, Request};
use crate::analysis::{Facts, IndexRanges, IndexWidth, Inner, Structure};
use crate::host_ir::{ArrayId, Dispatch, Expr, Predictability, Purpose, ScalarId, Step, Work};
use crate::host_ir::{Code, Kernel, Variables};
use crate::ir::FaultKind;
use crate::ir::FaultSite;
use crate::ir::{Sink, Stmt};
use crate::kernel::passes::{self, Settings};
use crate::kernel::{Builder, Reg};
use crate::machine::Machine;
use crate::opencl;
use crate::schedule::{Assumptions, Problem, Schedule, Table};
use crate::spec::{DeviceArray, KernelSpec};
use crate::{Origin, ScalarType};

/// The elements of scratch memory that a launch aims to stay within.
const SCRATCH_ELEMENTS: u32 = 1 << 26;
/// What a sink other than a store is taken to spend on an element, in steps.
pub(super) const SINK_STEPS: u32 = 16;

pub(crate) struct Job<'a> {
    pub spec: &'a KernelSpec,
    pub facts: &'a Facts<'a>,
    pub structure: &'a Structure<'a>,
    pub machine: &'a Machine<'a>,
    pub index_ranges: &'a IndexRanges,
    pub table: &'a Table,
    pub schedule: &'a Schedule,
    pub assumptions: &'a Assumptions,
    /// Whether an aligned table is kept to, but without wide accesses to arrays that may not start their buffers.
    pub takes_any_offset: bool,
    /// Whether the results' last bits depend on the table.
    pub regroups_floats: bool,
    index_width: IndexWidth,
    helpers: &'a Helpers<'a>,
    variables: RefCell<Variables>,
    /// Whether a later variant takes over where a guard fails.
    may_assume: bool,
    built: RefCell<Built>,
}

#[derive(Default)]
struct Built {
    steps: Vec<Step>,
    kernels: Vec<Kernel>,
    temporaries: Vec<ArrayId>,
    /// The scratch arrays of the kernel being built, each with a work-item's elements and their size.
    scratch: Vec<(ArrayId, Expr, usize)>,
    /// The number of work-items that have scratch memory.
    items: Option<ScalarId>,
    /// The lengths of the temporaries, which kernels may walk through.
    temporary_lens: Vec<Expr>,
    /// The counts of the host loops that share out the work of the kernel being built.
    rounds: Vec<Expr>,
    /// The limit that a kernel is past.
    excess: Option<String>,
}

impl<'a> Job<'a> {
    pub(super) fn new(request: Request<'a>) -> Self {
        let Request { problem, helpers, table, index_ranges, index_width, takes_any_offset, .. } = request;
        let Problem { spec, facts, structure, machine } = problem;
        let built = RefCell::new(Built::default());
        Self {
            spec,
            facts,
            structure,
            machine,
            index_ranges,
            table,
            schedule: request.schedule,
            assumptions: request.assumptions,
            takes_any_offset,
            regroups_floats: problem.regroups_floats(),
            index_width,
            helpers,
            variables: RefCell::new(request.variables),
            may_assume: !request.is_last_resort,
            built,
        }
    }

    pub fn problem(&self) -> Problem<'a> {
        Problem { spec: self.spec, facts: self.facts, structure: self.structure, machine: self.machine }
    }

    /// The variant's code, or the limit that it is past.
    pub(super) fn finish(self) -> Result<Code, String> {
        let mut built = self.built.into_inner();
        if let Some(excess) = built.excess {
            return Err(excess);
        }
        built.steps.extend(built.temporaries.into_iter().map(Step::Release));
        Ok(Code { kernels: built.kernels, steps: built.steps, variables: self.variables.into_inner() })
    }

    /// Whether the variant's guards have checked a condition on a sampled array.
    pub fn is_assumed(&self, condition: Expr) -> bool {
        condition.as_integer() == Some(1) || self.assumptions.guards().iter().any(|guard| guard.condition == condition)
    }

    /// The alignment in bytes that the guards have checked for a view.
    pub fn alignment(&self, id: ArrayId) -> u32 {
        self.assumptions.alignment(&DeviceArray { id, shape: Vec::new(), at_start: false })
    }

    pub fn site(&self, kind: FaultKind, origin: &Origin) -> u32 {
        self.spec.fault_sites[&FaultSite { kind, origin: origin.clone() }]
    }

    pub fn helper(&self, helper: usize) -> Source<'a> {
        self.helpers.source(helper, self.index_width)
    }

    pub fn is_huge(&self, helper: usize) -> bool {
        self.helpers.is_huge(helper)
    }

    /// The operation as the table's inner factors see it, if they apply to it.
    pub fn mapped(&self, stmt: &Stmt) -> Option<&'a Inner<'a>> {
        // A scan or a filter splits and stages its own range, and leaves those in its body as loops.
        let maps_inner = self.schedule.scheduled_nesting().is_some();
        self.structure.find(stmt, self.table.deep).filter(|_| maps_inner)
    }

    /// The operations whose parts a kernel of their own combines.
    pub fn split_reductions(&self) -> impl Iterator<Item = &'a Inner<'a>> {
        let split = self.table.split;
        self.structure.mapped(false).filter(move |inner| split && (inner.is_reduce() || inner.is_scan()))
    }

    /// Whether an earlier kernel, of this variant or of the call, may have failed and left garbage.
    pub fn follows_failure(&self) -> bool {
        self.spec.follows_failure || self.built.borrow().kernels.iter().any(|kernel| kernel.can_fail)
    }

    /// Whether a group may stand in for several, as it does to keep scratch memory small.
    pub fn repeats_groups(&self) -> bool {
        self.structure.has_private || self.turns() > 1
    }

    /// How many successive groups' work one group of a GPU does, so that what they share stays in its cache.
    fn turns(&self) -> u32 {
        let is_tiled = !self.machine.is_cpu
            && matches!(self.spec.stage().sink, Sink::Map | Sink::Pack { .. } | Sink::Scatter { .. });
        self.table.axes.last().filter(|_| is_tiled).map_or(1, |axis| axis.serial.clamp(1, 1 << 10))
    }

    /// Whether results are so large that they would leave the cache before they are read.
    pub fn streams(&self) -> Option<Expr> {
        let limit = (self.machine.target.cache_bytes() / 4 * 3).clamp(4 << 20, 64 << 20) as i64;
        let is_last =
            !self.table.split || self.table.chained || self.structure.mapped(false).any(|inner| !inner.is_reduce());
        let streams = self.spec.bytes().ge(limit);
        (self.machine.is_cpu && self.may_assume && is_last && streams.as_integer() != Some(0)).then_some(streams)
    }

    pub fn step(&self, step: Step) {
        self.built.borrow_mut().steps.push(step);
    }

    /// Computes an expression once.
    pub fn bind(&self, expr: Expr) -> Expr {
        self.variables.borrow_mut().bind(expr, &mut self.built.borrow_mut().steps)
    }

    /// A scalar that later steps may set again.
    pub fn variable(&self, first: Expr) -> ScalarId {
        let id = self.variables.borrow_mut().new_scalar();
        self.step(Step::Let(id, first));
        id
    }

    /// Repeats the steps that `add` adds until one breaks.
    pub fn repeat(&self, add: impl FnOnce()) {
        let before = self.built.borrow().steps.len();
        add();
        let body = self.built.borrow_mut().steps.split_off(before);
        self.step(Step::repeat(body));
    }

    /// Repeats the steps that `add` adds, for each number below `count`.
    pub fn count_up(&self, count: &Expr, add: impl FnOnce(&Expr)) {
        let id = self.variable(0u32.into());
        let counter = Expr::Scalar(id);
        self.repeat(|| {
            self.step(Step::break_if(counter.ge(count)));
            add(&counter);
            self.step(Step::Let(id, counter.plus(1u32)));
        });
    }

    /// Repeats the kernels that `add` adds, each time for another share of their work.
    pub fn in_rounds(&self, rounds: &Expr, add: impl FnOnce(&Expr)) {
        if rounds.as_integer() == Some(1) {
            return add(&0u32.into());
        }
        self.built.borrow_mut().rounds.push(rounds.clone());
        self.count_up(rounds, add);
        self.built.borrow_mut().rounds.pop();
    }

    /// A generous estimate for one dispatch of any kernel of the variant: it runs the body on each element, and
    /// walks through all the temporaries and bins.
    fn work(&self) -> Work {
        let built = self.built.borrow();
        let Work { steps, mut predictability } = self.facts.element_work(self.spec);
        let mut walked = built.temporary_lens.clone();
        if !matches!(self.spec.stage().sink, Sink::Map | Sink::Pack { .. }) {
            walked.push(self.spec.stage().elements());
        }
        if let Sink::Hist { .. } = &self.spec.stage().sink {
            walked.push(self.spec.stage().bins());
            // Elements that meet in a bin wait for each other.
            predictability = predictability.max(Predictability::Bounded);
        }
        let all = self.spec.stage().elements().times(steps).plus(Expr::sum(walked).times(SINK_STEPS));
        Work { steps: all.div(Expr::product(&built.rounds)), predictability }
    }

    /// A second reference to an array, which later steps may point at another.
    pub fn alias(&self, array: &DeviceArray) -> DeviceArray {
        let id = self.variables.borrow_mut().new_array();
        self.step(Step::Share(id, array.id));
        self.built.borrow_mut().temporaries.push(id);
        DeviceArray { id, ..array.clone() }
    }

    /// The type of an index.
    pub fn index_scalar(&self) -> ScalarType {
        self.index_width.scalar()
    }

    /// Ends a group's use of its local memory, if it may go on to stand in for another.
    pub fn end_turn(&self, builder: &Builder) {
        if self.repeats_groups() {
            builder.barrier();
        }
    }

    fn allocate(&self, array: ArrayId, bytes: Expr) {
        self.step(Step::Allocate { array, bytes, purpose: Purpose::temporary(&self.spec.name, &self.spec.origin) });
    }

    /// An array that lives until the variant ends.
    pub fn temporary(&self, element: ScalarType, len: Expr) -> DeviceArray {
        let id = self.variables.borrow_mut().new_array();
        self.allocate(id, len.times(element.bytes() as i64));
        self.built.borrow_mut().temporary_lens.push(len.clone());
        self.built.borrow_mut().temporaries.push(id);
        DeviceArray { id, shape: vec![len], at_start: true }
    }

    /// An image that lives until the variant ends.
    pub fn image(&self, from: &DeviceArray) -> ArrayId {
        let image = self.variables.borrow_mut().new_array();
        self.step(Step::Image { image, from: from.id, extent: from.shape.iter().rev().cloned().collect() });
        self.built.borrow_mut().temporaries.push(image);
        image
    }

    /// An array with `len` elements for each work-item of the kernel being built, and the number of those.
    pub fn scratch(&self, len: &Expr, element: ScalarType) -> (DeviceArray, Expr) {
        let (variables, built) = (&mut *self.variables.borrow_mut(), &mut *self.built.borrow_mut());
        let (id, items) =
            (variables.new_array(), Expr::Scalar(*built.items.get_or_insert_with(|| variables.new_scalar())));
        built.scratch.push((id, len.clone(), element.bytes()));
        (DeviceArray { id, shape: vec![len.times(&items)], at_start: true }, items)
    }

    /// Adds a kernel to the variant. `emit` gives what the group with a given number does.
    pub fn dispatch(
        &self,
        _role: &str,
        group: u32,
        groups: &Expr,
        emit: impl for<'k> FnOnce(&mut Emitter<'k>, Reg<'k>),
    ) {
        let builder = Builder::new(self.index_width.scalar());
        let mut emitter = Emitter::new(&builder, self);
        let number = builder.symbol("group", builder.index_ty());
        let (body, ()) = builder.fragment(|| emit(&mut emitter, number));
        let (scratch, items) = {
            let built = &mut *self.built.borrow_mut();
            (std::mem::take(&mut built.scratch), built.items.take())
        };
        if let Some(items) = items {
            let per_group = Expr::sum(scratch.iter().map(|(_, len, _)| len)).times(group).max(1u32);
            let most = Expr::from(SCRATCH_ELEMENTS).div(per_group).max(1u32).min(8 * self.machine.cores);
            let launched = self.bind(groups.min(most));
            self.step(Step::Let(items, launched.times(group)));
            for (array, len, bytes) in &scratch {
                self.allocate(*array, len.times(Expr::Scalar(items)).times(*bytes as i64));
            }
            self.in_short_rounds(group, groups, &launched, |first, end| {
                let stride = builder.size("launched", &launched);
                let own = builder.size("first", first) + builder.group_id();
                let turns = (builder.size("groups", end) - own).div_ceil(stride);
                builder.times(turns, |turn| builder.place(&[(number, own + turn * stride)], body));
                self.add_kernel(&builder, group, launched.clone());
            });
            scratch.iter().for_each(|(array, ..)| self.step(Step::Release(*array)));
        } else if let turns @ 2.. = self.turns() {
            let launched = self.bind(groups.div_ceil(turns));
            let first = builder.group_id() * turns;
            builder.for_unrolled(first, (first + turns).min(builder.size("groups", groups)), Some(1), |own| {
                builder.place(&[(number, own)], body)
            });
            self.add_kernel(&builder, group, launched);
        } else {
            builder.place(&[(number, builder.group_id())], body);
            self.add_kernel(&builder, group, groups.clone());
        }
    }

    /// Has `launched` groups stand in for all `groups`, under a watchdog in rounds that keep each of them short.
    /// `add` gets the first group of a round, and the end.
    fn in_short_rounds(&self, group: u32, groups: &Expr, launched: &Expr, add: impl FnOnce(&Expr, &Expr)) {
        let problem = self.problem();
        if !problem.has_watchdog() {
            return add(&0u32.into(), groups);
        }
        let per_item = self.work().steps.div(groups.times(group).max(1u32));
        let per_round = self.bind(launched.times(problem.repetitions(&per_item)).max(1u32));
        self.in_rounds(&self.bind(groups.div_ceil(&per_round).max(1u32)), |round| {
            let first = self.bind(per_round.times(round));
            add(&first, &self.bind(first.plus(&per_round).min(groups)))
        });
    }

    fn add_kernel(&self, builder: &Builder, group: u32, groups: Expr) {
        if self.streams().is_some() {
            builder.store_fence();
        }
        let work = Some(self.work());
        let built = &mut *self.built.borrow_mut();
        let (kernel, target) = (built.kernels.len() as u32, self.machine.target);
        let settings = Settings::new(self.machine, !self.may_assume);
        let mut ir = builder.finish(group);
        passes::run(&mut ir, &settings);
        let printed = opencl::print(ir);
        let needs = [
            ("local memory", printed.kernel.local_bytes, target.local_mem_bytes()),
            ("kernel parameters", printed.parameter_bytes, settings.parameter_bytes),
        ];
        if let Some((what, need, limit)) = needs.into_iter().find(|(_, need, limit)| need > limit) {
            built.excess = Some(format!("it needs {need} bytes of {what}; {} allows {limit}", target.name()));
        }
        built.kernels.push(printed.kernel);
        built.steps.push(Step::Dispatch(Dispatch { kernel, groups, args: printed.args, work }));
    }
}
