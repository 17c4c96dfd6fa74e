//! One variant of a launch while it is being lowered: what it is made from, and the host's steps so far.
//!
//! A variant is a few kernels and a small host program that allocates their temporaries and dispatches them. An
//! algorithm writes that program in order, through the methods of [`VariantBuilder`].

mod conventions;
mod helpers;

use std::cell::RefCell;
use std::rc::Rc;

pub(crate) use conventions::Conventions;
pub(crate) use helpers::{Helpers, Source};

use crate::analysis::{Facts, IndexRanges, IndexWidth, Structure};
use crate::host_ir::Argument;
use crate::host_ir::{ArrayId, Code, Dispatch, Expr, Kernel, Predictability, Purpose, ScalarId, Step, Variables, Work};
use crate::ir::{FaultKind, FaultSite, Sink};
use crate::machine::Machine;
use crate::schedule::{Assumptions, Problem, SINK_STEPS, Schedule};
use crate::spec::{DeviceArray, KernelSpec};
use crate::{Origin, ScalarType};

/// One variant to be generated.
#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub problem: Problem<'a>,
    pub helpers: &'a Helpers<'a>,
    pub schedule: &'a Schedule,
    /// What the variant's guards have checked.
    pub assumptions: &'a Assumptions,
    pub index_ranges: &'a IndexRanges,
    pub index_width: IndexWidth,
    /// Whether no later variant takes over if the driver refuses this one.
    pub is_last_resort: bool,
    /// The variables of the host program, which the variant's own follow.
    pub variables: Variables,
}

pub(crate) struct VariantBuilder<'a> {
    pub spec: &'a KernelSpec,
    pub facts: &'a Facts<'a>,
    pub structure: &'a Structure<'a>,
    pub machine: &'a Machine<'a>,
    pub helpers: &'a Helpers<'a>,
    pub assumptions: &'a Assumptions,
    pub index_ranges: &'a IndexRanges,
    pub index_width: IndexWidth,
    pub is_last_resort: bool,
    pub conventions: Conventions,
    /// If the spec has several stages, a builder for each that sees only that stage, and adds to the same code.
    pub stages: Vec<VariantBuilder<'a>>,
    code: Rc<RefCell<Unfinished>>,
}

#[derive(Default)]
struct Unfinished {
    variables: Variables,
    steps: Vec<Step>,
    kernels: Vec<Kernel>,
    /// The arrays and images to release at the end.
    temporaries: Vec<ArrayId>,
    /// The lengths of the temporary arrays, which kernels may walk through.
    temporary_lens: Vec<Expr>,
    /// What the kernel that is being emitted has asked for.
    scratch: Option<KernelScratch>,
    /// The counts of the host loops that share out the work of that kernel.
    rounds: Vec<Expr>,
    /// The limit of the device that a kernel is past.
    excess: Option<String>,
}

/// The global memory that a kernel's work-items have to themselves.
pub(crate) struct KernelScratch {
    /// The number of work-items, which is chosen once all the arrays are known.
    pub work_items: ScalarId,
    pub arrays: Vec<ScratchArray>,
}

pub(crate) struct ScratchArray {
    pub id: ArrayId,
    pub element: ScalarType,
    /// The elements of one work-item.
    pub len: Expr,
}

/// One such array, as a kernel opens it.
pub(crate) struct Scratch {
    pub array: DeviceArray,
    pub work_items: Expr,
}

impl<'a> VariantBuilder<'a> {
    pub fn new(request: Request<'a>, conventions: Conventions) -> Self {
        let Request { problem, helpers, assumptions, index_ranges, index_width, is_last_resort, .. } = request;
        let Problem { spec, facts, structure, machine } = problem;
        let code = Rc::new(RefCell::new(Unfinished { variables: request.variables, ..Unfinished::default() }));
        Self {
            spec,
            facts,
            structure,
            machine,
            helpers,
            assumptions,
            index_ranges,
            index_width,
            is_last_resort,
            conventions,
            stages: Vec::new(),
            code,
        }
    }

