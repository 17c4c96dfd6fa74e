//! Picks a few checks that imply the others.
//!
//! Indices that differ only in one coefficient lie on a line, `base + k * stride`, and the checks at the two ends of
//! the line imply the rest. Lines along the constant are taken first, and then lines among the checks that are left. So
//! a window of `(y + dy) * w + x + dx` comes down to its corners.
//!
//! Indices wrap around, so a huge stride could leave the array and come back. Unless the stride is 1, the second point
//! of the line is therefore checked too. Two neighbours in bounds show that the stride is less than the size.

use std::collections::BTreeMap;

use super::BoundsCheck;
use crate::ir::{MAX_ELEMENTS, Value};
use crate::opt::polynomial::{Monomial, Polynomial};

/// So many steps, each shorter than an array, do not wrap around.
pub(super) const MOST_STEPS: u64 = (1 << 62) / MAX_ELEMENTS;

pub(super) struct Cover<'a> {
    /// The checks that must be made, in the program's order.
    pub witnesses: Vec<&'a BoundsCheck>,
    /// Those, and the checks that they imply. A check on no line is in neither list.
    pub covered: Vec<&'a BoundsCheck>,
}

impl Cover<'_> {
    pub fn saved(&self) -> usize {
        self.covered.len() - self.witnesses.len()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Alone,
    Witness,
    Implied,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Line {
    /// Empty for a stride of 1, so that those lines sort first.
    stride: Monomial,
    base: Polynomial,
    size: Value,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Point {
    coefficient: i64,
    check: usize,
}

pub(super) fn cover(checks: &[BoundsCheck]) -> Cover<'_> {
    let mut roles = vec![Role::Alone; checks.len()];
    for (line, mut points) in lines_through(checks) {
        points.retain(|point| roles[point.check] != Role::Implied);
        points.sort_unstable();
        let Some(witnesses) = witnesses_of(&line, &points) else { continue };
        if witnesses.len() < points.len() {
            for point in &points {
                roles[point.check] = if witnesses.contains(point) { Role::Witness } else { Role::Implied };
            }
        }
    }
    let mut cover = Cover { witnesses: Vec::new(), covered: Vec::new() };
    for (check, role) in checks.iter().zip(roles) {
        if role == Role::Witness {
            cover.witnesses.push(check);
        }
        if role != Role::Alone {
            cover.covered.push(check);
        }
    }
    cover
}

fn lines_through(checks: &[BoundsCheck]) -> BTreeMap<Line, Vec<Point>> {
    let mut lines: BTreeMap<Line, Vec<Point>> = BTreeMap::new();
    for (check, BoundsCheck { index, size, .. }) in checks.iter().enumerate() {
        let mut add = |stride: Monomial, base: Polynomial, coefficient: i64| {
            lines.entry(Line { stride, base, size: *size }).or_default().push(Point { coefficient, check });
        };
        add(Monomial::new(), Polynomial { constant: 0, ..index.clone() }, index.constant);
        for (stride, coefficient) in &index.terms {
            add(stride.clone(), index.clone().substitute(stride.clone(), &Polynomial::default()), *coefficient);
        }
    }
    // An index without a line's term lies on it too, with a coefficient of zero.
    let mut by_index = BTreeMap::new();
    for (at, check) in checks.iter().enumerate() {
        by_index.entry((&check.index, check.size)).or_insert(at);
    }
    for (line, points) in &mut lines {
        if !line.stride.is_empty()
            && let Some(&check) = by_index.get(&(&line.base, line.size))
        {
            points.push(Point { coefficient: 0, check });
        }
    }
    lines
}

/// The points that imply all of a line's, which are sorted.
fn witnesses_of(line: &Line, points: &[Point]) -> Option<Vec<Point>> {
    let first = *points.first()?;
    let distance = |point: &Point| point.coefficient.abs_diff(first.coefficient);
    let last = *points.iter().find(|point| point.coefficient == points[points.len() - 1].coefficient)?;
    let Some(&second) = points.iter().find(|point| distance(point) > 0) else { return Some(vec![first]) };
    if line.stride.is_empty() {
        return (distance(&last) < MAX_ELEMENTS).then(|| vec![first, last]);
    }
    let step = distance(&second);
    let are_whole_steps = points.iter().all(|point| distance(point).is_multiple_of(step));
    let mut witnesses = vec![first, second, last];
    witnesses.dedup();
    (are_whole_steps && distance(&last) / step <= MOST_STEPS).then_some(witnesses)
}
