//! Odd targets, made as people make them: by editing a snapshot.

use cltailor::clinfo::Target;
use fastrand::Rng;
use toml::Value;

use crate::support::with_edits;

/// A target as the snapshot that it starts from and the edits to it.
pub struct OddTarget {
    pub target: Target,
    pub description: String,
}

/// A target whose code `device` can run. Apart from what the device lacks, it depends only on the seed.
pub fn generate(rng: &mut Rng, device: &Target) -> OddTarget {
    let bases = ["", "", "nvidia-h100", "nvidia-h100", "amd-mi100", "pocl-avx2", "pocl-avx512", "opencl-1.2-full"];
    let name = rng.choice(bases).unwrap();
    let base = if name.is_empty() { device.clone() } else { Target::from_catalog(name).unwrap() };
    let mut edits: Vec<(String, Option<Value>)> = Vec::new();
    let odd = rng.u32(..4) > 0;
    let mut maybe = |percent: u32, choices: &[i64]| {
        let choice = *rng.choice(choices).unwrap();
        (rng.u32(..100) < percent && odd).then_some(choice)
    };
    let mut set = |key: &str, value: Option<Value>| edits.extend(value.map(|value| (key.into(), Some(value))));

    set("device.kind", maybe(20, &[0, 1, 1, 2]).map(|kind| ["cpu", "gpu", "accelerator"][kind as usize].into()));
    set("device.compute_units", maybe(40, &[1, 2, 3, 7, 40]).map(Value::from));
    set("derived.cu_width", maybe(50, &[1, 2, 4, 8, 16, 32, 64]).map(Value::from));
    for (key, edited, own, most) in [
        (
            "device.max_work_group_size",
            maybe(55, &[1, 12, 192, 2, 32, 64, 256]),
            base.group_limit().into(),
            device.group_limit().into(),
        ),
        (
            "device.local_mem_bytes",
            maybe(30, &[0, 64, 256, 1024, 4096]),
            base.local_mem_bytes() as i64,
            device.local_mem_bytes() as i64,
        ),
    ] {
        set(key, edited.or((own > most).then_some(most)).map(|limit: i64| limit.min(most).into()));
    }
    // So little memory that chains of maps run in strips.
    set("device.global_mem_bytes", maybe(15, &[1 << 12, 1 << 16]).map(Value::from));
    let together = maybe(40, &[1, 2, 4, 8, 16]);
    for kind in ["char", "short", "int", "long", "float", "double"] {
        let width = maybe(10, &[1, 2, 4, 8, 16, 64]).or(together);
        set(&format!("device.preferred_vector_width.{kind}"), width.map(Value::from));
    }
    let no_int64 = maybe(12, &[0]).is_some() || !device.has_int64();
    set("device.int64", no_int64.then_some(false.into()));
    set("device.fp64", (maybe(20, &[0]).is_some() || no_int64 || !device.has_fp64()).then_some(false.into()));
    edits.extend(maybe(25, &[0]).map(|_| ("device.images".into(), None)));

    let mut description = if name.is_empty() { "the device's own" } else { name }.to_owned();
    for (path, value) in &edits {
        description += &value.as_ref().map_or(format!(", no {path}"), |value| format!(", {path} = {value}"));
    }
    OddTarget { target: with_edits(&base, edits.iter().map(|(path, value)| (&**path, value.clone()))), description }
}