    pub fn with_stages(mut self, stages: &[Problem<'a>]) -> Self {
        for (position, &Problem { spec, facts, structure, .. }) in stages.iter().enumerate() {
            let mut conventions = self.conventions.clone();
            // What a producer stores is read again at once.
            if position + 1 < stages.len() {
                conventions.streaming = None;
            }
            let stage =
                Self { spec, facts, structure, conventions, stages: Vec::new(), code: self.code.clone(), ..self };
            self.stages.push(stage);
        }
        self
    }

    /// The variant's code, or the limit of the device that it is past.
    pub fn finish(self) -> Result<Code, String> {
        let Unfinished { variables, mut steps, kernels, temporaries, excess, .. } = self.code.take();
        if let Some(excess) = excess {
            return Err(excess);
        }
        steps.extend(temporaries.into_iter().map(Step::Release));
        Ok(Code { kernels, steps, variables })
    }

    pub fn problem(&self) -> Problem<'a> {
        Problem { spec: self.spec, facts: self.facts, structure: self.structure, machine: self.machine }
    }

    /// The kernel's own statements.
    pub fn source(&self) -> Source<'a> {
        Source { function: &self.spec.function, facts: self.facts, index_ranges: self.index_ranges, is_helper: false }
    }

    pub fn helper(&self, helper: usize) -> Source<'a> {
        self.helpers.source(helper, self.index_width)
    }

    /// The type of an index.
    pub fn index_scalar(&self) -> ScalarType {
        self.index_width.scalar()
    }

    pub fn fault_site(&self, kind: FaultKind, origin: &Origin) -> u32 {
        self.spec.fault_sites[&FaultSite { kind, origin: origin.clone() }]
    }

    /// Whether an earlier kernel, of this variant or of the call, may have failed and left garbage.
    pub fn follows_failure(&self) -> bool {
        self.spec.follows_failure || self.code.borrow().kernels.iter().any(|kernel| kernel.can_fail)
    }

    /// Whether a launched group may do the work of several in turn, and so comes back to its local memory.
    pub fn repeats_groups(&self) -> bool {
        self.structure.has_private || self.conventions.group_iterations > 1
    }
}

/// The host's steps.
impl VariantBuilder<'_> {
    pub fn step(&self, step: Step) {
        self.code.borrow_mut().steps.push(step);
    }

    /// Has the host compute an expression once.
    pub fn bind(&self, expr: Expr) -> Expr {
        let code = &mut *self.code.borrow_mut();
        code.variables.bind(expr, &mut code.steps)
    }

    /// A scalar that later steps may set again.
    pub fn variable(&self, first: Expr) -> ScalarId {
        let id = self.code.borrow_mut().variables.new_scalar();
        self.step(Step::Let(id, first));
        id
    }

    /// Repeats the steps that `add_steps` adds until one breaks.
    pub fn repeat(&self, add_steps: impl FnOnce()) {
        let earlier_steps = self.code.borrow().steps.len();
        add_steps();
        let body = self.code.borrow_mut().steps.split_off(earlier_steps);
        self.step(Step::repeat(body));
    }

    /// Repeats the steps that `add_steps` adds, for each number below `count`.
    pub fn count_up(&self, count: &Expr, add_steps: impl FnOnce(&Expr)) {
        let id = self.variable(0u32.into());
        let counter = Expr::Scalar(id);
        self.repeat(|| {
            self.step(Step::break_if(counter.ge(count)));
            add_steps(&counter);
            self.step(Step::Let(id, counter.plus(1u32)));
        });
    }

    /// Repeats the dispatches that `add_steps` adds, each time for another share of their work.
    pub fn in_rounds(&self, rounds: &Expr, add_steps: impl FnOnce(&Expr)) {
        if rounds.as_integer() == Some(1) {
            return add_steps(&0u32.into());
        }
        self.code.borrow_mut().rounds.push(rounds.clone());
        self.count_up(rounds, add_steps);
        self.code.borrow_mut().rounds.pop();
    }

    /// Adds a finished kernel, and the step that dispatches it.
    pub fn add_kernel(&self, kernel: Kernel, args: Vec<Argument>, groups: Expr) {
        let work = Some(self.work());
        let code = &mut *self.code.borrow_mut();
        code.steps.push(Step::Dispatch(Dispatch { kernel: code.kernels.len() as u32, groups, args, work }));
        code.kernels.push(kernel);
    }

    /// Makes the variant fail to finish, since a kernel needs more than the device has.
    pub fn exceed_limit(&self, reason: String) {
        self.code.borrow_mut().excess = Some(reason);
    }

    /// A generous estimate for one dispatch of any kernel of the variant: it runs the body on each element, and walks
    /// through all the temporaries and bins.
    pub fn work(&self) -> Work {
        let both = |a: Work, b: Work| Work {
            steps: a.steps.plus(b.steps),
            predictability: a.predictability.max(b.predictability),
        };
        if let Some(of_all_stages) = self.stages.iter().map(Self::work).reduce(both) {
            return of_all_stages;
        }
        let code = self.code.borrow();
        let stage = self.spec.stage();
        let Work { steps, mut predictability } = self.facts.element_work(self.spec);
        let mut walked = code.temporary_lens.clone();
        if !matches!(stage.sink, Sink::Map | Sink::Pack { .. }) {
            walked.push(stage.elements());
        }
        if let Sink::Hist { .. } = stage.sink {
            walked.push(stage.bins());
            // Elements that meet in a bin wait for each other.
            predictability = predictability.max(Predictability::Bounded);
        }
        let all_rounds = stage.elements().times(steps).plus(Expr::sum(walked).times(SINK_STEPS));
        Work { steps: all_rounds.div(Expr::product(&code.rounds)), predictability }
    }
}

