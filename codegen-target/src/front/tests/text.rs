//! The text form: files as they are saved, printing, and damaged input.

use super::{Program, assert_round_trip, examples, meaning};

#[test]
fn examples_survive_printing_and_any_line_ending() {
    for (name, text) in examples() {
        let program = Program::parse_named(&name, &text).unwrap();
        assert_round_trip(&program);
        for saved in
            [format!("\u{feff}{}", text.replace('\n', "\r\n")), text.replace('\n', "\r"), text.replace(' ', "\u{a0}")]
        {
            // In a message, a space stays the kind that it is.
            assert_eq!(Program::parse(&saved).unwrap().to_string().replace("\\u{a0}", " "), program.to_string());
        }
    }
}

#[test]
fn printing_keeps_only_the_brackets_that_matter() {
    let text =
        r#"@"a\"b\u{1}" entry e(n:i64)->(r:i64){assert(((n<1)==(n>2)),"é\n");(if true{1}else{2})*(n-(n-1))+((-n))}"#;
    let expected = r#"kir 1;

@"a\"b\u{1}"
entry e(n: i64) -> (r: i64) {
    assert((n < 1) == (n > 2), "é\n");
    (if true {
        1
    } else {
        2
    } * (n - (n - 1)) + -n)
}
"#;
    assert_eq!(Program::parse(text).unwrap().to_string(), expected);
}

/// Splits text into words and single characters.
fn pieces(text: &str) -> Vec<String> {
    let chars: Vec<_> = text.chars().collect();
    chars.chunk_by(|a, b| a.is_alphanumeric() && b.is_alphanumeric()).map(String::from_iter).collect()
}

/// `CLTAILOR_FUZZ_CASES` makes the run longer.
#[test]
fn damaged_programs_are_refused_or_survive_printing() {
    let cases = std::env::var("CLTAILOR_FUZZ_CASES").map_or(3000, |cases| cases.parse().unwrap());
    let corpus: Vec<_> =
        examples().into_iter().map(|example| example.1).chain(meaning::programs()).map(|text| pieces(&text)).collect();
    let odd = [
        "\0",
        "\u{feff}",
        "\r",
        "\t",
        "字",
        "\u{301}",
        "\u{202e}",
        "\"",
        "\\",
        "@\"o\"",
        "1.",
        "_",
        "()",
        "0",
        "9223372036854775807",
        "-9223372036854775808",
    ];
    let mut rng = fastrand::Rng::with_seed(7);
    let mut below = |count: usize| rng.usize(..count);
    let mut accepted = 0;
    for _ in 0..cases {
        let mut text = corpus[below(corpus.len())].clone();
        for _ in 0..=below(2) {
            // The entry comes first, so damage favours the start.
            let reach = 1 + below(text.len());
            let (at, donor) = (below(reach), &corpus[below(corpus.len())]);
            let from = below(donor.len());
            match below(6) {
                0 => text[at].clear(),
                1 => text[at] = odd[below(odd.len())].into(),
                2 => text[at] = text[below(reach)].clone(),
                3 => text[at] = donor[from].clone(),
                4 => text[at] = donor[from..].iter().take(below(20)).cloned().collect(),
                _ => text[at..].iter_mut().take(below(12)).for_each(String::clear),
            }
        }
        let text = text.concat();
        match std::panic::catch_unwind(|| Program::parse(&text)).expect(&text) {
            Ok(program) => {
                assert_round_trip(&program);
                accepted += 1;
            }
            Err(error) => assert!(error.to_string().contains(" --> "), "{error}"),
        }
    }
    println!("{accepted} of {cases} damaged programs were still valid");
    assert!(accepted > cases / 50);
}
