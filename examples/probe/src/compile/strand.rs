//! Strands that run alone. A grid of them is a `map`, and a collection is a `filter` that drops the dead.

use std::cell::Cell;

use cltailor::builder::{Body, Expr, Range, range, slice};
use cltailor::codegen::ScalarType::{F32, I64};

use super::value::{State, Value};
use super::{Compiler, Place};
use crate::field::Image;
use crate::syntax::{Strand, Term};

/// The cells at whose centres strands start.
pub struct Grid {
    /// Along x, y and z.
    pub sizes: Vec<Expr>,
}

impl Grid {
    pub fn ranges(&self) -> Vec<Range> {
        self.sizes.iter().rev().map(|size| range(0, size)).collect()
    }

    pub fn centre(&self, indices: &[Expr]) -> Vec<Expr> {
        indices.iter().rev().zip(&self.sizes).map(|(i, size)| (i.to(F32) + 0.5) / size.to(F32)).collect()
    }
}

impl<'a> Compiler<'a> {
    pub(super) fn grid(&self, b: &mut Body, counts: &[Term]) -> Result<Grid, String> {
        let sizes = counts.iter().map(|count| Ok(self.single(b, count)?.to(I64)));
        Ok(Grid { sizes: sizes.collect::<Result<_, String>>()? })
    }

    pub(super) fn strand(&mut self, b: &mut Body, at: usize, strand: &'a Strand) -> Result<Value, String> {
        let grid = self.grid(b, &strand.counts)?;
        let width = Cell::new(0);
        b.at(self.source.origin(at));
        let mut life = |b: &mut Body, indices: Vec<Expr>| {
            let alive = b.var("alive", true);
            let output = self.within(Place::Strand { alive: alive.clone() }, |this| {
                this.scope.push((&strand.position, Value::Parts(grid.centre(&indices))));
                this.statements(b, &strand.body);
                let output = |b: &mut Body| {
                    let parts = this.parts(b, &strand.output).unwrap_or_else(|message| vec![b.fail(message)]);
                    width.set(parts.len());
                    pack(parts)
                };
                b.if_(&alive, output, |_| pack(vec![0.0.into(); width.get()]))
            });
            (alive, output)
        };
        let all = if strand.is_collection {
            b.filter(grid.ranges(), life)
        } else {
            b.map(grid.ranges(), |b, i| life(b, i).1)
        };
        let all = b.let_(&strand.name, all);
        match (strand.is_collection, grid.sizes.len(), width.get()) {
            (true, _, 2) => {
                let coordinates = [0, 1].map(|axis| all.at((slice(..), axis)));
                Ok(Value::Strands(State(vec![(strand.position.clone(), coordinates.into())])))
            }
            (false, 1..=3, 1) => Ok(Value::Image(Image { samples: all, sizes: grid.sizes })),
            (false, 2, 3) => Ok(Value::Picture(all)),
            _ => Err("a collection outputs [x, y]; a grid has up to 3 axes and outputs a number, or in 2-D a colour")?,
        }
    }
}

fn pack(mut parts: Vec<Expr>) -> Expr {
    if parts.len() == 1 { parts.remove(0) } else { Expr::array(parts) }
}
