//! The one checker: from syntax to the checked IR, in a single pass over each function.

mod advice;
mod arrays;
mod by_name;
mod call;
mod combine;
mod constants;
mod control;
mod draft;
mod elements;
mod emit;
mod entry;
mod expr;
mod flatten;
mod formulas;
mod infer;
mod jumps;
mod keys;
mod labels;
mod names;
mod numbers;
mod pack;
mod parallel;
mod place;
mod ranges;
mod rearrange;
mod regions;
mod room;
mod scalars;
mod scope;
mod sizes;
mod sort;
mod subscripts;
mod types;
mod unpacking;
mod views;
mod wide;

use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use self::by_name::ByName;
pub use self::by_name::Directory;
pub use self::draft::{BlockKind, Draft, with_draft};
pub use self::names::{dependences, operations_in};
use super::diagnostic::{Problem, Result, fail};
use super::syntax::{Constant, File, Item, ItemKind, Name, Span};
use crate::ir::{self, Origin, Value};

pub fn check(file_name: &str, file: &File) -> Result<ir::Module> {
    check_unrolling(file_name, file, 0)
}

/// The same, but no array of up to `always_unrolled` scalars counts as long.
pub fn check_unrolling(file_name: &str, file: &File, always_unrolled: usize) -> Result<ir::Module> {
    let mut items = Items { file_name, always_unrolled, ..Items::of(file, &Directory::of(file)) };
    let (entries, others): (Vec<_>, Vec<_>) =
        file.items.iter().partition(|item| matches!(item.kind, ItemKind::Entry { .. }));
    distinct(entries.iter().map(|item| &item.name))?;
    distinct(others.iter().map(|item| &item.name))?;
    distinct(file.constants.iter().map(|constant| &constant.name))?;
    for constant in &file.constants {
        items.constant(constant, constant.name.span)?;
    }
    for item in &file.items {
        if let ItemKind::Entry { results, body } = &item.kind {
            let entry = Checker::new(&mut items, item, false).entry(item, results, body);
            items.module.entries.push(entry.map_err(|problem| problem.within(item.annotation.as_ref()))?);
        }
    }
    for item in others {
        match item.kind {
            ItemKind::Struct => _ = items.struct_named(&item.name)?,
            // An unused helper is held to the host's rules, which allow the most.
            _ if !items.helpers.contains_key(&(&*item.name.text, true)) => {
                _ = items.helper(item, false, item.name.span)?
            }
            _ => {}
        }
    }
    Ok(items.module)
}

fn distinct<'a>(names: impl Iterator<Item = &'a Name>) -> Result<()> {
    let mut seen = FxHashMap::default();
    for name in names {
        if let Some(first) = seen.insert(&name.text, name.span) {
            return Err(Problem::new(name.span, format!("`{name}` is declared twice")).related(first, "first here"));
        }
    }
    Ok(())
}

/// What is known of the whole file. Structs and helpers are checked when first used.
#[derive(Default)]
struct Items<'p> {
    file_name: &'p str,
    /// Arrays of up to this many scalars get code for each, even where that takes long to build.
    always_unrolled: usize,
    /// Whether only types are wanted, for which the signatures of helpers are enough.
    skips_helper_bodies: bool,
    /// Helpers and structs, which are both called by name.
    by_name: ByName<'p, Item>,
    constants: ByName<'p, Constant>,
    known: FxHashMap<&'p str, constants::Known>,
    structs: FxHashMap<&'p str, Rc<types::Struct>>,
    /// By name and by whether the call is in a parallel body, where the rules and the code differ.
    helpers: FxHashMap<(&'p str, bool), Rc<call::Helper>>,
    /// Those being checked, to find cycles.
    active: FxHashSet<&'p str>,
    active_constants: FxHashSet<&'p str>,
    /// How many values the finished functions have.
    values: usize,
    module: ir::Module,
}

impl<'p> Items<'p> {
    /// Checks an item on behalf of its use at `span`.
    fn enter<T>(&mut self, item: &'p Item, span: Span, check: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if !self.active.insert(&item.name.text) {
            match item.kind {
                ItemKind::Struct => fail!(span, "the struct `{}` contains itself", item.name),
                _ => fail!(span, "`{}` calls itself, and recursion is not allowed", item.name),
            }
        }
        emit::limit_depth(self.active.len(), span)?;
        let checked = super::limits::with_stack(|| check(self));
        self.active.remove(&*item.name.text);
        checked.map_err(|problem| problem.within(item.annotation.as_ref()))
    }
}

/// The state of checking one function. An error abandons it, so nothing is restored on the way out.
struct Checker<'a, 'p> {
    items: &'a mut Items<'p>,
    function: ir::Function,
    /// By value.
    facts: Vec<emit::Facts>,
    inference: infer::Inference,
    scope: scope::Scope,
    /// The statements so far of the innermost block.
    stmts: Vec<ir::Stmt>,
    depth: usize,
    /// The greatest depth reached, within called helpers too.
    deepest: usize,
    /// How many parallel bodies are around this point.
    bodies: usize,
    targets: jumps::Targets,
    /// The parameters that must be the same for every element, since sizes come from them.
    uniform_params: sizes::Variation,
    /// The scalars of each array literal.
    literals: FxHashMap<Value, Vec<Value>>,
    ragged: views::RaggedArrays,
    definitions: room::Definitions,
    annotation: Option<Origin>,
    origin: Origin,
    labels: labels::Labels,
}

impl<'a, 'p> Checker<'a, 'p> {
    fn new(items: &'a mut Items<'p>, item: &Item, in_body: bool) -> Self {
        Self::named(items, &item.name, item.annotation.as_ref(), in_body)
    }

    fn named(items: &'a mut Items<'p>, name: &Name, annotation: Option<&Origin>, in_body: bool) -> Self {
        Self {
            function: ir::Function { name: Arc::clone(&name.text), ..ir::Function::default() },
            facts: Vec::new(),
            inference: infer::Inference::default(),
            scope: scope::Scope::default(),
            stmts: Vec::new(),
            depth: 0,
            deepest: 0,
            bodies: in_body.into(),
            targets: jumps::Targets::default(),
            uniform_params: sizes::Variation::NONE,
            literals: FxHashMap::default(),
            ragged: views::RaggedArrays::default(),
            definitions: room::Definitions::default(),
            annotation: annotation.cloned(),
            origin: annotation.cloned().unwrap_or_else(|| name.span.origin(items.file_name)),
            labels: labels::Labels::default(),
            items,
        }
    }

    /// Whether so many scalars are handled as an array, where up to `most` are best handled one by one.
    fn is_long(&self, scalars: usize, most: usize) -> bool {
        scalars > most.max(self.items.always_unrolled)
    }

    /// Whether the program is spelt as release 0.1.0 did, to find the names that its launches had then.
    fn spells_as_released(&self) -> bool {
        self.items.always_unrolled > 0
    }

    fn finish(mut self, params: Vec<Value>, results: Vec<Value>) -> Result<(ir::Function, &'a mut Items<'p>)> {
        self.function.body = ir::Block { params, stmts: std::mem::take(&mut self.stmts), results };
        self.items.values += self.facts.len();
        self.settle_function()?;
        Ok((self.function, self.items))
    }
}
