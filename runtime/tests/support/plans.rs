//! Plans made by hand, so that a test decides what the runtime meets.

use cltailor_codegen_target::plan::*;
use cltailor_codegen_target::{Origin, Prim, Program, ScalarType};
use cltailor_runtime::{Device, Entry};

pub const X: ArrayId = ArrayId(0);
pub const Y: ArrayId = ArrayId(1);
pub const N: ScalarId = ScalarId(0);
const VARIABLES: Variables = Variables { scalars: 3, arrays: 3 };
pub const ORIGIN: &str = "model.dsl:3:5";

pub fn load(device: &Device, plan: Plan) -> Entry {
    // SAFETY: the kernels here test their indices.
    unsafe { device.load_plan(plan) }.unwrap()
}

pub fn int(value: i64) -> Expr {
    Expr::Const(value.into())
}

pub fn prim<const N: usize>(prim: Prim, operands: [Expr; N]) -> Expr {
    Expr::Prim(prim, operands.into())
}

pub fn array_bytes() -> Expr {
    Expr::Product(vec![Expr::Scalar(N), int(4)])
}

/// A kernel that runs `body` for each `i` below `n`, with `x` at its offset.
pub fn kernel(name: &str, group: u32, body: &str) -> Kernel {
    let source = format!(
        "__attribute__((reqd_work_group_size({group}, 1, 1)))
        kernel void {name}(global const char *base, long offset, global float *y, long n, global uint *status,
                           uint sequence, uint first) {{
            global const float *x = (global const float *)(base + offset);
            long i = (get_group_id(0) + first) * {group} + get_local_id(0);
            if (i < n) {{ {body} }}
        }}"
    );
    Kernel {
        name: name.into(),
        source,
        group,
        can_fail: body.contains("cmpxchg"),
        reads_status: true,
        ..Kernel::default()
    }
}

/// Code that dispatches one of [`kernel`]'s kernels from `X` to `Y`.
pub fn code(kernel: Kernel) -> Code {
    let group = kernel.group;
    let groups = prim(Prim::Div, [Expr::Sum(vec![Expr::Scalar(N), int(i64::from(group) - 1)]), int(group.into())]);
    let [offset, count] = [Expr::Offset(X), Expr::Scalar(N)].map(Argument::Scalar);
    let args = [Argument::Input(X), offset, Argument::Output(Y), count];
    let args = args.into_iter().chain([Argument::Status, Argument::Sequence, Argument::FirstGroup]).collect();
    let work = Some(Work { steps: Expr::Scalar(N), predictability: Predictability::Steady });
    let steps = vec![Step::Dispatch(Dispatch { kernel: 0, groups, args, work })];
    Code { kernels: vec![kernel], steps, variables: VARIABLES }
}

/// A variant for any call.
pub fn variant(name: &str, kernel: Kernel) -> Variant {
    Variant::new(name, Vec::new(), code(kernel))
}

/// Allocates `Y` and launches.
pub fn launching() -> Vec<Step> {
    vec![Step::Allocate { array: Y, bytes: array_bytes(), purpose: Purpose::default() }, Step::Launch(LaunchId(0))]
}

/// A plan for `(x: f32[n]) -> (y: f32[n])` that has one launch with these variants.
pub fn plan(variants: Vec<Variant>, steps: Vec<Step>) -> Plan {
    let bytes = Expr::Product(vec![array_bytes(), int(2)]);
    let program = Program::parse("entry made(x: f32[n]) -> (y: f32[n]) { x }").unwrap();
    Plan {
        forms: Vec::new(),
        signature: program.signature(None).unwrap().clone(),
        target: "any".into(),
        workers: None,
        big_endian: cfg!(target_endian = "big"),
        params: vec![Place::Array(X)],
        sizes: vec![N],
        fixed: Vec::new(),
        steps,
        results: vec![Output::Array { array: Y, shape: vec![Expr::Scalar(N)] }],
        variables: VARIABLES,
        names: Names::default(),
        slots: 1,
        launches: vec![Launch::new("step", Origin(ORIGIN.into()), bytes, variants)],
        faults: vec![FaultSite {
            kind: FaultKind::Bounds { array: "x".into(), axis: 0 },
            origin: Origin(ORIGIN.into()),
        }],
        notes: Vec::new(),
        ir: OptimizedIr::default(),
    }
}

pub const INCREMENT: &str = "y[i] = x[i] + 1;";

/// A plan that launches one kernel.
pub fn of_kernel(kernel: Kernel) -> Plan {
    plan(vec![variant("portable", kernel)], launching())
}

/// Adds 1 to each element.
pub fn increment() -> Plan {
    of_kernel(kernel("increment", 32, INCREMENT))
}

/// Gives `x[x[i]]`, which can fail, and the first of them as the scalar `first`.
pub fn gather() -> Plan {
    let body = "
        long at = x[i];
        if (at < 0 || at >= n) {
            if (atomic_cmpxchg(status, 0, sequence) == 0) {
                status[1] = 0; status[2] = at; status[3] = at >> 32; status[4] = n; status[5] = 0;
            }
            at = 0;
        }
        y[i] = x[at];
        if (i == 0) status[8] = as_uint(x[at]);";
    let mut plan = of_kernel(kernel("gather", 32, body));
    let program = Program::parse("entry gather(x: f32[n]) -> (y: f32[n], first: f32) { (x, 0.0) }").unwrap();
    plan.signature = program.signature(None).unwrap().clone();
    plan.results.push(Output::Slot(0));
    plan
}

/// Adds 1 to each element in a host loop, until the device says that the first has reached `limit`.
pub fn count_to(limit: f32) -> Plan {
    let body = format!("{INCREMENT} if (i == 0) status[8] = as_uint(y[0]);");
    let first = ScalarId(1);
    let is_done = prim(Prim::Le, [Expr::Const(limit.into()), Expr::Scalar(first)]);
    let mut turn = launching();
    let slots = vec![SlotRead { scalar: first, slot: 0, of: ScalarType::F32 }];
    turn.push(Step::Read(Wait { origin: Origin(ORIGIN.into()), cause: WaitCause::Exit, slots }));
    turn.push(Step::break_if(is_done));
    turn.extend([Step::Share(X, Y), Step::Release(Y)]);
    plan(vec![variant("portable", kernel("count", 32, &body))], vec![Step::repeat(turn)])
}
