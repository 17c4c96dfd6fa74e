//! Stores each element where its index says.

use super::body::{Emitter, Region, Unrolled, Write};
use super::job::Job;
use super::tile::{self, Cover, Entered, Passes};
use crate::ScalarType;
use crate::host_ir::Step;
use crate::kernel::Reg;
use crate::spec::Location;

/// A tile whose indices are closer than this is stored at once, whatever its window.
const NEAR: u32 = 1024;

/// Runs the body, and gives each element's index and whether that is inside the base.
fn target<'k>(emitter: &mut Emitter<'k>, tile: &Entered<'_, 'k>) -> (Unrolled<'k>, Unrolled<'k>) {
    let (spec, len) = (emitter.job.spec, tile.regions[0].capacity);
    emitter.statements(&spec.stage().body, &spec.stage().results, &[]);
    let index = emitter.get(spec.stage().results[0]);
    let is_first = if emitter.job.table.split { emitter.team.part.equals(0) } else { emitter.builder.constant(true) };
    let is_inside = index.map(|index| index.is_within(len.to(index.ty())) & is_first);
    (index.to(len.ty()), is_inside.and(Some(&tile.leads)))
}

fn store<'k>(emitter: &mut Emitter<'k>, regions: &[Region<'k>], index: &Unrolled<'k>, guard: &Unrolled<'k>) {
    let values = emitter.get_all(&emitter.job.spec.stage().results[1..]);
    if emitter.job.machine.is_cpu {
        // Stores miss the cache one after the other, and prefetches all at once.
        let lanes = || {
            index.iter().filter(|index| index.affine().is_none() || index.width() == 1).flat_map(|index| index.lanes())
        };
        regions.iter().for_each(|region| lanes().for_each(|lane| region.buffer.prefetch(lane)));
    }
    emitter.write(
        regions
            .iter()
            .zip(values)
            .map(|(region, value)| Write { region: region.from(index).guarded(Some(guard)), value })
            .collect(),
    );
}

/// Whether all of a tile's unsigned indices are near its first.
fn lie_together<'k>(indices: &Unrolled<'k>) -> Reg<'k> {
    let first = indices.at(0).lane(0);
    let mut are_near = first.builder.constant(true);
    for index in indices.iter() {
        are_near = are_near & (index - first + NEAR).lt(2 * NEAR);
    }
    are_near.all()
}

/// Runs over the elements once for each window of the base. A store that misses the cache must first fetch its line,
/// which costs far more than reading the indices again.
///
/// The first pass also stores the tiles whose indices lie together, and if those are all, the later passes do nothing.
/// Otherwise they store all of their window. They cannot skip those tiles, as they may cut the range into other ones.
fn by_windows(job: &Job<'_>, passes: &Passes<'_>, cover: &Cover) {
    let Location::Memory(base) = &job.spec.stage().outputs[0] else { unreachable!("a base is an array") };
    let window =
        (job.table.window << 20) / job.spec.function.type_of(job.spec.stage().results[1]).scalar.bytes() as u32;
    let waiting = job.temporary(ScalarType::U32, 1u32.into());
    job.step(Step::Clear { array: waiting.id, bytes: 4u32.into() });
    let later = job.bind(base.len().div_ceil(window).plus(-1i64).max(0u32));
    for (role, cover, is_first) in [("near", cover, true), ("far", &Cover::new(job, Some(&later)), false)] {
        passes.add(
            role,
            cover,
            |emitter| {
                [tile::outputs(emitter), vec![emitter.global("waiting", &waiting, ScalarType::U32, is_first)]].concat()
            },
            |emitter, tile| {
                let (builder, flag) = (emitter.builder, tile.regions[1].buffer);
                if !is_first {
                    builder.return_if(flag.load(builder.index(0)).equals(0));
                }
                let (index, is_inside) = target(emitter, tile);
                let start = if is_first { builder.index(0) } else { (emitter.team.part + 1) * window };
                let unsigned = index.to(start.scalar().unsigned());
                let mut is_due = unsigned.map(|index| (index - start.to(index.ty())).lt(window));
                if is_first {
                    let is_near = lie_together(&unsigned);
                    is_due = is_due.map(|is_due| is_due | is_near);
                    builder.when(!is_near & flag.load(builder.index(0)).equals(0), || {
                        flag.store(builder.index(0), builder.number(ScalarType::U32, 1))
                    });
                }
                store(emitter, &tile.regions[..1], &index, &is_due.and(Some(&is_inside)));
            },
        );
    }
}

pub(super) fn lower(job: &Job<'_>) {
    let passes = Passes::start(job);
    let cover = passes.last_cover();
    if job.table.window > 0 {
        return by_windows(job, &passes, &cover);
    }
    let [Location::Memory(base), _, ..] = &job.spec.stage().outputs[..] else {
        return passes.add("", &cover, tile::outputs, |emitter, tile| {
            let (index, is_inside) = target(emitter, tile);
            store(emitter, tile.regions, &index, &is_inside);
        });
    };
    // Of duplicates one must win whole, so the elements first settle which. Only the places they name are touched.
    let winners = job.temporary(if job.machine.int64 { ScalarType::I64 } else { ScalarType::I32 }, base.len());
    passes.add(
        "claim",
        &cover,
        |emitter| vec![emitter.global("winners", &winners, emitter.builder.index_ty(), true)],
        |emitter, tile| {
            let (index, is_inside) = target(emitter, tile);
            emitter.write(vec![Write {
                region: tile.regions[0].from(&index).guarded(Some(&is_inside)),
                value: tile.position.clone(),
            }]);
        },
    );
    passes.add(
        "",
        &cover,
        |emitter| {
            [vec![emitter.global("winners", &winners, emitter.builder.index_ty(), false)], tile::outputs(emitter)]
                .concat()
        },
        |emitter, tile| {
            let (index, is_inside) = target(emitter, tile);
            let winner = emitter.read(&tile.regions[0], &index, Some(&is_inside));
            let wins = winner.zip(&tile.position, |winner, own| winner.equals(own)).and(Some(&is_inside));
            store(emitter, &tile.regions[1..], &index, &wins);
        },
    );
}
