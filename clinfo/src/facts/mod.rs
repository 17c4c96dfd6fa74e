//! A driver's answers, live or from a dump, and the one way in which they become a target.

mod param;

use std::collections::BTreeMap;

pub(crate) use param::*;

use crate::snapshot::validate;
use crate::target::derive::mentions;
use crate::{DeviceInfo, DeviceKind, Driver, Endianness, FloatFlag, Images, NumberKind, Target, VectorWidths, Version};

/// The flags of `cl_device_fp_config`, from the lowest bit.
const FLOAT_FLAGS: [FloatFlag; 8] = [
    FloatFlag::Denormals,
    FloatFlag::InfNan,
    FloatFlag::RoundToNearest,
    FloatFlag::RoundToZero,
    FloatFlag::RoundToInf,
    FloatFlag::Fma,
    FloatFlag::SoftFloat,
    FloatFlag::ExactDivideSqrt,
];
const CL_LOCAL: u64 = 1;

impl DeviceKind {
    /// The kind's bit in `cl_device_type`.
    pub(crate) fn bit(self) -> u64 {
        2 << self as u64
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Fact {
    Text(String),
    Numbers(Vec<u64>),
}

/// Why a driver's answers make no target.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Undescribed {
    /// These parameters are needed and absent.
    #[error("missing {}", .0.join(", "))]
    Missing(Vec<&'static str>),
    /// A value is one that no device can have.
    #[error("{0}")]
    Impossible(String),
}

crate::debug_as_display!(Undescribed);

/// What is known of one device.
#[derive(Clone, Debug, Default)]
pub(crate) struct Facts(BTreeMap<Param, Fact>);

impl Facts {
    /// Records an answer. The first one stands.
    pub fn set(&mut self, param: Param, fact: Fact) {
        self.0.entry(param).or_insert(fact);
    }

    /// Changes a list of numbers, which starts empty.
    pub fn numbers_mut(&mut self, param: Param, change: impl FnOnce(&mut Vec<u64>)) {
        if let Fact::Numbers(numbers) = self.0.entry(param).or_insert(Fact::Numbers(Vec::new())) {
            change(numbers);
        }
    }

    /// The parameters that every device has, and that are absent.
    pub fn unanswered(&self) -> Vec<&'static str> {
        let imageless = self.flag(Param::ImageSupport) == Some(false);
        let expected =
            |spec: &&Spec| matches!(spec.gate, Gate::Always) && !(imageless && spec.param > Param::ImageSupport);
        SPECS.iter().filter(expected).filter(|spec| !self.has(spec.param)).map(|spec| spec.name).collect()
    }

    pub fn has(&self, param: Param) -> bool {
        self.0.contains_key(&param)
    }

    /// A text as one line, with single spaces: drivers pad names, and dumps do not keep the padding.
    pub fn text(&self, param: Param) -> Option<String> {
        match self.0.get(&param)? {
            Fact::Text(text) => Some(one_line(text)).filter(|text| !text.is_empty()),
            Fact::Numbers(_) => None,
        }
    }

    /// Numbers that a snapshot can hold: TOML's integers are signed.
    fn numbers(&self, param: Param) -> Option<Vec<u64>> {
        match self.0.get(&param)? {
            Fact::Numbers(numbers) if !numbers.is_empty() => {
                Some(numbers.iter().map(|&number| number.min(i64::MAX as u64)).collect())
            }
            _ => None,
        }
    }

    pub fn number(&self, param: Param) -> Option<u64> {
        Some(self.numbers(param)?[0])
    }

    fn small(&self, param: Param) -> Option<u32> {
        self.number(param)?.try_into().ok()
    }

    fn flag(&self, param: Param) -> Option<bool> {
        Some(self.number(param)? != 0)
    }

    pub fn version(&self, param: Param) -> Option<Version> {
        Version::find(&self.text(param)?)
    }

    fn names(&self, param: Param) -> Option<Vec<String>> {
        let text = self.has(param).then(|| self.text(param).unwrap_or_default())?;
        let mut names: Vec<String> = text.split_whitespace().map(String::from).collect();
        names.sort();
        names.dedup();
        Some(names)
    }

    pub fn lists(&self, extension: &str) -> Option<bool> {
        match self.0.get(&Param::Extensions)? {
            Fact::Text(text) => Some(text.split_whitespace().any(|name| name == extension)),
            Fact::Numbers(_) => None,
        }
    }

    /// Every kind that the device claims to be.
    pub fn kinds(&self) -> Vec<DeviceKind> {
        let bits = self.number(Param::Type).unwrap_or(0);
        DeviceKind::ALL.into_iter().filter(|kind| bits & kind.bit() != 0).collect()
    }

    fn behavior(&self, param: Param) -> Option<Vec<FloatFlag>> {
        // OpenCL defines the last flag only for `float`, although some drivers set it for all types.
        let defined = if param == Param::FloatConfig { 0xff } else { 0x7f };
        let bits = self.number(param).map(|bits| bits & defined).filter(|&bits| bits != 0)?;
        Some(FLOAT_FLAGS.into_iter().enumerate().filter(|(bit, _)| bits >> bit & 1 == 1).map(|(_, f)| f).collect())
    }

    /// Widths are hints, so an odd one is rounded down and does not cost the device its description.
    fn widths(&self, params: [Param; 7]) -> Option<VectorWidths> {
        VectorWidths::collect(|kind| match self.small(params[kind as usize])? {
            0 if matches!(kind, NumberKind::Long | NumberKind::Half | NumberKind::Double) => Some(0),
            width => Some(1 << width.clamp(1, validate::MAX_VECTOR_WIDTH).ilog2()),
        })
    }

    /// A double width above 0 does not mean fp64: Apple's M1 reports 1.
    fn fp64(&self) -> Option<bool> {
        match (self.lists("cl_khr_fp64"), self.flag(Param::DoubleConfig)) {
            (Some(true), _) | (_, Some(true)) => Some(true),
            (listed, configured) => listed.or(configured),
        }
    }

    fn images(&self) -> Option<Images> {
        let size = |param| self.number(param).unwrap_or(0);
        let max_2d = [Param::Width2d, Param::Height2d].map(size);
        (self.flag(Param::ImageSupport)? && !max_2d.contains(&0)).then(|| Images {
            max_read_args: self.small(Param::ReadImageArgs),
            max_write_args: self.small(Param::WriteImageArgs),
            max_samplers: self.small(Param::Samplers),
            ..Images::new(max_2d, [Param::Width3d, Param::Height3d, Param::Depth3d].map(size))
        })
    }

    /// The parameters that a complete snapshot needs and that are absent.
    fn missing(&self) -> Vec<&'static str> {
        use Param::*;
        let images: &[Param] = match self.flag(ImageSupport) {
            Some(true) => &[Width2d, Height2d, Width3d, Height3d, Depth3d],
            _ => &[],
        };
        let unusable = [
            (Name, self.text(Name).is_none()),
            (Type, self.kinds().is_empty()),
            (AddressBits, self.small(AddressBits).is_none()),
            (ComputeUnits, self.small(ComputeUnits).is_none()),
            (Extensions, self.fp64().is_none()),
        ];
        let widths = PREFERRED_WIDTHS.into_iter().filter(|&width| width != PreferredHalf);
        let numbers = [LittleEndian, GroupSize, LocalMem, ImageSupport].into_iter().chain(images.iter().copied());
        (unusable.into_iter())
            .chain(numbers.map(|param| (param, self.number(param).is_none())))
            .chain(widths.map(|param| (param, self.small(param).is_none())))
            .filter(|&(_, absent)| absent)
            .map(|(param, _)| param.spec().name)
            .collect()
    }

