//! Damaged files give an error or a sound target, never a panic. `PROPTEST_CASES` asks for a longer run.

use cltailor_clinfo::Target;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};

use crate::{AMD, HUMAN, JSON, MINIMAL, RAW, SNAPSHOT, named};

const SPLINTERS: &[&str] = &[
    "",
    "0",
    "-1",
    "4294967296",
    "18446744073709551615",
    "99999999999999999999",
    "\n",
    "\r",
    "\"",
    "\\",
    "[",
    "]",
    "{",
    "}",
    ",",
    ":",
    "=",
    "(",
    "<",
    "é",
    "\0",
    "\u{1b}[",
    "```\n",
    "gfx",
    "0x",
    "\nNumber of devices 7\n",
    "\nDevice Name x\n",
    "\n#PLATFORMS 2\n",
    "\n[derived]\n",
];

/// Replaces a stretch of the text, or the next number in it.
fn damage(text: &mut String, (place, length, splinter): (Index, usize, &str)) {
    let mut start = text.floor_char_boundary(place.index(text.len() + 1));
    let mut end = text.floor_char_boundary(start + length);
    if length % 2 == 1 {
        start += text[start..].find(|c: char| c.is_ascii_digit()).unwrap_or(0);
        end = start + text[start..].find(|c: char| !c.is_ascii_digit()).unwrap_or(0);
    }
    text.replace_range(start..end, splinter);
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn damaged_files_never_panic(
        clean in select(&[MINIMAL, SNAPSHOT, HUMAN, RAW, JSON, AMD][..]),
        wounds in prop::collection::vec((any::<Index>(), prop_oneof![0..4usize, 0..400usize], select(SPLINTERS)), 1..5),
    ) {
        let mut text = clean.to_owned();
        wounds.into_iter().for_each(|wound| damage(&mut text, wound));
        if let Ok(resolved) = Target::import(&text, None) {
            let target = resolved.target;
            prop_assert_eq!(&Target::from_toml(&target.to_toml()).unwrap(), &target);
            prop_assert!((1..=target.group_limit()).contains(&target.lane_width()));
            let described = format!("{target:#}");
            prop_assert!(described.contains(target.name()));
            if let Ok(common) = target.common(&named("amd-mi100")) {
                prop_assert_eq!(Target::from_toml(&common.to_toml()).unwrap(), common);
            }
        }
    }
}

#[test]
fn texts_past_a_limit_are_refused() {
    let long_list = crate::edit(SNAPSHOT, "extensions = [", &format!("extensions = [{}", "'a',".repeat(1024)));
    for (text, limit) in
        [(long_list, "1024"), ("\n".repeat(250_001), "250000 lines"), (SNAPSHOT.repeat(500), "1048576")]
    {
        let error = Target::import(&text, None).unwrap_err().to_string();
        assert!(error.contains(limit), "{error}");
    }
}

#[test]
fn deep_nesting_is_refused() {
    for text in [
        format!("format = 1\n[device]\nname = {}", "[".repeat(100_000)),
        format!("{{\"platforms\":{}", "[".repeat(100_000)),
    ] {
        assert!(Target::import(&text, None).is_err());
    }
}
