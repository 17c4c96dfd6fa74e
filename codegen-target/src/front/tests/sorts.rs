//! Every way of spelling a sort, compared with the standard library's stable sort.

use std::cmp::Ordering;

use fastrand::Rng;

use super::assert_round_trip;
use crate::builder::{Builder, Type, named, range};
use crate::{HostArray, HostValue, Program, Scalar, ScalarType};

/// Few enough values that keys tie, with each type's extremes among them.
fn column(of: ScalarType, count: usize, rng: &mut Rng) -> Vec<Scalar> {
    let floats = [-f64::NAN, f64::NEG_INFINITY, -1.5, -0.0, 0.0, 2.0, f64::INFINITY, f64::NAN];
    let choices: Vec<Scalar> = match of {
        ScalarType::Bool => vec![false.into(), true.into()],
        _ if of.is_float() => floats.map(|float| Scalar::from_float(of, float)).into(),
        _ => [of.limits().0, -1, 0, 1, 77, of.limits().1].map(|integer| Scalar::from_integer(of, integer)).into(),
    };
    (0..count).map(|_| choices[rng.usize(..choices.len())]).collect()
}

fn compare(a: Scalar, b: Scalar) -> Ordering {
    match a.scalar_type() {
        ScalarType::F32 => f32::from_bits(a.bits() as u32).total_cmp(&f32::from_bits(b.bits() as u32)),
        ScalarType::F64 => a.to_float().total_cmp(&b.to_float()),
        _ => a.to_integer().cmp(&b.to_integer()),
    }
}

fn bits(value: &HostValue) -> Vec<u64> {
    let HostValue::Array(array) = value else { panic!("a sort gives arrays") };
    array.scalars().unwrap().map(Scalar::bits).collect()
}

/// Sorts `count` elements by a key of these types. The values are the key's members, and perhaps the position.
fn check(head: &str, in_body: bool, key: &[ScalarType], with_position: bool, count: usize, limit: i64) {
    let list = |item: &dyn Fn(usize) -> String| (0..key.len()).map(|k| item(k) + ", ").collect::<String>();
    let members = list(&|k| format!("x{k}[i]"));
    let mut sort = format!("{head} {{ (({members}), ({members}{})) }}", if with_position { "i" } else { "" });
    if in_body {
        sort = format!("(map _ in 0..1 {{ {sort} }})[0]");
    }
    let results = list(&|k| format!("{}[_]", key[k])) + if with_position { "i64[_]" } else { "" };
    let params = list(&|k| format!("x{k}: {}[n]", key[k]));
    let text = format!("entry e({params}k: i64) -> (y: ({results})) {{ {sort} }}");
    let program = Program::parse(&text).unwrap_or_else(|error| panic!("{error}"));

    let mut rng = Rng::with_seed(count as u64);
    let columns: Vec<_> = key.iter().map(|&of| column(of, count, &mut rng)).collect();
    let array =
        |(column, &of): (&Vec<Scalar>, _)| HostArray::from_scalars(of, &[count], column.clone()).unwrap().into();
    let args: Vec<HostValue> = columns.iter().zip(key).map(array).chain([limit.into()]).collect();
    let mut order: Vec<usize> = (0..count).collect();
    order.sort_by(|&a, &b| columns.iter().fold(Ordering::Equal, |so_far, keys| so_far.then(compare(keys[a], keys[b]))));
    order.truncate(limit.max(0) as usize);
    let mut wanted = Vec::from_iter(columns.iter().map(|keys| Vec::from_iter(order.iter().map(|&i| keys[i].bits()))));
    wanted.extend(with_position.then(|| order.iter().map(|&i| i as u64).collect()));
    let given: Vec<_> = program.evaluate(None, &args).unwrap().iter().map(bits).collect();
    assert_eq!(given, wanted, "{text} with n = {count}, k = {limit}");
}

const KEYS: [&[ScalarType]; 8] = {
    use ScalarType::*;
    [&[U8], &[F32], &[Bool], &[I64], &[I8, Bool, I16], &[F64, U8], &[Bool, U32, I8, F32], &[U16, I16, I8]]
};

