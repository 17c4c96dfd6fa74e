//! The printer's text.

use super::literal::Literal;
use super::print;
use crate::ScalarType::{Bool, F32, F64, I32, U32};
use crate::host_ir::Kernel;
use crate::kernel::passes::{self, Settings};
use crate::kernel::testing::{CPU, GPU, kernel};
use crate::kernel::{Alignment, Builder, Storage};
use crate::{Prim, Scalar};

fn printed(settings: Settings, build: impl FnOnce(&Builder)) -> Kernel {
    let mut ir = kernel(if settings.is_cpu { 1 } else { 64 }, build);
    passes::run(&mut ir, &settings);
    print(ir).kernel
}

#[track_caller]
fn assert_prints(kernel: &Kernel, text: &str) {
    assert!(kernel.source.contains(text), "`{text}` is missing from:\n{}", kernel.source);
}

fn sum_rows(b: &Builder) {
    let (x, n) = (b.input("x", F32), b.extent("n"));
    let row = b.local_id();
    b.when(row.lt(n), || {
        let sum = b.var("sum", b.constant(0.0f32));
        b.times(n, |column| sum.set(sum.get() + x.load(row * n + column)));
        b.output("y", F32).store(row, sum.get());
    });
}

#[test]
fn a_whole_kernel() {
    let kernel = printed(GPU, sum_rows);
    let expected = "\
#pragma OPENCL FP_CONTRACT OFF

__attribute__((reqd_work_group_size(64, 1, 1)))
kernel void NAME(
    global const float* restrict in0,
    global float* restrict out1,
    int arg2) {
  int v3 = get_local_id(0);
  bool v4 = v3 < arg2;
  if (v4) {
    float var5 = 0.0f;
    for (int i6 = 0; i6 < arg2; i6++) {
      float v7 = var5;
      float v8 = in0[i6 + arg2 * v3];
      float v9 = v7 + v8;
      var5 = v9;
    }
    float v10 = var5;
    out1[v3] = v10;
  }
}
";
    assert_eq!(kernel.source.replace(&kernel.name, "NAME"), expected);
    let legend = Vec::from_iter(kernel.legend.iter().map(|line| [line.parameter.as_str(), line.source.as_str()]));
    assert_eq!(legend, [["in0", "x"], ["out1", "y"], ["arg2", "n"]]);
}

#[test]
fn its_listing() {
    let expected = "\
kernel(group 64)
  x.0: global f32[] read-only
  y.1: global f32[]
  n.2: index
{
  %3: index = local_id()
  %4: bool = lt(%3, n.2)
  if %4 {
    var sum.5: f32 = 0.0
    for i.6 in 0 .. n.2 {
      %7: f32 = sum.5
      %8: f32 = load x.0[i.6 + n.2*%3]
      %9: f32 = add(%7, %8)
      sum.5 = %9
    }
    %10: f32 = sum.5
    store y.1[%3] = %10
  }
}
";
    assert_eq!(printed(GPU, sum_rows).listing.to_string(), expected);
}

#[test]
fn the_text_depends_on_no_name_and_no_place_in_the_plan() {
    let named = |name: &str, place: u32, factor: i32| {
        printed(GPU, |b| {
            // Values that nothing uses shift the ids of the others.
            for unused in 0..place {
                b.constant(unused).binary(Prim::Add, b.scalar("?", U32));
            }
            let slot = b.buffer(name, I32, Storage::Slot(place), true, None);
            let value = b.var(name, b.input(name, I32).load(b.local_id())).get();
            b.when(value.lt(0), || b.fail(place + 10, b.constant(true), [value, value]));
            slot.store(b.index(0), value * factor);
        })
    };
    let first = named("x", 0, 3);
    let second = named("*/ @\n\u{1b}[2J", 5, 3);
    assert_eq!((&first.name, &first.source), (&second.name, &second.source));
    assert_ne!(first.name, named("x", 0, 5).name);
    assert!(second.listing.to_string().contains(r"*/_@\n\u{1b}[2J.0"), "{}", second.listing);
}

#[test]
fn what_stands_at_the_file_s_scope_starts_with_the_kernel_s_name() {
    let kernel = printed(CPU, |b| {
        let table = b.buffer("t", Bool, Storage::Constant(vec![true.into(), false.into()]), false, None);
        let routine = b.routine("f", true, || {
            let index = b.symbol("index", b.index_ty());
            (vec![index], Vec::new(), vec![table.load(index)])
        });
        b.keep(b.call(routine, &[b.extent("n")], &[])[0]);
    });
    let name = &kernel.name;
    assert_prints(&kernel, &format!("constant uchar {name}_table2[] = {{(uchar)1, (uchar)0}};"));
    assert_prints(&kernel, &format!("__attribute__((noinline)) void {name}_helper0(int at3, bool* result0) {{"));
    assert_prints(&kernel, &format!("{name}_helper0(arg1, &var6);"));
}

#[test]
fn the_prelude_has_only_what_is_used() {
    let kernel = printed(CPU, |b| {
        let loaded = b.input("x", F64).load_vector(b.extent("i") + 1, 4, Alignment::Element);
        b.output("y", F32).store_vector(b.index(0), loaded.to(F32), Alignment::Vector);
    });
    let prelude: Vec<&str> = kernel.prelude().collect();
    assert_eq!(prelude.len(), 4);
    for (piece, word) in prelude.iter().zip(["FP_CONTRACT", "cl_khr_fp64", "CONVERT", "LOAD_f64x4"]) {
        assert!(piece.contains(word), "{piece}");
    }
    assert_prints(&kernel, "LOAD_f64x4(global, in0 + ((ptrdiff_t)arg2 + 1));");
    assert_prints(&kernel, "*(global float4*)(out1 + 0) = v4;");
}

#[test]
fn operands_are_in_parentheses_where_c_needs_them() {
    let kernel = printed(CPU, |b| {
        let [i, n] = ["i", "n"].map(|name| b.extent(name));
        b.output("a", I32).store(i, (i - n * 2) / (i * n));
        let mask = b.iota(2).lt(n) & b.scalar("c", U32).to(Bool);
        b.return_if(!mask.lane(1));
    });
    assert_prints(&kernel, "= (arg1 - 2 * arg2) / (arg1 * arg2);");
    assert_prints(&kernel, "= (int2)(0, 1) < (int2)(arg2);");
    assert_prints(&kernel, "= v6 & (int2)(-(int)v7);");
    assert_prints(&kernel, "= !(v8.s1 < 0);");
}

#[test]
fn a_literal_has_its_exact_type_and_bits() {
    let literals: [(Scalar, &str); 9] = [
        ((-3i8).into(), "(char)-3"),
        ((-3).into(), "(-3)"),
        (i32::MIN.into(), "INT_MIN"),
        (u64::MAX.into(), "18446744073709551615UL"),
        ((-0.0f32).into(), "(-0.0f)"),
        (0.1f64.into(), "0.1"),
        (f64::NEG_INFINITY.into(), "((double)-INFINITY)"),
        (f32::from_bits(0xffc0_0001).into(), "as_float(4290772993u)"),
        (true.into(), "true"),
    ];
    for (value, text) in literals {
        assert_eq!(Literal(value).to_string(), text);
    }
}
