//! What the scheduler offers for small programs, and what it makes of tables.

use std::collections::BTreeSet;

use cltailor_clinfo::Target;

use super::*;
use crate::plan::{Launch, Variant};
use crate::{Options, Program, Scalar, SpecializeError, Tuned, specialize};

const CPU: &str = "pocl-avx2";
const GPU: &str = "nvidia-h100";
/// It has no shuffles that a scan could use, and a watchdog.
const OTHER_GPU: &str = "amd-rx570";

const SAXPY: &str = "(x: f32[n], y: f32[n]) -> (z: f32[n]) { map i in 0..n { 2.0 * x[i] + y[i] } }";
const SUM: &str = "(x: f32[n]) -> (total: f32) { reduce(+) i in 0..n { x[i] } }";
const ROW_SUMS: &str = "(x: f32[h, w]) -> (y: f32[h]) { map i in 0..h { reduce(+) j in 0..w { x[i, j] } } }";
const COLUMN_SUMS: &str = "(x: f32[h, w]) -> (y: f32[w]) { map j in 0..w { reduce(+) i in 0..h { x[i, j] } } }";
const TRANSPOSE: &str = "(x: f32[h, w]) -> (y: f32[w, h]) { map j in 0..w, i in 0..h { x[i, j] } }";
const STENCIL: &str = "(x: f32[h, w]) -> (y: f32[h, w]) {
    map i in 0..h, j in 0..w { x[max(i - 1, 0), j] + x[i, j] + x[min(i + 1, h - 1), j] } }";
const PRODUCT: &str = "(a: f32[h, n], b: f32[n, w]) -> (c: f32[h, w]) {
    map i in 0..h, j in 0..w { reduce(+) k in 0..n { a[i, k] * b[k, j] } } }";
const SCATTER: &str = "(base: i32[n], at: i64[n]) -> (y: i32[n]) { scatter(base) i in 0..n { (at[i], i32(i)) } }";
const SCAN: &str = "(x: i32[n]) -> (y: i32[n]) { scan(+) i in 0..n { x[i] } }";
const FILTER: &str = "(x: f32[n]) -> (y: f32[_]) { filter i in 0..n { (x[i] > 0.0, x[i]) } }";
const COUNTS: &str = "(x: i64[n], bins: i64) -> (y: u32[bins]) { hist(bins, +) i in 0..n { (x[i], 1u32) } }";
const PRODUCTS_BY_BIN: &str =
    "(x: i64[n], y: f32[n], bins: i64) -> (z: f32[bins]) { hist(bins, *) i in 0..n { (x[i], y[i]) } }";
const SORT: &str = "(x: u32[n]) -> (y: u32[n]) { sort i in 0..n { (x[i], x[i]) } }";
const PRIVATE_ARRAYS: &str = "(x: i32[n, w]) -> (y: i32[n]) {
    map i in 0..n {
        var own = map j in 0..w { x[i, j] };
        own[i % w] = 1;
        reduce(+) j in 0..w { own[w - 1 - j] }
    } }";

const TWO_STENCILS: &str = "(x: f32[h, w]) -> (y: f32[h, w]) {
    let a = map i in 0..h, j in 0..w { sqrt(x[i, max(j - 1, 0)] + x[i, j] + x[i, min(j + 1, w - 1)]) };
    map i in 0..h, j in 0..w { a[max(i - 1, 0), j] + a[i, j] + a[min(i + 1, h - 1), j] } }";

const STEPS_OF_ROWS: &str = "(x: i32[n, w]) -> (y: i32[n, w]) {
    map i in 0..n {
        var row = map j in 0..w { x[i, j] };
        for _ in 0..w { row = map j in 0..w { row[j] + row[w - 1 - j] * 3 }; }
        row
    } }";

const SPARSE_ROWS: &str = "(starts: i32[h], x: f32[n]) -> (y: f32[_]) {
    map r in 0..h - 1 { reduce(+) k in i64(starts[r])..i64(starts[r + 1]) { x[k] } }
}";
const ALL: [&str; 17] = [
    SPARSE_ROWS,
    STEPS_OF_ROWS,
    TWO_STENCILS,
    SAXPY,
    SUM,
    ROW_SUMS,
    COLUMN_SUMS,
    TRANSPOSE,
    STENCIL,
    PRODUCT,
    SCATTER,
    SCAN,
    FILTER,
    COUNTS,
    PRODUCTS_BY_BIN,
    SORT,
    PRIVATE_ARRAYS,
];

/// The pipeline or else the last launch of an entry, which is given without its name.
fn try_launch(entry: &str, target: &Target, options: &Options) -> Result<Launch, SpecializeError> {
    let program = Program::parse(&format!("entry f{entry}")).unwrap();
    let mut launches = specialize(&program, None, target, options)?.launches;
    let pipeline = launches.iter().position(|launch| launch.name.ends_with("-tiles"));
    Ok(launches.remove(pipeline.unwrap_or(launches.len() - 1)))
}

