//! One pass on a CPU. Threads draw blocks in order, and hand each other the blocks' totals.
//!
//! A thread scans a block as if nothing came before it, into a buffer that stays in the cache. Once it knows the totals
//! of all earlier blocks, it writes the buffer out, during its next block. So reads and writes of memory overlap, as
//! they do in a copy.
//!
//! No thread depends on another's progress: one that does not find a total soon computes it itself, as in Smith, Levien
//! and Owens, "Decoupled Fallback: A Portable Single-Pass GPU Scan" (2025). Every thread combines the same totals in the
//! same order, so floats come out the same on every run. The block's code is emitted only once:
//!
//! ```text
//! loop:
//!     own = draw a ticket; wanted = own
//!     loop:
//!         total = scan block `wanted`, and meanwhile write out the last block
//!         if there are no blocks left: return
//!         if wanted is own: post the total
//!         add the totals that are there to the carry, up to own; if that is all of them: break
//!         wanted = the first block whose total is missing
//!     start to write out the own block, after the carry
//! ```

use super::compact::scan_alone;
use super::kernel::{ScanKernel, Stepping};
use super::mailbox::{Mailbox, MailboxArray};
use crate::kernel::{Reg, Var};
use crate::lower::body::{Context, Emitter};
use crate::lower::operator::Carry;
use crate::lower::values::{Interval, Members, MembersVar, Region, Unrolled, Write};
use crate::lower::variant::VariantBuilder;
use crate::schedule::{RelayBlocks, SimdFactors};

pub(super) fn lower(variant: &VariantBuilder<'_>, factors: SimdFactors, steps_in_block: u32) {
    let blocks = RelayBlocks::new(&variant.problem(), factors, steps_in_block, &|value| variant.bind(value));
    let mailbox = MailboxArray::new(variant, blocks.count.clone());
    variant.dispatch(&blocks.threads, |emitter, _| {
        let builder = emitter.builder;
        let kernel = ScanKernel::new(emitter, Stepping::Simd(factors));
        let thread = Thread {
            kernel: &kernel,
            blocks: &blocks,
            block_count: builder.size("blocks", &blocks.count),
            mailbox: mailbox.open(emitter, kernel.operator),
            outgoing: Outgoing::new(emitter, &kernel, factors, blocks.length),
            carry: kernel.new_carry(emitter),
            blocks_in_carry: builder.var("known", builder.index(0)),
            own_total: MembersVar::new("total", &kernel.operator.neutral(emitter), 1, 1),
        };
        builder.repeat(|| thread.take_block(emitter));
    });
}

struct Thread<'a, 'k> {
    kernel: &'a ScanKernel<'k>,
    blocks: &'a RelayBlocks,
    block_count: Reg<'k>,
    mailbox: Mailbox<'k>,
    outgoing: Outgoing<'a, 'k>,
    /// The combination of the first few blocks.
    carry: Carry<'k>,
    blocks_in_carry: Var<'k>,
    own_total: MembersVar<'k>,
}

