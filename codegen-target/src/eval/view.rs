//! Views, whose elements are found only when they are read. So a view takes no time in proportion to its size.

use std::rc::Rc;

use smallvec::SmallVec;

use super::array::{self, Array, Shape};
use super::frame::{Machine, Outcome};
use crate::host_ir::Purpose;
use crate::ir::{Block, Function, Op, Parallel, Stmt, Value};

/// A view of views that is deeper than this is stored, which bounds the time and the stack that one read takes.
const MAX_DEPTH: usize = 64;

/// Scalars by the values that hold them. A view has few.
type Scalars = SmallVec<[(Value, u64); 32]>;

/// The body of a view, with what it reads from around it.
pub(super) struct View<'a> {
    function: &'a Function,
    body: &'a Block,
    scalars: Scalars,
    sources: Vec<(Value, Array<'a>)>,
    depth: usize,
}

impl View<'_> {
    /// The element at indices that are in bounds.
    pub fn element(&self, indices: impl Iterator<Item = u64>) -> u64 {
        let mut scalars = self.scalars.clone();
        scalars.extend(self.body.params.iter().copied().zip(indices));
        self.run(self.body, &mut scalars)
    }

    /// Gives a block's only result.
    fn run(&self, block: &Block, scalars: &mut Scalars) -> u64 {
        for stmt in &block.stmts {
            let bits = match &stmt.op {
                Op::Const(constant) => constant.bits(),
                Op::Prim(prim, args) => {
                    let [a, b, c] = [0, 1, 2].map(|k| find(scalars, args[k.min(args.len() - 1)]));
                    prim.apply_bits(self.function.type_of(args[0]).scalar, a, b, c)
                }
                Op::Load(access) => {
                    let source = self.sources.iter().find(|source| source.0 == access.array);
                    let indices: SmallVec<[u64; 4]> = access.indices.iter().map(|&at| find(scalars, at)).collect();
                    source.expect("a view holds the arrays that it reads").1.element(&indices)
                }
                Op::If { condition, then, otherwise } => {
                    self.run(if find(scalars, *condition) != 0 { then } else { otherwise }, scalars)
                }
                _ => unreachable!("a view holds only scalar work and loads"),
            };
            scalars.push((stmt.results[0], bits));
        }
        find(scalars, block.results[0])
    }
}

fn find(scalars: &Scalars, value: Value) -> u64 {
    scalars.iter().rfind(|known| known.0 == value).expect("a value is defined before it is used").1
}

impl Array<'_> {
    /// The element of a view or a stored array, at indices that are in bounds.
    pub fn element(&self, indices: &[u64]) -> u64 {
        match &self.view {
            Some(view) => view.element(indices.iter().copied()),
            None => self.get(indices.iter().zip(&self.shape).fold(0, |row, (&at, size)| row * size + at as usize)),
        }
    }

    /// The same elements in memory.
    fn stored(&self, purpose: &Purpose) -> Outcome<Self> {
        let mut bytes = Vec::new();
        array::reserve(&mut bytes, &self.shape, self.width, purpose)?;
        let mut indices = vec![0; self.shape.len()];
        for _ in 0..self.shape.iter().fold(1usize, |count, &size| count.saturating_mul(size)) {
            array::push(&mut bytes, self.width, self.element(&indices));
            for (index, &size) in indices.iter_mut().zip(&self.shape).rev() {
                *index = (*index + 1) % size as u64;
                if *index != 0 {
                    break;
                }
            }
        }
        Ok(Self::new(&self.shape, self.width, bytes))
    }
}

impl<'a> Machine<'a, '_> {
    /// Makes the view that a statement gives, and tells whether it could be left unstored.
    pub fn make_view(&mut self, stmt: &Stmt, map: &'a Parallel, shape: &Shape) -> bool {
        let result = stmt.results[0];
        if self.stored.contains(&result) {
            return false;
        }
        let mut view =
            View { function: self.function, body: &map.body, scalars: Scalars::new(), sources: Vec::new(), depth: 1 };
        for input in map.body.free_values() {
            match &self.arrays[input.index()] {
                Some(source) => {
                    view.depth = view.depth.max(source.view.as_ref().map_or(0, |inner| inner.depth) + 1);
                    view.sources.push((input, source.clone()));
                }
                None => view.scalars.push((input, self.bits(input))),
            }
        }
        if view.depth > MAX_DEPTH {
            return false;
        }
        let empty = Array::new(shape, self.width(result), Vec::new());
        self.arrays[result.index()] = Some(Array { view: Some(Rc::new(view)), ..empty });
        true
    }

    /// Stores those of the views that a call or an `if` has passed on that are needed whole.
    pub fn store_views(&mut self, passed: &[Value], stmt: &Stmt) -> Outcome {
        for value in passed {
            if let Some(array) = &mut self.arrays[value.index()]
                && array.view.is_some()
                && self.stored.contains(value)
            {
                *array = array.stored(&Purpose { array: "a view".into(), origin: stmt.origin.clone() })?;
            }
        }
        Ok(())
    }
}