fn catalog(name: &str) -> Target {
    Target::from_catalog(name).unwrap()
}

fn launch(entry: &str, target: &str) -> Launch {
    try_launch(entry, &catalog(target), &Options::default()).unwrap()
}

fn with_fixed(sizes: &[(&str, i64)]) -> Options {
    Options {
        fixed: sizes.iter().map(|&(name, size)| (name.into(), Scalar::from(size))).collect(),
        ..Options::default()
    }
}

/// The variant that aligned arrays of these sizes take.
fn chosen(entry: &str, target: &str, sizes: &[(&str, i64)]) -> Variant {
    try_launch(entry, &catalog(target), &with_fixed(sizes)).unwrap().variants()[0].clone()
}

fn table(text: &str) -> Table {
    toml::from_str(text).unwrap()
}

fn pin(entry: &str, target: &str, table: &Table) -> Result<Launch, SpecializeError> {
    let schedules = [(launch(entry, target).name, table.clone())].into();
    try_launch(entry, &catalog(target), &Options { schedules, ..Options::default() })
}

fn store(entry: &str, target: &str, table: &Table) -> Launch {
    let tuned = Tuned { schedules: [(launch(entry, target).name, table.clone())].into(), ..Tuned::default() };
    try_launch(entry, &catalog(target), &Options { tuned: vec![tuned], ..Options::default() }).unwrap()
}

#[test]
fn each_pattern_gets_its_rule() {
    let square = &[("h", 4096), ("w", 4096)][..];
    let cases = [
        (SAXPY, &[("n", 1 << 24)][..], "unrolled vectors", "vectors"),
        (SUM, &[("n", 1 << 24)], "split", "split"),
        (ROW_SUMS, &[("h", 1 << 20), ("w", 24)], "short ranges", "rows in registers"),
        (ROW_SUMS, square, "long ranges", "lanes each"),
        (COLUMN_SUMS, square, "blocks of rows", "split columns"),
        (TRANSPOSE, square, "transposed tiles", "transposed tiles"),
        (STENCIL, square, "stencil tiles", "stencil tiles"),
        (PRODUCT, &[("h", 2048), ("n", 2048), ("w", 2048)], "packed tiles", "staged tiles"),
        (SCAN, &[("n", 1 << 24)], "one pass", "one pass"),
        (COUNTS, &[("n", 1 << 24), ("bins", 256)], "replicated", "local"),
        (SORT, &[("n", 1 << 24)], "buckets", "sweep"),
    ];
    for (entry, sizes, on_cpu, on_gpu) in cases {
        assert_eq!([CPU, GPU].map(|target| chosen(entry, target, sizes).rule), [on_cpu, on_gpu], "{entry}");
    }
}

#[test]
fn variants_are_in_order_and_end_with_one_that_takes_every_call() {
    for target in [CPU, GPU, OTHER_GPU] {
        for entry in ALL {
            let launch = launch(entry, target);
            let variants = launch.variants();
            assert!(variants.is_sorted_by_key(|variant| variant.kind), "{entry} for {target}");
            assert_eq!(BTreeSet::from_iter(variants.iter().map(|variant| &variant.name)).len(), variants.len());
            let last = variants.last().unwrap();
            assert_eq!((last.kind, last.guards.len()), (VariantKind::LastResort, 0));
        }
    }
}

/// What `explain` shows can be pinned, and means the same schedule.
#[test]
fn every_family_is_offered_and_reads_back_from_its_table() {
    let mut families = BTreeSet::new();
    for target in [CPU, GPU] {
        for entry in ALL {
            for variant in launch(entry, target).variants() {
                if families.insert(variant.family().unwrap()) {
                    let pinned = pin(entry, target, &variant.table).unwrap().variants()[0].clone();
                    assert_eq!((pinned.kind, pinned.family()), (VariantKind::Pinned, variant.family()));
                    assert_eq!(pinned.table, variant.table);
                }
            }
        }
    }
    assert_eq!(Vec::from_iter(families), Family::ALL);
}

