//! One pass on a CPU. Threads draw blocks in order, compute each into a buffer that stays in the cache, and write it
//! out, during their next block, once they know the totals of all blocks before it.
//!
//! No thread depends on another's progress: one that does not find a total soon computes it itself. Every thread
//! combines the same totals in the same order, so floats come out the same on every run.

use super::mailbox::Slots;
use super::{Prefix, factors};
use crate::kernel::{Reg, Var};
use crate::lower::body::{Emitter, Members, Region, Running, Unrolled, Write};
use crate::lower::job::Job;

/// Looking for a total takes about as long as this many operations of a body.
const OPERATIONS_PER_PEEK: f64 = 32.0;

/// A block on its way from the buffer to the results.
struct Outgoing<'a, 'k> {
    prefix: &'a Prefix<'k>,
    buffers: Vec<Region<'k>>,
    /// The elements of a step, which fill whole cache lines of every result.
    step: u32,
    /// Where its elements start in the results.
    to: Var<'k>,
    /// The elements that whole steps are yet to write.
    next: Var<'k>,
    end: Var<'k>,
    before: Running<'k>,
}

impl<'a, 'k> Outgoing<'a, 'k> {
    fn new(emitter: &Emitter<'k>, prefix: &'a Prefix<'k>, block: u32) -> Self {
        let (builder, factors) = (emitter.builder, prefix.scanner.factors);
        let buffer = |output: &Region<'k>| emitter.scratch(output.buffer.element, &(2 * block).into());
        let line = |output: &Region<'k>| emitter.job.machine.line_bytes / output.buffer.element.scalar.bytes() as u32;
        let step = prefix.outputs.iter().map(line).fold(factors.tile().next_power_of_two(), u32::max);
        let [to, next, end] = ["to", "next", "end"].map(|hint| builder.var(hint, builder.index(0)));
        let before = Running::new(emitter, &prefix.scanner.operator.neutral(emitter));
        Self { prefix, buffers: prefix.outputs.iter().map(buffer).collect(), step, to, next, end, before }
    }

    fn write(&self, emitter: &mut Emitter<'k>, first: Reg<'k>, copies: u32, width: u32) {
        let (builder, operator) = (emitter.builder, self.prefix.scanner.operator);
        let elements: Unrolled<'k> = (0..copies).map(|copy| first + copy * width + builder.iota(width)).collect();
        let start = self.to.get();
        let to = elements.map(|element| start + element);
        emitter.shaped(copies as usize, width, |emitter| {
            let mut values: Members<'k> =
                self.buffers.iter().map(|buffer| emitter.read(buffer, &buffer.address(&elements), None)).collect();
            if !self.prefix.is_filter() {
                values = values.iter().zip(operator.types(emitter)).map(|(value, ty)| value.to(ty)).collect();
                values = operator.combine(emitter, &self.before.get(), &values);
            }
            let write = |(output, value): (&Region<'k>, _)| Write { region: output.from(&to), value };
            emitter.write(self.prefix.outputs.iter().zip(values).map(write).collect());
        });
    }

    /// Takes on `count` elements, and writes those at either end that make up no whole step.
    fn start(&self, emitter: &mut Emitter<'k>, to: Reg<'k>, count: Reg<'k>, before: &[Unrolled<'k>]) {
        let builder = emitter.builder;
        let head = (-to & (self.step - 1)).min(count);
        let tail = count - ((count - head) & (self.step - 1));
        [(self.to, to), (self.next, head), (self.end, tail)].iter().for_each(|(var, x)| var.set(*x));
        self.before.set(before);
        builder.for_unrolled(builder.index(0), head + count - tail, Some(1), |at| {
            self.write(emitter, at.lt(head).select(at, at - head + tail), 1, 1)
        });
    }

