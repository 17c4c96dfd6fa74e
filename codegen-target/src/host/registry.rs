//! What the steps of a host program refer to by number: variables, slots, fault sites and kernel specs.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::host_ir::{LaunchId, Names, Variables};
use crate::ir::{FaultKind, FaultSite, Function, Op, Stmt, Value};
use crate::spec::KernelSpec;
use crate::{Origin, Prim};

#[derive(Default)]
pub(super) struct Registry {
    pub variables: Variables,
    pub names: Names,
    pub slots: u32,
    pub faults: Vec<FaultSite>,
    pub specs: Vec<KernelSpec>,
    /// How many kernels of scalar code have asked for each name.
    name_counts: FxHashMap<String, u32>,
}

impl Registry {
    pub fn new_slot(&mut self) -> u32 {
        self.slots += 1;
        self.slots - 1
    }

    pub fn new_fault_site(&mut self, kind: FaultKind, origin: Origin) -> u32 {
        self.faults.push(FaultSite { kind, origin });
        self.faults.len() as u32 - 1
    }

    /// A name for a kernel of scalar code, which is numbered if one statement needs several.
    pub fn unique_name(&mut self, name: String) -> String {
        let count = self.name_counts.entry(name.clone()).or_default();
        *count += 1;
        if *count == 1 { name } else { format!("{name}-{count}") }
    }

    /// Adds a spec, and numbers the places where it can fail.
    pub fn add_spec(&mut self, mut spec: KernelSpec, helpers: &[Function]) -> LaunchId {
        let mut finder = SiteFinder { helpers, visited: FxHashSet::default(), found: Vec::new() };
        let mut nonzero = FxHashSet::default();
        for (value, expr) in spec.host_values() {
            if expr.as_constant().is_some_and(|constant| constant.bits() != 0) {
                nonzero.insert(value);
            }
        }
        let operator = spec.stage().sink.combiner().into_iter().flat_map(|combiner| &combiner.block.stmts);
        finder.statements(spec.statements().chain(operator), &spec.function, nonzero);
        let mut numbers = FxHashMap::default();
        for site in finder.found {
            numbers
                .entry(site)
                .or_insert_with_key(|site: &FaultSite| self.new_fault_site(site.kind.clone(), site.origin.clone()));
        }
        spec.fault_sites = numbers;
        debug_assert!(self.specs.iter().all(|other| other.name != spec.name), "two launches are `{}`", spec.name);
        self.specs.push(spec);
        LaunchId(self.specs.len() as u32 - 1)
    }
}

/// Lists the places where statements can fail, those in the helpers that they call too.
struct SiteFinder<'a> {
    helpers: &'a [Function],
    visited: FxHashSet<usize>,
    found: Vec<FaultSite>,
}

impl SiteFinder<'_> {
    /// `nonzero` has the constants from outside the statements that are safe divisors.
    fn statements<'s>(
        &mut self,
        stmts: impl Iterator<Item = &'s Stmt>,
        function: &Function,
        mut nonzero: FxHashSet<Value>,
    ) {
        for stmt in stmts {
            stmt.walk(&mut |stmt| self.statement(stmt, function, &mut nonzero));
        }
    }

    fn statement(&mut self, stmt: &Stmt, function: &Function, nonzero: &mut FxHashSet<Value>) {
        let mut add = |kind| self.found.push(FaultSite { kind, origin: stmt.origin.clone() });
        match &stmt.op {
            Op::Const(value) if value.bits() != 0 => _ = nonzero.insert(stmt.results[0]),
            Op::Prim(Prim::Div | Prim::Rem, args)
                if !function.type_of(args[1]).scalar.is_float() && !nonzero.contains(&args[1]) =>
            {
                add(FaultKind::DivisionByZero);
            }
            Op::Load(access) | Op::Update(access, _) => {
                for axis in (0..access.indices.len()).filter(|axis| access.checked >> axis & 1 == 1) {
                    add(FaultKind::Bounds { array: access.name.clone(), axis });
                }
            }
            Op::Sample { name, .. } => add(FaultKind::EmptySample(name.clone())),
            Op::Check { failure, .. } => add(FaultKind::of(failure).0),
            Op::Call { helper, .. } if self.visited.insert(*helper) => {
                let helper = &self.helpers[*helper];
                self.statements(helper.body.stmts.iter(), helper, FxHashSet::default());
            }
            _ => {}
        }
    }
}
