//! A target in words.

use std::fmt::{self, Display};

use serde_json::Value;

use crate::snapshot::table_of;
use crate::{NumberKind, Printable, Target, VectorWidths};

const LABEL_WIDTH: usize = 18;
const LINE_WIDTH: usize = 100;

/// One line for each subject, with unknown values left out. The alternate form (`{:#}`) also lists extensions,
/// features and image formats, what each defect is, and the grounds of each derived value.
impl Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rows =
            [self.identity_rows(), self.limit_rows(), self.arithmetic_rows(), self.list_rows(f.alternate())].concat();
        rows.extend(self.defect_rows(f.alternate()));
        if f.alternate() {
            let values = table_of(&self.derived);
            let ground = |(key, why): (&str, String)| ("derived", vec![format!("{key} = {}: {why}", values[key])]);
            rows.extend(self.grounds().into_iter().map(ground));
        }
        for (label, items) in rows.iter().filter(|(_, items)| !items.is_empty()) {
            let mut line = format!("{label:LABEL_WIDTH$}{}", items[0]);
            for item in &items[1..] {
                if line.len() + item.len() + 2 > LINE_WIDTH {
                    writeln!(f, "{},", Printable(&line))?;
                    line = format!("{:LABEL_WIDTH$}{item}", "");
                } else {
                    line.extend([", ", item]);
                }
            }
            writeln!(f, "{}", Printable(&line))?;
        }
        Ok(())
    }
}

