//! Bundles, from the command and from Rust.

use cltailor::clinfo::Target;
use cltailor::codegen::{Bundle, BundleError, Options, Scalar, specialize};
use cltailor::runtime::{OpenOptions, args};

use crate::sandbox::{SAXPY, Sandbox};

fn catalog(name: &str) -> Target {
    Target::resolve(name, None).unwrap().target
}

#[test]
fn the_same_inputs_give_the_same_bytes_anywhere() {
    let [here, there] = [SAXPY; 2].map(Sandbox::new);
    here.output("build p.kir --target nvidia-h100 pocl-avx2 -o p.bundle");
    there.output(&format!(
        "build {} --target nvidia-h100 --target pocl-avx2 -o p.bundle",
        there.path("p.kir").display()
    ));
    assert_eq!(here.read("p.bundle"), there.read("p.bundle"));
    assert_eq!(here.output("emit p.bundle --target nvidia-h100"), here.output("emit p.kir --target nvidia-h100"));
}

#[test]
fn a_bundle_runs_on_an_unforeseen_device_with_its_options() {
    let sandbox = Sandbox::new(&format!("{SAXPY}\nentry first(x: f32[m]) -> (y: f32) {{ x[0] }}"));
    sandbox.output("build p.kir --target nvidia-h100 --fix a=2 -o p.bundle");
    std::fs::remove_file(sandbox.path("p.kir")).unwrap();
    for device in ["cpu", "host"] {
        let run = format!("run p.bundle --device {device} --entry");
        assert_eq!(sandbox.output(&format!("{run} saxpy x=[1,2] y=[3,4]")), "z: f32[2] = [5.0, 8.0]\n");
        sandbox.fails(&format!("{run} first x=[]"), &["p.kir:2:", "index 0"]);
    }
}

#[test]
fn a_failed_build_spares_the_file_that_is_there() {
    let sandbox = Sandbox::new("entry halve(x: f64[n]) -> (y: f64[n]) { map i in 0..n { x[i] / 2.0 } }");
    sandbox.write("p.bundle", "old");
    sandbox.fails("build p.kir --target nvidia-h100 apple-m1 -o p.bundle", &["apple-m1", "fp64"]);
    sandbox.fails("build p.kir --target nvidia-h100 -o ./p.kir", &["is an input"]);
    assert_eq!(sandbox.read("p.bundle"), b"old");
}

#[test]
fn damage_and_later_formats_are_named() {
    let bytes = Bundle::new("p.kir", SAXPY).unwrap().to_bytes();
    for at in 0..bytes.len() {
        let mut flipped = bytes.clone();
        flipped[at] ^= 2;
        assert!(Bundle::from_bytes(&bytes[..at]).is_err());
        match (at.checked_sub(Bundle::MAGIC.len()), Bundle::from_bytes(&flipped).unwrap_err()) {
            (None, BundleError::NotABundle)
            | (Some(..4), BundleError::Format(_))
            | (Some(4..), BundleError::Checksum) => {}
            (_, error) => panic!("byte {at}: {error}"),
        }
    }
}

#[test]
fn schedules_serve_only_the_device_that_their_target_describes() {
    let (h100, mut bundle) = (catalog("nvidia-h100"), Bundle::new("p.kir", SAXPY).unwrap());
    let plain = specialize(bundle.program(), None, &h100, &Options::default()).unwrap();
    let mut options = Options { fast_math: true, ..Options::default() };
    options
        .schedules
        .insert(plain.launches[0].name.clone(), toml::from_str("group = 64\naxes = [{ lanes = 64 }]").unwrap());
    bundle.add("saxpy", &h100, &options).unwrap();
    let bundle = Bundle::from_bytes(&bundle.to_bytes()).unwrap();

    let mut updated = h100.clone();
    updated.device.driver_version = Some("999.1".into());
    assert_eq!(bundle.options("saxpy", Some(&updated)), options);

    let other = catalog("nvidia-gtx1650");
    assert_eq!(bundle.options("saxpy", Some(&other)), Options { fast_math: true, ..Options::default() });
}

