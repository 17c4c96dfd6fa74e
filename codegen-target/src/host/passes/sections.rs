//! Copies the few elements that a region's body reads and the region may overwrite, such as a pivot's row.
//!
//! ```text
//! scatter(region of a) i, j { (i, j, a[i, j] - c[i] * a[k, j]) }
//!     becomes    let row = map _ in 0..1, j in 0..w { a[k, j] };
//!                scatter(region of a) i, j { (i, j, a[i, j] - c[i] * row[0, j]) }
//! ```
//!
//! A *section* has one index along the axes where a load's index is the same for all elements, and is whole along the
//! others. It is copied only if it has fewer axes than the region.
//!
//! A CPU also copies a column that all of a region's rows run along, as `a[j, k]` in a symmetric update. Its vectors would
//! otherwise gather that again for each row.

use rustc_hash::{FxHashMap, FxHashSet};

use super::overlap::{Definitions, Overlap};
use super::push;
use crate::ScalarType::{Bool, I64};
use crate::ir::{Access, Block, Function, Op, Origin, Parallel, Range, Sink, Stmt, Value};
use crate::{Prim, Scalar};

/// Each section costs a launch. More of them cost more than a copy of the region's values is likely to.
const MAX_SECTIONS: usize = 4;

#[derive(PartialEq)]
struct Section {
    array: Value,
    /// For each axis, its one index, unless it is whole.
    indices: Vec<Option<Value>>,
}

/// The sections that a scatter is to read from copies.
#[derive(Default)]
pub(super) struct Sections {
    list: Vec<Section>,
    /// The position in the list for each value that is loaded from one.
    of_load: FxHashMap<Value, usize>,
}

impl Sections {
    /// Those that hold all that a region reads of other elements' places, if there are such.
    pub fn overlapped(scatter: &Parallel, definitions: &Definitions) -> Option<Self> {
        let mut sections = Self::default();
        let shared = scatter.body.free_values().into_iter().collect();
        let mut hold_all = scatter.sink.is_region();
        definitions.for_each_overlap(scatter, &mut |stmt, overlap| {
            hold_all =
                hold_all && (overlap != Overlap::OtherPlaces || sections.add(stmt, scatter, &shared, definitions));
        });
        hold_all.then_some(sections)
    }

    /// Adds the columns that the rows of a region run along.
    pub fn add_columns(&mut self, scatter: &Parallel, definitions: &Definitions) {
        let Some(&last_index) = scatter.body.params.last().filter(|_| scatter.sink.is_region()) else { return };
        let shared: FxHashSet<Value> = scatter.body.free_values().into_iter().collect();
        let mut along_rows = FxHashSet::from_iter([last_index]);
        scatter.body.walk(&mut |stmt| match &stmt.op {
            Op::Prim(_, args) if args.iter().any(|arg| along_rows.contains(arg)) => along_rows.extend(&stmt.results),
            Op::Load(access) if let [outer @ .., last] = &access.indices[..] => {
                let is_column = shared.contains(last) && outer.iter().any(|index| along_rows.contains(index));
                if is_column && shared.contains(&access.array) && !access.is_checked(outer.len()) {
                    self.add(stmt, scatter, &shared, definitions);
                }
            }
            _ => {}
        });
    }

    /// Adds the section that a statement loads from, if it is a load and that is small. Tells whether it did.
    fn add(&mut self, stmt: &Stmt, scatter: &Parallel, shared: &FxHashSet<Value>, definitions: &Definitions) -> bool {
        let Op::Load(access) = &stmt.op else { return false };
        // An index that may be out of bounds keeps its axis, against which the load checks it.
        let only_index =
            |(axis, index): (usize, &Value)| shared.get(index).copied().filter(|_| !access.is_checked(axis));
        let section =
            Section { array: access.array, indices: access.indices.iter().enumerate().map(only_index).collect() };
        let whole_axes = section.indices.iter().filter(|index| index.is_none()).count();
        let long_axes = scatter.ranges.iter().filter(|range| !definitions.is_single(range)).count();
        let number = self.list.iter().position(|other| *other == section).unwrap_or(self.list.len());
        if whole_axes >= long_axes.min(access.indices.len()) || number == MAX_SECTIONS {
            return false;
        }
        if number == self.list.len() {
            self.list.push(section);
        }
        self.of_load.insert(stmt.results[0], number);
        true
    }
}

