//! Each pass on a small kernel. The tests of coalescing are beside it.

use super::*;
use crate::Prim;
use crate::ScalarType::{Bool, F16, F32, F64, I16, I32, U16, U32};
use crate::host_ir::{Argument, ArrayId, Expr};
use crate::kernel::testing::{CPU, GPU, assert_lines, kernel, lines};
use crate::kernel::{Alignment, Atomic, Builder, FloatMode, Intrinsic, Reg, Stmt, Storage, walk};
use crate::machine::ShuffleKind;

/// A kernel for groups of one after a single pass.
fn after(pass: fn(&mut KernelIr, &Settings), settings: Settings, build: impl FnOnce(&Builder)) -> KernelIr {
    let mut ir = kernel(1, build);
    pass(&mut ir, &settings);
    assert_eq!(verify(&ir), Ok(()), "{ir}");
    ir
}

fn arguments(ir: &KernelIr) -> Vec<Argument> {
    ir.parameters.iter().filter_map(|parameter| parameter.argument.clone()).collect()
}

fn count(ir: &KernelIr, text: &str) -> usize {
    ir.to_string().matches(text).count()
}

fn table<'k>(b: &'k Builder, values: impl IntoIterator<Item = f32>) -> Reg<'k> {
    let values = values.into_iter().map(Into::into).collect();
    b.buffer("t", F32, Storage::Constant(values), false, None).load(b.extent("i"))
}

#[test]
fn dead_code_goes_with_its_parameters_and_routines() {
    let ir = after(dead_code::remove, GPU, |b| {
        let sum = b.var("sum", b.scalar("unused", F32));
        sum.set(sum.get() + b.input("x", F32).load(b.index(0)) + table(b, [1.0]));
        b.routine("never", false, Default::default);
        b.call(b.routine("called", false, Default::default), &[], &[]);
        b.output("y", U32).atomic(Atomic::Combine(Prim::Add), b.index(0), &[b.constant(1u32)]);
    });
    let kernel = ["kernel(group 1)", "y: global u32[]", "{", "call called()", "%: u32 = atomic add(1) at y[0]", "}"];
    assert_eq!(lines(&ir), [&["routine called", "{", "}"][..], &kernel].concat());
}

#[test]
fn a_barrier_follows_whatever_has_one_inside() {
    let ir = after(barriers::rejoin, CPU, |b| {
        b.times(b.extent("n"), |i| b.when(i.equals(0), || b.barrier()));
        b.times(b.extent("n"), |_| ());
    });
    assert_lines(&ir, &["if % {", "barrier", "}", "barrier", "}", "barrier", "for i in 0 .. n {"]);
    assert_eq!(count(&ir, "barrier"), 3);
}

#[test]
fn a_loop_with_a_barrier_ends_each_turn_with_one() {
    let ir = after(barriers::rejoin, CPU, |b| {
        b.times(b.extent("n"), |_| {
            b.barrier();
            b.times(b.extent("n"), |_| ());
        });
    });
    assert_eq!(count(&ir, "barrier"), 3);
}

#[test]
fn the_decoy_loop_comes_before_all_that_other_passes_add() {
    for group in [1, 64] {
        let mut ir = kernel(group, |b| {
            let own = b.private("own", F32, 4096u32);
            own.store(b.group_id(), table(b, [f32::NAN]));
        });
        run(&mut ir, &Settings { repeats_loads: true, compiles_each_launcher: true, parameter_bytes: 32, ..CPU });
        assert!(matches!(ir.body[0], Stmt::DecoyLoop), "{ir}");
        assert_eq!(count(&ir, "decoy_loop"), 1);
    }
}

#[test]
fn signed_extremes_are_hidden_unless_they_end_in_an_address() {
    let ir = after(hide::hide, Settings { misfuses_min_max: true, ..GPU }, |b| {
        let clamped = b.extent("i").min(b.extent("n"));
        b.keep(b.input("x", I32).load(clamped).max(3));
        b.keep(b.scalar("u", U32).max(3));
    });
    assert_lines(&ir, &["%: index = min(i, n)", "%: i32 = opaque(max(opaque(%), 3))", "%: u32 = max(u, 3)"]);
}

#[test]
fn a_short_is_negated_in_a_hidden_word() {
    let ir = after(hide::hide, Settings { misextends_negated_short: true, ..GPU }, |b| b.keep(-b.scalar("x", I16)));
    assert_lines(&ir, &["%: i16 = i16(opaque(as_i32(neg(u32(x)))))"]);
}

