//! Jumps cost no more than the branches that one would write without them.

use super::{compare, structure};

#[test]
fn a_jump_gives_the_code_of_an_if() {
    let pairs = [
        ("if x[i] < 2 { continue; } s += x[i] / 3;", "if x[i] < 2 {} else { s += x[i] / 3; }"),
        ("if s > 2 { s -= x[i]; continue; } s += x[i];", "if s > 2 { s -= x[i]; } else { s += x[i]; }"),
        (
            "if s > 9 { continue; } else if x[i] > 2 { continue; } s += x[i] / 3;",
            "if s > 9 {} else if x[i] > 2 {} else { s += x[i] / 3; }",
        ),
        (
            "if s > 3 { continue; } if x[i] > 2 { break; } s += 1;",
            "if s > 3 {} else { if x[i] > 2 { break; } s += 1; }",
        ),
    ];
    let program = |turn: &str| {
        let body = format!("var s = j; for i in 0..n {{ {turn} }} s");
        format!("entry e(x: i64[n]) -> (r: i64[n]) {{ map j in 0..n {{ {body} }} }}")
    };
    let statements = |text: &str| compare(text, false).entry.function.to_string().lines().count();
    for (jumping, branching) in pairs.map(|(a, b)| (program(a), program(b))) {
        assert_eq!(structure(&jumping), structure(&branching), "{jumping}");
        assert_eq!(statements(&jumping), statements(&branching), "{jumping}");
    }
}

#[test]
fn an_early_return_of_an_array_makes_no_other_array() {
    let program = |body: &str| format!("entry e(x: i64[n], k: i64) -> (r: i64[n]) {{ {body} }}");
    assert_eq!(
        structure(&program("if k == 1 { return x; } map i in 0..n { x[i] * k }")),
        structure(&program("if k == 1 { x } else { map i in 0..n { x[i] * k } }"))
    );
}
