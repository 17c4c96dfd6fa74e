//! Explains a plan to someone who knows their own program and not our source.
//!
//! The text goes from the whole to the parts: the outline of the host program, warnings, what the optimizer did, and
//! then each launch with its variants. Only the lines about a launch's variants start with two spaces and the launch's
//! name, so that scripts can pick them out.

use rustc_hash::FxHashSet;

use super::computation::computation;
use super::conditions::guards_in_words;
use super::focus::{SelectedLaunch, SelectedVariant, Selection};
use super::labels::Labels;
use super::outline::outline;
use super::text::{Lines, distinct, ticked};
use super::warnings;
use crate::Origin;
use crate::plan::{Launch, Likelihood, Variant};
use crate::schedule::VariantKind;
use crate::spec::KernelSpec;

/// The words of schedules, for those who have not read the manual.
const GLOSSARY: [&str; 5] = [
    "A call takes the first variant whose conditions hold and that the driver accepts. In a schedule:",
    "  `groups of 256` is the work-items in a group, and `lanes 32` those that lie side by side along an axis;",
    "  `vector 4` is the adjacent elements that a work-item takes at once, and `unroll 2` its vectors in flight;",
    "  `serial` limits the steps of a work-item, and the `inner range` is the one that each element reduces or scans.",
    "An array starts on 16 bytes unless it is a view into another.",
];

pub(super) fn explain(selection: &Selection<'_>) -> String {
    let mut explanation = Explanation { selection, labels: Labels::for_prose(selection.plan), out: Lines::default() };
    explanation.out.line(selection.title());
    explanation.failure();
    if !selection.is_by_name {
        explanation.heading("Outline");
        outline(selection, &explanation.labels, &mut explanation.out);
    }
    explanation.warnings_and_notes();
    for selected in &selection.launches {
        explanation.launch(selected);
    }
    explanation.glossary();
    explanation.out.finish()
}

struct Explanation<'a> {
    selection: &'a Selection<'a>,
    labels: Labels,
    out: Lines,
}

