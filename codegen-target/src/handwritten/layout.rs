//! Sizes, alignments and offsets, by the rules of OpenCL C.

use std::collections::HashSet;
use std::fmt::Write;
use std::sync::Arc;

use cltailor_clinfo::{Requirements, Target, Unmet};

use crate::ScalarType;

/// How deeply arrays and structs may nest.
const MAX_DEPTH: usize = 64;

/// A type of OpenCL C that can lie in memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Type {
    /// A scalar. OpenCL gives `bool` no size, so it is stored as a `uchar`.
    Scalar(ScalarType),
    /// A vector of 2, 3, 4, 8 or 16 scalars. One of 3 takes the room of 4.
    Vector(ScalarType, usize),
    /// `size_t`, which is as wide as the target's addresses.
    Size,
    /// An array of at least one element.
    Array(Box<Type>, usize),
    /// A struct.
    Struct(Arc<Struct>),
}

/// A struct, laid out for one target.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Struct {
    name: String,
    members: Vec<Member>,
    extent: Extent,
    address_bits: u32,
    has_fp16: bool,
}

/// One member of a [`Struct`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Member {
    /// Its name.
    pub name: String,
    /// Its type.
    pub of: Type,
    /// Bytes from the start of the struct.
    pub offset: usize,
    /// Its size in bytes.
    pub size: usize,
    /// The unused bytes between it and the next member, or the end.
    pub padding: usize,
}

/// Why a type has no layout.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LayoutError {
    /// A name cannot be written in C.
    #[error("{0:?} is not a C identifier")]
    BadName(String),
    /// A struct has two members of one name.
    #[error("there are two members named `{0}`")]
    Duplicate(String),
    /// A vector has a width that OpenCL lacks.
    #[error("a vector has {0} elements; OpenCL has vectors of 2, 3, 4, 8 and 16")]
    VectorWidth(usize),
    /// An array or struct has nothing in it.
    #[error("an array or struct is empty, which OpenCL C does not allow")]
    Empty,
    /// Arrays and structs nest too deeply.
    #[error("arrays and structs nest more than {MAX_DEPTH} deep, which is the limit")]
    TooDeep,
    /// The type does not fit the address space.
    #[error("the type takes more than {0} bytes, which is the most that can be addressed")]
    TooLarge(usize),
    /// A struct was laid out for a target with addresses of another width.
    #[error("struct `{0}` was laid out for a target whose addresses have another width")]
    OtherTarget(String),
    /// The target lacks a scalar type.
    #[error(transparent)]
    Unmet(#[from] Unmet),
}

cltailor_clinfo::debug_as_display!(LayoutError);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Extent {
    size: usize,
    align: usize,
    depth: usize,
    needs_fp64: bool,
    needs_int64: bool,
}

impl Extent {
    fn of_scalars(scalar: ScalarType, count: usize) -> Self {
        let size = scalar.bytes() * count.next_power_of_two();
        let needs_int64 = matches!(scalar, ScalarType::I64 | ScalarType::U64);
        Self { size, align: size, depth: 0, needs_fp64: scalar == ScalarType::F64, needs_int64 }
    }
}

/// A computed size, if it did not overflow and both host and target can address it.
fn addressable(size: Option<usize>, target: &Target) -> Result<usize, LayoutError> {
    let limit = if target.address_bits() < 64 { i32::MAX as usize } else { isize::MAX as usize };
    size.filter(|&size| size <= limit).ok_or(LayoutError::TooLarge(limit))
}

fn identifier(name: String) -> Result<String, LayoutError> {
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
    if starts_well && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        Ok(name)
    } else {
        Err(LayoutError::BadName(name))
    }
}

/// The unsigned type that is as wide as `size_t`.
pub(super) fn size_type(target: &Target) -> ScalarType {
    if target.address_bits() < 64 { ScalarType::U32 } else { ScalarType::U64 }
}

impl Type {
    /// An array of this type.
    pub fn array(self, length: usize) -> Self {
        Self::Array(Box::new(self), length)
    }

    /// Its `sizeof` on the target.
    pub fn size(&self, target: &Target) -> Result<usize, LayoutError> {
        Ok(self.extent(target)?.size)
    }

    /// Its alignment on the target.
    pub fn align(&self, target: &Target) -> Result<usize, LayoutError> {
        Ok(self.extent(target)?.align)
    }

    /// The type within any arrays, and their lengths from the outermost.
    fn without_arrays(&self) -> (&Type, Vec<usize>) {
        let (mut element, mut lengths) = (self, Vec::new());
        while let Self::Array(inner, length) = element {
            lengths.push(*length);
            element = inner;
        }
        (element, lengths)
    }

