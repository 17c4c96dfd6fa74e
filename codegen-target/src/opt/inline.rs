//! Replaces calls by the helpers' bodies, except where that would multiply the code.
//!
//! A chain of calls may be as long as the program, so bodies wait on a list of their own instead of on the stack.

use std::sync::Arc;
use std::vec;

use rustc_hash::FxHashSet;

use super::{Refusal, TooLarge};
use crate::ir::{Block, Entry, Function, Label, Module, Op, Origin, Sink, Stmt, Value, for_each_value_in};

/// A helper with more statements than this, once its own calls are inlined, stays a function if it has several callers.
const MAX_REPEATED_STATEMENTS: usize = 200;
/// The most statements of an entry and the helpers that it keeps, with all other calls inlined.
pub(super) const MAX_STATEMENTS: usize = 1_000_000;
/// The most levels of blocks in one function.
pub(super) const MAX_DEPTH: usize = 2048;

/// What decides whether a helper stays a function.
#[derive(Clone, Copy, Default)]
struct Traits {
    calls: usize,
    statements: usize,
    has_parallel: bool,
    /// Whether it makes an array whose size its caller may have to know.
    makes_arrays: bool,
    /// Whether it updates an element of an array.
    updates: bool,
    stays: bool,
}

/// The entry's function with its calls inlined, and the helpers that stay, if any `may_stay`.
pub(super) fn inline(module: &Module, entry: &Entry, may_stay: bool) -> Result<(Function, Vec<Function>), TooLarge> {
    let mut inliner = Inliner {
        module,
        traits: if may_stay {
            find_traits(module, &entry.function)
        } else {
            vec![Traits::default(); module.helpers.len()]
        },
        positions: vec![None; module.helpers.len()],
        kept: Vec::new(),
        statements: 0,
    };
    match inliner.function(&entry.function, false) {
        Ok(function) => Ok((function, inliner.kept)),
        Err(Excess { origin, refusal }) => Err(TooLarge { entry: entry.signature.name.clone(), origin, refusal }),
    }
}

fn find_traits(module: &Module, entry: &Function) -> Vec<Traits> {
    let mut all = vec![Traits::default(); module.helpers.len()];
    count_calls(&mut all, entry);
    // A helper calls only those before it, so its own callers are counted first, and its callees measured first.
    for (position, helper) in module.helpers.iter().enumerate().rev() {
        if all[position].calls > 0 {
            count_calls(&mut all, helper);
        }
    }
    for (position, helper) in module.helpers.iter().enumerate() {
        if all[position].calls > 0 {
            all[position] = traits_of(helper, all[position].calls, &all);
        }
    }
    all
}

fn count_calls(all: &mut [Traits], caller: &Function) {
    caller.body.walk(&mut |stmt| {
        if let Op::Call { helper, .. } = stmt.op {
            all[helper].calls += 1;
        }
    });
}

fn traits_of(helper: &Function, calls: usize, callees: &[Traits]) -> Traits {
    let mut own = Traits { calls, ..Traits::default() };
    let mut chooses_arrays = false;
    let has_array = |values: &[Value]| values.iter().any(|&value| helper.type_of(value).is_array());
    helper.body.walk(&mut |stmt| {
        own.statements = own.statements.saturating_add(usize::from(!matches!(stmt.op, Op::Const(_))));
        match &stmt.op {
            Op::Call { helper, .. } => {
                let callee = callees[*helper];
                own.statements = own.statements.saturating_add(if callee.stays { 0 } else { callee.statements });
                own.has_parallel |= callee.has_parallel;
                own.makes_arrays |= callee.makes_arrays;
                own.updates |= callee.updates;
            }
            Op::Parallel(parallel) => {
                own.has_parallel = true;
                own.makes_arrays |= !matches!(parallel.sink, Sink::Reduce(_));
            }
            Op::If { .. } | Op::Loop { .. } => chooses_arrays |= has_array(&stmt.results),
            op => own.updates |= matches!(op, Op::Update(..)),
        }
    });
    // Only a body updates in place, and only there must the arrays of a branch or loop keep their sizes.
    own.makes_arrays |= chooses_arrays && !own.updates;
    let must_inline =
        own.makes_arrays || has_array(&helper.body.results) || (own.updates && has_array(&helper.body.params));
    own.stays = !must_inline && own.calls > 1 && own.statements > MAX_REPEATED_STATEMENTS;
    own
}

struct Inliner<'a> {
    module: &'a Module,
    traits: Vec<Traits>,
    /// Where each helper is among those kept.
    positions: Vec<Option<usize>>,
    kept: Vec<Function>,
    statements: usize,
}

/// A function that calls are being inlined into.
struct Caller {
    function: Function,
    /// What each value stands for: parameters for arguments, and a call's results for the helper's.
    aliases: Vec<Value>,
    /// A helper that stays takes arrays in memory, so a call with one of these is inlined.
    views: FxHashSet<Value>,
}

