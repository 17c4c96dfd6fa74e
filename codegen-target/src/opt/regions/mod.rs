//! Turns a map that changes only a part of a dying array into an update of that part.
//!
//! ```text
//! map i in 0..n, j in 0..n { if i > k && j == k { f[i, j] / f[k, k] } else { f[i, j] } }
//!     becomes    scatter(region of f) i in k + 1..n { (true, i, k, f[i, k] / f[k, k]) }
//! ```
//!
//! That is how a language with no assignment spells one, and as a map it costs the whole array. Each region runs the
//! map's whole body on the old array, so any regions that hold all the changes give the map's result. The simplifier then
//! removes the tests that a region settles, and the host sees to reads that overlap the stores.
//!
//! | File | Job |
//! |---|---|
//! | `rows` | An earlier pass, for a map that chooses between whole rows. |
//! | `integers` | Affine forms and bounds of the values around a map. |
//! | `changes` | The constraints on the indices at which a body may change an element. |
//! | `region` | A box or a diagonal around those, and its share of the array. |
//! | `update` | The operations that take the map's place. |
//! | `widen` | A later pass that goes the other way, for an array's interior and its boundary. |
//! | `margins` | The boxes that it takes. |
//! | `interchange` | Another later pass, for a loop that updates one column after another. |

mod changes;
mod integers;
mod interchange;
mod margins;
mod region;
mod rows;
mod update;
mod widen;

use rustc_hash::{FxHashMap, FxHashSet};

use self::changes::{Changes, Union};
use self::integers::{Integers, Surroundings};
pub(super) use self::interchange::sweep_rows;
use self::region::Region;
pub(super) use self::rows::choose_by_element;
pub(super) use self::widen::widen_updates;
use super::edit::{Writer, edit_body};
use super::fuse::describe;
use super::simplify::Shape;
use crate::ir::{Block, Function, Note, Op, Parallel, Sink, Stmt, Value, last_uses};

/// A larger part stays a map. That takes no second pass where elements read their neighbours, and can fuse.
const MOST_SHARE: f64 = 0.5;
/// An array of at most this constant size is rewritten in less time than a launch takes, or is kept in registers.
const MOST_SMALL_ELEMENTS: u64 = 256;

/// Which maps are considered.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Candidates {
    /// Those whose old array would not fuse into them, which is better still.
    BeforeFusion,
    All,
}

pub(super) fn narrow_maps(
    function: &mut Function,
    shapes: &FxHashMap<Value, Shape>,
    candidates: Candidates,
    notes: &mut Vec<Note>,
) -> bool {
    let surroundings = Surroundings::of(function, shapes);
    let notes_before = notes.len();
    edit_body(function, |function, body| {
        Narrower { function, shapes, surroundings: &surroundings, candidates, notes }.block(body, &[]);
    });
    notes.len() > notes_before
}

/// For each statement of a block, the arrays that it is the last to use, among those of the block and `owned`.
///
/// A second name for memory that lives on is left out, since an update would have to copy it.
fn deaths(block: &Block, owned: &[Value], function: &Function) -> Vec<Vec<Value>> {
    let defined = block.stmts.iter().flat_map(|stmt| &stmt.results).chain(owned);
    let arrays = defined.copied().filter(|&value| function.type_of(value).is_array());
    let mut deaths = vec![Vec::new(); block.stmts.len()];
    for (array, position) in last_uses(&block.stmts, &block.results, arrays) {
        if let Some(dying) = deaths.get_mut(position) {
            dying.push(array);
        }
    }
    let mut aliases = FxHashSet::default();
    for (stmt, dying) in block.stmts.iter().zip(&mut deaths) {
        dying.retain(|array| !aliases.contains(array));
        if matches!(&stmt.op, Op::Reshape { array, .. } if !dying.contains(array)) {
            aliases.insert(stmt.results[0]);
        }
    }
    deaths
}

struct Narrower<'a> {
    function: &'a mut Function,
    shapes: &'a FxHashMap<Value, Shape>,
    surroundings: &'a Surroundings,
    candidates: Candidates,
    notes: &'a mut Vec<Note>,
}

/// What takes a map's place.
struct Narrowing<'a> {
    integers: Integers<'a>,
    /// The old array of each result.
    bases: Vec<Value>,
    /// The largest first.
    regions: Vec<Region>,
}