/// Memory.
impl VariantBuilder<'_> {
    pub fn allocate(&self, array: ArrayId, element: ScalarType, len: &Expr) {
        let purpose = Purpose::temporary(&self.spec.name, &self.spec.origin);
        self.step(Step::Allocate { array, bytes: len.times(element.bytes() as i64), purpose });
    }

    /// A name for memory that is released when the variant ends.
    fn new_temporary(&self) -> ArrayId {
        let code = &mut *self.code.borrow_mut();
        let id = code.variables.new_array();
        code.temporaries.push(id);
        id
    }

    /// An array that lives until the variant ends.
    pub fn temporary(&self, element: ScalarType, len: Expr) -> DeviceArray {
        let id = self.new_temporary();
        self.allocate(id, element, &len);
        self.code.borrow_mut().temporary_lens.push(len.clone());
        DeviceArray { id, shape: vec![len], at_start: true }
    }

    /// Gives an array of the spec that has none memory, until the variant ends.
    pub fn temporary_named(&self, id: ArrayId, element: ScalarType, len: &Expr) {
        self.code.borrow_mut().temporaries.push(id);
        self.allocate(id, element, len);
    }

    /// A second reference to an array, which later steps may point at another.
    pub fn alias(&self, array: &DeviceArray) -> DeviceArray {
        let id = self.new_temporary();
        self.step(Step::Share(id, array.id));
        DeviceArray { id, ..array.clone() }
    }

    /// A copy of an array in an image.
    pub fn image(&self, from: &DeviceArray) -> ArrayId {
        let image = self.new_temporary();
        self.step(Step::Image { image, from: from.id, extent: from.shape.iter().rev().cloned().collect() });
        image
    }

    /// An array with `len` elements for each work-item of the kernel that is being emitted.
    pub fn scratch(&self, len: &Expr, element: ScalarType) -> Scratch {
        let Unfinished { variables, scratch, .. } = &mut *self.code.borrow_mut();
        let id = variables.new_array();
        let scratch =
            scratch.get_or_insert_with(|| KernelScratch { work_items: variables.new_scalar(), arrays: Vec::new() });
        scratch.arrays.push(ScratchArray { id, element, len: len.clone() });
        let work_items = Expr::Scalar(scratch.work_items);
        Scratch { array: DeviceArray { id, shape: vec![len.times(&work_items)], at_start: true }, work_items }
    }

    /// What the kernel that was just emitted has asked for, if anything.
    pub fn take_scratch(&self) -> Option<KernelScratch> {
        self.code.borrow_mut().scratch.take()
    }
}
