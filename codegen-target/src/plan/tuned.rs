//! Turns tuned schedules into choices that are guarded by their sizes.

use rustc_hash::FxHashMap;

use crate::host::HostProgram;
use crate::host_ir::{Expr, Place, ScalarId};
use crate::ir::Note;
use crate::schedule::TunedTable;
use crate::spec::KernelSpec;
use crate::{Element, Origin, ScalarType, Tuned};

/// Stored tuning, as it applies to one host program.
pub(super) struct Tuning<'a> {
    tuned: &'a [Tuned],
    /// The `i64`s of a call that a size class can name.
    sizes: FxHashMap<String, ScalarId>,
}

impl<'a> Tuning<'a> {
    pub fn new(tuned: &'a [Tuned], program: &HostProgram) -> Self {
        let signature = &program.signature;
        let mut sizes: FxHashMap<_, _> = signature.sizes.iter().cloned().zip(program.sizes.iter().copied()).collect();
        for (port, place) in signature.params.iter().zip(&program.params) {
            if let (Place::Scalar(id), Element::Scalar(ScalarType::I64)) = (place, &port.element) {
                sizes.insert(port.name.clone(), *id);
            }
        }
        Self { tuned, sizes }
    }

    fn guards(&self, tuned: &Tuned) -> Option<Vec<Expr>> {
        let mut guards = Vec::new();
        for (name, &[least, most]) in &tuned.sizes.0 {
            let size = Expr::Scalar(*self.sizes.get(name)?);
            guards.extend([size.ge(least), Expr::from(most).ge(size)]);
        }
        Some(guards)
    }

    pub fn choices(&self, launch: &str) -> Vec<TunedTable> {
        let mut choices = Vec::new();
        for tuned in self.tuned {
            let (Some(table), Some(guards)) = (tuned.schedules.get(launch), self.guards(tuned)) else { continue };
            let name = match choices.len() {
                0 => Tuned::VARIANT.into(),
                earlier => format!("{} {}", Tuned::VARIANT, earlier + 1),
            };
            let why = format!("it was tuned on this device for {}", tuned.sizes);
            choices.push(TunedTable { name, table: table.clone(), conditions: guards, reason: why });
        }
        choices
    }

    /// Says which tuned schedules name what the entry does not have.
    pub fn unused(&self, specs: &[KernelSpec]) -> Vec<Note> {
        let mut notes = Vec::new();
        for tuned in self.tuned {
            for launch in tuned.schedules.keys() {
                let why = match self.guards(tuned) {
                    None => "the entry has other sizes",
                    Some(_) if !specs.iter().any(|spec| spec.name == *launch) => "there is no such launch",
                    Some(_) => continue,
                };
                let text = format!("{launch}: the schedule tuned for {} is skipped: {why}", tuned.sizes);
                notes.push(Note { origin: Origin("stored tuning".into()), text });
            }
        }
        notes
    }
}