#[test]
fn sorts_are_stable_and_in_total_order() {
    for (key, in_body, with_position) in KEYS.iter().flat_map(|key| (0..4).map(move |k| (key, k < 2, k % 2 == 0))) {
        let check = |head: &str, count, limit| check(head, in_body, key, with_position, count, limit);
        for count in [0, 1, 2, 7, 16, 37] {
            check("sort i in 0..n", count, i64::MAX);
            check(&format!("sort i in 0..{count}"), count, i64::MAX);
            check("sort(3) i in 0..n", count, 3);
            check(&format!("sort(5) i in 0..{count}"), count, 5);
            for limit in [-2, 0, 1, 6, 20] {
                check("sort(k) i in 0..n", count, limit);
            }
        }
    }
}

#[test]
fn networks_of_every_length_sort() {
    for count in 1..=64 {
        check(&format!("sort i in 0..{count}"), true, &[ScalarType::F32], false, count, i64::MAX);
    }
}

#[test]
fn a_limit_chooses_among_chunks() {
    for (key, limit) in KEYS.iter().zip([1, 9, 64, 0, 3, 40, 2, 500]) {
        check("sort(k) i in 0..n", false, key, true, 4321, limit);
    }
}

#[test]
fn several_ranges_are_in_row_major_order() {
    for sort in ["sort(5) a in 1..3, b in 2..n", "sort(k) a in 1..3, b in 2..5"] {
        let sort = format!("{sort} {{ ((b % 2 == 0, 0), 10 * a + b) }}");
        for body in [sort.clone(), format!("(map _ in 0..1 {{ {sort} }})[0]")] {
            let program = Program::parse(&format!("entry e(n: i64, k: i64) -> (y: i64[_]) {{ {body} }}")).unwrap();
            assert_eq!(super::run(&program, &[5i64.into(), 5i64.into()]), "[5]: 13 23 12 14 22");
            assert_round_trip(&program);
        }
    }
}

#[test]
fn a_bounded_range_may_differ_between_elements() {
    for (head, wanted) in [("sort", "0 0 10 210 3210"), ("sort(2)", "0 0 10 21 32"), ("sort(n - 2)", "0 0 10 210 321")]
    {
        let text = format!(
            "entry e(n: i64) -> (y: i64[n]) {{
                map i in 0..n {{
                    let sorted = {head} j in 0..i {{ (-j, j) }};
                    var digits = 0;
                    for j in 0..len(sorted) {{ digits = 10 * digits + sorted[j]; }}
                    digits
                }}
            }}"
        );
        assert_eq!(super::run(&Program::parse(&text).unwrap(), &[5i64.into()]), format!("[5]: {wanted}"));
    }
}

#[test]
fn wide_values_take_limits_and_tuples() {
    let text = "entry e(n: i64) -> (y: i64[_]) {
        let rows = sort(3) i in 0..n { ((i % 2, -i), map c in 0..100 { 100 * i + c }) };
        rows[.., 7]
    }";
    assert_eq!(super::run(&Program::parse(text).unwrap(), &[6i64.into()]), "[3]: 407 207 7");
}

#[test]
fn a_count_that_would_wrap_fails_the_run() {
    let text = "entry e(n: i64) -> (y: i64[_]) { sort(1) i in 0..n, j in 0..n { (i, j) } }";
    let outcome = super::run(&Program::parse(text).unwrap(), &[(1i64 << 32).into()]);
    assert!(outcome.contains("a `sort` here has at most"), "{outcome}");
}

#[test]
fn mistakes_are_named() {
    for (body, message) in [
        ("map i in 0..n { sort(i) j in 0..n { (j, j) } };", "the limit of a `sort` must be the same for every element"),
        ("map i in 0..n { sort j in 0..x[i] { (j, j) } };", "do not bound it"),
        ("map i in 0..n { sort j in 0..n, l in 0..j { (j, l) } };", "cannot depend on `j`"),
        ("sort(0.5) j in 0..n { (j, j) };", "the limit of a `sort` must be an integer"),
        ("sort j in 0..n { ((j, x), j) };", "a key is a scalar or a tuple of scalars"),
        ("sort j in 0..n { ((), j) };", "a key is a scalar or a tuple of scalars"),
    ] {
        let error = Program::parse(&format!("entry e(x: i64[n]) {{ {body} }}")).unwrap_err();
        assert!(error.message().contains(message), "{error}");
    }
}

#[test]
fn the_builder_writes_a_limit() {
    let mut builder = Builder::new();
    let of = ScalarType::I64;
    builder.entry("e", [("n", of.into())], [("y", Type::array(of, [2]))], |body, [_]| {
        body.sort_first(2, range(0, named("n")), |_, i| (-&i, i))
    });
    assert_eq!(super::run(&builder.finish().unwrap(), &[5i64.into()]), "[2]: 4 3");
}
