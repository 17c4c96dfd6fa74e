//! The builder tells types while it builds.

use crate::ScalarType::{F32, F64, I64, U8};
use crate::builder::{Body, Builder, Expr, Operator, Size, Type, call, named, range};

fn told(body: &mut Body, value: impl Into<Expr>) -> String {
    body.type_of(value).map_or_else(|error| error.to_string(), |of| of.to_string())
}

#[test]
fn sizes_are_constants_names_formulas_or_unknown() {
    let mut builder = Builder::new();
    let three = builder.const_("THREE", 3);
    let point = builder.structure("Point", [("at", Type::array(F64, ["THREE"]))]);
    builder.helper("same", [("v", Type::array(F32, ["k"]))], Type::array(F32, ["k"]), |_, [v]| v);
    let params = [("a", Type::array(F32, ["h", "w"])), ("p", Type::array(point, ["h"])), ("k", I64.into())];
    builder.entry("e", params, [], |b, [a, p, k]| {
        let of = b.type_of(a.transpose(())).unwrap();
        assert_eq!((of.scalar(), of.sizes()), (Some(F32), vec![Size::from("w"), Size::from("h")]));
        assert_eq!(told(b, (1, 0.5, a.at((0, 0)).lt(1.0))), "(i64, f32, bool)");
        assert_eq!(told(b, (&p, p.field("at"))), "(Point[h], f64[h, 3])");
        assert_eq!(told(b, call("same", a.at(0))), "f32[w]");
        let pairs = b.map([range(1, 2 * named("w")), range(0, &three), range(0, &k)], |b, [i, ..]| {
            let byte = b.let_("byte", i.to(U8));
            assert_eq!(told(b, &byte + 1), "u8");
            (byte, i)
        });
        assert_eq!(told(b, pairs.member(0)), "u8[2 * w - 1, 3, k]");
        assert_eq!(b.type_of(&pairs).unwrap().members().unwrap()[1].scalar(), Some(I64));
        assert_eq!(b.type_of(p.at(0)).unwrap().struct_name(), Some("Point"));
        let kept = b.filter(range(0, &k), |_, i| (true, i));
        assert_eq!(told(b, &kept), "i64[_]");
    });
    builder.finish().unwrap();
}

#[test]
fn a_variable_has_no_size_that_a_loop_may_change() {
    let mut builder = Builder::new();
    builder.entry("e", [("x", Type::array(F32, ["n"]))], [], |b, [x]| {
        let u = b.var("u", &x);
        assert_eq!(told(b, &u), "f32[n]");
        b.for_(range(0, 3), |b, _| {
            b.discard(0);
            let sum = b.reduce(Operator::ADD, range(0, 2), |b, _| {
                let own = b.var("own", Expr::array([1.0, 2.0]));
                b.for_(range(0, 2), |b, _| assert_eq!(told(b, (&u, &own, &x)), "(f32[_], f32[2], f32[n])"));
                own.at(0)
            });
            b.assign(&u, Expr::array([sum]));
            b.when(true, |b| b.continue_());
        });
        assert_eq!(told(b, &u), "f32[_]");
        b.assign(&u, Expr::array([1.0, 2.0]));
        assert_eq!(told(b, &u), "f32[2]");
    });
    builder.finish().unwrap();
}

#[test]
fn a_mistake_spoils_only_what_depends_on_it() {
    let mut builder = Builder::new();
    builder.entry("e", [("x", F32.into())], [], |b, [x]| {
        b.at("first");
        let later = b.map(range(0, 2), |_, _| call("later", &x));
        b.at("second");
        assert_eq!(told(b, &later), "first: unknown function `later`");
        assert!(told(b, 2 * &x).starts_with("second: like the other, this operand of `*`"));
        let kept = b.filter(range(0, 2), |_, _| (true, &x));
        assert_eq!(told(b, kept), "f32[_]");
    });
    builder.helper("later", [("v", F32.into())], F32, |_, [v]| v);
    builder.finish().unwrap();
}

/// If each question checked all that came before it, these would pass the checker's limit on values.
#[test]
fn each_statement_is_checked_once() {
    let mut builder = Builder::new();
    builder.entry("e", [("x", F64.into())], [], |b, [mut x]| {
        b.for_(range(0, 2), |b, _| {
            for _ in 0..5000 {
                x = b.let_("x", &x * 0.5);
                assert_eq!(b.type_of(&x).unwrap().scalar(), Some(F64));
            }
        });
    });
}