    fn is_pending(&self) -> Reg<'k> {
        self.next.get().lt(self.end.get())
    }

    fn advance(&self, emitter: &mut Emitter<'k>) {
        let (first, vector) = (self.next.get(), self.prefix.scanner.factors.vector);
        self.write(emitter, first, self.step / vector, vector);
        self.next.set(first + self.step);
    }

    /// Computes a block into the buffers from `first` on, and gives its total. The last block is written out just ahead
    /// of being overwritten, so reads and writes of memory overlap as they do in a copy.
    fn shuffle(&self, emitter: &mut Emitter<'k>, [start, end]: [Reg<'k>; 2], first: Reg<'k>) -> Members<'k> {
        let builder = emitter.builder;
        let buffers: Vec<_> = self.buffers.iter().map(|buffer| buffer.from(&first.into())).collect();
        let total = self.prefix.on_its_own(emitter, [start, end], &buffers, &mut |emitter| {
            emitter.masked(None, |emitter| builder.when(self.is_pending(), || self.advance(emitter)))
        });
        builder.repeat(|| {
            builder.break_if(!self.is_pending());
            self.advance(emitter);
        });
        total
    }
}

pub(super) fn lower(job: &Job<'_>) {
    let block = factors(job).tile() * factors(job).serial;
    let blocks = job.bind(job.spec.stage().elements().div_ceil(block).max(1u32));
    let (slots, threads) = (Slots::new(job, blocks.clone()), job.bind(blocks.min(job.machine.cores)));
    let patience = (f64::from(block) * (job.structure.cost + 2.0) / OPERATIONS_PER_PEEK).clamp(1.0, 1e6) as u32;

    job.dispatch("", 1, &threads, |emitter, _| {
        let (builder, prefix) = (emitter.builder, Prefix::new(emitter));
        let (operator, blocks) = (prefix.scanner.operator, builder.size("blocks", &blocks));
        let (mailbox, outgoing) =
            (slots.open(emitter, operator.types(emitter)), Outgoing::new(emitter, &prefix, block));
        // The carry covers the first `known` blocks.
        let (carry, known) = (operator.carry(emitter), builder.var("known", builder.index(0)));
        let own_total = Running::new(emitter, &operator.neutral(emitter));
        let bounds = |number: Reg<'_>| {
            let start = (builder.value(number.id) * block).min(prefix.scanner.len);
            [start, start + (prefix.scanner.len - start).min(block)]
        };
        builder.repeat(|| {
            let own = mailbox.ticket().min(blocks);
            let wanted = builder.var("wanted", own);
            builder.repeat(|| {
                let number = wanted.get();
                let is_own = number.equals(own);
                // Of another thread's block only the total is wanted, and the rest goes to the spare half.
                let total = outgoing.shuffle(emitter, bounds(number), is_own.select(builder.index(0), block));
                builder.break_if(own.equals(blocks));
                builder.when(is_own, || {
                    mailbox.post(own, &total);
                    own_total.set(&total);
                });
                let (found, is_found) = (Running::new(emitter, &total), builder.var("found", !is_own));
                let tries = builder.var("tries", builder.index(0));
                builder.repeat(|| {
                    builder.when(is_found.get(), || {
                        carry.add(emitter, &found.get());
                        known.set(known.get() + 1);
                    });
                    builder.break_if(known.get().equals(own) | tries.get().ge(patience));
                    let (is_full, total) = mailbox.peek(known.get());
                    found.set(&total);
                    is_found.set(is_full);
                    tries.set(is_full.select(tries.get(), tries.get() + 1));
                });
                builder.break_if(known.get().equals(own));
                wanted.set(known.get());
            });
            builder.break_if(own.equals(blocks));
            let (before, total, [start, end]) = (carry.get(emitter), own_total.get(), bounds(own));
            let [to, count] = if prefix.is_filter() { [before[0].at(0), total[0].at(0)] } else { [start, end - start] };
            outgoing.start(emitter, to, count, &before);
            prefix.report(emitter, (own + 1).equals(blocks), &[(to + count).into()]);
            carry.add(emitter, &total);
            known.set(own + 1);
        });
    });
}
