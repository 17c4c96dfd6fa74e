//! The values that no device can have. Each key is judged alone, so editing one never condemns another.

use serde_json::{Map, Value};

use crate::target::derive::{MAX_LANE_WIDTH, is_lane_width};
use crate::{NumberKind, Target, VectorWidths};

/// The widest vector that a driver may report: 2048 bits of bytes.
pub(crate) const MAX_VECTOR_WIDTH: u32 = 256;

/// The longest list of names or sizes. Real devices have about a hundred extensions at most.
const MAX_ITEMS: usize = 1024;

#[derive(Debug, thiserror::Error)]
#[error("`{key}` is {value}; it must be {rule}")]
pub(crate) struct Impossible {
    pub key: String,
    value: String,
    rule: String,
}

fn require(holds: bool, key: &str, value: impl std::fmt::Debug, rule: impl ToString) -> Result<(), Impossible> {
    if holds {
        Ok(())
    } else {
        Err(Impossible { key: key.into(), value: format!("{value:?}"), rule: rule.to_string() })
    }
}

pub(crate) fn check(target: &Target) -> Result<(), Impossible> {
    let device = &target.device;
    let name = &device.name;
    require(!name.trim().is_empty() && !name.contains(char::is_control), "device.name", name, "one line of text")?;
    require(matches!(device.address_bits, 32 | 64), "device.address_bits", device.address_bits, "32 or 64")?;
    for (key, value) in [
        ("device.compute_units", Some(device.compute_units.into())),
        ("device.max_work_group_size", Some(device.max_work_group_size)),
        ("device.global_mem_bytes", device.global_mem_bytes),
        ("device.max_alloc_bytes", device.max_alloc_bytes),
        ("device.max_parameter_bytes", device.max_parameter_bytes),
        ("device.base_align_bytes", device.base_align_bytes.map(u64::from)),
        ("device.warp_size", device.warp_size.map(u64::from)),
        ("device.wavefront_width", device.wavefront_width.map(u64::from)),
    ] {
        require(value != Some(0), key, 0, "at least 1")?;
    }
    check_lengths("device", &super::table_of(device))?;
    if let Some(sizes) = &device.max_work_item_sizes {
        let usable = !sizes.is_empty() && !sizes.contains(&0);
        require(usable, "device.max_work_item_sizes", sizes, "a size of at least 1 for each dimension")?;
    }
    check_widths("preferred_vector_width", &device.preferred_vector_width)?;
    if let Some(widths) = &device.native_vector_width {
        check_widths("native_vector_width", widths)?;
    }
    if let Some(images) = &device.images {
        let rule = "at least 1 each way (delete [device.images] for a device with none)";
        require(!images.max_2d.contains(&0), "device.images.max_2d", images.max_2d, rule)?;
    }
    let width = target.derived.cu_width;
    require(is_lane_width(width), "derived.cu_width", width, format_args!("a power of two up to {MAX_LANE_WIDTH}"))
}

fn check_lengths(path: &str, table: &Map<String, Value>) -> Result<(), Impossible> {
    table.iter().try_for_each(|(key, value)| match value {
        Value::Object(inner) => check_lengths(&format!("{path}.{key}"), inner),
        Value::Array(items) => {
            let (found, rule) = (format_args!("a list of {}", items.len()), format_args!("no longer than {MAX_ITEMS}"));
            require(items.len() <= MAX_ITEMS, &format!("{path}.{key}"), found, rule)
        }
        _ => Ok(()),
    })
}

fn check_widths(table: &str, widths: &VectorWidths) -> Result<(), Impossible> {
    for kind in NumberKind::ALL {
        let Some(width) = widths.get(kind) else { continue };
        let may_lack = matches!(kind, NumberKind::Long | NumberKind::Half | NumberKind::Double);
        let possible = (width.is_power_of_two() && width <= MAX_VECTOR_WIDTH) || (width == 0 && may_lack);
        let key = format!("device.{table}.{}", kind.name());
        require(possible, &key, width, format_args!("a power of two up to {MAX_VECTOR_WIDTH}"))?;
    }
    Ok(())
}