impl<'k> Thread<'_, 'k> {
    /// The elements of a block. The one past the last has none, and serves to write that one out.
    fn elements_of(&self, block: Reg<'k>) -> Interval<'k> {
        let start = (block * self.blocks.length).min(self.kernel.len);
        Interval { start, end: start + (self.kernel.len - start).min(self.blocks.length) }
    }

    /// An iteration of the outer loop.
    fn take_block(&self, emitter: &mut Emitter<'k>) {
        let builder = emitter.builder;
        let own = self.mailbox.draw_ticket().min(self.block_count);
        let is_done = own.equals(self.block_count);
        let wanted = builder.var("wanted", own);
        builder.repeat(|| {
            let block = wanted.get();
            let is_own = block.equals(own);
            let total = self.outgoing.scan_block(emitter, self.elements_of(block), is_own);
            builder.break_if(is_done);
            builder.when(is_own, || {
                self.mailbox.post(own, &total);
                self.own_total.set(&total);
            });
            self.collect_totals(emitter, own, &total, !is_own);
            builder.break_if(self.blocks_in_carry.get().equals(own));
            wanted.set(self.blocks_in_carry.get());
        });
        builder.break_if(is_done);

        let before = self.carry.get(emitter);
        let total = self.own_total.get();
        let mut results = self.elements_of(own);
        if self.kernel.is_filter() {
            results = Interval { start: before[0].at(0), end: before[0].at(0) + total[0].at(0) };
        }
        self.outgoing.start(emitter, results, &before);
        self.kernel.write_count(emitter, (own + 1).equals(self.block_count), &[results.end.into()]);
        self.carry.add(emitter, &total);
        self.blocks_in_carry.set(own + 1);
    }

    /// Adds totals to the carry until it has all before block `own`, or until one is late. If `is_next` holds, the first
    /// of them is `computed`.
    fn collect_totals(&self, emitter: &mut Emitter<'k>, own: Reg<'k>, computed: &[Unrolled<'k>], is_next: Reg<'k>) {
        let builder = emitter.builder;
        let next = MembersVar::new("total", computed, 1, 1);
        let has_next = builder.var("found", is_next);
        let misses = builder.var("misses", builder.index(0));
        builder.repeat(|| {
            builder.when(has_next.get(), || {
                self.carry.add(emitter, &next.get());
                self.blocks_in_carry.set(self.blocks_in_carry.get() + 1);
            });
            builder.break_if(self.blocks_in_carry.get().equals(own) | misses.get().ge(self.blocks.patience));
            let peek = self.mailbox.peek(self.blocks_in_carry.get());
            next.set(&peek.total);
            has_next.set(peek.is_full);
            misses.set(peek.is_full.select(misses.get(), misses.get() + 1));
        });
    }
}

/// A block on its way from the buffers to the results.
struct Outgoing<'a, 'k> {
    kernel: &'a ScanKernel<'k>,
    /// One for each result. The first half has the thread's own block, and the second is for blocks that it recomputes.
    buffers: Vec<Region<'k>>,
    block_length: u32,
    vector: u32,
    /// The elements that are written at a time, which fill whole cache lines of every result.
    step: u32,
    /// Where the block's elements start in the results.
    destination: Var<'k>,
    /// The elements that whole steps are yet to write.
    next: Var<'k>,
    end: Var<'k>,
    /// The combination of all before the block.
    before: MembersVar<'k>,
}

impl<'a, 'k> Outgoing<'a, 'k> {
    fn new(emitter: &Emitter<'k>, kernel: &'a ScanKernel<'k>, factors: SimdFactors, block_length: u32) -> Self {
        let builder = emitter.builder;
        let mut buffers = Vec::new();
        let mut step = factors.tile().next_power_of_two();
        for output in &kernel.outputs {
            let element = output.buffer.element;
            buffers.push(emitter.scratch(element, &(2 * block_length).into()));
            step = step.max(emitter.variant.machine.line_bytes / element.scalar.bytes() as u32);
        }
        let [destination, next, end] = ["destination", "next", "end"].map(|hint| builder.var(hint, builder.index(0)));
        let before = MembersVar::new("before", &kernel.operator.neutral(emitter), 1, 1);
        Self { kernel, buffers, block_length, vector: factors.vector, step, destination, next, end, before }
    }

    /// Scans a block into the buffers, and gives its total. The last block is written out just ahead of being overwritten.
    fn scan_block(&self, emitter: &mut Emitter<'k>, elements: Interval<'k>, is_own: Reg<'k>) -> Members<'k> {
        let builder = emitter.builder;
        let half = is_own.select(builder.index(0), self.block_length);
        let buffers = Vec::from_iter(self.buffers.iter().map(|buffer| buffer.starting_at(&half.into())));
        let total = scan_alone(self.kernel, emitter, elements, &buffers, &mut |emitter| {
            builder.when(self.is_pending(), || self.write_step(emitter))
        });
        builder.repeat(|| {
            builder.break_if(!self.is_pending());
            self.write_step(emitter);
        });
        total
    }

    /// Takes on the buffers' block, and writes the elements at either end that make up no whole step.
    fn start(&self, emitter: &mut Emitter<'k>, results: Interval<'k>, before: &[Unrolled<'k>]) {
        let builder = emitter.builder;
        let count = results.end - results.start;
        let steps_start = (-results.start & (self.step - 1)).min(count);
        let steps_end = count - ((count - steps_start) & (self.step - 1));
        self.destination.set(results.start);
        self.next.set(steps_start);
        self.end.set(steps_end);
        self.before.set(before);
        builder.for_unrolled(builder.index(0), steps_start + count - steps_end, Some(1), |at| {
            self.write(emitter, at.lt(steps_start).select(at, at - steps_start + steps_end), SimdFactors::ONE)
        });
    }

    fn is_pending(&self) -> Reg<'k> {
        self.next.get().lt(self.end.get())
    }

    fn write_step(&self, emitter: &mut Emitter<'k>) {
        let first = self.next.get();
        self.write(emitter, first, SimdFactors { vector: self.vector, unroll: self.step / self.vector });
        self.next.set(first + self.step);
    }

    fn write(&self, emitter: &mut Emitter<'k>, first: Reg<'k>, SimdFactors { vector, unroll }: SimdFactors) {
        let builder = emitter.builder;
        let operator = self.kernel.operator;
        let context = Context::scalar().shaped(unroll as usize, vector);
        let elements: Unrolled<'k> = (0..unroll).map(|at| first + at * vector + builder.iota(vector)).collect();
        let mut values: Members<'k> =
            self.buffers.iter().map(|buffer| emitter.read(&context, buffer, &elements)).collect();
        if !self.kernel.is_filter() {
            let prefixes = Vec::from_iter(values.iter().zip(operator.types(emitter)).map(|(value, ty)| value.to(ty)));
            values = operator.combine(emitter, &context, &self.before.get(), &prefixes);
        }
        let destination = self.destination.get();
        emitter.write(
            &context,
            Write::each(&self.kernel.outputs, &elements.map(|element| destination + element), None, &values),
        );
    }
}