type Row = (&'static str, Vec<String>);

fn row<const N: usize>(label: &'static str, items: [Option<String>; N]) -> Row {
    (label, items.into_iter().flatten().collect())
}

/// `pattern` with the value in place of its `{}`, if the value is known.
fn say(pattern: &str, value: Option<impl Display>) -> Option<String> {
    Some(pattern.replace("{}", &value?.to_string()))
}

fn when(holds: bool, words: &str) -> Option<String> {
    holds.then(|| words.into())
}

fn bytes(count: u64) -> String {
    let power = (count.max(1).ilog2() / 10).min(4);
    let scaled = format!("{:.1}", count as f64 / (1u64 << (10 * power)) as f64);
    format!("{} {}", scaled.trim_end_matches(".0"), ["B", "KiB", "MiB", "GiB", "TiB"][power as usize])
}

fn joined(numbers: &[impl ToString], between: &str) -> String {
    numbers.iter().map(ToString::to_string).collect::<Vec<_>>().join(between)
}

fn widths(label: &'static str, widths: Option<VectorWidths>) -> Row {
    row(
        label,
        NumberKind::ALL.map(|kind| Some(format!("{} {}", kind.name(), widths?.get(kind).filter(|&width| width > 0)?))),
    )
}

impl Target {
    fn identity_rows(&self) -> Vec<Row> {
        let device = &self.device;
        let placement = self.is_gpu().then_some(if self.derived.discrete { "discrete" } else { "integrated" });
        vec![
            row("name", [Some(device.name.clone()), device.board_name.clone()]),
            row("vendor", [device.vendor.clone(), device.vendor_id.map(|id| format!("id {id:#x}"))]),
            row(
                "kind",
                [
                    Some(device.kind.to_string()),
                    placement.map(String::from),
                    say("{}-bit", Some(device.address_bits)),
                    Some(device.endianness.to_string()),
                    device.available.map(|available| if available { "available" } else { "unavailable" }.into()),
                    when(device.compiler_available == Some(false), "no compiler"),
                    when(device.embedded_profile == Some(true), "embedded profile"),
                ],
            ),
            row(
                "versions",
                [
                    say("OpenCL {}", device.opencl_version),
                    say("OpenCL C {}", device.opencl_c_version),
                    say("driver {}", device.driver_version.as_ref()),
                    say("compute capability {}", device.compute_capability),
                ],
            ),
        ]
    }

    fn limit_rows(&self) -> Vec<Row> {
        let (device, images) = (&self.device, self.device.images.as_ref());
        let local = if self.has_dedicated_local_mem() { "local {}" } else { "local {} (in global memory)" };
        vec![
            row("compute units", [Some(format!("{} of width {}", device.compute_units, self.derived.cu_width))]),
            row(
                "groups",
                [
                    say("up to {} work-items", Some(device.max_work_group_size)),
                    say("within {}", device.max_work_item_sizes.as_ref().map(|sizes| joined(sizes, " x "))),
                    say("preferred multiple {}", device.preferred_group_multiple.or(device.kernel_group_multiple)),
                ],
            ),
            row(
                "sub-groups",
                [
                    say("up to {} in a group", device.max_sub_groups.filter(|&count| count > 0)),
                    say("sizes {}", device.sub_group_sizes.as_ref().map(|sizes| joined(sizes, " "))),
                ],
            ),
            row(
                "memory",
                [
                    say("global {}", device.global_mem_bytes.map(bytes)),
                    when(self.has_unified_memory(), "shared with the host"),
                    say("largest allocation {}", device.max_alloc_bytes.map(bytes)),
                    say(local, Some(bytes(device.local_mem_bytes))),
                    say("constant {}", device.constant_mem_bytes.map(bytes)),
                    say("aligned to {} B", device.base_align_bytes),
                ],
            ),
            row("cache", [self.known_cache_bytes().map(bytes), say("lines of {} B", device.cache_line_bytes)]),
            row(
                "arguments",
                [say("up to {} B", device.max_parameter_bytes), say("{} constant", device.max_constant_args)],
            ),
            row(
                "images",
                [
                    when(images.is_none(), "none"),
                    say("2-D {}", images.map(|images| joined(&images.max_2d, " x "))),
                    say("3-D {}", images.map(|images| joined(&images.max_3d, " x "))),
                    say("{} read", images.and_then(|images| images.max_read_args)),
                    say("{} written", images.and_then(|images| images.max_write_args)),
                    say("{} samplers", images.and_then(|images| images.max_samplers)),
                ],
            ),
            row(
                "timing",
                [
                    say("resolution {} ns", device.timer_resolution_ns),
                    when(device.kernel_timeout == Some(true), "a watchdog ends long kernels"),
                ],
            ),
        ]
    }

    fn arithmetic_rows(&self) -> Vec<Row> {
        let (table, can) = (table_of(&self.device), self.capabilities());
        let flags = |label, key: &str| {
            let names = table[key].as_array().into_iter().flatten().filter_map(Value::as_str);
            (label, names.map(String::from).collect())
        };
        let has = |present: bool, name: &str| Some(format!("{}{name}", if present { "" } else { "no " }));
        vec![
            widths("preferred widths", Some(self.device.preferred_vector_width)),
            widths("native widths", self.device.native_vector_width),
            row("types", [has(self.has_fp16(), "fp16"), has(self.has_fp64(), "fp64"), has(self.has_int64(), "int64")]),
            flags("half", "half_behavior"),
            flags("float", "float_behavior"),
            flags("double", "double_behavior"),
            row(
                "capabilities",
                [
                    when(can.ptx, "inline PTX"),
                    when(can.sub_groups, "sub-group shuffles"),
                    when(can.amd_permute, "wavefront permutes"),
                    when(can.forward_progress, "forward progress"),
                ],
            ),
        ]
    }

    fn defect_rows(&self, in_full: bool) -> Vec<Row> {
        let mut rows = vec![row("refused", [self.refusal().map(String::from)])];
        if in_full {
            for defect in self.defects() {
                rows.push(("defect", vec![format!("{defect}: {}. {}", defect.row().symptom, defect.row().remedy)]));
            }
        } else {
            rows.push(("known defects", self.defects().iter().map(ToString::to_string).collect()));
        }
        rows
    }

    fn list_rows(&self, in_full: bool) -> Vec<Row> {
        let images = self.device.images.as_ref();
        let lists = [
            ("extensions", self.device.extensions.as_ref()),
            ("features", self.device.features.as_ref()),
            ("2-D formats", images.and_then(|images| images.formats_2d.as_ref())),
            ("3-D formats", images.and_then(|images| images.formats_3d.as_ref())),
        ];
        if in_full {
            lists.map(|(label, names)| (label, names.cloned().unwrap_or_default())).into()
        } else {
            vec![row("also", lists.map(|(label, names)| Some(format!("{} {label}", names?.len()))))]
        }
    }
}
