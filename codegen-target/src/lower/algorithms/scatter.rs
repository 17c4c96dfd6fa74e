//! `scatter`: stores each element where its index says, and drops those whose index is outside the base.
//!
//! | Case | Kernels |
//! |---|---|
//! | A region | One, which tests no index, and so stores whole vectors as a `map` does. |
//! | One value | One, in which any of the elements with equal indices may win. |
//! | Several values | Two, since one element must win whole. The first settles which. |
//! | A base much larger than the cache | Two, which go through the base a window at a time. |

use super::tiles::{Elements, TiledKernels, Tiling, combine_parts};
use crate::ScalarType::{I32, I64, U32};
use crate::host_ir::Step;
use crate::kernel::Reg;
use crate::lower::body::Emitter;
use crate::lower::values::{Region, Unrolled, Write};
use crate::lower::variant::VariantBuilder;

/// A tile whose indices are closer than this is stored at once, whatever its window.
const NEAR_INDICES: u32 = 1024;
/// A CPU asks for the target of the element that is this far ahead. Timed with `invert`.
const PREFETCH_DISTANCE: u32 = 64;

pub(crate) fn lower(variant: &VariantBuilder<'_>, tiling: Tiling<'_>, window_mib: Option<u32>) {
    let kernels = combine_parts(variant, tiling);
    match window_mib {
        Some(window_mib) => by_windows(variant, &kernels, window_mib),
        None if variant.spec.stage().outputs.len() > 1 => with_winners(variant, &kernels),
        None => kernels.add(&kernels.last_grid(), |emitter, tiles| {
            let outputs = emitter.open_outputs();
            tiles.for_each(emitter, &mut |emitter, elements| {
                let targets = Targets::compute(emitter, elements, outputs[0].capacity);
                targets.store(emitter, elements, &outputs);
            });
        }),
    }
}

pub(crate) fn lower_region(variant: &VariantBuilder<'_>, tiling: Tiling<'_>) {
    let kernels = combine_parts(variant, tiling);
    kernels.add(&kernels.last_grid(), |emitter, tiles| {
        let outputs = emitter.open_outputs();
        tiles.for_each(emitter, &mut |emitter, elements| {
            Targets::in_region(emitter, elements).write(emitter, elements, &outputs);
        });
    });
}

/// Where a tile's elements go.
struct Targets<'k> {
    indices: Unrolled<'k>,
    /// Which of them this work-item stores.
    is_stored: Unrolled<'k>,
}

impl<'k> Targets<'k> {
    /// Emits the body.
    fn compute(emitter: &mut Emitter<'k>, elements: &Elements<'k>, base_len: Reg<'k>) -> Self {
        let indices = &emitter.body_results(&elements.context)[0];
        let is_inside = indices.map(|index| index.is_within(base_len.to(index.ty())) & elements.is_leader());
        Self { indices: indices.to(base_len.ty()), is_stored: is_inside.and(elements.guard.as_ref()) }
    }

    /// Emits the body of a scatter to a region.
    fn in_region(emitter: &mut Emitter<'k>, elements: &Elements<'k>) -> Self {
        let builder = emitter.builder;
        let results = emitter.body_results(&elements.context);
        let mut indices = Unrolled::from(builder.index(0));
        for (index, size) in results[1..].iter().zip(emitter.variant.spec.stage().base_shape()) {
            let size = builder.size("size", size);
            indices = indices.zip(index, |outer, index| outer * size + emitter.notes.as_index(index));
        }
        let is_stored = results[0].map(|is_valid| is_valid & elements.is_leader());
        Self { indices, is_stored: is_stored.and(elements.guard.as_ref()) }
    }

    fn only_where(self, mask: &Unrolled<'k>) -> Self {
        Self { is_stored: mask.and(Some(&self.is_stored)), ..self }
    }