#[test]
fn a_field_that_a_family_lacks_is_refused_in_a_pin_and_dropped_from_tuning() {
    let cases = [
        (SAXPY, CPU, "axes = [{ vector = 8 }]", "aligned = true", "aligned"),
        (SAXPY, CPU, "axes = [{ vector = 8 }]", "window = 4", "window"),
        (SAXPY, GPU, "group = 64\naxes = [{}]", "axes_first = true", "axes_first"),
        (SAXPY, GPU, "group = 64\naxes = [{}]", "binning = { keys = 4 }", "binning.keys"),
        (SCAN, CPU, "axes = [{ unroll = 2 }]", "inner = { vector = 4 }", "inner.vector"),
        (SCAN, GPU, "group = 64\naxes = [{ lanes = 64 }]", "stage = 1", "stage"),
        (SORT, CPU, "axes = [{}]", "binning = { replicas = 2 }", "binning.replicas"),
        (COUNTS, GPU, "group = 64\naxes = [{}]", "split = true", "split"),
    ];
    for (entry, target, legal, extra, field) in cases {
        let family = pin(entry, target, &table(legal)).unwrap().variants()[0].family().unwrap();
        let with_extra = table(&format!("{legal}\n{extra}"));
        let error = pin(entry, target, &with_extra).unwrap_err().to_string();
        assert!(error.ends_with(&format!("`{field}` means nothing to {family}")), "{error}");
        let tuned = store(entry, target, &with_extra).variants()[0].clone();
        assert_eq!((tuned.kind, tuned.table), (VariantKind::Tuned, table(legal)));
    }
}

#[test]
fn the_tables_in_the_manual_are_legal() {
    assert!(pin(SAXPY, CPU, &table("axes = [{ unroll = 3, vector = 2 }]")).is_ok());
    for target in [CPU, GPU] {
        assert!(pin(PRODUCT, target, &table("axes = [{ unroll = 4 }, { vector = 8, unroll = 2 }]")).is_ok());
    }
}

#[test]
fn an_illegal_table_is_told_its_rule() {
    let cases = [
        (SAXPY, CPU, "axes = []", "it has 0 axes"),
        (SAXPY, CPU, "axes = [{ vector = 3 }]", "a vector has"),
        (SAXPY, CPU, "axes = [{ unroll = 0 }]", "unrolling is by"),
        (SAXPY, CPU, "axes = [{ vector = 16, unroll = 4294967295 }]", "unrolling is by"),
        (SAXPY, CPU, "group = 2\naxes = [{}]", "groups of one"),
        (SAXPY, CPU, "axes = [{}]\nsplit = true", "no inner range"),
        (SAXPY, GPU, "group = 0\naxes = [{}]", "a group has 1 to"),
        (SAXPY, GPU, "group = 48\naxes = [{ lanes = 32 }]", "a multiple of the lanes"),
        (SAXPY, GPU, "axes = [{}]\nimages = true", "no 2-D or 3-D array"),
        (ROW_SUMS, CPU, "axes = [{ vector = 4 }]\ninner = { vector = 4 }", "one vector axis"),
        (ROW_SUMS, GPU, "axes = [{}]\nstage = 16", "no load is reused"),
        (PRODUCT, CPU, "axes = [{}, { vector = 8 }]\nstage = 1", "`serial = 1`"),
        (PRIVATE_ARRAYS, CPU, "axes = [{ unroll = 2 }]", "private arrays"),
        (SCAN, CPU, "axes = [{}]\nsplit = true\nchained = true", "a block has"),
        (SCAN, OTHER_GPU, "group = 256\naxes = [{ lanes = 256 }]\nsplit = true\nchained = true", "forward_progress"),
        (COUNTS, CPU, "axes = [{}]\nbinning = { method = 'local', slots = 8 }", "no local memory"),
        (SORT, GPU, "axes = [{}]\nbinning = { method = 'compare', slots = 4294967295 }", "a slot for each key"),
    ];
    for (entry, target, text, rule) in cases {
        let error = pin(entry, target, &table(text)).unwrap_err().to_string();
        assert!(error.contains(rule), "{text}: {error}");
        let stored = store(entry, target, &table(text));
        assert_eq!(stored.variants()[0].kind, VariantKind::Default);
        assert!(stored.passed_over().iter().any(|it| it.kind == VariantKind::Tuned && it.reason.contains(rule)));
    }
}

#[test]
fn code_past_a_limit_is_found_when_it_is_generated() {
    let too_large = table("group = 64\naxes = [{ lanes = 64 }]\nbinning = { method = 'local', slots = 1048576 }");
    let stored = store(COUNTS, GPU, &too_large);
    let [tuned, next, ..] = stored.variants() else { panic!("a default follows") };
    assert!(tuned.code().unwrap_err().contains("local memory"));
    assert!(next.code().is_ok());
    assert!(pin(COUNTS, GPU, &too_large).unwrap_err().to_string().contains("local memory"));
}