impl<'a> Narrower<'a> {
    fn block(&mut self, block: &mut Block, owned: &[Value]) {
        let deaths = deaths(block, owned, self.function);
        let mut made_by_maps = FxHashSet::default();
        for (mut stmt, dying) in std::mem::take(&mut block.stmts).into_iter().zip(deaths) {
            let state = stmt.op.loop_state().to_vec();
            match &mut stmt.op {
                Op::Parallel(map) if map.sink == Sink::Map => {
                    if let Some(narrowing) = self.narrowing(map, &dying, &made_by_maps) {
                        self.replace(&stmt, narrowing, &mut block.stmts);
                        continue;
                    }
                    made_by_maps.extend(stmt.results.iter().copied());
                }
                Op::If { then, otherwise, .. } => {
                    self.block(then, &dying);
                    self.block(otherwise, &dying);
                }
                Op::Loop { body, .. } => self.block(body, &state),
                _ => {}
            }
            block.stmts.push(stmt);
        }
    }

    fn narrowing(&self, map: &Parallel, dying: &[Value], made_by_maps: &FxHashSet<Value>) -> Option<Narrowing<'a>> {
        let has_map_shape = |array: &Value| {
            let sizes = map.ranges.iter().map(|range| Some(range.end));
            self.shapes.get(array).is_some_and(|shape| shape.iter().copied().eq(sizes))
        };
        let mut unclaimed: Vec<Value> = dying.iter().copied().filter(has_map_shape).collect();
        let is_small = self.surroundings.constants.count(&map.ranges).is_some_and(|count| count <= MOST_SMALL_ELEMENTS);
        let gives_arrays = map.body.results.iter().any(|&value| self.function.type_of(value).is_array());
        if unclaimed.is_empty() || map.body.results.is_empty() || is_small || gives_arrays {
            return None;
        }

        let integers = Integers::new(self.surroundings, map);
        let changes = Changes::new(&integers, self.function, map);
        let mut bases = Vec::new();
        let mut changed = Union::nowhere();
        for &value in &map.body.results {
            let options = unclaimed.iter().enumerate().filter_map(|(position, &base)| {
                let union = changes.of_result(value, base);
                let share = total_share(&cover(&union, &integers, false)?);
                (!union.is_everywhere()).then_some((position, union, share))
            });
            let (position, union, _) = options.min_by(|a, b| a.2.total_cmp(&b.2))?;
            bases.push(unclaimed.remove(position));
            changed = changed.or(union);
        }
        changed = changed.or(changes.failures(&map.body));

        let reads_others = !map.body.reads_only_own_elements(|array| bases.contains(array));
        let may_fuse = !reads_others && bases.iter().any(|base| made_by_maps.contains(base));
        if may_fuse && self.candidates == Candidates::BeforeFusion {
            return None;
        }
        let regions = cover(&changed, &integers, reads_others)?;
        (total_share(&regions) <= MOST_SHARE).then_some(Narrowing { integers, bases, regions })
    }

    fn replace(&mut self, stmt: &Stmt, narrowing: Narrowing<'_>, stmts: &mut Vec<Stmt>) {
        let Narrowing { integers, bases, regions } = narrowing;
        let part = if regions.len() == 1 { "a region".into() } else { format!("{} regions", regions.len()) };
        let map = describe(stmt, self.function);
        let text = format!("{map} changes only {part} of an array that is not used again, and updates it in place");
        self.notes.push(Note { origin: stmt.origin.clone(), text });
        update::emit(&mut Writer::new(self.function, stmts, &stmt.origin), &integers, stmt, bases, &regions);
    }
}

/// Regions that hold a union, the largest first. Thin ones stay apart, and the others become one.
fn cover(union: &Union, integers: &Integers<'_>, reads_others: bool) -> Option<Vec<Region>> {
    let mut regions = Vec::new();
    let mut thick = Union::nowhere();
    for constraints in union.members() {
        let region = Region::around(constraints, integers, reads_others)?;
        if region.is_thin() {
            regions.push(region);
        } else {
            thick = thick.or(Union::from(constraints.clone()));
        }
    }
    if let Some(hull) = thick.hull() {
        regions.insert(0, Region::around(&hull, integers, reads_others)?);
    }
    (!regions.is_empty()).then_some(regions)
}

fn total_share(regions: &[Region]) -> f64 {
    regions.iter().map(|region| region.share).sum()
}
