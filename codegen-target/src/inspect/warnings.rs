//! Finds what makes a host loop slow however good its kernels are: waits, and copies of whole arrays.

use std::fmt;

use cltailor_clinfo::Printable;
use rustc_hash::{FxHashMap, FxHashSet};

use super::focus::Selection;
use super::labels::Labels;
use super::outline::wait_in_words;
use super::text::distinct;
use crate::host_ir::{ArrayId, Loop, Place, Step, WaitCause};
use crate::ir::{Block, Op, Sink, Stmt, Value};
use crate::plan::Launch;
use crate::spec::{Capture, DeviceArray, KernelSpec, Location};
use crate::{Origin, Prim};

/// Something that a loop does in each iteration, and that may cost more than its useful work.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Warning {
    /// What it does.
    pub kind: WarningKind,
    /// The statement that causes it.
    pub origin: Origin,
    /// What happens, in a sentence.
    pub text: String,
}

/// What a [`Warning`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum WarningKind {
    /// The host waits for the device, which is then idle until the next launch.
    Wait,
    /// A whole array is copied or rewritten so that a part of it can change.
    Copy,
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.origin, Printable(&self.text))
    }
}

pub(super) fn find(selection: &Selection<'_>, labels: &Labels) -> Vec<Warning> {
    let mut references = References::default();
    for place in &selection.plan.params {
        if let Place::Array(array) = place {
            references.set_to_new(*array, CALLER_AND_CALL);
        }
    }
    let mut finder = Finder { selection, labels, references, innermost: None, found: Vec::new() };
    finder.steps(&selection.plan.steps);
    distinct(finder.found)
}

/// The references to an argument's memory: the caller keeps one.
const CALLER_AND_CALL: usize = 2;

/// The runtime's reference counts, followed along one path through the host program.
#[derive(Default)]
struct References {
    /// The buffer that each array refers to, as an index into `counts`.
    buffers: FxHashMap<ArrayId, usize>,
    counts: Vec<usize>,
    /// Each change to `buffers`, with what the array referred to before, so that a side of a branch can be undone.
    journal: Vec<(ArrayId, Option<usize>)>,
}

impl References {
    fn replace(&mut self, array: ArrayId, buffer: Option<usize>) -> Option<usize> {
        let old = self.buffers.remove(&array);
        if let Some(old) = old {
            self.counts[old] -= 1;
        }
        if let Some(new) = buffer {
            self.counts[new] += 1;
            self.buffers.insert(array, new);
        }
        old
    }

    fn set(&mut self, array: ArrayId, buffer: Option<usize>) {
        let old = self.replace(array, buffer);
        self.journal.push((array, old));
    }

    /// Makes an array refer to a new buffer, which then has this many references.
    fn set_to_new(&mut self, array: ArrayId, references: usize) {
        self.counts.push(references - 1);
        self.set(array, Some(self.counts.len() - 1));
    }

    fn undo_to(&mut self, length: usize) {
        for (array, old) in self.journal.split_off(length).into_iter().rev() {
            self.replace(array, old);
        }
    }

    fn is_shared(&self, array: ArrayId) -> bool {
        self.buffers.get(&array).is_some_and(|&buffer| self.counts[buffer] > 1)
    }
}

struct Finder<'a> {
    selection: &'a Selection<'a>,
    labels: &'a Labels,
    references: References,
    innermost: Option<&'a Loop>,
    found: Vec<Warning>,
}

impl<'a> Finder<'a> {
    /// Warns of what a step does, if it is in a loop.
    fn warn(&mut self, kind: WarningKind, origin: &Origin, what: String) {
        if let Some(repeated) = self.innermost {
            let text = format!("inside the loop at {}, {what}", repeated.origin.as_ref());
            self.found.push(Warning { kind, origin: origin.clone(), text });
        }
    }

    fn steps(&mut self, steps: &'a [Step]) {
        for step in steps.iter().filter(|step| self.selection.reaches(step)) {
            match step {
                Step::Allocate { array, .. } => self.references.set_to_new(*array, 1),
                Step::Share(to, from) => self.references.set(*to, self.references.buffers.get(from).copied()),
                Step::Release(array) => self.references.set(*array, None),
                Step::Own { array, purpose, .. } => {
                    if self.references.is_shared(*array) {
                        let name = self.labels.array(*array);
                        let what = format!(
                            "a whole array is copied before `{name}` is written, since its old elements are used later"
                        );
                        self.warn(WarningKind::Copy, &purpose.origin, what);
                    }
                    self.references.set_to_new(*array, 1);
                }
                Step::Read(wait) if self.selection.is_left_to_device(wait) => {}
                // These two kinds are rare by design, and no change to the program would remove them.
                Step::Read(wait) if !matches!(wait.cause, WaitCause::Failures | WaitCause::Watchdog) => {
                    let what = format!("the host waits {}", wait_in_words(wait, self.labels));
                    self.warn(WarningKind::Wait, &wait.origin, what);
                }
                Step::If(branch) => {
                    let before = self.references.journal.len();
                    self.steps(&branch.then);
                    if branch.otherwise.iter().any(|step| self.selection.reaches(step)) || leaves(&branch.then) {
                        self.references.undo_to(before);
                    }
                    self.steps(&branch.otherwise);
                }
                Step::Loop(repeated) => self.repeat(repeated),
                Step::Launch(id) => self.launch(&self.selection.plan.launches[id.0 as usize]),
                _ => {}
            }
        }
    }

