//! Reads through an `if` that chooses between views, so that neither is stored.
//!
//! ```text
//! let r = if c { a[i] } else { reverse(b) }; r[j]    becomes    if c { a[i][j] } else { reverse(b)[j] }
//! ```
//!
//! Each load repeats the `if`, which must therefore be short and do nothing but scalar work. The original stays for
//! its checks, and its arrays die.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::edit::{edit_body, refresh};
use crate::ir::{Access, Block, Function, Op, Renaming, Stmt, Value, ViewUses};

const MAX_REPEATED_STATEMENTS: usize = 512;

pub(super) fn read_through_choices(function: &mut Function) {
    let uses = ViewUses::of(function, true);
    edit_body(function, |function, body| {
        Reader { function, uses, views: FxHashSet::default(), choices: FxHashMap::default() }.block(body, false);
    });
}

struct Choice {
    /// The `if`, without its checks.
    stmt: Stmt,
    /// Whether it is in a parallel body.
    is_nested: bool,
}

struct Reader<'a> {
    function: &'a mut Function,
    uses: ViewUses,
    /// The views so far, and the arrays that are chosen among them.
    views: FxHashSet<Value>,
    /// The `if` that gives each of the latter.
    choices: FxHashMap<Value, Rc<Choice>>,
}

impl Reader<'_> {
    fn block(&mut self, block: &mut Block, is_nested: bool) {
        for stmt in &mut block.stmts {
            if let Some(repeated) = self.repeat_for(stmt) {
                stmt.op = repeated;
            }
            let inside_is_nested = is_nested || stmt.op.as_parallel().is_some();
            stmt.op.blocks_mut().for_each(|inner| self.block(inner, inside_is_nested));
            if stmt.op.is_view() {
                self.views.insert(stmt.results[0]);
            }
            self.note_choice(stmt, is_nested);
        }
    }

    fn note_choice(&mut self, stmt: &Stmt, is_nested: bool) {
        let Op::If { then, otherwise, .. } = &stmt.op else { return };
        let gives_a_view = |&position: &usize| {
            !self.uses.stored.contains(&stmt.results[position])
                && [then, otherwise].iter().any(|side| self.views.contains(&side.results[position]))
        };
        let chosen: Vec<Value> = (0..stmt.results.len()).filter(gives_a_view).map(|k| stmt.results[k]).collect();
        if chosen.is_empty() || !self.can_repeat(stmt) {
            return;
        }
        let mut choice = stmt.clone();
        choice.op.blocks_mut().for_each(remove_checks);
        let choice = Rc::new(Choice { stmt: choice, is_nested });
        self.choices.extend(chosen.iter().map(|&array| (array, Rc::clone(&choice))));
        self.views.extend(chosen);
    }

    fn can_repeat(&self, choice: &Stmt) -> bool {
        let (mut statements, mut is_plain) = (0, true);
        choice.walk(&mut |stmt| {
            statements += 1;
            is_plain &= stmt.op.is_view()
                || matches!(
                    stmt.op,
                    Op::Const(_) | Op::Prim(..) | Op::Dim { .. } | Op::Load(_) | Op::Check { .. } | Op::If { .. }
                );
        });
        // A later read of an array would keep it from being changed in place.
        is_plain
            && statements <= MAX_REPEATED_STATEMENTS
            && !choice.inputs().iter().any(|input| self.uses.changed.contains(input))
    }

    /// The copy of an `if` that does a load, or takes a size, in each side.
    fn repeat_for(&mut self, reader: &Stmt) -> Option<Op> {
        let (Op::Load(Access { array, .. }) | Op::Dim { array, .. }) = reader.op else { return None };
        let choice = self.choices.get(&array)?;
        // In a body both sides have one size, and the simplifier must see that it does not depend on the condition.
        if choice.is_nested && matches!(reader.op, Op::Dim { .. }) {
            return None;
        }
        let position = choice.stmt.results.iter().position(|&result| result == array)?;
        let mut op = refresh(choice.stmt.clone(), self.function, &mut Renaming::default()).op;
        for side in op.blocks_mut() {
            let mut copy = refresh(reader.clone(), self.function, &mut Renaming::default());
            copy.op
                .for_each_operand_mut(|value| *value = if *value == array { side.results[position] } else { *value });
            // After a failure the sides may differ in size, so what was known of the index no longer holds.
            if let Op::Load(access) = &mut copy.op {
                access.checked = u32::MAX >> (u32::BITS as usize - access.indices.len());
            }
            side.results.clone_from(&copy.results);
            side.stmts.push(copy);
        }
        Some(op)
    }
}

fn remove_checks(block: &mut Block) {
    block.stmts.retain(|stmt| !matches!(stmt.op, Op::Check { .. }));
    block.stmts.iter_mut().flat_map(|stmt| stmt.op.blocks_mut()).for_each(remove_checks);
}
