//! Lowers `sort`. Every algorithm is stable, and orders keys as unsigned words (see [`Key`](super::keyed::Key)).
//!
//! | Algorithm | For | File |
//! |---|---|---|
//! | Ranking by comparisons | Few keys on a GPU | `compare` |
//! | A radix sort from the lowest digit up | Many keys on a GPU | `keyed/radix` |
//! | One work-item's radix sort of the high bits | Few keys on a CPU | `segment` |
//! | Dealing into buckets, and then that on each | Many keys on a CPU | `buckets` |
//! | A merge sort by binary searches | A device with a watchdog, as the last resort | `merge` |
//!
//! All but the first make the records, sort them between two sets of columns, and then compute any values that did not
//! travel with the keys. `layout` decides which do.

mod buckets;
mod compare;
mod counting;
mod layout;
mod merge;
mod segment;

use self::layout::{Layout, Places};
use self::segment::{Sorter, SorterMemory};
use super::keyed::{Producer, RadixPlan, Walk, make_records, radix_sort};
use crate::lower::values::Interval;
use crate::lower::variant::VariantBuilder;
use crate::schedule::{KeyedGrid, RadixSort, Sort, SortAlgorithm};

pub(crate) fn lower(variant: &VariantBuilder<'_>, schedule: &Sort) {
    let layout = Layout::new(variant, schedule);
    let sorted = match schedule.algorithm {
        SortAlgorithm::Compare { most_keys } => return compare::sort(&layout, most_keys),
        SortAlgorithm::Serial => sort_serially(&layout),
        SortAlgorithm::Buckets => sort_independently(&layout),
        SortAlgorithm::Radix(radix) => sort_by_digits(&layout, radix),
    };
    layout.gather_values(&sorted.home);
}

/// One kernel, in which one work-item makes the records and sorts them.
fn sort_serially(layout: &Layout<'_>) -> Places {
    let Layout { variant, traversal, key, .. } = *layout;
    let places = layout.allocate();
    let source = layout.source(&places.home);
    let grid = KeyedGrid::in_one_round(&variant.problem(), traversal, 1u32, &|value| variant.bind(value));
    let memory = SorterMemory::new(variant, traversal, key, &places.spare, &1u32.into());
    Walk { traversal, grid: &grid }.dispatch(variant, |emitter, share| {
        let builder = emitter.builder;
        let home = source.open(emitter);
        share.for_each(emitter, &mut |emitter, elements| {
            source.produce(emitter, &home, elements);
        });
        let sorter = Sorter::new(emitter, &memory, home, builder.index(0));
        sorter.sort(Interval::up_to(emitter.extent(0)), builder.index(0));
    });
    places
}

/// With work-items that never cooperate.
fn sort_independently(layout: &Layout<'_>) -> Places {
    let places = layout.allocate();
    let source = layout.source(&places.spare);
    make_records(layout.variant, layout.traversal, &source);
    // One bucket may hold nearly all the keys, and the work-item that sorts it would run too long.
    if layout.variant.problem().has_watchdog() {
        merge::sort(layout, &source.columns, &places);
    } else {
        buckets::sort(layout, &source.columns, &places);
    }
    places
}

fn sort_by_digits(layout: &Layout<'_>, radix: RadixSort) -> Places {
    let Layout { variant, traversal, key, .. } = *layout;
    let places = layout.allocate();
    let Places { home, spare } = &places;
    let plan = RadixPlan::new(variant, traversal, radix, key, &key.bits().into());
    let [first, second] = if plan.ends_in_first_place() { [home, spare] } else { [spare, home] };
    let source = layout.source(second);
    radix_sort(&plan, &source, &source.columns, [first, second]);
    places
}
