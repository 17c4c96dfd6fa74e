//! Makes long sequential loops resumable, for a device whose watchdog would end them.
//!
//! A loop outside any body that has no parallel operation is the work of one work-item. Its resumable form runs any
//! stretch of the iterations, and takes up the state where the last stretch left it:
//!
//! ```text
//! state = is_first ? init : carried
//! for i in from..to { body }          // and whether it broke
//! ```

use rustc_hash::FxHashMap;

use super::push;
use crate::ScalarType::{Bool, I64};
use crate::ir::{Block, Function, Label, Op, Range, Stmt, Value};
use crate::{Prim, Scalar};

/// A loop of up to this constant length, with no loop inside it, is left whole.
const MAX_SHORT_ITERATIONS: i128 = 64;

/// The kernel that runs one stretch of a loop, and the values that the host gives it.
pub(in crate::host) struct Resumable {
    /// They end with the loop, whose results are the original's and then `broke`.
    pub stmts: Vec<Stmt>,
    pub is_first: Value,
    /// The iterations of the stretch.
    pub range: Range,
    /// The state that the last stretch left.
    pub carried: Vec<Value>,
    /// Whether the loop broke, if it can.
    pub broke: Option<Value>,
}

/// The resumable form of each sequential loop outside any body that may be long.
pub(super) fn find(body: &Block, function: &mut Function, has_int64: bool) -> FxHashMap<Label, Resumable> {
    let mut finder = Finder { function, has_int64, constants: FxHashMap::default(), found: FxHashMap::default() };
    finder.visit(body);
    finder.found
}

struct Finder<'a> {
    function: &'a mut Function,
    has_int64: bool,
    constants: FxHashMap<Value, Scalar>,
    found: FxHashMap<Label, Resumable>,
}

impl Finder<'_> {
    fn visit(&mut self, block: &Block) {
        for stmt in &block.stmts {
            match &stmt.op {
                Op::Const(value) => _ = self.constants.insert(stmt.results[0], *value),
                Op::Parallel(_) => {}
                Op::Loop { range, init, body } if !body.any(&|op| matches!(op, Op::Parallel(_))) => {
                    if !self.is_short(*range, body) && self.can_carry(init) {
                        self.found.insert(stmt.label.clone(), make_resumable(stmt, self.function));
                    }
                }
                op => {
                    for inner in op.blocks() {
                        self.visit(inner);
                    }
                }
            }
        }
    }

    fn is_short(&self, range: Option<Range>, body: &Block) -> bool {
        let Some(range) = range else { return false };
        let (Some(start), Some(end)) = (self.constants.get(&range.start), self.constants.get(&range.end)) else {
            return false;
        };
        let may_hold_loop = body.any(&|op| matches!(op, Op::Loop { .. } | Op::Call { .. }));
        !may_hold_loop && end.to_integer() - start.to_integer() <= MAX_SHORT_ITERATIONS
    }

    /// A target with no 64-bit integers holds an `i64` only while it provably fits 32 bits, which a carried one does
    /// not.
    fn can_carry(&self, state: &[Value]) -> bool {
        self.has_int64 || state.iter().all(|&value| self.function.type_of(value).scalar != I64)
    }
}

fn make_resumable(stmt: &Stmt, function: &mut Function) -> Resumable {
    let Op::Loop { range: original_range, init, body } = &stmt.op else { unreachable!("it is a loop") };
    let origin = &stmt.origin;
    let is_first = function.new_value(Bool);
    let range = Range { start: function.new_value(I64), end: function.new_value(I64) };

    let mut stmts = Vec::new();
    let mut carried = Vec::new();
    let mut state = Vec::new();
    for &first in init {
        let of = function.type_of(first);
        let from_last_stretch = function.new_value(of);
        carried.push(from_last_stretch);
        // An array is handed to the first stretch by the host, which a scalar may not have reached.
        state.push(if of.is_array() {
            from_last_stretch
        } else {
            push(&mut stmts, function, of, Op::Prim(Prim::Select, vec![is_first, first, from_last_stretch]), origin)
        });
    }

    let mut body = body.clone();
    if original_range.is_none() {
        body.params.insert(0, function.new_value(I64));
    }
    let mut results = stmt.results.clone();
    let mut broke = None;
    if body.has_exit() {
        // One more member of the state is true only at the exits.
        let no = push(&mut stmts, function, Bool, Op::Const(false.into()), origin);
        let yes = push(&mut stmts, function, Bool, Op::Const(true.into()), origin);
        for inner in &mut body.stmts {
            if let Op::Exit { state, .. } = &mut inner.op {
                state.push(yes);
            }
        }
        state.push(no);
        body.params.push(function.new_value(Bool));
        body.results.push(no);
        broke = Some(function.new_value(Bool));
        results.extend(broke);
    }
    stmts.push(Stmt::new(results, Op::Loop { range: Some(range), init: state, body }, origin));
    Resumable { stmts, is_first, range, carried, broke }
}
