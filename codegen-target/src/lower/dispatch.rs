//! Adds one kernel to a variant: emits it, decides how many groups to launch, and has it fitted and printed.
//!
//! An algorithm says what each of its groups does. Usually each is launched. But scratch memory is needed for every
//! launched work-item, so a kernel that has any is launched with few groups, and each loops over its share:
//!
//! ```c
//! for (group = get_group_id(0); group < groups; group += launched) { … }
//! ```

use super::body::Emitter;
use super::variant::{KernelScratch, VariantBuilder};
use crate::host_ir::{Expr, Step};
use crate::kernel::passes::{self, Settings};
use crate::kernel::{Builder, Fragment, Reg};
use crate::opencl;

/// What one group does, before it is known how the launched groups come by their numbers.
struct GroupCode<'k> {
    /// The symbol that stands for the group's number.
    number: Reg<'k>,
    /// The same for the group whose work its work-items are likely to do next.
    next: Reg<'k>,
    body: Fragment,
    work_items: u32,
}

impl<'k> GroupCode<'k> {
    fn run_as(self, number: Reg<'k>) {
        self.run_before(number, number + 1);
    }

    fn run_before(self, number: Reg<'k>, next: Reg<'k>) {
        number.builder.place(&[(self.number, number), (self.next, next)], self.body);
    }
}

impl VariantBuilder<'_> {
    /// Adds a kernel of `groups` groups of the schedule's size. `emit_group` is given the number of one.
    pub fn dispatch(&self, groups: &Expr, emit_group: impl for<'k> FnOnce(&mut Emitter<'k>, Reg<'k>)) {
        self.dispatch_groups_of(self.conventions.group, groups, emit_group);
    }

    /// The same, with another number of work-items in a group.
    pub fn dispatch_groups_of(
        &self,
        work_items: u32,
        groups: &Expr,
        emit_group: impl for<'k> FnOnce(&mut Emitter<'k>, Reg<'k>),
    ) {
        self.dispatch_with_next(work_items, groups, |emitter, number, _| emit_group(emitter, number));
    }

    /// The same for a group that is also given the number which its work-items are likely to have next. That may be past
    /// the last.
    pub fn dispatch_with_next(
        &self,
        work_items: u32,
        groups: &Expr,
        emit_group: impl for<'k> FnOnce(&mut Emitter<'k>, Reg<'k>, Reg<'k>),
    ) {
        let builder = Builder::new(self.index_scalar());
        let mut emitter = Emitter::for_kernel(&builder, self);
        let number = builder.symbol("group", builder.index_ty());
        let next = builder.symbol("next_group", builder.index_ty());
        let (body, ()) = builder.fragment(|| emit_group(&mut emitter, number, next));
        let code = GroupCode { number, next, body, work_items };

        let iterations = self.conventions.group_iterations;
        if let Some(scratch) = self.take_scratch() {
            self.dispatch_with_scratch(code, groups, &scratch);
        } else if iterations > 1 {
            let launched = self.bind(groups.div_ceil(iterations));
            let first = builder.group_id() * iterations;
            let end = (first + iterations).min(builder.size("groups", groups));
            builder.for_unrolled(first, end, Some(1), |number| code.run_as(number));
            self.finish_kernel(&builder, work_items, launched);
        } else {
            code.run_as(builder.group_id());
            self.finish_kernel(&builder, work_items, groups.clone());
        }
    }

    /// Ends a group's use of its local memory, if it may go on to do another group's work.
    pub fn release_local_memory(&self, builder: &Builder) {
        if self.repeats_groups() {
            builder.barrier();
        }
    }

    fn dispatch_with_scratch(&self, code: GroupCode<'_>, groups: &Expr, scratch: &KernelScratch) {
        let builder = code.number.builder;
        let work_items = code.work_items;
        let per_item = Expr::sum(scratch.arrays.iter().map(|array| &array.len));
        let launched = self.bind(groups.min(self.problem().most_groups_with_scratch(work_items, &per_item)));
        self.step(Step::Let(scratch.work_items, launched.times(work_items)));
        for array in &scratch.arrays {
            self.allocate(array.id, array.element, &array.len.times(Expr::Scalar(scratch.work_items)));
        }
        self.in_short_rounds(work_items, groups, &launched, |first, end| {
            let stride = builder.size("launched", &launched);
            let own = builder.size("first", first) + builder.group_id();
            let iterations = (builder.size("groups", end) - own).div_ceil(stride);
            builder.times(iterations, |iteration| {
                let number = own + iteration * stride;
                code.run_before(number, number + stride)
            });
            self.finish_kernel(builder, work_items, launched.clone());
        });
        for array in &scratch.arrays {
            self.step(Step::Release(array.id));
        }
    }

    /// Has `launched` groups do the work of all `groups`, under a watchdog in rounds that keep each of them short.
    /// `add_round` is given the first group of a round, and the end.
    fn in_short_rounds(&self, work_items: u32, groups: &Expr, launched: &Expr, add_round: impl FnOnce(&Expr, &Expr)) {
        let problem = self.problem();
        if !problem.has_watchdog() {
            return add_round(&0u32.into(), groups);
        }
        let steps_per_item = self.work().steps.div(groups.times(work_items).max(1u32));
        let groups_per_round = self.bind(launched.times(problem.repetitions(&steps_per_item)).max(1u32));
        self.in_rounds(&self.bind(groups.div_ceil(&groups_per_round).max(1u32)), |round| {
            let first = self.bind(groups_per_round.times(round));
            add_round(&first, &self.bind(first.plus(&groups_per_round).min(groups)))
        });
    }

    fn finish_kernel(&self, builder: &Builder, work_items: u32, groups: Expr) {
        if self.conventions.streaming.is_some() {
            builder.store_fence();
        }
        let settings = Settings::new(self.machine, self.is_last_resort);
        let mut ir = builder.finish(work_items);
        passes::run(&mut ir, &settings);
        let printed = opencl::print(ir);

        let target = self.machine.target;
        let needs = [
            ("local memory", printed.kernel.local_bytes, target.local_mem_bytes()),
            ("kernel parameters", printed.parameter_bytes, settings.parameter_bytes),
        ];
        for (what, need, limit) in needs {
            if need > limit {
                self.exceed_limit(format!("it needs {need} bytes of {what}; {} allows {limit}", target.name()));
            }
        }
        self.add_kernel(printed.kernel, printed.args, groups);
    }
}
