//! What differs between two targets, and what several have in common.

use std::fmt;

use serde_json::{Map, Value};

use crate::snapshot::{literal, table_of};
use crate::{
    Capabilities, Derived, DeviceInfo, DeviceKind, Driver, Endianness, FloatFlag, Images, Target, VectorWidths,
};

/// One key on which two targets differ.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Difference {
    /// The snapshot's key, such as `device.images.max_2d`.
    pub key: String,
    /// The first target's value as TOML, or `None` if absent. Of a set of names, only those that the other lacks.
    pub left: Option<String>,
    /// The second target's.
    pub right: Option<String>,
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [left, right] = [&self.left, &self.right].map(|value| value.as_deref().unwrap_or("(absent)"));
        write!(f, "{}: {left} -> {right}", self.key)
    }
}

/// Why targets have no common one.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[error("no target suits both: {little} is little-endian and {big} is big-endian")]
pub struct NoCommonTarget {
    /// The name of the little-endian one.
    pub little: String,
    /// The name of the big-endian one.
    pub big: String,
}

crate::debug_as_display!(NoCommonTarget);

impl Target {
    /// Every key of the snapshot on which the two differ, in the snapshot's order.
    pub fn diff(&self, other: &Target) -> Vec<Difference> {
        let mut differences = Vec::new();
        diff_tables("", &table_of(self), &table_of(other), &mut differences);
        differences
    }

    /// A target that both satisfy: the lower of each limit, only what both can do, and the defects of either.
    ///
    /// Fold it over more targets. Targets of different kinds give an `accelerator`, for which no kind's habits are assumed.
    pub fn common(&self, other: &Target) -> Result<Target, NoCommonTarget> {
        if self.device.endianness != other.device.endianness {
            let (little, big) =
                if self.device.endianness == Endianness::Little { (self, other) } else { (other, self) };
            return Err(NoCommonTarget { little: little.name().into(), big: big.name().into() });
        }
        let mut device = common_device(self, other);
        let cu_width = self.derived.cu_width.min(other.derived.cu_width);
        let lanes = cu_width.min(self.group_limit()).min(other.group_limit());
        let both =
            |has: fn(Capabilities) -> bool| [self, other].iter().all(|target| has(target.capabilities_at(lanes)));
        let derived = Derived {
            cu_width,
            driver: if self.derived.driver == other.derived.driver { self.derived.driver } else { Driver::Other },
            discrete: self.derived.discrete && other.derived.discrete,
            fma: self.has_fma() && other.has_fma(),
            ptx: both(|has| has.ptx),
            sub_groups: both(|has| has.sub_groups),
            amd_permute: both(|has| has.amd_permute),
            forward_progress: both(|has| has.forward_progress),
            standard_vectors: self.derived.standard_vectors || other.derived.standard_vectors,
            inherited_defects: Default::default(),
        };
        // The lane operations that remain are known to work at this width, whichever query told of it.
        device.warp_size = device.warp_size.or(derived.ptx.then_some(lanes));
        device.wavefront_width = device.wavefront_width.or(derived.amd_permute.then_some(lanes));
        device.sub_group_sizes = device.sub_group_sizes.or(derived.sub_groups.then(|| vec![lanes]));
        let mut common = Target { device, derived };
        common.inherit_defects(self);
        common.inherit_defects(other);
        Ok(common)
    }
}

fn diff_tables(path: &str, left: &Map<String, Value>, right: &Map<String, Value>, out: &mut Vec<Difference>) {
    let empty = Map::new();
    for name in left.keys().chain(right.keys().filter(|name| !left.contains_key(*name))) {
        let key = if path.is_empty() { name.clone() } else { format!("{path}.{name}") };
        let [ours, theirs] = [left, right].map(|table| table.get(name).unwrap_or(&Value::Null));
        let shown = |value: &Value, other: &Value| match (value, other) {
            (Value::Null, _) => None,
            (Value::Array(names), Value::Array(others)) if names.iter().chain(others).all(Value::is_string) => {
                Some(literal(&names.iter().filter(|name| !others.contains(name)).cloned().collect()))
            }
            _ => Some(literal(value)),
        };
        if ours.is_object() || theirs.is_object() {
            diff_tables(&key, ours.as_object().unwrap_or(&empty), theirs.as_object().unwrap_or(&empty), out);
        } else if let (left, right) = (shown(ours, theirs), shown(theirs, ours))
            && left != right
        {
            out.push(Difference { key, left, right });
        }
    }
}

/// The value if both have the same; else unknown.
fn same<T: PartialEq + Clone>(a: &Option<T>, b: &Option<T>) -> Option<T> {
    a.clone().filter(|_| a == b)
}

/// The lower of the limits that are known.
fn lower<T: Ord>(a: Option<T>, b: Option<T>) -> Option<T> {
    a.into_iter().chain(b).min()
}

/// The items of both lists; unknown if either is.
fn shared<T: PartialEq + Clone>(a: &Option<Vec<T>>, b: &Option<Vec<T>>) -> Option<Vec<T>> {
    let (a, b) = (a.as_ref()?, b.as_ref()?);
    Some(a.iter().filter(|item| b.contains(item)).cloned().collect())
}

