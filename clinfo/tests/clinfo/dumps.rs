use cltailor_clinfo::{Dump, DumpError, FloatFlag, Target};

use crate::{AMD, HUMAN, JSON, RAW, edit, import, named};

#[test]
fn three_formats_of_one_device_agree() {
    for text in [RAW, JSON, HUMAN] {
        assert_eq!(import(text).diff(&named("nvidia-h100")), []);
    }
    let h100 = import(HUMAN);
    assert_eq!((h100.compute_units(), h100.max_parameter_bytes(), h100.device.warp_size), (132, 32764, Some(32)));
}

#[test]
fn amds_format_is_read() {
    let target = import(AMD);
    assert_eq!(
        (target.name(), target.device.vendor_id, &target.device.board_name),
        ("gfx1031:xnack-", Some(0x1002), &None)
    );
    assert_eq!(target.device.max_work_item_sizes, Some(vec![1024, 512, 256]));
    assert_eq!(target.image_limits().unwrap().max_3d, [4096, 2048, 1024]);
    assert_eq!(target.device.float_behavior, Some(vec![FloatFlag::InfNan, FloatFlag::RoundToNearest, FloatFlag::Fma]));
    assert!(target.has_fp64() && target.has_dedicated_local_mem() && target.capabilities().amd_permute);
    assert!(import(&edit(AMD, "Little", "Big")).is_big_endian());
    assert!(import(&HUMAN.replace("Little-Endian", "Big-Endian")).is_big_endian());
}

#[test]
fn an_index_picks_and_otherwise_the_default_rule_does() {
    let default = Target::import(HUMAN, None).unwrap();
    assert!(default.notes.concat().contains("a discrete GPU beats a CPU"), "{:?}", default.notes);
    assert!(Target::import(HUMAN, "0:0".parse().ok()).unwrap().target.is_cpu());
    let error = Target::import(HUMAN, "0:1".parse().ok()).unwrap_err().to_string();
    assert!(error.contains("no device 0:1") && error.contains("1:0 NVIDIA H100"), "{error}");
}

#[test]
fn a_platform_cut_out_by_hand_keeps_its_index() {
    let sections: Vec<usize> = HUMAN.match_indices("\n  Platform Name").map(|(at, _)| at).collect();
    let dump = Dump::parse(&[&HUMAN[..sections[2]], &HUMAN[sections[3]..]].concat()).unwrap();
    assert_eq!(dump.devices().iter().map(|device| device.index.to_string()).collect::<Vec<_>>(), ["1:0"]);
}

#[test]
fn dumps_read_as_people_paste_them() {
    let each_line =
        |text: &str, change: &dyn Fn(&str) -> String| text.lines().map(|line| change(line) + "\n").collect();
    for clean in [HUMAN, RAW, AMD, JSON] {
        let mut variants: Vec<String> = vec![
            format!("\u{feff}{}", clean.replace('\n', "\r\n")),
            format!(
                "It crashes {{sometimes}}.\nName: x\nDevice Type: GPU\n```\n$ clinfo\n{clean}\n```\nVersion: 9.9\n"
            ),
            format!("Number of platforms 0\nand after installing the driver:\n{clean}"),
            clean.trim_end().into(),
            each_line(clean, &|line| line.split_whitespace().collect::<Vec<_>>().join(" ")),
        ];
        if clean != JSON {
            variants.extend([
                each_line(clean, &|line| format!("> {line}")),
                each_line(clean, &|line| format!("\u{1b}[1m{line}\u{1b}[0m")),
                each_line(clean, &|line| line.replace(' ', "\u{a0}")),
                clean.replace('\n', "\n\n"),
                clean.replace(" cl_khr_fp", "\ncl_khr_fp"),
                clean.replace("cl_khr_byte_addr", "cl_khr_byte_ad\ndr"),
            ]);
        }
        for (number, variant) in variants.iter().enumerate() {
            assert_eq!(import(variant).diff(&import(clean)), [], "variant {number} of {:?}", &clean[..22]);
        }
    }
}

#[test]
fn powershells_utf16_is_read() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("\u{feff}{AMD}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>())
        .unwrap();
    assert_eq!(Target::load(&file, None).unwrap().target, import(AMD));
}

#[test]
fn an_error_in_place_of_a_value_leaves_it_unknown() {
    let target = import(&edit(RAW, "32764", "<printDeviceInfo:9: get CL_DEVICE_MAX_PARAMETER_SIZE : error -30>"));
    assert_eq!(target.device.max_parameter_bytes, None);
}

#[test]
fn a_dump_cut_short_says_what_is_missing_and_invents_nothing() {
    for (text, step) in [(RAW, 53), (JSON, 53), (HUMAN, 151), (AMD, 3)] {
        let whole = Dump::parse(text).unwrap();
        for end in (0..text.len()).step_by(step) {
            let Ok(dump) = Dump::parse(&text[..end]) else { continue };
            let mut lacks = dump.devices().len() < whole.devices().len();
            for (cut, full) in dump.devices().iter().zip(whole.devices()) {
                for difference in cut.target.diff(&full.target).iter().filter(|it| it.key.starts_with("device.")) {
                    assert!(matches!(difference.left.as_deref(), None | Some("[]")), "cut at {end}: {difference}");
                    lacks = true;
                }
            }
            assert!(!lacks || !dump.notes().is_empty(), "cut at {end} in silence");
        }
    }
    let error = Dump::parse(&AMD[..AMD.find("65536").unwrap() + 3]).unwrap_err().to_string();
    assert!(error.contains("CL_DEVICE_NAME") && error.contains("CL_DEVICE_LOCAL_MEM_SIZE"), "{error}");
}

#[test]
fn texts_without_a_device_say_why() {
    for empty in ["Number of platforms   0\n", "#PLATFORMS 0", "{ \"platforms\": [] }"] {
        assert_eq!(Dump::parse(empty), Err(DumpError::NoDevice("the machine had no OpenCL platform".into())));
    }
    for other in ["", "Platform #0: NVIDIA CUDA\n `-- Device #0: NVIDIA H100\n", "{\"a\": 1}"] {
        assert_eq!(Dump::parse(other), Err(DumpError::Unrecognized));
    }
    assert!(matches!(Dump::parse(&"Device Name x\n".repeat(1025)), Err(DumpError::TooLarge { limit: 1024, .. })));
}

#[test]
fn thousands_of_sub_group_sizes_are_cut_to_the_lane_widths() {
    let line = RAW.lines().find(|line| line.contains("CL_DEVICE_MAX_COMPUTE_UNITS")).unwrap();
    let (prefix, _) = line.split_once("CL_DEVICE").unwrap();
    let sizes: String = (1..=4096).map(|size| format!(" {size}")).collect();
    let text = edit(RAW, line, &format!("{prefix}CL_DEVICE_SUB_GROUP_SIZES_INTEL   {sizes}\n{line}"));
    assert_eq!(import(&text).device.sub_group_sizes, Some((0..=12).map(|bit| 1 << bit).collect()));
}
