//! What a text calls the variables of a host program.
//!
//! A listing of the host program needs a label for each variable that no other has. Prose needs words that the user
//! knows, so there a temporary gives way to its definition, and what a kernel made is named after that kernel.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::host_ir::{ArrayId, Expr, Loop, Output, Place, ScalarId, SlotRead, Step};
use crate::ir::identifier;
use crate::plan::Plan;
use crate::spec::{Capture, KernelSpec, Location};

/// The most operators and operands that prose puts in the place of a temporary.
const MAX_INLINED_NODES: usize = 24;

#[derive(Default)]
pub(super) struct Labels {
    labels: FxHashMap<Place, String>,
    /// The arrays that are only named after the launch that writes them.
    anonymous: FxHashSet<ArrayId>,
    /// The scalars that kernels leave in the status block, by slot.
    slots: FxHashMap<u32, String>,
    /// The temporaries that stand for a small expression, in which no other such temporary is left.
    definitions: FxHashMap<ScalarId, Expr>,
}

impl Labels {
    /// Labels that are all different: the source's name, with `#2` and so on after the first, or else a number.
    pub fn for_listing(plan: &Plan) -> Self {
        let mut namesakes = FxHashMap::<&str, usize>::default();
        let mut labels = FxHashMap::default();
        for (place, name) in source_names(plan) {
            labels.entry(place).or_insert_with(|| {
                let count = namesakes.entry(name).or_default();
                *count += 1;
                if *count == 1 { identifier(name) } else { format!("{}#{count}", identifier(name)) }
            });
        }
        Self { labels, ..Self::default() }
    }

    pub fn for_prose(plan: &Plan) -> Self {
        let mut labels = Self::default();
        for (place, name) in source_names(plan) {
            labels.name(place, || identifier(name));
        }
        labels.name_what_is_moved(&plan.steps);
        labels.define_temporaries(&plan.steps);
        labels.name_what_is_read(&plan.steps);
        labels.name_slots(plan);
        labels.name_after_launches(plan);
        labels.name_counters(&plan.steps);
        labels
    }

    fn name(&mut self, place: Place, label: impl FnOnce() -> String) {
        self.labels.entry(place).or_insert_with(label);
    }

    /// An array that is only handed on to a named one, as to the next iteration of a loop, goes by that name.
    fn name_what_is_moved(&mut self, steps: &[Step]) {
        let mut shares = Vec::new();
        Step::walk(steps, &mut |step| {
            if let Step::Share(to, from) = step {
                shares.push([Place::Array(*to), Place::Array(*from)]);
            }
        });
        let forwards = shares.iter().map(|&[to, from]| [to, from]);
        let backwards = shares.iter().rev().map(|&[to, from]| [from, to]);
        for [unnamed, named] in backwards.chain(forwards) {
            if let Some(label) = self.labels.get(&named).cloned() {
                self.name(unnamed, || label);
            }
        }
    }

    fn define_temporaries(&mut self, steps: &[Step]) {
        let mut assignments = FxHashMap::<ScalarId, usize>::default();
        let mut lets = Vec::new();
        Step::walk(steps, &mut |step| {
            if let Step::Let(id, expr) = step {
                lets.push((*id, expr));
            }
        });
        for id in lets.iter().map(|(id, _)| *id).chain(slot_reads(steps).iter().map(|read| read.scalar)) {
            *assignments.entry(id).or_default() += 1;
        }
        for (id, expr) in lets {
            // The copy that an iteration takes of a loop's state is better named after what it is the size of.
            let is_copy = matches!(expr, Expr::Scalar(from) if assignments.get(from) > Some(&1));
            if assignments[&id] == 1 && !is_copy && !self.labels.contains_key(&Place::Scalar(id)) {
                let definition = self.expand(expr);
                if nodes(&definition) <= MAX_INLINED_NODES {
                    self.definitions.insert(id, definition);
                }
            }
        }
    }

    /// A scalar that is read from the device only to be assigned to a named one goes by that name.
    fn name_what_is_read(&mut self, steps: &[Step]) {
        let read: FxHashSet<ScalarId> = slot_reads(steps).iter().map(|read| read.scalar).collect();
        let mut copies = Vec::new();
        Step::walk(steps, &mut |step| {
            if let Step::Let(to, Expr::Scalar(from)) = step {
                copies.push((*to, *from));
            }
        });
        let mut names = FxHashMap::default();
        for (to, from) in copies.into_iter().rev() {
            if let Some(name) = self.labels.get(&Place::Scalar(to)).or(names.get(&to)).cloned() {
                names.insert(from, name);
            }
        }
        for (id, name) in names {
            if read.contains(&id) {
                self.name(Place::Scalar(id), || name);
            }
        }
    }

    /// A slot goes by the name of the value that is read from it.
    fn name_slots(&mut self, plan: &Plan) {
        for (output, port) in plan.results.iter().zip(&plan.signature.results) {
            if let Output::Slot(slot) = output {
                self.slots.insert(*slot, identifier(&port.name));
            }
        }
        for spec in plan.launches.iter().filter_map(|launch| launch.spec()) {
            for Capture { value, location } in &spec.captures {
                if let (Location::Slot(slot), Some(name)) = (location, spec.function.names.get(value)) {
                    self.slots.insert(*slot, identifier(name));
                }
            }
        }
        for read in slot_reads(&plan.steps) {
            if let Some(name) = self.labels.get(&Place::Scalar(read.scalar)) {
                self.slots.entry(read.slot).or_insert_with(|| name.clone());
            }
        }
    }