    fn store(&self, emitter: &mut Emitter<'k>, elements: &Elements<'k>, outputs: &[Region<'k>]) {
        if emitter.variant.conventions.prefetches_scattered_stores {
            self.prefetch(emitter, elements, outputs);
        }
        self.write(emitter, elements, outputs);
    }

    /// Stores miss the cache one after the other, and prefetches all at once. A later element's come sooner still.
    fn prefetch(&self, emitter: &mut Emitter<'k>, elements: &Elements<'k>, outputs: &[Region<'k>]) {
        let variant = emitter.variant;
        let indices = if elements.context.elements_in_flight() == 1 && variant.problem().foresees_targets() {
            vec![emitter.later_index(variant.spec.stage().results[0], outputs[0].capacity, PREFETCH_DISTANCE)]
        } else {
            let irregular = self.indices.iter().filter(|index| index.width() == 1 || index.affine().is_none());
            irregular.flat_map(Reg::lanes).collect()
        };
        for output in outputs {
            for &index in &indices {
                output.buffer.prefetch(index);
            }
        }
    }

    fn write(&self, emitter: &Emitter<'k>, elements: &Elements<'k>, outputs: &[Region<'k>]) {
        let values = emitter.get_all(emitter.variant.spec.stage().values());
        emitter.write(&elements.context, Write::each(outputs, &self.indices, Some(&self.is_stored), &values));
    }
}

/// Each element first writes its own number to its place. The one whose number stays there then stores its values.
///
/// Only the places that some element names are ever read, so the array of winners needs no clearing.
fn with_winners(variant: &VariantBuilder<'_>, kernels: &TiledKernels<'_>) {
    let grid = kernels.last_grid();
    let winners = variant.temporary(if variant.machine.int64 { I64 } else { I32 }, variant.spec.stage().bins());
    kernels.add(&grid, |emitter, tiles| {
        let winners = emitter.open("winners", &winners, emitter.builder.index_ty(), true);
        tiles.for_each(emitter, &mut |emitter, elements| {
            let targets = Targets::compute(emitter, elements, winners.capacity);
            let region = winners.starting_at(&targets.indices).guarded(Some(&targets.is_stored));
            emitter.write(&elements.context, vec![Write { region, value: elements.position.clone() }]);
        });
    });
    kernels.add(&grid, |emitter, tiles| {
        let winners = emitter.open("winners", &winners, emitter.builder.index_ty(), false);
        let outputs = emitter.open_outputs();
        tiles.for_each(emitter, &mut |emitter, elements| {
            let targets = Targets::compute(emitter, elements, winners.capacity);
            let winner = emitter.read_where(&elements.context, &winners, &targets.indices, Some(&targets.is_stored));
            let has_won = winner.zip(&elements.position, |winner, own| winner.equals(own));
            targets.only_where(&has_won).store(emitter, elements, &outputs);
        });
    });
}

/// Runs over the elements once for each window of the base, as in He, Govindaraju, Luo and Smith, "Efficient Gather and
/// Scatter Operations on Graphics Processors" (2007). A store that misses the cache must first fetch its line, which
/// costs far more than reading the indices again.
///
/// The first pass also stores the tiles whose indices lie together, and if those are all, the later passes do nothing.
/// Otherwise they store all of their window. They cannot skip those tiles, as they may cut the range into other ones.
fn by_windows(variant: &VariantBuilder<'_>, kernels: &TiledKernels<'_>, window_mib: u32) {
    let window = variant.problem().window_elements(window_mib);
    let has_far_tiles = variant.temporary(U32, 1u32.into());
    variant.step(Step::Clear { array: has_far_tiles.id, bytes: (U32.bytes() as u32).into() });

    kernels.add(&kernels.last_grid(), |emitter, tiles| {
        let builder = emitter.builder;
        let outputs = emitter.open_outputs();
        let flag = emitter.open("has_far_tiles", &has_far_tiles, U32, true).buffer;
        tiles.for_each(emitter, &mut |emitter, elements| {
            let targets = Targets::compute(emitter, elements, outputs[0].capacity);
            let is_near = lie_together(&targets.indices);
            let is_flag_clear = flag.load(builder.index(0)).equals(0);
            builder.when(!is_near & is_flag_clear, || flag.store(builder.index(0), builder.number(U32, 1)));
            let is_due = targets.indices.map(|index| index.is_within(window) | is_near);
            targets.only_where(&is_due).store(emitter, elements, &outputs);
        });
    });

    let later_windows = variant.bind(variant.problem().later_windows(window_mib));
    kernels.add(&kernels.grid_with_parts(&later_windows), |emitter, tiles| {
        let builder = emitter.builder;
        let outputs = emitter.open_outputs();
        let flag = emitter.open("has_far_tiles", &has_far_tiles, U32, false).buffer;
        builder.return_if(flag.load(builder.index(0)).equals(0).assume_uniform());
        tiles.for_each(emitter, &mut |emitter, elements| {
            let targets = Targets::compute(emitter, elements, outputs[0].capacity);
            let start = (elements.part + 1) * window;
            let is_due = targets.indices.map(|index| (unsigned(index) - unsigned(start)).lt(window));
            targets.only_where(&is_due).store(emitter, elements, &outputs);
        });
    });
}

/// An index that may be wild, in a type whose differences wrap around.
fn unsigned(index: Reg<'_>) -> Reg<'_> {
    index.to(index.scalar().unsigned())
}

/// Whether all of a tile's indices are near its first.
fn lie_together<'k>(indices: &Unrolled<'k>) -> Reg<'k> {
    let first = unsigned(indices.at(0)).lane(0);
    let mut are_near = first.builder.constant(true);
    for index in indices.iter() {
        are_near = are_near & (unsigned(index) - first + NEAR_INDICES).lt(2 * NEAR_INDICES);
    }
    are_near.all()
}