#[test]
fn instructions_are_selected_for_the_target() {
    let selected = |settings| {
        after(select::select, settings, |b| {
            b.scalar("x", F32).unary(Prim::Exp).unary(Prim::Floor);
            b.scalar("d", F64).unary(Prim::Exp);
            b.scalar("n", I32).unary(Prim::Abs);
            b.output("y", U32).atomic(Atomic::Load, b.index(0), &[]);
        })
    };
    let on_gpu = ["%: f32 = native_exp(x)", "%: f32 = floor(%)", "%: f64 = exp(d)", "%: i32 = max(n, neg(n))"];
    assert_lines(&selected(Settings { float_mode: FloatMode::Fast, ..GPU }), &on_gpu);
    assert_lines(&selected(GPU), &["%: f32 = exp(x)", "%: u32 = atomic volatile_load() at y[0]"]);
    assert_lines(&selected(CPU), &["%: f32 = round_down(%)", "%: u32 = atomic add(0) at y[0]"]);
}

#[test]
fn a_shuffle_in_sub_groups_fixes_their_size() {
    let settings = Settings { shuffle: Some(ShuffleKind::SubGroups), lane_width: 16, ..GPU };
    let ir = after(select::select, settings, |b| {
        b.collective(Intrinsic::Shuffle, &[b.scalar("x", U32), b.constant(1u32)], U32.into());
    });
    assert_lines(&ir, &["%: u32 = sub_group_shuffle(x, 1)"]);
    assert_eq!(ir.properties.sub_group, Some(16));
}

#[test]
fn arithmetic_wraps_except_on_indices() {
    let ir = after(wrap::wrap, GPU, |b| {
        let [x, s, u] = [b.scalar("x", I32), b.scalar("s", U16), b.scalar("u", U32)];
        for value in [x * x, s * s, u * u, b.extent("i") << 2] {
            b.keep(value);
        }
    });
    let wrapped = ["%: i32 = as_i32(mul(as_u32(x), as_u32(x)))", "%: u16 = u16(mul(u32(s), u32(s)))"];
    assert_lines(&ir, &wrapped);
    assert_lines(&ir, &["%: u32 = mul(u, u)", "%: index = shl(i, 2)"]);
}

#[test]
fn masks_become_vectors_of_i32() {
    let ir = after(masks::legalize, CPU, |b| {
        let x = b.input("x", F64).load_vector(b.index(0), 4, Alignment::Element);
        let mask = x.lt(0) & b.scalar("c", Bool);
        b.keep(mask.select(x, 1));
        b.return_if(mask.lane(2));
        b.keep(mask.to(F32));
    });
    let expected = [
        "%: i32 x4 = i32(lt(%, splat(0.0)))",
        "%: i32 x4 = and(%, splat(neg(i32(c))))",
        "%: f64 x4 = select(i64(%), %, splat(1.0))",
        "if lt(lane2(%), 0) {",
        "%: f32 x4 = f32(neg(%))",
    ];
    assert_lines(&ir, &expected);
}

#[test]
fn halves_become_their_bits() {
    let ir = after(halves::legalize, GPU, |b| {
        let wide = b.input("x", F16).load(b.index(0)).to(F64);
        b.keep(wide.to(F16));
        b.keep(b.number(F16, 1));
    });
    assert_lines(&ir, &["x: global u16[] read-only", "%: f64 = f64(from_half(%))", "%: u16 = to_half(%)"]);
    assert_lines(&ir, &["store r[0] = 15360"]);
}

#[test]
fn a_coefficient_is_made_to_fit_the_index() {
    let ir = after(addresses::fit, GPU, |b| b.keep(b.extent("i") * (1 << 20) * (1 << 20) + b.extent("j") * 5));
    assert_lines(&ir, &["%: i32 = i32(i + 5*j)"]);
}

#[test]
fn only_a_cpu_s_addresses_are_widened() {
    let is_wide = |settings| {
        let ir = after(addresses::fit, settings, |b| b.output("y", I32).store(b.extent("i") + 1, b.extent("i") + 1));
        let Stmt::Store(place, value) = ir.body[ir.body.len() - 1] else { panic!("{ir}") };
        [place.index, value].map(|id| matches!(ir[id].node, crate::kernel::Node::WidePoly(_)))
    };
    assert_eq!([is_wide(CPU), is_wide(GPU)], [[true, false], [false, false]]);
}