/// A body whose statements are being moved into a block, with its results and the values that stand for them.
struct Pending {
    stmts: vec::IntoIter<Stmt>,
    results: Vec<(Value, Value)>,
}

/// The statement at which a limit was passed.
struct Excess {
    origin: Origin,
    refusal: Refusal,
}

type Outcome<T> = Result<T, Excess>;

impl Inliner<'_> {
    fn function(&mut self, original: &Function, on_device: bool) -> Outcome<Function> {
        let aliases = (0..original.types.len() as u32).map(Value).collect();
        let mut caller = Caller { function: original.clone(), aliases, views: FxHashSet::default() };
        let mut body = std::mem::take(&mut caller.function.body);
        self.block(&mut caller, &mut body, on_device, 0)?;
        Ok(Function { body, ..caller.function })
    }

    fn block(&mut self, caller: &mut Caller, block: &mut Block, on_device: bool, depth: usize) -> Outcome<()> {
        let mut pending = vec![Pending { stmts: std::mem::take(&mut block.stmts).into_iter(), results: Vec::new() }];
        while let Some(body) = pending.last_mut() {
            let Some(mut stmt) = body.stmts.next() else {
                for &(call, given) in &body.results {
                    caller.replace_result(call, given);
                }
                pending.pop();
                continue;
            };
            self.statements += 1;
            if self.statements > MAX_STATEMENTS || depth > MAX_DEPTH {
                let refusal = if depth > MAX_DEPTH { Refusal::Depth } else { Refusal::Statements };
                return Err(Excess { origin: stmt.origin, refusal });
            }
            stmt.op.for_each_operand_mut(|value| *value = caller.aliases[value.index()]);
            if let Op::Call { helper, args } = &mut stmt.op {
                let traits = self.traits[*helper];
                let takes_a_view = args.iter().any(|arg| caller.views.contains(arg));
                // The host must see a parallel operation to launch it.
                if !traits.stays || takes_a_view || (traits.has_parallel && !on_device) {
                    pending.push(caller.enter(&self.module.helpers[*helper], args, &stmt.results, stmt.label));
                    continue;
                }
                *helper = self.keep(*helper)?;
            }
            let on_device = on_device || matches!(stmt.op, Op::Parallel(_));
            for inner in stmt.op.blocks_mut() {
                self.block(caller, inner, on_device, depth + 1)?;
            }
            let gives_a_view = |side: &Block| side.results.iter().any(|given| caller.views.contains(given));
            if stmt.op.is_view() || (matches!(stmt.op, Op::If { .. }) && stmt.op.blocks().any(gives_a_view)) {
                caller.views.extend(stmt.results.iter().filter(|&&result| caller.function.type_of(result).is_array()));
            }
            block.stmts.push(stmt);
        }
        for value in &mut block.results {
            *value = caller.aliases[value.index()];
        }
        Ok(())
    }

    /// The position of a helper among those kept.
    fn keep(&mut self, helper: usize) -> Outcome<usize> {
        if let Some(position) = self.positions[helper] {
            return Ok(position);
        }
        let function = self.function(&self.module.helpers[helper], true)?;
        self.kept.push(function);
        Ok(*self.positions[helper].insert(self.kept.len() - 1))
    }
}

impl Caller {
    /// Lets what an inlined helper gives stand for a result of its call. An array keeps its name, for messages.
    fn replace_result(&mut self, result: Value, given: Value) {
        let value = self.aliases[given.index()];
        self.aliases[result.index()] = value;
        if self.function.type_of(value).is_array() {
            self.function.name_after(value, result);
        }
    }

    /// Copies a helper's body, with values of its own.
    fn enter(&mut self, helper: &Function, args: &[Value], results: &[Value], call: Label) -> Pending {
        let first = self.function.types.len() as u32;
        self.function.types.extend(&helper.types);
        self.function.names.extend(helper.names.iter().map(|(value, name)| (Value(first + value.0), name.clone())));
        self.aliases.extend((first..self.function.types.len() as u32).map(Value));
        let mut body = helper.body.clone();
        for_each_value_in(&mut body, &mut |value, _| value.0 += first);
        label_call_site(&mut body, &Arc::new(call));
        for (param, &arg) in body.params.iter().zip(args) {
            self.aliases[param.index()] = arg;
        }
        Pending { stmts: body.stmts.into_iter(), results: results.iter().copied().zip(body.results).collect() }
    }
}

/// Puts the label of a call before those of the helper's statements.
fn label_call_site(block: &mut Block, call: &Arc<Label>) {
    for stmt in &mut block.stmts {
        stmt.label = stmt.label.inlined_at(call);
        for inner in stmt.op.blocks_mut() {
            label_call_site(inner, call);
        }
    }
}
