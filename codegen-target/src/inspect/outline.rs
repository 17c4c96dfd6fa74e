//! The host program as a user thinks of it: its loops, branches, launches and waits, without its bookkeeping.

use std::fmt::Display;

use super::conditions::condition_in_words;
use super::focus::Selection;
use super::labels::Labels;
use super::text::{Lines, distinct, enumerate, ticked};
use crate::host_ir::{Branch, BranchCause, Expr, Loop, Step, Wait, WaitCause};
use crate::plan::{Cooperation, Launch};
use crate::spec::Location;
use crate::{Origin, Prim};

const INDENT: usize = 4;

pub(super) fn outline(selection: &Selection<'_>, labels: &Labels, out: &mut Lines) {
    let mut outline = Outline { selection, labels, out, has_loop: false };
    if outline.has_content(&selection.plan.steps) {
        outline.block(&selection.plan.steps);
        outline.device_loops();
    } else {
        out.line(format_args!("{:INDENT$}nothing runs on the device", ""));
    }
}

/// What the host waits for, as the end of a sentence that starts "it waits".
pub(super) fn wait_in_words(wait: &Wait, labels: &Labels) -> String {
    let purpose = match wait.cause {
        WaitCause::Condition => "to choose a branch",
        WaitCause::Exit | WaitCause::ExitTest => "to know whether the loop ends",
        WaitCause::Bound => "to know the range of a loop",
        WaitCause::Size => "to know a size",
        WaitCause::Check => "to make a check",
        WaitCause::State => "to hand it to a loop or a branch that the host runs",
        WaitCause::Result => "to return it",
        WaitCause::Arithmetic => "to compute with it",
        WaitCause::Failures => "to see whether a kernel has failed",
        WaitCause::Watchdog => "to go on where the device's time limit made a kernel stop",
    };
    let scalars = ticked(distinct(wait.slots.iter().map(|read| labels.scalar(read.scalar))));
    if scalars.is_empty() || wait.cause == WaitCause::Watchdog {
        purpose.into()
    } else {
        format!("for {}, {purpose}", enumerate(&scalars))
    }
}

struct Outline<'a> {
    selection: &'a Selection<'a>,
    labels: &'a Labels,
    out: &'a mut Lines,
    has_loop: bool,
}

impl Outline<'_> {
    /// Whether some steps do anything that the outline shows.
    fn has_content(&self, steps: &[Step]) -> bool {
        steps.iter().any(|step| match step {
            _ if !self.selection.reaches(step) => false,
            Step::If(branch) => self.has_content(&branch.then) || self.has_content(&branch.otherwise),
            Step::Read(wait) => wait.cause != WaitCause::Failures && !self.selection.is_left_to_device(wait),
            Step::Launch(_) | Step::Loop(_) | Step::Break => true,
            _ => false,
        })
    }

    fn line(&mut self, line: impl Display, origin: &Origin) {
        match origin.as_ref() {
            "" => self.out.line(line),
            origin => self.out.line(format_args!("{line}  ({origin})")),
        }
    }

    fn block(&mut self, steps: &[Step]) {
        self.out.indent(INDENT);
        self.steps(steps);
        self.out.outdent(INDENT);
    }

    fn steps(&mut self, steps: &[Step]) {
        for step in steps {
            if !self.has_content(std::slice::from_ref(step)) {
                continue;
            }
            match step {
                Step::Launch(id) => self.launch(&self.selection.plan.launches[id.0 as usize]),
                Step::Read(wait) => self.line(format!("wait {}", wait_in_words(wait, self.labels)), &wait.origin),
                Step::If(branch) => self.branch(branch),
                Step::Loop(repeated) => self.repeat(repeated),
                Step::Break => self.out.line("leave the loop"),
                _ => {}
            }
        }
    }

    fn launch(&mut self, launch: &Launch) {
        let mut arrays = Vec::new();
        for output in launch.spec().iter().flat_map(|spec| &spec.stage().outputs) {
            if let Location::Memory(array) = output {
                arrays.extend(self.labels.source_array(array.id));
            }
        }
        let mut line = format!("launch {}", launch.name);
        if !arrays.is_empty() {
            line += &format!(", which writes {}", enumerate(&ticked(distinct(arrays))));
        }
        self.line(line, &launch.origin);
    }

    fn repeat(&mut self, repeated: &Loop) {
        let labels = self.labels;
        let head = match &repeated.counter {
            Some(counter) => {
                let [start, end] = [&counter.start, &counter.end].map(|bound| labels.told(bound));
                format!("for {} in {start}..{end}:", labels.scalar(counter.index))
            }
            None => "repeat:".into(),
        };
        self.line(head, &repeated.origin);
        self.block(&repeated.body);
        self.has_loop = true;
    }

    /// Says how the loops that it has shown stay on the device.
    fn device_loops(&mut self) {
        let Some(workers) = self.selection.plan.workers.filter(|_| self.has_loop) else { return };
        let count = workers.count;
        let sharing = match workers.cooperation {
            Cooperation::Claims => format!("compute_units = {count} threads claim the groups of each phase"),
            Cooperation::Residents => {
                format!("compute_units = {count} groups share each phase, because forward_progress = true")
            }
            Cooperation::Apart => "a phase of many groups is enqueued alone, since groups cannot wait here".into(),
        };
        self.out.indent(INDENT);
        self.out.line("Short launches that repeat often run as the phases of one kernel, which also tests the exits:");
        self.out.line(format_args!("{sharing}."));
        self.out.outdent(INDENT);
    }

    fn exit(&mut self, branch: &Branch) {
        let (word, truth) = match self.labels.plain(&branch.condition) {
            Expr::Prim(Prim::Not, _) => ("unless", false),
            _ => ("if", true),
        };
        let condition = condition_in_words(&branch.condition, truth, self.labels);
        self.line(format!("leave the loop {word} {condition}"), &branch.origin);
    }

    fn branch(&mut self, branch: &Branch) {
        let is_taken = |side: &[Step]| side.first().is_some_and(|first| self.selection.reaches(first));
        let is_ruled_out = |side: &[Step]| !side.is_empty() && !is_taken(side);
        // A choice that the call's sizes have already made needs no telling.
        if is_ruled_out(&branch.then) {
            return self.steps(&branch.otherwise);
        }
        if is_ruled_out(&branch.otherwise) {
            return self.steps(&branch.then);
        }

        if matches!(branch.then.last(), Some(Step::Break))
            && !self.has_content(&branch.then[..branch.then.len() - 1])
            && !self.has_content(&branch.otherwise)
        {
            return self.exit(branch);
        }

        let truth = self.has_content(&branch.then);
        let condition = condition_in_words(&branch.condition, truth, self.labels);
        let head = match (branch.cause, truth) {
            (BranchCause::SmallLoop, true) => format!("if {condition}, so that one kernel is best for the whole loop:"),
            (BranchCause::Watchdog, true) => "if one kernel might outlast the device's time limit:".into(),
            _ => format!("if {condition}:"),
        };
        self.line(head, &branch.origin);
        self.block(if truth { &branch.then } else { &branch.otherwise });
        if truth && self.has_content(&branch.otherwise) {
            self.out.line("otherwise:");
            self.block(&branch.otherwise);
        }
    }
}