    fn extent(&self, target: &Target) -> Result<Extent, LayoutError> {
        let (element, lengths) = self.without_arrays();
        let mut extent = match element {
            Self::Scalar(scalar) => Extent::of_scalars(*scalar, 1),
            Self::Vector(scalar, width @ (2 | 3 | 4 | 8 | 16)) => Extent::of_scalars(*scalar, *width),
            Self::Vector(_, width) => return Err(LayoutError::VectorWidth(*width)),
            Self::Struct(inner) if inner.address_bits == target.address_bits() => inner.extent,
            Self::Struct(inner) => return Err(LayoutError::OtherTarget(inner.name.clone())),
            Self::Size | Self::Array(..) => Extent { needs_int64: false, ..Extent::of_scalars(size_type(target), 1) },
        };
        extent.depth += lengths.len();
        if extent.depth > MAX_DEPTH {
            return Err(LayoutError::TooDeep);
        }
        if lengths.contains(&0) {
            return Err(LayoutError::Empty);
        }
        extent.size = addressable(lengths.into_iter().try_fold(extent.size, usize::checked_mul), target)?;
        Requirements { fp64: extent.needs_fp64, int64: extent.needs_int64, ..Default::default() }.check(target)?;
        Ok(extent)
    }
}

impl From<ScalarType> for Type {
    fn from(scalar: ScalarType) -> Self {
        Self::Scalar(scalar)
    }
}

impl From<Struct> for Type {
    fn from(layout: Struct) -> Self {
        Self::Struct(Arc::new(layout))
    }
}

impl Struct {
    /// Lays out the members in order. Names are printed as they are, so avoid the keywords of OpenCL C.
    pub fn new<N: Into<String>>(
        name: impl Into<String>,
        members: impl IntoIterator<Item = (N, Type)>,
        target: &Target,
    ) -> Result<Self, LayoutError> {
        let name = identifier(name.into())?;
        let mut whole = Extent { size: 0, align: 1, depth: 0, needs_fp64: false, needs_int64: false };
        let (mut placed, mut names) = (Vec::<Member>::new(), HashSet::new());
        let pad_to = |align: usize, end: usize, placed: &mut [Member]| {
            let next = addressable(end.checked_next_multiple_of(align), target)?;
            if let Some(last) = placed.last_mut() {
                last.padding = next - end;
            }
            Ok::<_, LayoutError>(next)
        };
        for (name, of) in members {
            let (name, part) = (identifier(name.into())?, of.extent(target)?);
            if !names.insert(name.clone()) {
                return Err(LayoutError::Duplicate(name));
            }
            let offset = pad_to(part.align, whole.size, &mut placed)?;
            placed.push(Member { name, of, offset, size: part.size, padding: 0 });
            whole = Extent {
                size: addressable(offset.checked_add(part.size), target)?,
                align: whole.align.max(part.align),
                depth: whole.depth.max(part.depth + 1),
                needs_fp64: whole.needs_fp64 || part.needs_fp64,
                needs_int64: whole.needs_int64 || part.needs_int64,
            };
        }
        whole.size = pad_to(whole.align, whole.size, &mut placed)?;
        match whole.depth {
            0 => Err(LayoutError::Empty),
            depth if depth > MAX_DEPTH => Err(LayoutError::TooDeep),
            _ => Ok(Self {
                name,
                members: placed,
                extent: whole,
                address_bits: target.address_bits(),
                has_fp16: target.has_fp16(),
            }),
        }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its members, with their offsets and padding.
    pub fn members(&self) -> &[Member] {
        &self.members
    }

    /// Its `sizeof`, padding included.
    pub fn size(&self) -> usize {
        self.extent.size
    }

    /// Its alignment.
    pub fn align(&self) -> usize {
        self.extent.align
    }

    /// Its `typedef`, to be printed after those of the structs in it. Without fp16, a `half` is stored as a `ushort`.
    pub fn declaration(&self) -> String {
        let scalar = |scalar: ScalarType| match scalar {
            ScalarType::F16 if !self.has_fp16 => "ushort",
            _ => scalar.opencl_name(),
        };
        let mut text = String::from("typedef struct {\n");
        for member in &self.members {
            let (element, lengths) = member.of.without_arrays();
            let spelled = match element {
                Type::Scalar(of) => scalar(*of).into(),
                Type::Vector(of, width) => format!("{}{width}", scalar(*of)),
                Type::Struct(inner) => inner.name.clone(),
                Type::Size | Type::Array(..) => "size_t".into(),
            };
            let lengths: String = lengths.iter().map(|length| format!("[{length}]")).collect();
            let _ = writeln!(text, "    {spelled} {}{lengths};", member.name);
        }
        text + &format!("}} {};\n", self.name)
    }
}