/// Gives the statements that copy the sections, and has the scatter read the copies.
pub(super) fn copy_sections(stmt: &mut Stmt, sections: Sections, function: &mut Function) -> Vec<Stmt> {
    let Op::Parallel(scatter) = &mut stmt.op else { unreachable!("it is a scatter") };
    let Sections { list: sections, of_load: section_of_load } = sections;
    if sections.is_empty() {
        return Vec::new();
    }
    let mut stmts = Vec::new();
    let zero = push(&mut stmts, function, I64, Op::Const(0i64.into()), &stmt.origin);
    let mut copies = Vec::new();
    for (number, section) in (1..).zip(&sections) {
        copies.push(copy(section, zero, &mut stmts, function, &stmt.origin));
        stmts.last_mut().expect("the copy comes last").label = stmt.label.derived(format_args!("section{number}"));
    }
    for_each_load(&mut scatter.body, &mut |loaded, access| {
        let Some(&number) = section_of_load.get(&loaded) else { return };
        access.array = copies[number];
        for (index, _) in access.indices.iter_mut().zip(&sections[number].indices).filter(|(_, only)| only.is_some()) {
            *index = zero;
        }
    });
    stmts
}

/// Adds the map that copies a section. The load that it serves may never run, and its indices then be out of bounds.
fn copy(section: &Section, zero: Value, stmts: &mut Vec<Stmt>, function: &mut Function, origin: &Origin) -> Value {
    let array = section.array;
    let of = function.type_of(array);
    let mut define = |of, op| push(stmts, function, of, op, origin);
    let one = define(I64, Op::Const(1i64.into()));
    let nothing = define(of.scalar, Op::Const(Scalar::from_bits(of.scalar, 0)));
    let mut is_inside = define(Bool, Op::Const(true.into()));
    let mut ranges = Vec::new();
    for (axis, index) in section.indices.iter().enumerate() {
        let size = define(I64, Op::Dim { array, axis });
        ranges.push(Range { start: zero, end: if index.is_some() { one } else { size } });
        for (prim, operands) in index.iter().flat_map(|&at| [(Prim::Le, [zero, at]), (Prim::Lt, [at, size])]) {
            let holds = define(Bool, Op::Prim(prim, operands.into()));
            is_inside = define(Bool, Op::Prim(Prim::And, vec![is_inside, holds]));
        }
    }

    let mut body = Block { params: ranges.iter().map(|_| function.new_value(I64)).collect(), ..Block::default() };
    let indices = section.indices.iter().zip(&body.params).map(|(only, &param)| only.unwrap_or(param)).collect();
    let mut then = Block::default();
    let load = Op::Load(Access { array, indices, checked: 0, name: "section".into() });
    then.results.push(push(&mut then.stmts, function, of.scalar, load, origin));
    let otherwise = Block { results: vec![nothing], ..Block::default() };
    let choice = Op::If { condition: is_inside, then, otherwise };
    body.results.push(push(&mut body.stmts, function, of.scalar, choice, origin));
    push(stmts, function, of, Op::Parallel(Box::new(Parallel::new(ranges, body, Sink::Map))), origin)
}

fn for_each_load(block: &mut Block, visit: &mut impl FnMut(Value, &mut Access)) {
    for stmt in &mut block.stmts {
        match &mut stmt.op {
            Op::Load(access) => visit(stmt.results[0], access),
            op => op.blocks_mut().for_each(|inner| for_each_load(inner, visit)),
        }
    }
}