#[test]
fn a_bundle_holds_no_code_and_its_entries_are_made_for_the_device() {
    let opening = OpenOptions { cache: None, tuning: None, strict: true, ..OpenOptions::default() };
    let device = opening.open(Some(&"cpu".into()), &Default::default()).unwrap();
    let target = device.target().unwrap();
    let mut bundle = Bundle::new("p.kir", SAXPY).unwrap();
    bundle.add_all(target, &Options::default()).unwrap();
    let bytes = bundle.to_bytes();
    assert!(!String::from_utf8_lossy(&bytes).contains("kernel void"));

    let entry = device.load_bundle(&Bundle::from_bytes(&bytes).unwrap(), None).unwrap();
    let made_here = specialize(bundle.program(), None, target, &Options::default()).unwrap();
    assert_eq!(entry.plan().unwrap().source(), made_here.source());
    let results = entry.call(args![2.0f32, &[1.0f32, 2.0], &[3.0f32, 4.0]]).unwrap();
    assert_eq!(results.to_vec::<f32>("z").unwrap(), [5.0, 8.0]);
}

/// Never make this file again: it stands for the bundles that users have.
#[test]
fn a_bundle_of_format_1_opens_whole() {
    let bytes = include_bytes!("../stored/format-1.bundle");
    let bundle = Bundle::from_bytes(bytes).unwrap();
    let targets: Vec<_> = bundle.targets("saxpy").collect();
    assert_eq!(Vec::from_iter(targets.iter().map(|target| target.name())), ["NVIDIA H100 80GB HBM3"]);
    let options = bundle.options("saxpy", Some(targets[0]));
    assert!(options.fast_math);
    assert_eq!(options.fixed["a"], Scalar::from(2.0f32));
    assert_eq!(Vec::from_iter(options.schedules.values().map(|table| table.group)), [64]);
    // The plan that the file holds is dropped, and nothing else is.
    let rewritten = bundle.to_bytes();
    assert_eq!(
        [&bytes[..], &rewritten].map(|bytes| String::from_utf8_lossy(bytes).contains("kernel void")),
        [true, false]
    );
    assert_eq!(Bundle::from_bytes(&rewritten).unwrap().options("saxpy", Some(targets[0])), options);

    let sandbox = Sandbox::new("");
    sandbox.write("p.bundle", bytes);
    for placement in ["--device cpu", "--device cpu --target nvidia-h100"] {
        assert_eq!(sandbox.output(&format!("run p.bundle x=[1,2] y=[3,4] {placement}")), "z: f32[2] = [5.0, 8.0]\n");
    }
}

/// Release 0.1.0 made this of `entry pairs(i: i64) … { reduce(+) i in 0..3, j in 0..i { 10 * i + j } }`.
#[test]
fn a_range_in_a_bundle_of_format_1_does_not_see_an_earlier_index() {
    let bytes = include_bytes!("../stored/format-1-ranges.bundle");
    let bundle = Bundle::from_bytes(bytes).unwrap();
    for bundle in [Bundle::from_bytes(&bundle.to_bytes()).unwrap(), bundle] {
        assert_eq!(bundle.program().evaluate(None, &[2i64.into()]).unwrap(), [63i64.into()]);
    }
}

/// Release 0.1.0 made this of `normalize.kir`, with its tuning and pins for `step1` and `map3`. Its plan was taken out.
#[test]
fn the_schedules_in_a_bundle_of_format_1_reach_their_operations() {
    let bundle = Bundle::from_bytes(include_bytes!("../stored/format-1-normalize.bundle")).unwrap();
    let h100 = bundle.targets("normalize").next().unwrap();
    let options = bundle.options("normalize", Some(h100));
    let plan = specialize(bundle.program(), None, h100, &options).unwrap();
    let mut found = Vec::new();
    for launch in &plan.launches {
        for variant in ["pinned", "tuned"].into_iter().filter_map(|name| launch.variant(name)) {
            found.push(format!("{} {} {}", launch.origin, variant.name, variant.table.group));
        }
    }
    let expected = ["4:17 tuned 512", "5:18 pinned 96", "5:18 tuned 64", "6:5 tuned 128"];
    assert_eq!(found, expected.map(|line| format!("normalize.kir:{line}")));
    // The kernel that `step1` named is gone. Its pin is kept, and is no error.
    assert!(options.tuned[0].schedules.keys().eq(["step1 (format 1)"]));

    // The names are translated once.
    assert_eq!(Bundle::from_bytes(&bundle.to_bytes()).unwrap().options("normalize", Some(h100)), options);
}
