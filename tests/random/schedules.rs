//! Random schedules. They are offered as the tuner's are, so the one legality check decides which of them are used.

use std::hash::{DefaultHasher, Hash, Hasher};

use cltailor::codegen::plan::{Launch, Plan};
use cltailor::codegen::{Factors, Family, Method, Table, Tuned};
use fastrand::Rng;

/// The tables offered for each launch. A call takes the first that is legal and whose guards hold.
const OFFERS: usize = 8;
/// The tables that are tried as the pin of a pipeline.
const PINS: usize = 4;
/// A table with more unrolled instances takes a driver long to build.
const MOST_INSTANCES: u32 = 32;

const METHODS: [Method; 8] = [
    Method::Private,
    Method::Serial,
    Method::Compare,
    Method::Local,
    Method::Cached,
    Method::Passes,
    Method::Sweep,
    Method::Registers,
];

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// A field of a table that holds a number or a method. The tuner's steps set the flags.
#[derive(Clone, Copy)]
enum Field {
    Vector,
    Unroll,
    Serial,
    Lanes,
    Group,
    Stage,
    Strip,
    Window,
    Method,
    Replicas,
    Slots,
    Keys,
}

/// The fields that a launch's families of schedules read, with those that matter most repeated.
fn fields_of(launch: &Launch) -> Vec<Field> {
    let variants = launch.variants();
    let mut fields = vec![Field::Vector, Field::Vector, Field::Unroll, Field::Unroll];
    if variants.iter().any(|variant| variant.table.group > 1) {
        fields.extend([Field::Lanes, Field::Group]);
    }
    fields.extend(match variants.last().unwrap().family().unwrap() {
        Family::HistPrivate => &[Field::Method, Field::Method, Field::Replicas, Field::Slots, Field::Keys][..],
        Family::SortBuckets => &[Field::Method, Field::Method, Field::Slots, Field::Keys],
        Family::SimdScanTwoPasses => &[Field::Serial],
        Family::SimtScanTwoPasses => &[Field::Stage],
        _ => &[Field::Serial, Field::Serial, Field::Stage, Field::Strip, Field::Window],
    });
    fields
}

/// Sets a field to a value that may be far from what the rules of thumb and the tuner would try.
fn set_at_random(table: &mut Table, field: Field, rng: &mut Rng) {
    let axis = rng.usize(..=table.axes.len());
    let factors = table.axes.get_mut(axis).unwrap_or(&mut table.inner);
    match field {
        Field::Vector => factors.vector = pick(rng, &[1, 2, 4, 8, 16, 16, 32, 64]),
        Field::Unroll => factors.unroll = pick(rng, &[1, 2, 3, 5, 7, 8]),
        Field::Serial => factors.serial = pick(rng, &[0, 1, 2, 3, 10, 100, 1000]),
        Field::Lanes => factors.lanes = pick(rng, &[1, 2, 8, 32, 64]),
        Field::Group => table.group = pick(rng, &[1, 2, 12, 24, 32, 96, 128]),
        Field::Stage => table.stage = pick(rng, &[0, 1, 3, 4, 32]),
        Field::Strip => table.strip = pick(rng, &[1, 2, 4, 16]),
        Field::Window => table.window = pick(rng, &[0, 1]),
        Field::Method => {
            table.binning.method = pick(rng, &METHODS);
            // Another method has other numbers, which are not legal at their defaults.
            set_at_random(table, Field::Slots, rng);
            set_at_random(table, Field::Keys, rng);
        }
        Field::Replicas => table.binning.replicas = pick(rng, &[0, 1, 2, 3, 8, 16]),
        Field::Slots => table.binning.slots = pick(rng, &[2, 9, 64, 100, 1024]),
        Field::Keys => table.binning.keys = pick(rng, &[1, 3, 4, 7]),
    }
}

fn instances(table: &Table, has_simd: bool) -> u32 {
    // A vector is one instance only in a CPU's table, whose groups have one work-item, and on a CPU.
    let of = |factors: &Factors| factors.unroll * if has_simd && table.group == 1 { 1 } else { factors.vector };
    table.axes.iter().chain([&table.inner]).map(of).product()
}

/// A few random steps from the table of one of the launch's own variants.
fn random_table(launch: &Launch, has_simd: bool, rng: &mut Rng) -> Table {
    let start = &launch.variants()[rng.usize(..launch.variants().len())].table;
    let fields = fields_of(launch);
    let mut table = start.clone();
    for _ in 0..rng.u32(1..5) {
        let mut next = table.clone();
        if rng.bool() {
            set_at_random(&mut next, pick(rng, &fields), rng);
        } else if let Some(neighbour) = rng.choice(launch.neighbours(&table)) {
            next = neighbour.table;
        }
        if instances(&next, has_simd) <= MOST_INSTANCES.max(instances(start, has_simd)) {
            table = next;
        }
    }
    table
}

/// Schedules for the launches of a plan. `has_simd` says whether the device that runs it is a CPU.
pub fn offers(seed: u64, plan: &Plan, has_simd: bool) -> Vec<Tuned> {
    let mut offers = vec![Tuned::default(); OFFERS];
    for launch in &plan.launches {
        // Launches are renumbered when a program is shrunk, and must keep their schedules.
        let mut hasher = DefaultHasher::new();
        (seed, launch.name.trim_end_matches(|letter: char| letter.is_ascii_digit())).hash(&mut hasher);
        let mut rng = Rng::with_seed(hasher.finish());
        for offer in &mut offers {
            offer.schedules.insert(launch.name.clone(), random_table(launch, has_simd, &mut rng));
        }
    }
    offers
}

/// For each pipeline of a plan, tables to pin: some with random short tiles, and then its own.
pub fn pipeline_tiles(seed: u64, plan: &Plan) -> Vec<(String, Vec<Table>)> {
    let mut rng = Rng::with_seed(seed);
    let mut all = Vec::new();
    for launch in plan.launches.iter().filter(|launch| launch.variant("fused tiles").is_some()) {
        let own = &launch.variant("fused tiles").unwrap().table;
        let mut tables = vec![own.clone(); PINS];
        for axis in tables[..PINS - 1].iter_mut().flat_map(|table| &mut table.axes) {
            if axis.serial > 0 || rng.bool() {
                axis.serial = pick(&mut rng, &[1, 2, 3, 8, 13, 20, 48]);
            }
            if own.group > 1 {
                axis.unroll = pick(&mut rng, &[1, 1, 2, 3, 4]);
            }
        }
        all.push((launch.name.clone(), tables));
    }
    all
}

/// For each launch that takes work out of a loop's blocks, its own tables.
pub fn of_blocked_loops(plan: &Plan) -> Vec<(String, Vec<Table>)> {
    let is_moved = |launch: &&Launch| ["-ahead-", "-deferred-"].iter().any(|word| launch.name.contains(word));
    let tables = |launch: &Launch| launch.variants().iter().map(|variant| variant.table.clone()).collect();
    plan.launches.iter().filter(is_moved).map(|launch| (launch.name.clone(), tables(launch))).collect()
}