#[test]
fn neighbours_are_distinct_and_legal() {
    for (entry, target) in [(ROW_SUMS, CPU), (SAXPY, GPU), (COUNTS, GPU)] {
        let launch = launch(entry, target);
        let start = &launch.variants()[0].table;
        let neighbours = launch.neighbours(start);
        assert!(neighbours.len() >= 5 && neighbours.is_sorted_by_key(|neighbour| neighbour.step));
        for (at, Neighbour { table, .. }) in neighbours.iter().enumerate() {
            assert!(table != start && neighbours[..at].iter().all(|earlier| earlier.table != *table));
            let tuned = store(entry, target, table).variants()[0].clone();
            assert_eq!((tuned.kind, &tuned.table), (VariantKind::Tuned, table));
        }
    }
}

#[test]
fn a_step_may_lead_to_another_family() {
    let plain = table("axes = [{}]");
    let neighbours = launch(ROW_SUMS, CPU).neighbours(&plain);
    for expected in ["axes = [{}]\nsplit = true", "axes = [{}]\ninner = { vector = 2 }"] {
        assert!(neighbours.iter().any(|neighbour| neighbour.table == table(expected)), "{expected}");
    }
}

#[test]
fn small_constant_work_gets_short_code_on_a_cpu() {
    let factors = |entry, n| {
        let table = chosen(entry, CPU, &[("n", n)]).table;
        let Factors { vector, unroll, .. } = table.axes.first().copied().unwrap_or(table.inner);
        (vector > 1, unroll > 1)
    };
    for entry in [SAXPY, SUM, SCAN, FILTER] {
        assert_eq!([100, 10_000, 1 << 20].map(|n| factors(entry, n)), [(false, false), (true, false), (true, true)]);
    }
}

#[test]
fn a_body_of_many_strided_loads_is_not_unrolled_on_a_cpu() {
    let unroll = |stride: u32| {
        let taps = Vec::from_iter((0..40).map(|tap| format!("x[{stride} * i + {tap}]"))).join(" + ");
        let entry = format!("(x: f32[m], n: i64) -> (y: f32[n]) {{ map i in 0..n {{ {taps} }} }}");
        launch(&entry, CPU).variants()[0].table.axes[0].unroll
    };
    assert!(unroll(1) > 1);
    assert_eq!(unroll(2), 1);
}

#[test]
fn sizes_past_a_schedules_limits_take_another() {
    // The tree of a look-back has room for 32^4 batches.
    assert_eq!(chosen(SCAN, GPU, &[("n", 1 << 31)]).rule, "one pass");
    assert_ne!(chosen(SCAN, GPU, &[("n", 1 << 33)]).family(), Some(Family::SimtScanLookBack));
    assert_ne!(chosen(FILTER, GPU, &[("n", 0)]).family(), Some(Family::SimtScanLookBack));
    // A group of idle work-items must not get a huge array each.
    assert!(chosen(PRIVATE_ARRAYS, GPU, &[("n", 1000), ("w", 1 << 20)]).table.group > 1);
    assert_eq!(chosen(PRIVATE_ARRAYS, GPU, &[("n", 2), ("w", 1 << 20)]).kind, VariantKind::LastResort);
}

#[test]
fn only_an_aligned_float_sum_has_a_twin_for_any_offset() {
    let twins = |entry| Vec::from_iter(launch(entry, GPU).variants().iter().filter(|it| it.takes_any_offset).cloned());
    assert!(twins(SAXPY).is_empty() && twins(SCAN).is_empty());
    assert!(!twins(SUM).is_empty());
    for twin in twins(SUM) {
        assert!(twin.table.aligned && !twin.guards.iter().any(|guard| guard.condition.uses_offset()));
    }
}

#[test]
fn under_a_watchdog_long_ranges_are_split() {
    let sizes = with_fixed(&[("h", 1000), ("w", 1 << 26)]);
    for has_watchdog in [false, true] {
        let mut target = catalog(GPU);
        target.device.kernel_timeout = Some(has_watchdog);
        assert_eq!(try_launch(ROW_SUMS, &target, &sizes).unwrap().variants()[0].table.split, has_watchdog);
    }
}

#[test]
fn the_status_block_is_read_only_for_a_slot_or_after_a_failure() {
    let sparse_rows = "(starts: i64[m], x: f32[n], h: i64) -> (y: f32[h]) {
        map i in 0..h { reduce(+) j in starts[i]..starts[i + 1] { x[j] } } }";
    let normalized = "(x: f32[n]) -> (y: f32[n]) {
        let total = reduce(+) i in 0..n { x[i] };
        (map i in 0..n { x[i] / total }) }";
    assert_eq!([SAXPY, SUM, sparse_rows].map(|entry| launch(entry, GPU).reads_status()), [false; 3]);
    let launch = launch(normalized, GPU);
    let kernels = &launch.variants()[0].code().unwrap().kernels;
    assert_eq!(launch.reads_status(), kernels.iter().any(|kernel| kernel.reads_status));
}
