//! A plan as text for people.

use std::fmt::Write;

use super::{Launch, Note, Plan, Purpose, Step};

/// Text that cannot end a `//` comment or continue it on the next line.
fn in_comment(text: &str) -> String {
    text.replace(|c: char| c.is_control() || matches!(c, '\\' | '?'), " ")
}

fn collect<'a>(steps: &'a [Step], launches: &mut Vec<&'a Launch>) {
    for step in steps {
        match step {
            Step::Launch(launch) => launches.push(launch),
            Step::If(_, then, otherwise) => [then, otherwise].into_iter().for_each(|steps| collect(steps, launches)),
            Step::Loop(steps) => collect(steps, launches),
            _ => {}
        }
    }
}

impl Plan {
    /// Every launch, in the order of the host program.
    pub fn launches(&self) -> Vec<&Launch> {
        let mut launches = Vec::new();
        collect(&self.steps, &mut launches);
        launches
    }

    /// An array that every call makes, and whose constant size is past `limit` bytes, with that size.
    pub fn allocation_past(&self, limit: u64) -> Option<(&Purpose, u64)> {
        self.steps.iter().find_map(|step| {
            let Step::Allocate { bytes, purpose, .. } = step else { return None };
            let bytes = u64::try_from(bytes.as_integer()?).ok()?;
            (bytes > limit).then_some((purpose, bytes))
        })
    }

    /// The OpenCL C of every variant, as one file that compiles.
    pub fn source(&self) -> String {
        let mut text = format!("// `{}` for {}\n", in_comment(&self.signature.name), in_comment(&self.target));
        let mut seen = rustc_hash::FxHashSet::default();
        for launch in self.launches() {
            for variant in &launch.variants {
                let _ = writeln!(
                    text,
                    "\n// {} at {}, variant `{}`",
                    launch.name,
                    in_comment(&launch.origin.0),
                    variant.name
                );
                // Kernels carry their own copies of the definitions they use, a paragraph each.
                let paragraphs = variant
                    .kernels
                    .iter()
                    .flat_map(|&kernel| self.kernels[kernel as usize].source.split_inclusive("\n\n"));
                text.extend(paragraphs.filter(|&paragraph| seen.insert(paragraph)));
            }
        }
        text
    }

    /// The part of [`Self::explain`] about one variant of a launch, such as one that ran.
    pub fn note_on(&self, launch: &str, variant: &str) -> Option<&Note> {
        let heading = format!("{launch}: variant `{variant}`");
        self.notes.iter().find(|note| note.text.starts_with(&heading))
    }

    /// Each choice that was made, and the target parameter behind it.
    pub fn explain(&self) -> String {
        let mut text = format!("`{}` for {}\n", self.signature.name, self.target);
        let mut last = None;
        for note in &self.notes {
            if last.replace(&note.origin) != Some(&note.origin) {
                let _ = writeln!(text, "\n{}", note.origin);
            }
            let _ = writeln!(text, "  {}", note.text);
        }
        text
    }
}
