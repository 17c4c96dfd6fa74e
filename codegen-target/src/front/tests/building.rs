//! The builder.

use half::f16;

use super::{Program, assert_round_trip, run};
use crate::ScalarType::{F32, I64};
use crate::builder::{Body, Builder, Expr, Operator, Size, Type, call, constant, named, range};
use crate::{Diagnostic, HostArray, Scalar};

/// An entry of `x: i64[n]`.
fn build(result: impl Into<Type>, body: impl FnOnce(&mut Body, Expr) -> Expr) -> Result<Program, Diagnostic> {
    let mut builder = Builder::new();
    builder.structure("Pair", [("low", I64.into()), ("high", I64.into())]);
    builder.helper("last", [("a", I64.into()), ("b", I64.into())], I64, |b, [left, right]| {
        b.if_(right.eq(0), |_| &left, |_| &right)
    });
    builder.entry("e", [("x", Type::array(I64, ["n"]))], [("r", result.into())], |b, [x]| body(b, x));
    builder.finish()
}

fn outcome(program: Result<Program, Diagnostic>) -> String {
    let program = program.unwrap();
    assert_round_trip(&program);
    run(&program, &[HostArray::from_slice(&[3_i64, 1, 4, 1, 5]).into()])
}

#[test]
fn it_makes_the_program_that_text_would() {
    let mut builder = Builder::new();
    let vector = Type::array(F32, ["n"]);
    builder.entry("saxpy", [("a", F32.into()), ("x", vector.clone())], [("z", vector)], |b, [a, x]| {
        b.map(range(0, named("n")), |_, i| (&a - 1.5) * x.at(&i) + 2.0 / -x.at(i - 1).sqrt())
    });
    let text =
        "entry saxpy(a: f32, x: f32[n]) -> (z: f32[n]) { map i in 0..n { (a - 1.5) * x[i] + 2.0 / -sqrt(x[i - 1]) } }";
    assert_eq!(builder.finish().unwrap().to_string(), Program::parse(text).unwrap().to_string());
}

#[test]
fn it_builds_every_operation() {
    let program = build(Type::tuple(vec![Type::array(I64, [Size::Any]); 4]), |b, x| {
        let all = || range(0, x.len());
        let odd = b.filter(all(), |_, i| ((x.at(&i) & 1).ne(0), x.at(&i)));
        let sorted = b.sort(range(0, odd.len()), |_, i| (-odd.at(&i), odd.at(&i)));
        let latest = b.scan(Operator::associative("last", 0), all(), |_, i| x.at(i) - 1);
        let counts = b.hist(3, Operator::ADD, vec![all(), all()], |_, ij| (x.at(&ij[0]) - x.at(&ij[1]), 1));
        let top = b.reduce(Operator::MAX, [all()], |_, [i]| call("Pair", (&i, x.at(&i))));
        (sorted, latest, counts, b.scatter(Expr::array([0, 0]), range(1, 2), |_, i| (i, top.field("high")))).into()
    });
    assert_eq!(outcome(program), "[4]: 5 3 1 1; [5]: 2 2 3 3 4; [3]: 7 2 3; [2]: 0 5");
}

#[test]
fn suggested_names_never_clash() {
    let program = build(I64, |b, x| {
        let names = ["x", "n", "x_1", "map", "", "a b", "a_b", "1", "_", "x"];
        let values: Vec<_> = names.iter().map(|name| b.let_(name, 1)).collect();
        let sum = b.var("x", values.into_iter().fold(named("n"), |sum, value| sum + value));
        b.while_(
            |_| sum.lt(100),
            |b| {
                b.for_(range(0, 9).named("x"), |b, i| {
                    b.when(x.at(&i).eq(5), |b| b.break_());
                    b.assign(&sum, &sum + x.at(i));
                });
            },
        );
        sum
    });
    assert_eq!(outcome(program), "105i64");
}

#[test]
fn constants_keep_their_bits() {
    let scalars: [Scalar; 10] = [
        i64::MIN.into(),
        u64::MAX.into(),
        (-0.0_f32).into(),
        1e-45_f32.into(),
        f64::MAX.into(),
        f64::NEG_INFINITY.into(),
        f32::from_bits(0xffc1_2345).into(),
        f16::from_f32(0.1).into(),
        f16::INFINITY.into(),
        true.into(),
    ];
    for scalar in scalars {
        let program = build(scalar.scalar_type(), |_, _| constant(scalar)).unwrap();
        let args = [HostArray::from_slice(&[0_i64]).into()];
        let results = crate::eval::evaluate(&program.module().helpers, program.entry(None).unwrap(), &args);
        assert_eq!(results.unwrap(), [scalar.into()]);
    }
}

#[test]
fn errors_point_at_the_source_of_the_dsl() {
    let refusal = |mistake: &dyn Fn(&mut Body, Expr) -> Expr| {
        let error = build(I64, |b, x| {
            b.at("m.dsl:1:1").reduce(Operator::ADD, range(0, 2), |b, _| mistake(b.at("m.dsl:2:7"), x))
        });
        let error = error.unwrap_err();
        assert_eq!(&*error.origin().0, "m.dsl:2:7", "{error}");
        error.message().to_owned()
    };
    assert!(refusal(&|_, x| x.at(0) + 0.5).contains("must have type `{float}`, but has type `i64`"));
    assert!(refusal(&|_, _| named("1 + 1")).contains("found `\"1 + 1\"`"));
    assert!(refusal(&|_, _| named("true")).contains("found `\"true\"`"));
    assert!(refusal(&|_, x| (0..80).fold(x, |sum, _| &sum + &sum)).contains("give a shared one to `let_`"));
    assert!(refusal(&|_, x| (0..20_000).fold(x, |inner, _| inner.abs())).contains("more than 512 levels"));
    assert_eq!(refusal(&|b, _| b.fail("no such column")), "no such column");

    let failing = build(I64, |b, x| {
        b.at("m.dsl:4:2").assert(x.at(0).gt(3), "too \"small\"");
        0.into()
    });
    assert_eq!(outcome(failing), "m.dsl:4:2: assertion failed: too \"small\"");
}
