//! A pipeline on a GPU. A group takes a tile, and its work-items share out each window in blocks of a few rows.
//!
//! ```c
//! for (block = get_local_id(0); block < blocks of the window; block += group) {
//!   if (all of the block is in the window, and away from the edges) speculated code for its 4 rows
//!   else for (each of its elements in the window) general code
//! }
//! barrier();
//! ```
//!
//! Neighbouring work-items have neighbouring elements of a row, so their accesses to global memory coalesce, and those to
//! local memory fall into different banks. The last block along an axis of a window is shifted inward, and stores again
//! what the one before it does.

use super::{StageBox, Windows};
use crate::host_ir::Expr;
use crate::kernel::Reg;
use crate::lower::algorithms::tiles::place_in;
use crate::lower::body::{Context, Emitter};
use crate::lower::interior::PeeledAxis;
use crate::lower::peeling::Interior;
use crate::lower::values::{Interval, Region, Unrolled, tile_offsets};
use crate::lower::variant::VariantBuilder;
use crate::schedule::LocalLayout;

pub(super) fn lower(variant: &VariantBuilder<'_>, group: u32, lengths: &[Option<u32>], unrolls: &[u32]) {
    let pipeline = variant.problem().pipeline();
    let layout = LocalLayout::new(pipeline, lengths, unrolls).expect("the schedule is legal");
    let held = &layout.window_lengths()[..pipeline.producers().len()];
    let axes = variant.spec.stage().axes.iter().zip(lengths);
    let counts: Vec<Expr> = axes
        .map(|(axis, length)| variant.bind(length.map_or(axis.extent.min(1u32), |it| axis.extent.div_ceil(it))))
        .collect();

    variant.dispatch(&variant.bind(Expr::product(&counts)), |emitter, number| {
        let builder = emitter.builder;
        let mut buffers = Vec::new();
        for buffer in pipeline.buffers() {
            let len = pipeline.buffer_len(&buffer, held).as_integer().expect("its lengths are constants");
            buffers.push(Region::whole(builder.local("window", buffer.scalar, len as u64), builder.index(len)));
        }
        let mut outer = number;
        let mut tile = vec![None; lengths.len()];
        for (axis, length) in lengths.iter().enumerate().rev() {
            let Some(length) = *length else { continue };
            let along;
            (outer, along) = outer.div_rem(builder.size("tiles", &counts[axis]));
            let start = (along * length).opaque();
            tile[axis] = Some(Interval { start, end: (start + length).min(emitter.extent(axis)) });
        }
        Windows::new(emitter, pipeline, tile, held, &buffers).for_each_stage(emitter, &mut |emitter, stage_box| {
            let stage = stage_box.stage;
            let counts = layout.block_counts(pipeline, stage);
            Blocks { stage_box, lengths: &layout.windows[stage], block: &layout.blocks[stage], counts }
                .run(emitter, group);
            if stage < held.len() {
                builder.barrier();
            }
        });
    });
}

/// The blocks of one stage's window.
struct Blocks<'a, 'k> {
    stage_box: &'a StageBox<'k>,
    /// Along each axis: the most indices of the window, those of a block, and the number of blocks.
    lengths: &'a [u32],
    block: &'a [u32],
    counts: Vec<u32>,
}

impl<'k> Blocks<'_, 'k> {
    fn run(&self, emitter: &mut Emitter<'k>, group: u32) {
        let builder = emitter.builder;
        let blocks: u32 = self.counts.iter().product();
        builder.for_unrolled(builder.index(0), builder.index(blocks.div_ceil(group)), Some(1), |round| {
            let number = (round * group + builder.local_id()).opaque();
            let firsts = self.first_indices(number);
            let mut exists = if blocks.is_multiple_of(group) { builder.constant(true) } else { number.lt(blocks) };
            for (first, range) in firsts.iter().zip(&self.stage_box.ranges) {
                exists = exists & first.lt(range.end);
            }
            builder.when(exists, || self.run_block(emitter, &firsts));
        });
    }

    fn first_indices(&self, mut number: Reg<'k>) -> Vec<Reg<'k>> {
        let mut firsts = Vec::new();
        for (axis, range) in self.stage_box.ranges.iter().enumerate().rev() {
            let (length, block, count) = (self.lengths[axis], self.block[axis], self.counts[axis]);
            let along;
            (number, along) = number.div_rem(count);
            let offset = if count * block > length { (along * block).min(length - block) } else { along * block };
            firsts.insert(0, (range.start + offset).opaque());
        }
        firsts
    }

    fn run_block(&self, emitter: &mut Emitter<'k>, firsts: &[Reg<'k>]) {
        let builder = emitter.builder;
        let instances: u32 = self.block.iter().product();
        if instances == 1 {
            return self.store(emitter, &Context::scalar(), &Vec::from_iter(firsts.iter().map(|&first| first.into())));
        }
        let mut peeled = Vec::new();
        let mut is_whole = builder.constant(true);
        for (axis, (&counter, &block)) in
            firsts.iter().zip(self.block).enumerate().filter(|(_, (_, block))| **block > 1)
        {
            is_whole = is_whole & (counter + block).le(self.stage_box.ranges[axis].end);
            if counter.as_constant().is_none() {
                peeled.push(PeeledAxis {
                    counter,
                    scale: 1,
                    range: Interval::up_to(emitter.extent(axis)),
                    is_tiled: true,
                });
            }
        }
        let Interior { bounds, code } = Interior::emit(emitter, &Context::scalar(), peeled, |emitter, context| {
            let indices = tile_offsets(self.block, |axis, at| firsts[axis] + at);
            self.store(emitter, &context.shaped(instances as usize, 1), &indices);
        });
        let is_inside = is_whole & bounds.contains_tile();
        let (at_edge, ()) = builder.fragment(|| self.run_each_element(emitter, firsts, Vec::new()));
        code.run_if(is_inside, Some(at_edge));
    }

    /// Loops over a block's elements along the axes that `outer` has no index for.
    fn run_each_element(&self, emitter: &mut Emitter<'k>, firsts: &[Reg<'k>], outer: Vec<Unrolled<'k>>) {
        let axis = outer.len();
        let Some(&first) = firsts.get(axis) else { return self.store(emitter, &Context::scalar(), &outer) };
        let builder = emitter.builder;
        let inner = |index: Reg<'k>| self.run_each_element(emitter, firsts, [outer, vec![index.into()]].concat());
        match self.block[axis] {
            1 => inner(first),
            block => builder.for_unrolled(first, (first + block).min(self.stage_box.ranges[axis].end), Some(1), inner),
        }
    }

    fn store(&self, emitter: &mut Emitter<'k>, context: &Context<'k>, indices: &[Unrolled<'k>]) {
        emitter.bind_axes(indices);
        emitter.body(context);
        let position = self.stage_box.position(indices);
        let mut writes = Vec::new();
        for (&result, output) in emitter.variant.spec.stage().results.iter().zip(&self.stage_box.outputs) {
            let place = place_in(emitter, output, emitter.len_of(result), &position, &self.stage_box.pitches);
            writes.extend(emitter.deliver(context, result, &place));
        }
        emitter.write(context, writes);
    }
}
