//! Lists a host program, and the guards and steps of its variants.
//!
//! ```text
//! host scale(a, x) with n {
//!     y = allocate n * 4 bytes
//!     launch map1  // scale.kir:2:5
//!     return y[n]
//! }
//!
//! variant `vectors` of map1 {
//!     guard n >= 16
//!     %2 = (n + 1023) / 1024
//!     dispatch kernel_5d41 in %2 groups of 1 (x, offset(x), out y, a, n, <first group>)
//! }
//! ```
//!
//! Variables have the source's names. Other scalars are `%` and a number, and other arrays `@` and a number.

use std::fmt::Display;

use super::focus::Selection;
use super::labels::Labels;
use super::text::{Lines, distinct};
use crate::Origin;
use crate::host_ir::{Argument, Branch, Dispatch, Expr, Kernel, Loop, Output, Place, Step};
use crate::plan::{Launch, Variant};

const INDENT: usize = 4;

pub(super) struct HostText<'a> {
    selection: &'a Selection<'a>,
    labels: Labels,
    out: &'a mut Lines,
    /// The kernels of the variant that is being listed, if one is.
    kernels: Option<&'a [Kernel]>,
}

impl<'a> HostText<'a> {
    pub fn new(selection: &'a Selection<'a>, out: &'a mut Lines) -> Self {
        Self { selection, labels: Labels::for_listing(selection.plan), out, kernels: None }
    }

    pub fn program(&mut self) {
        let plan = self.selection.plan;
        let mut params = Vec::new();
        for place in &plan.params {
            params.push(match place {
                Place::Scalar(id) => self.labels.scalar(*id),
                Place::Array(id) => self.labels.array(*id),
            });
        }
        let sizes: Vec<String> = plan.sizes.iter().map(|id| self.labels.scalar(*id)).collect();
        let sizes = if sizes.is_empty() { String::new() } else { format!(" with {}", sizes.join(", ")) };
        self.out.blank();
        self.out.line(format_args!("host {}({}){sizes} {{", plan.signature.name, params.join(", ")));
        self.block(&plan.steps);

        let mut results = Vec::new();
        for output in &plan.results {
            results.push(match output {
                Output::Scalar(expr) => self.labels.listed(expr),
                Output::Slot(slot) => format!("slot {slot}"),
                Output::Array { array, shape } => format!("{}[{}]", self.labels.array(*array), self.list(shape)),
            });
        }
        self.out.line(format_args!("{:INDENT$}return {}", "", results.join(", ")));
        self.out.line("}");
    }

    pub fn variant(&mut self, launch: &Launch, variant: &'a Variant) {
        self.out.blank();
        self.out.line(format_args!("variant `{}` of {} {{", variant.name, launch.name));
        for guard in distinct(variant.guards.iter().map(|guard| self.labels.listed(&guard.condition))) {
            self.out.line(format_args!("{:INDENT$}guard {guard}", ""));
        }
        match variant.code() {
            Ok(code) => {
                self.kernels = Some(&code.kernels);
                self.block(&code.steps);
                self.kernels = None;
            }
            Err(limit) => self.out.line(format_args!("{:INDENT$}// It has no code: {limit}", "")),
        }
        self.out.line("}");
    }

    fn list(&self, exprs: &[Expr]) -> String {
        let items: Vec<String> = exprs.iter().map(|expr| self.labels.listed(expr)).collect();
        items.join(", ")
    }

    fn line_from(&mut self, origin: &Origin, line: impl Display) {
        match origin.as_ref() {
            "" => self.out.line(line),
            origin => self.out.line(format_args!("{line}  // {origin}")),
        }
    }

    fn block(&mut self, steps: &[Step]) {
        self.out.indent(INDENT);
        for step in steps {
            if self.kernels.is_none() && !self.selection.reaches(step) {
                self.out.comment("This call does not get here.");
                break;
            }
            self.step(step);
        }
        self.out.outdent(INDENT);
    }