    /// Names the outputs of launches, the sizes of arrays, and the scalars that are read from the device.
    fn name_after_launches(&mut self, plan: &Plan) {
        for launch in &plan.launches {
            let outputs = launch.spec().map_or(&[][..], |spec| &spec.stage().outputs);
            for (position, output) in outputs.iter().enumerate() {
                let result = || match outputs.len() {
                    1 => format!("result({})", launch.name),
                    _ => format!("result({}).{position}", launch.name),
                };
                match output {
                    Location::Memory(array) if !self.labels.contains_key(&Place::Array(array.id)) => {
                        self.anonymous.insert(array.id);
                        self.name(Place::Array(array.id), result);
                    }
                    Location::Slot(slot) => _ = self.slots.entry(*slot).or_insert_with(result),
                    Location::Memory(_) | Location::Host(_) => {}
                }
            }
        }
        for spec in plan.launches.iter().filter_map(|launch| launch.spec()) {
            self.name_sizes(spec);
        }
        for output in &plan.results {
            if let Output::Array { array, shape } = output {
                self.name_shape(*array, shape);
            }
        }
        for read in slot_reads(&plan.steps) {
            let label = self.slot(read.slot);
            self.name(Place::Scalar(read.scalar), || label);
        }
    }

    /// The index of a loop has no name only where the source calls it `_`.
    fn name_counters(&mut self, steps: &[Step]) {
        Step::walk(steps, &mut |step| {
            if let Step::Loop(Loop { counter: Some(counter), .. }) = step {
                self.name(Place::Scalar(counter.index), || "_".into());
            }
        });
    }

    fn name_sizes(&mut self, spec: &KernelSpec) {
        for location in spec.captures.iter().map(|capture| &capture.location).chain(&spec.stage().outputs) {
            if let Location::Memory(array) = location {
                self.name_shape(array.id, &array.shape);
            }
        }
    }

    fn name_shape(&mut self, array: ArrayId, shape: &[Expr]) {
        let array = self.array(array);
        for (axis, size) in shape.iter().enumerate() {
            if let Expr::Scalar(id) = size {
                let label = || if axis == 0 { format!("len({array})") } else { format!("size({array}, {axis})") };
                self.name(Place::Scalar(*id), label);
            }
        }
    }

    pub fn scalar(&self, id: ScalarId) -> String {
        self.labels.get(&Place::Scalar(id)).cloned().unwrap_or_else(|| format!("%{}", id.0))
    }

    pub fn array(&self, id: ArrayId) -> String {
        self.labels.get(&Place::Array(id)).cloned().unwrap_or_else(|| format!("@{}", id.0))
    }

    /// The label of an array, unless it only says which launch writes it.
    pub fn source_array(&self, id: ArrayId) -> Option<String> {
        (!self.anonymous.contains(&id)).then(|| self.array(id))
    }

    pub fn slot(&self, slot: u32) -> String {
        self.slots.get(&slot).cloned().unwrap_or_else(|| format!("slot({slot})"))
    }

    /// An expression with the definitions of its temporaries in their places.
    pub fn expand(&self, expr: &Expr) -> Expr {
        let expand_all = |parts: &[Expr]| parts.iter().map(|part| self.expand(part)).collect();
        match expr {
            Expr::Scalar(id) => self.definitions.get(id).unwrap_or(expr).clone(),
            Expr::Const(_) | Expr::Offset(_) => expr.clone(),
            Expr::Sum(terms) => Expr::Sum(expand_all(terms)),
            Expr::Product(factors) => Expr::Product(expand_all(factors)),
            Expr::Prim(prim, operands) => Expr::Prim(*prim, expand_all(operands)),
        }
    }
}

fn slot_reads(steps: &[Step]) -> Vec<SlotRead> {
    let mut reads = Vec::new();
    Step::walk(steps, &mut |step| {
        if let Step::Read(wait) = step {
            reads.extend(&wait.slots);
        }
    });
    reads
}

fn nodes(expr: &Expr) -> usize {
    match expr {
        Expr::Const(_) | Expr::Scalar(_) | Expr::Offset(_) => 1,
        Expr::Sum(parts) | Expr::Product(parts) | Expr::Prim(_, parts) => 1 + parts.iter().map(nodes).sum::<usize>(),
    }
}

/// The variables that the source has a name for. Where one has two, the better comes first.
fn source_names(plan: &Plan) -> Vec<(Place, &str)> {
    let signature = &plan.signature;
    let mut names = Vec::new();
    for (place, port) in plan.params.iter().zip(&signature.params) {
        names.push((*place, &*port.name));
    }
    for (id, name) in plan.sizes.iter().zip(&signature.sizes) {
        names.push((Place::Scalar(*id), name));
    }
    for id in (0..plan.variables.scalars).map(ScalarId) {
        names.extend(plan.names.scalar(id).map(|name| (Place::Scalar(id), name)));
    }
    for id in (0..plan.variables.arrays).map(ArrayId) {
        names.extend(plan.names.array(id).map(|name| (Place::Array(id), name)));
    }
    for (output, port) in plan.results.iter().zip(&signature.results) {
        if let Output::Array { array, .. } = output {
            names.push((Place::Array(*array), &port.name));
        }
    }
    names
}