fn narrower(a: VectorWidths, b: VectorWidths) -> Option<VectorWidths> {
    VectorWidths::collect(|kind| a.get(kind).min(b.get(kind)))
}

fn common_images(a: &Images, b: &Images) -> Images {
    Images {
        max_2d: std::array::from_fn(|axis| a.max_2d[axis].min(b.max_2d[axis])),
        max_3d: std::array::from_fn(|axis| a.max_3d[axis].min(b.max_3d[axis])),
        max_read_args: lower(a.max_read_args, b.max_read_args),
        max_write_args: lower(a.max_write_args, b.max_write_args),
        max_samplers: lower(a.max_samplers, b.max_samplers),
        formats_2d: shared(&a.formats_2d, &b.formats_2d),
        formats_3d: shared(&a.formats_3d, &b.formats_3d),
    }
}

fn common_device(left: &Target, right: &Target) -> DeviceInfo {
    let (a, b) = (&left.device, &right.device);
    let both = |has: fn(&Target) -> bool| has(left) && has(right);
    let along = |axis| left.group_limit_along(axis).min(right.group_limit_along(axis)).into();
    let inexact = (!both(Target::has_exact_divide_sqrt)).then(Vec::<FloatFlag>::new);
    DeviceInfo {
        name: if a.name == b.name { a.name.clone() } else { format!("{} & {}", a.name, b.name) },
        kind: if a.kind == b.kind { a.kind } else { DeviceKind::Accelerator },
        address_bits: a.address_bits.min(b.address_bits),
        endianness: a.endianness,
        compute_units: a.compute_units.min(b.compute_units),
        max_work_group_size: a.max_work_group_size.min(b.max_work_group_size),
        local_mem_bytes: a.local_mem_bytes.min(b.local_mem_bytes),
        fp64: both(Target::has_fp64),
        fp16: Some(both(Target::has_fp16)),
        int64: Some(both(Target::has_int64)),
        board_name: same(&a.board_name, &b.board_name),
        vendor: same(&a.vendor, &b.vendor),
        vendor_id: same(&a.vendor_id, &b.vendor_id),
        platform: same(&a.platform, &b.platform),
        driver_version: same(&a.driver_version, &b.driver_version),
        opencl_version: Some(left.opencl_version().min(right.opencl_version())),
        opencl_c_version: a.opencl_c_version.min(b.opencl_c_version),
        embedded_profile: a.embedded_profile.max(b.embedded_profile),
        available: lower(a.available, b.available),
        compiler_available: lower(a.compiler_available, b.compiler_available),
        max_work_item_sizes: Some((0..3).map(along).collect()),
        preferred_group_multiple: same(&a.preferred_group_multiple, &b.preferred_group_multiple),
        kernel_group_multiple: same(&a.kernel_group_multiple, &b.kernel_group_multiple),
        warp_size: same(&a.warp_size, &b.warp_size),
        compute_capability: a.compute_capability.min(b.compute_capability),
        wavefront_width: same(&a.wavefront_width, &b.wavefront_width),
        sub_group_sizes: shared(&a.sub_group_sizes, &b.sub_group_sizes),
        max_sub_groups: a.max_sub_groups.min(b.max_sub_groups),
        global_mem_bytes: lower(a.global_mem_bytes, b.global_mem_bytes),
        max_alloc_bytes: lower(a.max_alloc_bytes, b.max_alloc_bytes),
        unified_memory: Some(both(Target::has_unified_memory)),
        dedicated_local_mem: Some(both(Target::has_dedicated_local_mem)),
        constant_mem_bytes: lower(a.constant_mem_bytes, b.constant_mem_bytes),
        max_constant_args: lower(a.max_constant_args, b.max_constant_args),
        max_parameter_bytes: Some(left.max_parameter_bytes().min(right.max_parameter_bytes())),
        base_align_bytes: a.base_align_bytes.max(b.base_align_bytes),
        cache_bytes: lower(left.known_cache_bytes(), right.known_cache_bytes()),
        cache_line_bytes: a.cache_line_bytes.max(b.cache_line_bytes),
        timer_resolution_ns: a.timer_resolution_ns.max(b.timer_resolution_ns),
        kernel_timeout: Some(left.has_watchdog() || right.has_watchdog()),
        half_behavior: shared(&a.half_behavior, &b.half_behavior),
        float_behavior: shared(&a.float_behavior, &b.float_behavior).or(inexact),
        double_behavior: shared(&a.double_behavior, &b.double_behavior),
        extensions: shared(&a.extensions, &b.extensions),
        features: shared(&a.features, &b.features),
        preferred_vector_width: narrower(a.preferred_vector_width, b.preferred_vector_width)
            .unwrap_or(VectorWidths::uniform(1)),
        native_vector_width: a.native_vector_width.zip(b.native_vector_width).and_then(|(a, b)| narrower(a, b)),
        images: a.images.as_ref().zip(b.images.as_ref()).map(|(a, b)| common_images(a, b)),
    }
}