    fn step(&mut self, step: &Step) {
        let plan = self.selection.plan;
        let labels = &self.labels;
        let line = match step {
            Step::If(branch) => return self.branch(branch),
            Step::Loop(repeated) => return self.repeat(repeated),
            Step::Launch(id) => {
                let launch = &plan.launches[id.0 as usize];
                return self.line_from(&launch.origin, format_args!("launch {}", launch.name));
            }
            Step::Check { ok, site, .. } => {
                return self.line_from(&plan.faults[*site as usize].origin, format!("check {}", labels.listed(ok)));
            }
            Step::Read(wait) => {
                let mut line = "wait".to_string();
                for read in &wait.slots {
                    line += &format!("; {}: {} = slot {}", labels.scalar(read.scalar), read.of, read.slot);
                }
                return self.line_from(&wait.origin, line);
            }
            Step::Let(id, expr) => format!("{} = {}", labels.scalar(*id), labels.listed(expr)),
            Step::Allocate { array, bytes, .. } => {
                format!("{} = allocate {} bytes", labels.array(*array), labels.listed(bytes))
            }
            Step::Share(to, from) => format!("{} = share {}", labels.array(*to), labels.array(*from)),
            Step::Release(array) => format!("release {}", labels.array(*array)),
            Step::Own { array, bytes, .. } => {
                format!("copy {} if it is shared, {} bytes", labels.array(*array), labels.listed(bytes))
            }
            Step::Clear { array, bytes } => format!("clear {}, {} bytes", labels.array(*array), labels.listed(bytes)),
            Step::Image { image, from, extent } => {
                format!("{} = image of {}[{}]", labels.array(*image), labels.array(*from), self.list(extent))
            }
            Step::Break => "break".into(),
            Step::Dispatch(dispatch) => self.dispatch(dispatch),
        };
        self.out.line(line);
    }

    fn branch(&mut self, branch: &Branch) {
        self.line_from(&branch.origin, format!("if {} {{", self.labels.listed(&branch.condition)));
        self.block(&branch.then);
        if !branch.otherwise.is_empty() {
            self.out.line("} else {");
            self.block(&branch.otherwise);
        }
        self.out.line("}");
    }

    fn repeat(&mut self, repeated: &Loop) {
        let labels = &self.labels;
        let head = match &repeated.counter {
            Some(counter) => {
                let [start, end] = [&counter.start, &counter.end].map(|bound| labels.listed(bound));
                format!("for {} in {start}..{end} {{", labels.scalar(counter.index))
            }
            None => "loop {".into(),
        };
        self.line_from(&repeated.origin, head);
        self.block(&repeated.body);
        self.out.line("}");
    }

    fn dispatch(&self, dispatch: &Dispatch) -> String {
        let kernel = &self.kernels.expect("only a variant dispatches")[dispatch.kernel as usize];
        let groups = self.labels.listed(&dispatch.groups);
        let arguments: Vec<String> = dispatch.args.iter().map(|argument| self.argument(argument)).collect();
        format!("dispatch {} in {groups} groups of {} ({})", kernel.name, kernel.group, arguments.join(", "))
    }

    fn argument(&self, argument: &Argument) -> String {
        match argument {
            Argument::Scalar(expr) => self.labels.listed(expr),
            Argument::Input(array) => self.labels.array(*array),
            Argument::Output(array) => format!("out {}", self.labels.array(*array)),
            Argument::Status => "<status>".into(),
            Argument::Sequence => "<sequence>".into(),
            Argument::FirstGroup => "<first group>".into(),
            Argument::Tables => "<tables>".into(),
            Argument::Spill { bytes } => format!("<{bytes} bytes of spill>"),
            Argument::Packed(packed) => {
                let arrays: Vec<String> = packed.arrays.iter().map(|it| self.labels.array(it.array)).collect();
                format!("<packed: {}; {}>", self.list(&packed.scalars), arrays.join(", "))
            }
        }
    }
}
