//! Dumps as they stand in logs, mails and bug reports.

use cltailor_clinfo::{Driver, Dump, DumpError, Target};

use crate::{AMD, HUMAN, JSON, RAW, edit, import};

/// `clinfo --json` as a formatter leaves it.
fn indented_json() -> String {
    format!("{:#}\n", serde_json::from_str::<serde_json::Value>(JSON).unwrap())
}

fn each_line(text: &str, change: impl Fn(usize, &str) -> String) -> String {
    text.lines().enumerate().map(|(number, line)| change(number, line) + "\n").collect()
}

fn wrapped_at_column(text: &str, margin: usize) -> String {
    each_line(text, |_, line| {
        let characters: Vec<char> = line.chars().collect();
        characters.chunks(margin).map(String::from_iter).collect::<Vec<_>>().join("\n")
    })
}

fn wrapped_between_words(text: &str, margin: usize) -> String {
    each_line(text, |_, line| {
        let mut pieces = vec![String::new()];
        for word in line.split_inclusive(' ') {
            if pieces.last().unwrap().len() + word.trim_end().len() > margin {
                pieces.push(String::new());
            }
            pieces.last_mut().unwrap().push_str(word);
        }
        pieces.iter().map(|piece| piece.trim_end()).collect::<Vec<_>>().join("\n")
    })
}

#[track_caller]
fn assert_reads_as(pasted: &str, clean: &str, case: &str) {
    let case = format!("{case}, of {:?}", &clean[..20]);
    let pasted = Dump::parse(pasted).unwrap_or_else(|error| panic!("{case}: {error}"));
    let clean = Dump::parse(clean).unwrap();
    assert_eq!(pasted.devices().len(), clean.devices().len(), "{case}");
    for (read, expected) in pasted.devices().iter().zip(clean.devices()) {
        assert_eq!((read.index, read.target.diff(&expected.target)), (expected.index, vec![]), "{case}");
    }
    assert_eq!(pasted.notes(), clean.notes(), "{case}");
}

/// One device's lines of the default format.
fn block_of(name: &str) -> &'static str {
    let is_heading = |&at: &usize| HUMAN[at..].lines().next().unwrap().contains(name);
    let block = &HUMAN[HUMAN.match_indices("  Device Name").map(|(at, _)| at).find(is_heading).unwrap()..];
    &block[..=block.find("\n\n").unwrap()]
}

#[test]
fn any_logs_prefix_is_taken_off() {
    let prefixes: [fn(usize) -> String; 9] = [
        |line| format!("2024-05-01T10:11:{:02}.{}Z ", line % 60, line * 7919),
        |line| format!("#12 {:.3} ", 9.0 + line as f64 / 80.0),
        |_| "web-1  | ".into(),
        |line| format!("May {:2} 10:11:12 my-host clinfo[{}]: ", 9 + line / 40, 998 + line / 30),
        |line| format!("[{:12.6}] ", line as f64 * 1.5),
        |line| format!("{line:6}\t"),
        |_| "> > ".into(),
        |_| "+".into(),
        |_| "INFO ".into(),
    ];
    for clean in [HUMAN, RAW, AMD, JSON, &indented_json()] {
        for prefix in prefixes {
            let logged = each_line(clean, |number, line| prefix(number) + line);
            assert_reads_as(&format!("The Device Name is below.\n{logged}"), clean, &prefix(0));
        }
        let records = each_line(clean, |_, line| serde_json::json!({ "log": format!("{line}\n") }).to_string());
        assert_reads_as(&records, clean, "Docker's log file");
    }
}

#[test]
fn wrapped_lines_are_joined() {
    let timed = |text: &str| each_line(text, |number, line| format!("[{number}.5s] {line}"));
    for clean in [HUMAN, RAW, JSON] {
        for margin in [60, 80, 120] {
            assert_reads_as(&wrapped_at_column(clean, margin), clean, &format!("column {margin}"));
            assert_reads_as(&wrapped_between_words(clean, margin), clean, &format!("words within {margin}"));
        }
        assert_reads_as(&timed(&wrapped_at_column(clean, 80)), clean, "wrapped, then logged");
        assert_reads_as(&wrapped_at_column(&timed(clean), 80), clean, "logged, then wrapped");
    }
}

#[test]
fn a_break_that_no_margin_explains_is_never_silent() {
    let name = Target::import(&edit(RAW, "H100 80GB HBM3", "H100\n80GB HBM3"), None).unwrap();
    assert_eq!(name.target, import(RAW));
    assert!(name.notes.concat().contains("(`80GB HBM3`) was read as the wrapped rest"), "{:?}", name.notes);

    let message = edit(RAW, "H100 80GB HBM3\n", "H100 80GB HBM3\nwarning: no display\n");
    assert_reads_as(&message, RAW, "a driver's message");

    let number = Dump::parse(&edit(RAW, "49152", "49\n152")).unwrap_err().to_string();
    assert!(number.contains("(`152`) may be the wrapped rest of `49`"), "{number}");

    assert!(matches!(Dump::parse(&wrapped_between_words(HUMAN, 40)), Err(DumpError::Wrapped { .. })));
}

#[test]
fn the_platforms_of_a_second_dump_follow_the_firsts() {
    let logged = each_line(RAW, |_, line| format!("ci | {line}"));
    let text = [AMD, HUMAN, JSON, "\nand in CI:\n", &logged, JSON, "\n", block_of("H100")].concat();
    let dump = Dump::parse(&text).unwrap();
    let listed: Vec<String> = dump.devices().iter().map(|device| device.index.to_string()).collect();
    assert_eq!(listed, ["0:0", "1:0", "2:0", "3:0", "4:0", "5:0", "6:0"]);
    assert!(dump.devices()[2..].iter().all(|device| device.target.name() == "NVIDIA H100 80GB HBM3"));
    // The dumps may be of different machines, so the default is the first one's.
    assert_eq!(dump.default_device().0.target, import(AMD));
}

#[test]
fn one_devices_block_keeps_its_drivers_family() {
    let amd_block = &AMD[AMD.find("  Device Type").unwrap()..];
    let amd_block = edit(amd_block, "cl_khr_fp64", "cl_khr_fp64 cl_amd_device_attribute_query");
    for (block, driver) in [
        (block_of("H100"), Driver::Nvidia),
        (block_of(Dump::parse(HUMAN).unwrap().devices()[0].target.name()), Driver::Pocl),
        (&amd_block, Driver::Amd),
    ] {
        let target = import(block);
        assert_eq!((target.derived.driver, &target.device.platform), (driver, &None));
        assert_eq!(import(&each_line(block, |_, line| format!("10:11:12 {line}"))), target);
    }
    assert_eq!(import(block_of("H100")).derived, import(HUMAN).derived);
}
