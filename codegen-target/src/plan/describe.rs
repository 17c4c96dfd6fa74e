//! A plan as text for people.

use std::fmt::Write;

use super::{Plan, Purpose, Step};

/// Text that cannot end a `//` comment or continue it on the next line.
fn in_comment(text: &str) -> String {
    text.replace(|c: char| c.is_control() || matches!(c, '\\' | '?'), " ")
}

impl Plan {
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
        for launch in &self.launches {
            for variant in launch.variants() {
                let Ok(code) = variant.code() else { continue };
                let _ = writeln!(
                    text,
                    "\n// {} at {}, variant `{}`",
                    launch.name,
                    in_comment(&launch.origin.0),
                    variant.name
                );
                // Kernels carry their own copies of the definitions they use, a paragraph each.
                let paragraphs = code.kernels.iter().flat_map(|kernel| kernel.source.split_inclusive("\n\n"));
                text.extend(paragraphs.filter(|&paragraph| seen.insert(paragraph)));
            }
        }
        text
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
        for launch in &self.launches {
            let _ = writeln!(text, "\n{}", launch.origin);
            for passed in launch.passed_over() {
                let _ = writeln!(text, "  {}: no variant `{}`: {}", launch.name, passed.name, passed.reason);
            }
            for it in launch.variants() {
                let _ =
                    writeln!(text, "  {}: variant `{}`: {}\n    because {}", launch.name, it.name, it.table, it.reason);
            }
        }
        text
    }
}
