//! Stores each element where its index says.

use super::body::{Copies, Emitter, Region, Write};
use super::job::Job;
use super::tile::{self, Entered, Passes};
use crate::ScalarType;
use crate::form::Home;

/// Runs the body, and gives each element's index and whether that is inside the base.
fn target<'k>(emitter: &mut Emitter<'k>, tile: &Entered<'_, 'k>) -> (Copies<'k>, Copies<'k>) {
    let (form, len) = (emitter.job.form, tile.regions[0].capacity);
    emitter.statements(form.body, &form.results, &[]);
    let index = emitter.get(form.results[0]);
    let is_inside = index.map(|index| index.is_within(len.to(index.ty())) & emitter.team.part.equals(0));
    (index.to(len.ty()), is_inside.and(Some(&tile.leads)))
}

fn store<'k>(emitter: &mut Emitter<'k>, regions: &[Region<'k>], index: &Copies<'k>, guard: &Copies<'k>) {
    let values = emitter.get_all(&emitter.job.form.results[1..]);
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

pub(super) fn lower(job: &Job<'_>) {
    let passes = Passes::start(job);
    let cover = passes.last_cover();
    let [Home::Memory(base), _, ..] = &job.form.outputs[..] else {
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
        |emitter| vec![emitter.global("winners", &winners, emitter.k.index_ty(), true)],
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
            [vec![emitter.global("winners", &winners, emitter.k.index_ty(), false)], tile::outputs(emitter)].concat()
        },
        |emitter, tile| {
            let (index, is_inside) = target(emitter, tile);
            let winner = emitter.read(&tile.regions[0], &index, Some(&is_inside));
            let wins = winner.zip(&tile.position, |winner, own| winner.equals(own)).and(Some(&is_inside));
            store(emitter, &tile.regions[1..], &index, &wins);
        },
    );
}
