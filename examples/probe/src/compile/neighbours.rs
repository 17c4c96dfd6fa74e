//! Finds the strands near a point, with a cell list.
//!
//! The strands are sorted by the cell that they are in, and a cell is at least as wide as they can see. The neighbours
//! of a point are then among three runs of strands, one for each row of the cells around it.

use cltailor::builder::{Body, Expr, Operator, range};
use cltailor::codegen::ScalarType::{I32, I64};

use super::built_ins::{cell_of, dot};

/// With a smaller radius, there would be far more cells than strands.
const MOST_CELLS_ALONG_SIDE: i64 = 1024;

#[derive(Clone)]
pub struct CellList {
    /// An array of records, in the order of their cells.
    pub strands: Expr,
    /// For each cell, and for one more, its first strand.
    starts: Expr,
    side: Expr,
    radius: Expr,
}

/// A strand's record is a tuple that starts with its position.
fn position(record: &Expr) -> [Expr; 2] {
    [record.member(0), record.member(1)]
}

impl CellList {
    pub fn new(b: &mut Body, strands: &Expr, radius: &Expr) -> Self {
        let side = b.let_("side", (1.0 / radius).to(I64).clamp(1, MOST_CELLS_ALONG_SIDE));
        let all = || range(0, strands.len());
        let cell = |i: &Expr| {
            let [x, y] = cell_of(&position(&strands.at(i)), &side);
            (y * &side + x).to(I32)
        };
        let sorted = b.sort(all(), |_, i| (cell(&i), strands.at(&i)));
        let counts = b.hist(&side * &side, Operator::ADD, all(), |_, i| (cell(&i).to(I64), Expr::from(1).to(I32)));
        let ends = b.scan(Operator::ADD, range(0, &side * &side), |_, cell| counts.at(cell));
        let starts = b.let_("starts", Expr::concat(0, (Expr::array([Expr::from(0).to(I32)]), ends)));
        Self { strands: sorted, starts, side, radius: radius.clone() }
    }

    /// Visits the record of each strand within the radius of strand number `own`, but for itself.
    pub fn for_each_neighbour(&self, b: &mut Body, own: &Expr, visit: impl FnOnce(&mut Body, Expr)) {
        let Self { strands, starts, side, radius } = self;
        let centre = position(&strands.at(own));
        let [x, y] = cell_of(&centre, side).map(|index| b.let_("cell", index));
        b.for_(range((&y - 1).max(0), (&y + 2).min(side)), |b, row| {
            let [first, end] = [(&x - 1).max(0), (&x + 2).min(side)].map(|column| starts.at(&row * side + column));
            b.for_(range(first.to(I64), end.to(I64)), |b, other| {
                let record = b.let_("other", strands.at(&other));
                let offset = [0, 1].map(|axis| &position(&record)[axis] - &centre[axis]);
                b.when(other.ne(own) & dot(&offset, &offset).le(radius * radius), |b| visit(b, record));
            });
        });
    }
}