#[test]
fn slots_and_sites_become_arguments() {
    let ir = after(status::pass_explicitly, GPU, |b| {
        let slot = b.buffer("total", F32, Storage::Slot(3), true, None);
        slot.store(b.index(0), b.constant(1.0f32));
        let fail = |site| b.fail(site, b.constant(true), [b.index(0); 2]);
        let routine = b.routine("check", false, || {
            fail(19);
            Default::default()
        });
        b.when(b.scalar("c", Bool), || fail(17));
        b.call(routine, &[], &[]);
    });
    let expected = [
        "fail at add(first_site, 2) where true with 0, 0",
        "total: global f32[] at status[position]",
        "if unlikely(c) {",
        "fail at first_site where true with 0, 0",
        "call check(status, sequence, first_site)",
    ];
    assert_lines(&ir, &expected);
    let constant = |value: u32| Argument::Scalar(Expr::Const(value.into()));
    assert_eq!(arguments(&ir)[1..], [Argument::Status, constant(14), Argument::Sequence, constant(17)]);
    assert!(ir.properties.can_fail && !ir.properties.reads_status);
}

#[test]
fn the_largest_private_arrays_are_spilled_until_the_rest_fit() {
    let ir = after(spill::spill, GPU, |b| {
        for (name, len) in [("large", 300u32), ("small", 100), ("middle", 200)] {
            b.private(name, F32, len);
        }
    });
    assert_lines(
        &ir,
        &["large: global f32[] at spill[896]", "small: private f32[100]", "middle: global f32[] at spill[0]"],
    );
    assert_eq!(arguments(&ir), [Argument::Spill { bytes: 896 + 1280 }]);
    assert_eq!(ir.properties.private_bytes, 512);
}

#[test]
fn tables_that_are_large_or_have_no_literals_are_uploaded() {
    let ir = after(spill::spill, Settings { constant_bytes: 16, big_endian: true, ..GPU }, |b| {
        table(b, [1.0, 2.0]);
        table(b, [f32::INFINITY]);
        table(b, [0.0; 8]);
    });
    assert_eq!(ir.tables.len(), 1);
    assert_lines(&ir, &["t: global f32[] at tables[0] read-only", "t: global f32[] at tables[32] read-only"]);
    assert_eq!(ir.properties.uploaded_tables, [&f32::INFINITY.to_be_bytes()[..], &[0; 60]].concat());
}

#[test]
fn scalars_are_packed_first_and_then_arrays() {
    let within = |parameter_bytes| {
        after(parameters::fit, Settings { parameter_bytes, ..GPU }, |b| {
            for name in ["a", "b", "c", "d"] {
                let offset = Some(b.extent(name).id);
                b.buffer(name, F32, Storage::Global { offset }, false, Some(Argument::Input(ArrayId(0))));
            }
        })
    };
    let packed = |ir: &KernelIr| match arguments(ir).pop() {
        Some(Argument::Packed(packed)) => [packed.scalars.len(), packed.arrays.len(), packed.banks as usize],
        _ => [0; 3],
    };
    let sizes = [48, 40, 24, 8];
    assert_eq!(sizes.map(|size| packed(&within(size))), [[0, 0, 0], [4, 0, 0], [4, 4, 2], [4, 4, 1]]);
    assert_eq!(sizes.map(|size| within(size).properties.parameter_bytes), [48, 40, 24, 16]);
}

#[test]
fn a_body_that_works_alone_is_outlined_and_can_idle() {
    let ir = after(outline::outline, CPU, |b| b.output("y", I32).store(b.group_id(), b.local_id()));
    assert_lines(&ir, &["routine body not inlined", "%: index = i32(position)", "%: index = 0", "kernel(group 1)"]);
    assert_lines(&ir, &["if ne(first_group, 4294967295) {", "call body(y, first_group, group_id())"]);
    assert!(ir.properties.can_idle);

    let with_barrier = after(outline::outline, CPU, Builder::barrier);
    assert!(with_barrier.routines.is_empty() && !with_barrier.properties.can_idle);
}

#[test]
fn nesting_past_what_c_promises_becomes_jumps() {
    fn nest(b: &Builder, depth: u32) {
        if depth > 0 {
            b.times(b.extent("n"), |i| {
                b.break_if(i.equals(depth));
                nest(b, depth - 1);
            });
        }
    }
    let deep = after(flatten::flatten, CPU, |b| nest(b, 70));
    let mut loops = 0;
    walk(&deep.body, &mut |stmt| loops += usize::from(matches!(stmt, Stmt::For { .. })));
    assert_eq!(loops, 60);
    let flat_loop =
        ["var i: index = 0", "label 2", "goto 3 if le(n, i)", "goto 3", "i = add(i, 1)", "goto 2", "label 3"];
    assert_lines(&deep, &flat_loop);
    assert_eq!(count(&after(flatten::flatten, CPU, |b| nest(b, 50)), "goto"), 0);
}