impl Explanation<'_> {
    fn heading(&mut self, heading: impl std::fmt::Display) {
        self.out.blank();
        self.out.line(heading);
    }

    fn section(&mut self, heading: &str, lines: Vec<String>) {
        if !lines.is_empty() {
            self.heading(heading);
        }
        for line in distinct(lines) {
            self.out.line(format_args!("    {line}"));
        }
    }

    fn failure(&mut self) {
        if let Some(site) = self.selection.call.as_ref().and_then(|call| call.forecast.failing_check) {
            let origin = &self.selection.plan.faults[site as usize].origin;
            self.heading(format_args!("This call fails the check at {}, and ends there.", origin.as_ref()));
        }
    }

    fn warnings_and_notes(&mut self) {
        let selection = self.selection;
        let mut origins = FxHashSet::default();
        for SelectedLaunch { launch, .. } in selection.launches.iter().filter(|_| selection.is_by_name) {
            origins.insert(&launch.origin);
            for stmt in launch.spec().into_iter().flat_map(KernelSpec::statements) {
                stmt.walk(&mut |stmt| _ = origins.insert(&stmt.origin));
            }
        }
        let is_in_focus = |origin: &Origin| !selection.is_by_name || origins.contains(origin);

        let warnings = warnings::find(selection, &self.labels);
        let warnings = warnings.iter().filter(|warning| is_in_focus(&warning.origin));
        self.section("Warnings", warnings.map(ToString::to_string).collect());
        let notes = selection.plan.notes.iter().filter(|note| is_in_focus(&note.origin));
        self.section("Optimizations and checks", notes.map(|note| format!("{}: {}", note.origin, note.text)).collect());
    }

    fn launch(&mut self, selected: &SelectedLaunch<'_>) {
        let launch = selected.launch;
        self.heading(format_args!("Launch {}, at {}", launch.name, launch.origin.as_ref()));
        self.out.indent(2);
        if let Some(spec) = launch.spec() {
            for line in computation(spec, &launch.footprints(), &self.labels) {
                self.out.line(line);
            }
        }
        if selected.is_conditional {
            self.out.line("whether this call gets here depends on its data, or on arguments that were not given");
        }
        if selected.variants.is_empty() {
            self.out.line(format_args!("{}: this call does not run it", launch.name));
        }

        // A fallback gets its own paragraph only when it is what the user asked about.
        let is_wanted = |shown: &&SelectedVariant<'_>| {
            selected.variants.len() == 1
                || shown.likelihood >= Some(Likelihood::Likely)
                || Fallback::of(shown.variant).is_none()
        };
        let (wanted, fallbacks): (Vec<_>, Vec<_>) = selected.variants.iter().partition(is_wanted);
        let shared = shared_reasons(&wanted);
        for shown in wanted {
            self.variant(selected, shown, &shared);
        }
        if !shared.is_empty() {
            self.out.line(format_args!("{}: all of these follow from: {}", launch.name, shared.join("; ")));
        }
        self.fallbacks(launch, &fallbacks);
        for alike in launch.passed_over().chunk_by(|first, second| first.reason == second.reason) {
            let names = ticked(alike.iter().map(|passed| &passed.name)).join(" or ");
            self.out.line(format_args!("{}: no variant {names}: {}", launch.name, alike[0].reason));
        }
        self.out.outdent(2);
    }

    fn variant(&mut self, selected: &SelectedLaunch<'_>, shown: &SelectedVariant<'_>, shared_reasons: &[&str]) {
        let (launch, variant) = (selected.launch, shown.variant);
        self.out.line(format_args!("{}: variant `{}`: {}", launch.name, variant.name, variant.table));
        self.out.indent(4);
        self.out.line(self.when(launch, variant));
        let reasons: Vec<&str> = variant.reason.split("; ").filter(|reason| !shared_reasons.contains(reason)).collect();
        self.out.line(format_args!("because {}", reasons.join("; ")));
        let is_open = selected.variants.iter().any(|other| other.likelihood == Some(Likelihood::Possible));
        match shown.likelihood {
            Some(Likelihood::Likely) if is_open => self.out.line("this call is likely to take it"),
            Some(Likelihood::Possible) => self.out.line("this call may take it"),
            None if self.selection.call.is_some() => self.out.line("this call does not take it"),
            _ => {}
        }
        self.out.outdent(4);
    }

    /// Says when a call takes a variant.
    fn when(&self, launch: &Launch, variant: &Variant) -> String {
        let mut earlier = launch.variants().iter().take_while(|other| other.name != variant.name).peekable();
        let is_first = earlier.peek().is_none();
        // An earlier variant that asks for no more than this one takes all of its calls.
        let ahead = earlier.find(|other| other.guards.iter().all(|guard| variant.guards.contains(guard)));
        match (guards_in_words(&variant.guards, &self.labels), ahead) {
            (Some(condition), Some(ahead)) => format!("when the driver refuses `{}`, and {condition}", ahead.name),
            (None, Some(ahead)) => format!("when the driver refuses `{}`", ahead.name),
            (Some(condition), None) => format!("when {condition}"),
            (None, None) if is_first => "at any size".into(),
            (None, None) => "when no earlier variant is taken".into(),
        }
    }

    fn fallbacks(&mut self, launch: &Launch, fallbacks: &[&SelectedVariant<'_>]) {
        let mut cases = Vec::new();
        for kind in Fallback::ALL {
            let of_kind = fallbacks.iter().filter(|shown| Fallback::of(shown.variant) == Some(kind));
            let names = ticked(of_kind.map(|shown| &shown.variant.name));
            match &names[..] {
                [] => {}
                [only] => cases.push(format!("{only} {}", kind.purpose())),
                [first, rest @ ..] => cases.push(format!("{first} and {} more {}", rest.len(), kind.purpose())),
            }
        }
        if !cases.is_empty() {
            self.out.line(format_args!("{}: fallbacks: {}", launch.name, cases.join("; ")));
        }
    }

    fn glossary(&mut self) {
        if !self.selection.launches.is_empty() {
            self.out.blank();
            for line in GLOSSARY {
                self.out.line(line);
            }
            if self.selection.call.is_none() && !self.selection.is_by_name {
                self.out.line("Give sizes or arguments to see only the variants that such a call takes.");
            }
        }
    }
}

/// The clauses that end the reasons of all of several variants, and so are said only once.
fn shared_reasons<'a>(variants: &[&SelectedVariant<'a>]) -> Vec<&'a str> {
    let later_clauses = |shown: &SelectedVariant<'a>| shown.variant.reason.split("; ").skip(1);
    let [first, others @ ..] = variants else { return Vec::new() };
    let is_shared = |clause: &&str| others.iter().all(|other| later_clauses(other).any(|own| own == *clause));
    if others.is_empty() { Vec::new() } else { later_clauses(first).filter(is_shared).collect() }
}

/// Why a launch has a variant that few calls take.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Fallback {
    AnyOffset,
    WideIndices,
    SmallGroups,
    LastResort,
}

impl Fallback {
    const ALL: [Self; 4] = [Self::AnyOffset, Self::WideIndices, Self::SmallGroups, Self::LastResort];

    fn of(variant: &Variant) -> Option<Self> {
        match variant.kind {
            VariantKind::LastResort => Some(Self::LastResort),
            VariantKind::SmallGroups => Some(Self::SmallGroups),
            VariantKind::WideIndices => Some(Self::WideIndices),
            _ if variant.takes_any_offset => Some(Self::AnyOffset),
            _ => None,
        }
    }

    fn purpose(self) -> &'static str {
        match self {
            Self::AnyOffset => "for unaligned views",
            Self::WideIndices => "for indices past 32 bits",
            Self::SmallGroups => "for a driver that refuses large groups",
            Self::LastResort => "for when all else fails",
        }
    }
}
