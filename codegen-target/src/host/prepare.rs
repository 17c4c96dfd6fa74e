//! A rewrite that lets every scatter work in place.

use crate::ScalarType::{I32, I64};
use crate::ir::{Access, Block, Function, Op, Parallel, Sink, Stmt, Type, Value};
use crate::{Origin, Prim};

/// Where a scatter's body reads its base, computes all updates before any is stored.
pub(super) fn separate_scatters(function: &mut Function, has_int64: bool) {
    let mut body = std::mem::take(&mut function.body);
    Rewriter { function, has_int64 }.block(&mut body);
    function.body = body;
}

struct Rewriter<'a> {
    function: &'a mut Function,
    has_int64: bool,
}

impl Rewriter<'_> {
    fn block(&mut self, block: &mut Block) {
        for mut stmt in std::mem::take(&mut block.stmts) {
            match &mut stmt.op {
                Op::Parallel(scatter) if reads_base(scatter) => block.stmts.push(self.separate(scatter, &stmt.origin)),
                Op::Parallel(_) => {}
                op => op.blocks_mut().for_each(|block| self.block(block)),
            }
            block.stmts.push(stmt);
        }
    }

    fn push(&mut self, block: &mut Block, op: Op, ty: impl Into<Type>, origin: &Origin) -> Value {
        let result = self.function.new_value(ty);
        block.stmts.push(Stmt::new(vec![result], op, origin));
        result
    }

    /// Gives the map that computes the updates, and leaves the scatter to load them.
    fn separate(&mut self, scatter: &mut Parallel, origin: &Origin) -> Stmt {
        let index = self.function.new_value(I64);
        let mut body = std::mem::replace(&mut scatter.body, Block { params: vec![index], ..Block::default() });
        if !self.has_int64 {
            let op = Op::Prim(Prim::Convert(I32), vec![body.results[0]]);
            body.results[0] = self.push(&mut body, op, I32, origin);
        }
        let mut results = Vec::new();
        for &value in &body.results {
            let scalar = self.function.type_of(value).scalar;
            let array = self.function.new_value(Type { scalar, rank: 1 });
            let load = Op::Load(Access { array, indices: vec![index], checked: 0, name: "updates".into() });
            let loaded = self.push(&mut scatter.body, load, scalar, origin);
            scatter.body.results.push(loaded);
            results.push(array);
        }
        if !self.has_int64 {
            let op = Op::Prim(Prim::Convert(I64), vec![scatter.body.results[0]]);
            scatter.body.results[0] = self.push(&mut scatter.body, op, I64, origin);
        }
        let map = Parallel::new(scatter.ranges.clone(), body, Sink::Map);
        Stmt::new(results, Op::Parallel(Box::new(map)), origin)
    }
}

fn reads_base(parallel: &Parallel) -> bool {
    let Sink::Scatter { bases } = &parallel.sink else { return false };
    parallel.body.free_values().iter().any(|value| bases.contains(value))
}
