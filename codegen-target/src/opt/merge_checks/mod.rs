//! Replaces the bounds checks of many accesses by those of a few.
//!
//! An unrolled body may load `x[0, i]` to `x[255, i]`. A check on each load gives the driver hundreds of branches, which
//! take it many seconds to build. But if the first and the last index are in bounds, so are all between. As in the range
//! check elimination of JIT compilers, `cover` picks such *witnesses* among the checks of a block, and only they are
//! made. Each witness is an access that the program does make, so its fault has that access's line and index.
//!
//! If the host knows the witnesses' indices over the whole nest of loops around them, it checks them first, and the
//! kernel has no check at all. Otherwise they are checked in place. A device goes on after a failure, so the loads then
//! move under a branch:
//!
//! ```text
//! check(0 <= b && b < m)                  with the line of x[b]
//! check(0 <= b + 255 && b + 255 < m)      with the line of x[b + 255]
//! s = if both hold { x[b] + … + x[b + 255], unchecked } else { 0 }
//! ```
//!
//! No check moves before an assertion or an exit that may have been written to guard it.

mod cover;
mod guard;
mod nest;

use rustc_hash::{FxHashMap, FxHashSet};

use self::cover::{Cover, cover};
use self::nest::Nest;
use super::edit::{Writer, edit_body};
use super::polynomial::{Polynomial, Polynomials};
use super::simplify::Shape;
use crate::ir::{Access, Block, Failure, Function, Op, Prim, Stmt, Value};

/// Fewer checks than this cost little to build, and left alone they report the first access that fails.
const LEAST_SAVED_CHECKS: usize = 8;

/// The check of one axis of one access.
struct BoundsCheck {
    /// The access's position among the statements.
    position: usize,
    array: Value,
    axis: usize,
    size: Value,
    index: Polynomial,
}

impl BoundsCheck {
    fn depends_on(&self, values: &FxHashSet<Value>) -> bool {
        self.index.atoms().flatten().any(|factor| values.contains(factor))
    }
}

struct Merger<'a> {
    function: &'a mut Function,
    shapes: &'a FxHashMap<Value, Shape>,
    polynomials: Polynomials,
    nest: Nest<'a>,
    /// The checks that go before the present statement of the function's own block.
    hoisted: Vec<Stmt>,
    has_merged: bool,
}

/// Tells whether any checks were merged. The function must be simplified, and `shapes` are those of its arrays.
/// `helper_checks` tells for each helper whether it holds a check.
pub(super) fn merge_checks(
    function: &mut Function,
    shapes: &FxHashMap<Value, Shape>,
    is_helper: bool,
    helper_checks: &[bool],
) -> bool {
    let mut checks = 0;
    function.body.walk(&mut |stmt| checks += access_of(stmt).map_or(0, |access| access.checked.count_ones()));
    if checks as usize <= LEAST_SAVED_CHECKS {
        return false;
    }
    let polynomials = Polynomials::of(function);
    let nest = Nest::new(function, is_helper, helper_checks);
    edit_body(function, |function, body| {
        let mut merger = Merger { function, shapes, polynomials, nest, hoisted: Vec::new(), has_merged: false };
        merger.block(body);
        merger.has_merged
    })
}

fn access_of(stmt: &Stmt) -> Option<&Access> {
    match &stmt.op {
        Op::Load(access) | Op::Update(access, _) => Some(access),
        _ => None,
    }
}

/// Takes the checks that a cover stands for off their accesses.
fn remove_checks(stmts: &mut [Stmt], cover: &Cover<'_>) {
    for check in &cover.covered {
        if let Op::Load(access) | Op::Update(access, _) = &mut stmts[check.position].op {
            access.checked &= !(1 << check.axis);
        }
    }
}

impl Merger<'_> {
    fn block(&mut self, block: &mut Block) {
        for mut stmt in std::mem::take(&mut block.stmts) {
            let levels = self.nest.levels_of(&stmt.op);
            for (inner, level) in stmt.op.blocks_mut().zip(levels) {
                self.nest.enter(level, &inner.params);
                self.block(inner);
                self.nest.leave();
            }
            self.nest.define(&stmt);
            if self.nest.is_outermost() {
                block.stmts.append(&mut self.hoisted);
            }
            block.stmts.push(stmt);
        }
        self.hoist_checks(&mut block.stmts);
        self.merge_in_place(&mut block.stmts);
    }

    fn checks_of(&self, stmts: &[Stmt]) -> Vec<BoundsCheck> {
        let mut checks = Vec::new();
        for (position, stmt) in stmts.iter().enumerate() {
            let Some(access) = access_of(stmt) else { continue };
            for (axis, &index) in access.indices.iter().enumerate() {
                if access.is_checked(axis)
                    && let Some(size) = self.shapes[&access.array][axis]
                {
                    let index = self.polynomials.get(index);
                    checks.push(BoundsCheck { position, array: access.array, axis, size, index });
                }
            }
        }
        checks
    }

    /// Leaves to the host the checks that it can make before the whole nest.
    fn hoist_checks(&mut self, stmts: &mut [Stmt]) {
        let mut checks = self.checks_of(stmts);
        checks.retain(|check| self.nest.is_known_to_host(check));
        let cover = cover(&checks);
        if cover.saved() < LEAST_SAVED_CHECKS {
            return;
        }
        for witness in &cover.witnesses {
            let stmt = &stmts[witness.position];
            let mut writer = Writer { function: self.function, stmts: &mut self.hoisted, origin: &stmt.origin };
            let never_runs = self.nest.write_is_empty(&mut writer);
            for index in self.nest.write_extremes(&mut writer, witness, witness.size) {
                let is_inside = write_is_inside(&mut writer, index, witness.size);
                let ok = writer.prim(Prim::Or, &[never_runs, is_inside]);
                let failure = failure_of(stmt, witness.axis, index, witness.size);
                writer.define(Vec::new(), Op::Check { ok, failure });
            }
        }
        remove_checks(stmts, &cover);
        self.has_merged = true;
    }
}

fn write_is_inside(writer: &mut Writer<'_>, index: Value, size: Value) -> Value {
    let zero = writer.constant(0i64);
    let is_natural = writer.prim(Prim::Le, &[zero, index]);
    let is_below = writer.prim(Prim::Lt, &[index, size]);
    writer.prim(Prim::And, &[is_natural, is_below])
}

fn failure_of(stmt: &Stmt, axis: usize, index: Value, size: Value) -> Failure {
    let access = access_of(stmt).expect("a check belongs to an access");
    Failure::Bounds { array: access.name.clone(), axis, index, size }
}
