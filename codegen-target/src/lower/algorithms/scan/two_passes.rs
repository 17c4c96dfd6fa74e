//! Reduce-then-scan, for any target. No group waits for another.
//!
//! ```text
//! kernel 1, a group for each part:    totals[part] = the combination of the part's elements
//! kernel 2, a group for each part:    carry = the combination of totals[0..part]; scan the part after it
//! ```
//!
//! Under a watchdog there may be too many parts for each group to combine, and a kernel between the two builds a
//! [tree](crate::lower::ranges::partials) over them.

use super::kernel::{ScanKernel, Stepping};
use crate::ScalarType;
use crate::ir::Sink;
use crate::kernel::Reg;
use crate::lower::body::Emitter;
use crate::lower::operator::Carry;
use crate::lower::ranges::partials::{Layout, Level};
use crate::lower::ranges::{Part, scan};
use crate::lower::values::{Interval, Region};
use crate::lower::variant::VariantBuilder;
use crate::schedule::ScanParts;
use crate::spec::DeviceArray;

struct TwoPasses {
    stepping: Stepping,
    parts: ScanParts,
    layout: Layout,
    /// One array for each member.
    totals: Vec<DeviceArray>,
    /// A filter's verdicts. The second kernel must keep just what the first has counted, even if an argument changes.
    verdicts: Option<DeviceArray>,
}

pub(super) fn lower(variant: &VariantBuilder<'_>, stepping: Stepping) {
    let stage = variant.spec.stage();
    let parts = ScanParts::new(&variant.problem(), stepping.factors(), &|value| variant.bind(value));
    let layout = Layout::new(variant, parts.count.clone(), stepping.factors().lanes);
    let types = variant.problem().scan_operand_types();
    let totals = types.into_iter().map(|scalar| variant.temporary(scalar, layout.slots.clone())).collect();
    let verdicts = (stage.sink == Sink::Filter).then(|| variant.temporary(ScalarType::Bool, stage.elements()));
    let this = TwoPasses { stepping, parts, layout, totals, verdicts };

    variant.dispatch(&this.parts.count, |emitter, part| this.reduce_part(emitter, part));
    this.layout.for_each_level(variant, |level| {
        variant.dispatch(&level.nodes, |emitter, number| this.reduce_node(emitter, level, number));
    });
    variant.dispatch(&this.parts.count, |emitter, part| this.scan_part(emitter, part));
}

impl TwoPasses {
    fn reduce_part<'k>(&self, emitter: &mut Emitter<'k>, part: Reg<'k>) {
        let kernel = ScanKernel::new(emitter, self.stepping);
        let totals = self.open_totals(emitter, &kernel, true);
        let verdicts = self.open_verdicts(emitter, true);
        let carry = kernel.new_carry(emitter);
        scan(
            emitter,
            &*self.stepping.mapping(emitter.builder),
            self.elements_of(&kernel, part),
            &carry,
            &mut |emitter, context, positions| kernel.operands_at(emitter, context, positions),
            &mut |emitter, batch, _| batch.write(emitter, verdicts.as_slice(), &batch.values),
        );
        store_total(emitter, &kernel, &totals, part, &carry);
    }

    fn reduce_node<'k>(&self, emitter: &mut Emitter<'k>, level: &Level, number: Reg<'k>) {
        let kernel = ScanKernel::new(emitter, self.stepping);
        let totals = self.open_totals(emitter, &kernel, true);
        let node = level.node(number);
        let carry = combine_totals(emitter, &kernel, &totals, node.children, |child| node.first_child + child);
        store_total(emitter, &kernel, &totals, node.slot, &carry);
    }

    fn scan_part<'k>(&self, emitter: &mut Emitter<'k>, part: Reg<'k>) {
        let builder = emitter.builder;
        let kernel = ScanKernel::new(emitter, self.stepping);
        let totals = self.open_totals(emitter, &kernel, false);
        let verdicts = self.open_verdicts(emitter, false);
        let tree = self.layout.open(builder);
        let carry =
            combine_totals(emitter, &kernel, &totals, tree.count_before(part), |number| tree.slot_before(part, number));
        scan(
            emitter,
            &*self.stepping.mapping(builder),
            self.elements_of(&kernel, part),
            &carry,
            &mut |emitter, context, positions| {
                let mut operands = kernel.operands_at(emitter, context, positions);
                if let Some(verdicts) = &verdicts {
                    operands[0] = emitter.read(context, verdicts, positions).to(builder.index_ty());
                }
                operands
            },
            &mut |emitter, batch, before| kernel.write_batch(emitter, batch, before, &kernel.outputs),
        );
        let total = carry.get(emitter);
        kernel.write_count(emitter, (part + 1).equals(tree.parts), &total);
    }

    fn elements_of<'k>(&self, kernel: &ScanKernel<'k>, part: Reg<'k>) -> Part<'k> {
        // Counted in steps, its start is seen to be aligned.
        let span = self.stepping.factors().span();
        let steps = part.builder.size("steps", &self.parts.length.div(span));
        let start = (part * steps).opaque() * span;
        kernel.part(Interval { start, end: start + (steps * span).min(kernel.len - start) })
    }

    fn open_totals<'k>(&self, emitter: &Emitter<'k>, kernel: &ScanKernel<'k>, writable: bool) -> Vec<Region<'k>> {
        let members = self.totals.iter().zip(kernel.operator.types(emitter));
        members.map(|(array, ty)| emitter.open("totals", array, ty, writable)).collect()
    }

    fn open_verdicts<'k>(&self, emitter: &Emitter<'k>, writable: bool) -> Option<Region<'k>> {
        Some(emitter.open("verdicts", self.verdicts.as_ref()?, ScalarType::Bool, writable))
    }
}

/// A carry that has taken in `count` totals, each from the slot that `slot_of` gives for its number.
fn combine_totals<'k>(
    emitter: &mut Emitter<'k>,
    kernel: &ScanKernel<'k>,
    totals: &[Region<'k>],
    count: Reg<'k>,
    slot_of: impl Fn(Reg<'k>) -> Reg<'k>,
) -> Carry<'k> {
    let carry = kernel.new_carry(emitter);
    scan(
        emitter,
        &*kernel.stepping.without_tiles().mapping(emitter.builder),
        Part::all_of(Interval::up_to(count)),
        &carry,
        &mut |emitter, context, numbers| {
            totals.iter().map(|total| emitter.read(context, total, &numbers.map(&slot_of))).collect()
        },
        &mut |_, _, _| (),
    );
    carry
}

fn store_total<'k>(
    emitter: &mut Emitter<'k>,
    kernel: &ScanKernel<'k>,
    totals: &[Region<'k>],
    slot: Reg<'k>,
    carry: &Carry<'k>,
) {
    let total = carry.get(emitter);
    emitter.builder.when(kernel.is_leader(), || {
        for (region, member) in totals.iter().zip(total) {
            region.buffer.store(slot, member.at(0));
        }
    });
}
