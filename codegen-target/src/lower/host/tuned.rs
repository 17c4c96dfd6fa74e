//! Turns tuned schedules into choices that are guarded by their sizes.

use super::Host;
use crate::plan::{Expr, Note, Place, ScalarId};
use crate::schedule::Choice;
use crate::{Element, Origin, ScalarType, Signature, Tuned};

impl Host<'_> {
    /// Notes the `i64`s of a call that a size class can name.
    pub(super) fn name_sizes(&mut self, signature: &Signature, params: &[Place], sizes: &[ScalarId]) {
        let params = signature.params.iter().zip(params).filter_map(|(port, place)| match place {
            Place::Scalar(id) if port.element == Element::Scalar(ScalarType::I64) => Some((port.name.clone(), *id)),
            _ => None,
        });
        self.sizes = signature.sizes.iter().cloned().zip(sizes.iter().copied()).chain(params).collect();
    }

    fn guards(&self, tuned: &Tuned) -> Option<Vec<Expr>> {
        let mut guards = Vec::new();
        for (name, &[least, most]) in &tuned.sizes.0 {
            let size = Expr::Scalar(*self.sizes.get(name)?);
            guards.extend([size.reaches(least), Expr::from(most).reaches(size)]);
        }
        Some(guards)
    }

    pub(super) fn tuned_choices(&self, launch: &str) -> Vec<Choice> {
        let found = (self.options.tuned.iter())
            .filter_map(|tuned| Some((tuned.schedules.get(launch)?, self.guards(tuned)?, &tuned.sizes)));
        let choices = found.zip(1..).map(|((table, guards, sizes), number)| {
            let name = if number == 1 { Tuned::VARIANT.into() } else { format!("{} {number}", Tuned::VARIANT) };
            Choice { guards, ..Choice::new(&name, table.clone(), format!("it was tuned on this device for {sizes}")) }
        });
        choices.collect()
    }

    /// Says which tuned schedules name what the entry does not have.
    pub(super) fn note_unused_tuning(&self) {
        for tuned in &self.options.tuned {
            for launch in tuned.schedules.keys() {
                let why = match self.guards(tuned) {
                    None => "the entry has other sizes",
                    Some(_) if !self.launches.contains(launch) => "there is no such launch",
                    Some(_) => continue,
                };
                let text = format!("{launch}: the schedule tuned for {} is skipped: {why}", tuned.sizes);
                self.registry.borrow_mut().notes.push(Note { origin: Origin("stored tuning".into()), text });
            }
        }
    }
}
