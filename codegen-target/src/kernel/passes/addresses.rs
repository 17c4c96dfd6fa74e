//! Fits sums of indices to their type, and on a CPU widens those that are addresses.
//!
//! ```text
//! x[i + 4 * j + 1]    becomes    x[(ptrdiff_t)i + 4 * (ptrdiff_t)j + 1]
//! ```
//!
//! Given the first form, a CPU's compiler adds in 32 bits and extends the sum for each access. Given the second, it
//! keeps a pointer for each loop, and puts the constant into the instruction.

use rustc_hash::FxHashMap;

use super::Settings;
use crate::ScalarType;
use crate::kernel::{Id, KernelIr, Node, Place, Stmt, walk_blocks_mut};

pub(super) fn fit(ir: &mut KernelIr, settings: &Settings) {
    shrink_oversized_terms(ir);
    if settings.is_cpu {
        widen_addresses(ir);
    }
}

/// Polynomials are folded in 64 bits, so a coefficient may not fit a narrower index.
///
/// Such an index is out of bounds unless the atom is zero, so any other coefficient will do. A wider literal would not
/// compile beside a vector.
fn shrink_oversized_terms(ir: &mut KernelIr) {
    for definition in &mut ir.values {
        let Node::Poly(poly) = &mut definition.node else { continue };
        let greatest = definition.ty.scalar.limits().1;
        let fits = |coefficient: i64| i128::from(coefficient.unsigned_abs()) <= greatest;
        for (_, coefficient) in &mut poly.terms {
            if !fits(*coefficient) {
                *coefficient = 1;
            }
        }
        if !fits(poly.constant) {
            poly.constant = 0;
        }
    }
}

fn widen_addresses(ir: &mut KernelIr) {
    let mut widened: FxHashMap<Id, Id> = FxHashMap::default();
    let mut widen = |ir: &mut KernelIr, place: Place| {
        let ty = ir[place.index].ty;
        let Node::Poly(poly) = &ir[place.index].node else { return place };
        if ty.scalar != ScalarType::I32 {
            return place;
        }
        let node = Node::WidePoly(poly.clone());
        Place { index: *widened.entry(place.index).or_insert_with(|| ir.expression(node, ty)), ..place }
    };
    for id in ir.value_ids() {
        if let Node::Load(narrow) | Node::MaskedLoad(narrow, _) | Node::Atomic(_, narrow, _) = ir[id].node {
            let wide = widen(ir, narrow);
            if let Node::Load(place) | Node::MaskedLoad(place, _) | Node::Atomic(_, place, _) = &mut ir[id].node {
                *place = wide;
            }
        }
    }
    ir.rewrite_bodies(|ir, body| {
        walk_blocks_mut(body, &mut |block| {
            for stmt in block {
                if let Stmt::Store(place, _) | Stmt::MaskedStore { place, .. } | Stmt::Prefetch(place) = stmt {
                    *place = widen(ir, *place);
                }
            }
        })
    });
}
