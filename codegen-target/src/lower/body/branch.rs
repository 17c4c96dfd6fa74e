//! Branches: real control flow where all lanes agree, and if-conversion where they may not.
//!
//! Where lanes may disagree, both sides run, each under its own mask, and a select merges their results. A side is
//! skipped when none of its lanes is set (a branch on superword condition code, in Shin's term), unless it is cheap:
//!
//! ```c
//! float8 taken = 0;
//! if (any(condition & mask)) { …; taken = …; }
//! float8 result = condition ? taken : other;
//! ```

use super::arrays::{Array, Dying};
use super::{Context, Emitter};
use crate::Prim;
use crate::ir::{Block, Op, Stmt, Value};
use crate::kernel::Reg;
use crate::lower::values::{Members, MembersVar, Unrolled, UnrolledVar, select_members};

/// Up to this many plain operations cost less than a branch around them that is sometimes mispredicted.
const MOST_SPECULATED_STATEMENTS: usize = 16;

/// A branch that is being emitted.
struct Branch<'a, 'k> {
    sides: [&'k Block; 2],
    results: &'a [Value],
    /// The memory that both sides leave each array in, by its position among the results.
    arrays: Vec<(usize, Array<'k>)>,
    /// The private arrays that either side may overwrite.
    owned: Vec<Value>,
}

impl<'k> Emitter<'k> {
    pub(super) fn branch(
        &mut self,
        context: &Context<'k>,
        condition: Value,
        sides: [&'k Block; 2],
        results: &[Value],
        mut dying: Dying,
    ) {
        let owned = dying.0.clone();
        let mut arrays = Vec::new();
        for (at, &result) in results.iter().enumerate() {
            if self.is_array(result) {
                let updated = sides.iter().find_map(|side| updated_array(side.results[at], side));
                arrays.push((at, self.memory_for_result(context, result, updated, &mut dying)));
            }
        }
        let branch = Branch { sides, results, arrays, owned };

        let condition = self.get(condition);
        let values = match condition.uniform().map(|uniform| (uniform, uniform.as_bool())) {
            Some((_, Some(holds))) => self.side(context, &branch, usize::from(!holds)),
            Some((uniform, None)) => self.uniform_branch(context, &branch, uniform),
            None => self.if_converted(context, &branch, &condition),
        };
        let scalars: Vec<Value> = results.iter().copied().filter(|&result| !self.is_array(result)).collect();
        self.bind_all(&scalars, values);
        for (at, array) in branch.arrays {
            self.arrays.insert(results[at], array.without_literal());
        }
    }

    /// An array that a side only updates stays where it is, if it is dying.
    fn memory_for_result(
        &self,
        context: &Context<'k>,
        result: Value,
        updated: Option<Value>,
        dying: &mut Dying,
    ) -> Array<'k> {
        // Sizes that differ have failed a check, but the work-item goes on.
        if let Some(updated) = updated
            && self.arrays.get(&updated).is_some_and(|array| array.dims == self.dims(result))
            && let Some(array) = self.take_over(context, updated, dying)
        {
            return array;
        }
        self.allocate(context, result)
    }

    /// Emits one side, and gives its scalar results.
    fn side(&mut self, context: &Context<'k>, branch: &Branch<'_, 'k>, which: usize) -> Members<'k> {
        let block = branch.sides[which];
        self.statements_owning(context, &block.stmts, &block.results, &branch.owned);
        let moves = Vec::from_iter(branch.arrays.iter().map(|(at, array)| (block.results[*at], array.clone())));
        self.assign_arrays(context, &moves);
        let scalars = block.results.iter().zip(branch.results).filter(|(value, _)| !self.is_array(**value));
        scalars.map(|(&value, &result)| self.get(value).to(self.type_in_kernel(result))).collect()
    }

    fn uniform_branch(&mut self, context: &Context<'k>, branch: &Branch<'_, 'k>, condition: Reg<'k>) -> Members<'k> {
        let builder = self.builder;
        let inside = context.conditional();
        let (mut then, then_values) = builder.fragment(|| self.side(&inside, branch, 0));
        let (mut otherwise, other_values) = builder.fragment(|| self.side(&inside, branch, 1));

        // A result stays uniform if it is so on both sides, which is known only now.
        let phi = |(a, b): (&Unrolled<'k>, &Unrolled<'k>)| {
            UnrolledVar::unset(builder, "either", a.ty().with_width(a.width().max(b.width())), a.len().max(b.len()))
        };
        let results: MembersVar<'k> = then_values.iter().zip(&other_values).map(phi).collect();
        builder.extend(&mut then, || results.set(&then_values));
        builder.extend(&mut otherwise, || results.set(&other_values));
        builder.branch(condition, then, Some(otherwise));
        results.get()
    }

    fn if_converted(
        &mut self,
        context: &Context<'k>,
        branch: &Branch<'_, 'k>,
        condition: &Unrolled<'k>,
    ) -> Members<'k> {
        let masks = [condition.clone(), condition.map(|holds| !holds)].map(|mask| mask.and(context.mask.as_ref()));
        let [then, otherwise] = [0, 1].map(|which| {
            if branch.arrays.is_empty() && self.is_safe_and_cheap(context, branch.sides[which]) {
                self.side(context, branch, which)
            } else {
                self.side_unless_idle(context, branch, which, masks[which].map(|mask| mask.splat(context.width)))
            }
        });
        select_members(condition, &then, &otherwise)
    }

    /// Whether a block can run in every lane, and is better run so than branched around.
    fn is_safe_and_cheap(&self, context: &Context<'k>, block: &Block) -> bool {
        let is_plain = |stmt: &Stmt| match &stmt.op {
            // A division of floats cannot fail, and a vector is seldom without a lane that needs it.
            Op::Prim(Prim::Div, args) => context.width > 1 && self.type_in_kernel(args[0]).scalar.is_float(),
            Op::Prim(prim, _) => !prim.is_approximate() && *prim != Prim::Rem,
            op => matches!(op, Op::Const(_)),
        };
        block.stmts.len() <= MOST_SPECULATED_STATEMENTS && block.stmts.iter().all(is_plain)
    }

    fn side_unless_idle(
        &mut self,
        context: &Context<'k>,
        branch: &Branch<'_, 'k>,
        which: usize,
        mask: Unrolled<'k>,
    ) -> Members<'k> {
        let builder = self.builder;
        let inside = context.masked(mask.clone()).conditional();
        let (mut code, values) = builder.fragment(|| self.side(&inside, branch, which));
        let zeroed = |value: &Unrolled<'k>| {
            UnrolledVar::new("taken", &builder.number(value.ty().with_width(1), 0).into(), value.len(), value.width())
        };
        let results: MembersVar<'k> = values.iter().map(zeroed).collect();
        builder.extend(&mut code, || results.set(&values));
        builder.branch(mask.any(), code, None);
        results.get()
    }
}

/// The array from outside `block` that its result `value` is an update of.
fn updated_array(mut value: Value, block: &Block) -> Option<Value> {
    while let Some(stmt) = block.stmts.iter().find(|stmt| stmt.results.contains(&value)) {
        let at = stmt.results.iter().position(|&result| result == value)?;
        value = match &stmt.op {
            Op::Update(access, _) => access.array,
            Op::Loop { init, .. } => init[at],
            Op::If { then, .. } => updated_array(then.results[at], then)?,
            _ => return None,
        };
    }
    Some(value)
}
