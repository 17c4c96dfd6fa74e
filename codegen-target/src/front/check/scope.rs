//! Names in scope, and the current value of each variable.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Checker;
use super::advice::Defaulted;
use super::constants::Known;
use super::types::{Shape, Val};
use crate::front::diagnostic::{Result, fail};
use crate::front::syntax::{Name, Pattern, Span};

pub struct Variable {
    pub name: Name,
    pub value: Val,
    pub mutable: bool,
    pub constant: Option<Known>,
    /// How many parallel bodies are around its declaration.
    pub bodies: usize,
    hidden: Option<usize>,
}

#[derive(Default)]
pub struct Scope {
    pub variables: Vec<Variable>,
    visible: FxHashMap<Arc<str>, usize>,
    /// Each assignment's variable and the value that it replaced.
    trail: Vec<(usize, Val)>,
}

/// A point to come back to.
#[derive(Clone, Copy)]
pub struct Checkpoint {
    variables: usize,
    trail: usize,
}

impl Scope {
    pub fn find(&self, name: &str) -> Option<usize> {
        self.visible.get(name).copied()
    }

    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint { variables: self.variables.len(), trail: self.trail.len() }
    }

    pub fn assign(&mut self, variable: usize, value: Val) {
        self.trail.push((variable, std::mem::replace(&mut self.variables[variable].value, value)));
    }

    /// Forgets what was declared since the checkpoint.
    pub fn leave(&mut self, checkpoint: Checkpoint) {
        for Variable { name, hidden, .. } in self.variables.drain(checkpoint.variables..).rev() {
            match hidden {
                Some(outer) => self.visible.insert(name.text, outer),
                None => self.visible.remove(&name.text),
            };
        }
    }

    /// Also undoes the assignments since the checkpoint, and gives the last value of each variable assigned.
    pub fn rewind(&mut self, checkpoint: Checkpoint) -> FxHashMap<usize, Val> {
        self.leave(checkpoint);
        let mut assigned = FxHashMap::default();
        for (variable, before) in self.trail.drain(checkpoint.trail..).rev() {
            if let Some(Variable { value, .. }) = self.variables.get_mut(variable) {
                assigned.entry(variable).or_insert(std::mem::replace(value, before));
            }
        }
        assigned
    }
}

impl Checker<'_, '_> {
    /// Declares a variable, which settles its type.
    pub fn declare(&mut self, name: &Name, value: Val, mutable: bool) -> usize {
        let is_scalar = self.as_scalar(&value).is_some();
        for &leaf in &value.leaves {
            self.settle_variable(leaf, || Defaulted { name: name.clone(), mutable, is_scalar });
            if &*name.text != "_" {
                self.function.names.entry(leaf).or_insert_with(|| Arc::clone(&name.text));
            }
        }
        let variable = self.scope.variables.len();
        let hidden = self.scope.visible.insert(Arc::clone(&name.text), variable);
        self.scope.variables.push(Variable {
            name: name.clone(),
            value,
            mutable,
            constant: None,
            bodies: self.bodies,
            hidden,
        });
        variable
    }

    pub fn declare_pattern(&mut self, pattern: &Pattern, value: Val, mutable: bool) -> Result<()> {
        match pattern {
            Pattern::Name(name) => _ = self.declare(name, value, mutable),
            Pattern::Tuple(patterns, span) => {
                let Some(members) = value.members(patterns.len()) else {
                    fail!(
                        *span,
                        "this unpacks a tuple of {}, but the value has type `{}`",
                        patterns.len(),
                        self.describe(&value)
                    );
                };
                super::distinct(patterns.iter().filter_map(|pattern| match pattern {
                    Pattern::Name(name) if &*name.text != "_" => Some(name),
                    _ => None,
                }))?;
                for (pattern, member) in patterns.iter().zip(members) {
                    crate::front::limits::with_stack(|| self.declare_pattern(pattern, member, mutable))?;
                }
            }
        }
        Ok(())
    }

    pub fn variable(&self, name: &str, span: Span) -> Result<usize> {
        match self.scope.find(name) {
            Some(variable) => Ok(variable),
            None if self.items.by_name.get(name).is_some() => {
                fail!(span, "`{name}` is not a value; call it as `{name}(…)`")
            }
            None => fail!(span, "unknown name `{name}`"),
        }
    }

    /// The `i64` variable that a type names as a size.
    pub fn size_named(&mut self, name: &Name) -> Result<crate::ir::Value> {
        let Some(variable) = self.scope.find(&name.text) else {
            fail!(
                name.span,
                "unknown size `{name}`; no parameter or variable gives it. Write `_` for whatever comes out"
            );
        };
        let value = self.scope.variables[variable].value.clone();
        self.expect(
            &value,
            &Shape::Leaf,
            &[(crate::ScalarType::I64.into(), 0)],
            name.span,
            &format_args!("the size `{name}`"),
        )?;
        Ok(value.leaves[0])
    }
}
