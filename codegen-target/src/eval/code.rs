//! Blocks prepared for running: scalar work is decoded, and each array is dropped at its last use so that it can be
//! written in place.

use rustc_hash::FxHashSet;

use crate::host_ir::{Purpose, Purposes};
use crate::ir::{Block, Function, Op, Prim, ScalarType, Stmt, Value};

pub(super) struct Code<'a> {
    pub block: &'a Block,
    pub steps: Vec<Step<'a>>,
    /// The arrays that nothing needs once the block's results are taken.
    pub dead: Vec<Value>,
}

pub(super) enum Step<'a> {
    Const(Value, u64),
    /// An operation that cannot fail, with the type of its first operand.
    Prim(Value, Prim, ScalarType, [Value; 3]),
    Other(Box<Task<'a>>),
}

pub(super) struct Task<'a> {
    pub stmt: &'a Stmt,
    /// What a parallel operation makes, for the message if memory runs out.
    pub purpose: Purpose,
    pub blocks: Vec<Code<'a>>,
    /// The arrays that nothing needs once the operands are taken.
    pub spent: Vec<Value>,
    /// The arrays that nothing needs once the blocks have run.
    pub dead: Vec<Value>,
}

pub(super) fn prepare(function: &Function) -> Code<'_> {
    Liveness { function, purposes: Purposes::new(function), live: FxHashSet::default() }.block(&function.body).0
}

/// Walks backward, knowing which arrays are used later.
struct Liveness<'a> {
    function: &'a Function,
    purposes: Purposes<'a>,
    live: FxHashSet<Value>,
}

impl<'a> Liveness<'a> {
    fn read(&mut self, value: Value, last_uses: &mut Vec<Value>) {
        if self.function.type_of(value).is_array() && self.live.insert(value) {
            last_uses.push(value);
        }
    }

    /// Also gives the arrays whose last use is in the block, and leaves them out of `live`.
    fn block(&mut self, block: &'a Block) -> (Code<'a>, Vec<Value>) {
        let mut dead = Vec::new();
        block.results.iter().for_each(|&value| self.read(value, &mut dead));
        let mut all = dead.clone();
        let mut steps: Vec<_> = block.stmts.iter().rev().map(|stmt| self.step(stmt, &mut all)).collect();
        steps.reverse();
        all.iter().for_each(|value| _ = self.live.remove(value));
        (Code { block, steps, dead }, all)
    }

    fn step(&mut self, stmt: &'a Stmt, last_uses: &mut Vec<Value>) -> Step<'a> {
        match &stmt.op {
            Op::Const(value) => return Step::Const(stmt.results[0], value.bits()),
            Op::Prim(prim, args) => {
                let of = self.function.type_of(args[0]).scalar;
                if of.is_float() || !matches!(prim, Prim::Div | Prim::Rem) {
                    return Step::Prim(stmt.results[0], *prim, of, [0, 1, 2].map(|k| args[k.min(args.len() - 1)]));
                }
            }
            _ => {}
        }
        let (mut spent, mut dead) = (Vec::new(), Vec::new());
        if !matches!(stmt.op, Op::If { .. }) {
            // A block that repeats needs what it reads from outside until its last turn.
            stmt.op.blocks().flat_map(Block::free_values).for_each(|value| self.read(value, &mut dead));
        }
        let (blocks, inside): (Vec<_>, Vec<_>) = stmt.op.blocks().map(|block| self.block(block)).unzip();
        if matches!(stmt.op, Op::If { .. }) {
            inside.into_iter().flatten().for_each(|value| self.read(value, &mut dead));
        }
        stmt.op.for_each_operand(|value| self.read(value, &mut spent));
        last_uses.extend(spent.iter().chain(&dead));
        let purpose = match (&stmt.op, stmt.results.first()) {
            (Op::Parallel(_), Some(&result)) => self.purposes.of(result, &stmt.origin),
            _ => Purpose::default(),
        };
        Step::Other(Box::new(Task { stmt, purpose, blocks, spent, dead }))
    }
}