    /// The target, for a device on the named platform.
    pub fn describe(&self, platform: Option<&str>) -> Result<Target, Undescribed> {
        let missing = self.missing();
        let device = missing.is_empty().then(|| self.device(platform)).flatten();
        let mut target = Target::new(device.ok_or(Undescribed::Missing(missing))?);
        // On a GPU, PoCL shows only in the text of the device's version, which a target does not keep.
        let version = self.text(Param::DeviceVersion).unwrap_or_default();
        if platform.is_none() && target.derived.driver == Driver::Other && mentions(&version, &["pocl"]) {
            target.derived.driver = Driver::Pocl;
        }
        validate::check(&target).map_err(|fault| Undescribed::Impossible(fault.to_string()))?;
        Ok(target)
    }

    fn device(&self, platform: Option<&str>) -> Option<DeviceInfo> {
        use Param::*;
        let positive = |param| self.number(param).filter(|&number| number > 0);
        let small_positive = |param| self.small(param).filter(|&number| number > 0);
        let embedded_profile = self.text(Profile).map(|profile| profile.contains("EMBEDDED"));
        let features = self.names(Features);
        let int64_feature = features.iter().flatten().any(|feature| feature == "__opencl_c_int64");
        let (fp16, fp64) = (self.lists("cl_khr_fp16"), self.fp64()?);
        let cacheless = self.number(CacheType) == Some(0);
        Some(DeviceInfo {
            name: self.text(Name)?,
            kind: *self.kinds().first()?,
            address_bits: self.small(AddressBits)?,
            endianness: if self.flag(LittleEndian)? { Endianness::Little } else { Endianness::Big },
            compute_units: self.small(ComputeUnits)?,
            max_work_group_size: self.number(GroupSize)?,
            local_mem_bytes: self.number(LocalMem)?,
            fp64,
            fp16,
            int64: embedded_profile.and_then(|embedded| {
                if !embedded || int64_feature { Some(true) } else { self.lists("cles_khr_int64") }
            }),
            board_name: self.text(BoardName),
            vendor: self.text(Vendor),
            vendor_id: self.small(VendorId),
            platform: platform.map(one_line).filter(|name| !name.is_empty()),
            driver_version: self.text(DriverVersion),
            opencl_version: self.version(DeviceVersion),
            opencl_c_version: self.version(CVersion),
            embedded_profile,
            available: self.flag(Available),
            compiler_available: self.flag(CompilerAvailable),
            max_work_item_sizes: self.numbers(WorkItemSizes).filter(|sizes| !sizes.contains(&0)),
            preferred_group_multiple: small_positive(GroupMultiple),
            kernel_group_multiple: small_positive(KernelMultiple),
            warp_size: small_positive(WarpSize),
            compute_capability: self
                .small(CapabilityMajor)
                .zip(self.small(CapabilityMinor))
                .map(|(a, b)| Version::new(a, b)),
            wavefront_width: small_positive(WavefrontWidth),
            // PoCL 7 lists every size up to its largest group, and only a power of two can be a lane width.
            sub_group_sizes: self.numbers(SubGroupSizes).and_then(|all| {
                all.iter().filter(|size| size.is_power_of_two()).map(|&size| size.try_into().ok()).collect()
            }),
            max_sub_groups: self.small(MaxSubGroups),
            global_mem_bytes: positive(GlobalMem),
            max_alloc_bytes: positive(MaxAlloc),
            unified_memory: self.flag(UnifiedMemory),
            dedicated_local_mem: self.number(LocalMemType).map(|kind| kind == CL_LOCAL),
            constant_mem_bytes: self.number(ConstantMem),
            max_constant_args: self.small(ConstantArgs),
            max_parameter_bytes: positive(ParameterSize),
            base_align_bytes: self.small(BaseAlignBits).map(|bits| bits / 8).filter(|&bytes| bytes > 0),
            cache_bytes: if cacheless { Some(0) } else { self.number(CacheSize) },
            cache_line_bytes: small_positive(CacheLine).filter(|_| !cacheless),
            timer_resolution_ns: self.number(TimerResolution),
            kernel_timeout: self.flag(KernelTimeout),
            half_behavior: self.behavior(HalfConfig).filter(|_| fp16 != Some(false)),
            float_behavior: self.behavior(FloatConfig),
            double_behavior: self.behavior(DoubleConfig),
            extensions: self.names(Extensions),
            features,
            preferred_vector_width: self.widths(PREFERRED_WIDTHS)?,
            native_vector_width: self.widths(NATIVE_WIDTHS),
            images: self.images(),
        })
    }
}

pub(crate) fn one_line(text: &str) -> String {
    text.split(|c: char| c.is_whitespace() || c.is_control())
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join(" ")
}