    /// Follows an iteration after the first. A copy that only the first makes is not worth a warning, so the arrays
    /// that the loop carries are taken to be its own by then.
    fn repeat(&mut self, repeated: &'a Loop) {
        Step::walk(&repeated.body, &mut |step| {
            if let Step::Share(carried, _) = step
                && self.references.buffers.contains_key(carried)
            {
                self.references.set_to_new(*carried, 1);
            }
        });
        let outer = self.innermost.replace(repeated);
        self.steps(&repeated.body);
        self.innermost = outer;
    }

    fn launch(&mut self, launch: &Launch) {
        let Some(spec) = launch.spec().filter(|_| self.innermost.is_some()) else { return };
        let body = Body::of(spec);
        for (stmt, array) in body.updated_arrays() {
            let what = format!("{} copies all of `{}` to set an element", launch.name, self.labels.array(array.id));
            self.warn(WarningKind::Copy, &stmt.origin, what);
        }
        for array in body.mostly_copied_arrays() {
            let name = self.labels.array(array.id);
            let what = format!("{} rewrites all of `{name}` to change it at one index of an axis", launch.name);
            self.warn(WarningKind::Copy, &launch.origin, what);
        }
    }
}

fn leaves(steps: &[Step]) -> bool {
    matches!(steps.last(), Some(Step::Break))
}

/// The statements of a kernel, by the values that they define.
struct Body<'a> {
    spec: &'a KernelSpec,
    definitions: FxHashMap<Value, &'a Stmt>,
    /// The arrays that it reads from memory.
    inputs: FxHashMap<Value, &'a DeviceArray>,
    indices: Vec<Value>,
}

/// The two values that a `select` or an `if` chooses between.
struct Choice {
    condition: Value,
    then: Value,
    otherwise: Value,
}

impl<'a> Body<'a> {
    fn of(spec: &'a KernelSpec) -> Self {
        let mut definitions = FxHashMap::default();
        for stmt in spec.statements() {
            stmt.walk(&mut |stmt| definitions.extend(stmt.results.iter().map(|&result| (result, stmt))));
        }
        let mut inputs = FxHashMap::default();
        for Capture { value, location } in &spec.captures {
            if let Location::Memory(array) = location {
                inputs.insert(*value, array);
            }
        }
        let indices = spec.stage().axes.iter().map(|axis| axis.index).collect();
        Self { spec, definitions, inputs, indices }
    }

    /// The input arrays of which a kernel with no axes makes a changed copy, each with the update.
    fn updated_arrays(&self) -> Vec<(&'a Stmt, &'a DeviceArray)> {
        let mut updated = Vec::new();
        for stmt in self.spec.statements().filter(|_| self.indices.is_empty()) {
            if let Op::Update(access, _) = &stmt.op {
                updated.extend(self.inputs.get(&access.array).map(|&array| (stmt, array)));
            }
        }
        updated
    }

    /// The arrays that a map gives back unchanged wherever one of its indices differs from some value, as in
    /// `map i, j { if j == k { … } else { a[i, j] } }`.
    fn mostly_copied_arrays(&self) -> Vec<&'a DeviceArray> {
        let stage = self.spec.stage();
        let mut copied = Vec::new();
        if stage.sink != Sink::Map {
            return copied;
        }
        for choice in stage.results.iter().filter_map(|&result| self.as_choice(result)) {
            if self.fixes_an_index(choice.condition, true) {
                copied.extend(self.as_own_element(choice.otherwise));
            } else if self.fixes_an_index(choice.condition, false) {
                copied.extend(self.as_own_element(choice.then));
            }
        }
        copied
    }

    fn as_choice(&self, value: Value) -> Option<Choice> {
        let stmt = self.definitions.get(&value)?;
        let position = stmt.results.iter().position(|&result| result == value)?;
        let given = |side: &Block| side.results[position];
        match &stmt.op {
            Op::Prim(Prim::Select, args) => Some(Choice { condition: args[0], then: args[1], otherwise: args[2] }),
            Op::If { condition, then, otherwise } => {
                Some(Choice { condition: *condition, then: given(then), otherwise: given(otherwise) })
            }
            _ => None,
        }
    }

    /// The input array that a value is the element of, at the kernel's own indices.
    fn as_own_element(&self, value: Value) -> Option<&'a DeviceArray> {
        match &self.definitions.get(&value)?.op {
            Op::Load(access) if access.indices == self.indices => self.inputs.get(&access.array).copied(),
            _ => None,
        }
    }

    /// Whether a condition can have this truth value only where an index equals a value from outside the kernel.
    fn fixes_an_index(&self, condition: Value, truth: bool) -> bool {
        let (equality, conjunction) = if truth { (Prim::Eq, Prim::And) } else { (Prim::Ne, Prim::Or) };
        let is_index = |value: &Value| self.indices.contains(value);
        let is_outside = |value: &Value| !is_index(value) && !self.definitions.contains_key(value);
        let is_index_and_outside = |args: &[Value]| args.iter().any(is_index) && args.iter().any(is_outside);
        let mut seen = FxHashSet::default();
        let mut conjuncts = vec![condition];
        while let Some(conjunct) = conjuncts.pop() {
            match self.definitions.get(&conjunct).map(|stmt| &stmt.op) {
                _ if !seen.insert(conjunct) => {}
                Some(Op::Prim(prim, args)) if *prim == conjunction => conjuncts.extend(args),
                Some(Op::Prim(prim, args)) if *prim == equality && is_index_and_outside(args) => return true,
                _ => {}
            }
        }
        false
    }
}
