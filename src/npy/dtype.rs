//! NumPy's element types, and how their bytes become the IR's.

use std::fmt;

use super::literal::Literal;
use crate::codegen::{Element, ScalarType};

/// An element type as a file describes it.
pub(super) struct Dtype {
    pub(super) bytes: usize,
    kind: Kind,
}

enum Kind {
    Scalar {
        of: ScalarType,
        swapped: bool,
    },
    /// A real and an imaginary part.
    Complex {
        part: ScalarType,
        swapped: bool,
    },
    Struct(Vec<Member>),
    /// A type that the IR lacks, as NumPy spells it.
    Other(String),
}

struct Member {
    name: String,
    dtype: Dtype,
    shape: Vec<usize>,
    offset: usize,
}

const COMPLEX_PARTS: [ScalarType; 2] = [ScalarType::F32, ScalarType::F64];
const NATIVE_ORDER: char = if cfg!(target_endian = "big") { '>' } else { '<' };

/// NumPy's code for a type, without the byte order.
fn code(of: ScalarType) -> String {
    match of {
        ScalarType::Bool => "b1".into(),
        // NumPy has no code for it, so ml_dtypes writes it as two raw bytes.
        ScalarType::BF16 => "V2".into(),
        _ => format!("{}{}", &of.name()[..1], of.bytes()),
    }
}

/// NumPy's code for the complex numbers with parts of this type.
fn complex_code(part: ScalarType) -> String {
    format!("c{}", 2 * part.bytes())
}

/// The bytes of an array, if they can be counted.
pub(super) fn array_bytes(shape: &[usize], element_bytes: usize) -> Option<usize> {
    if shape.contains(&0) { Some(0) } else { shape.iter().try_fold(element_bytes, |all, &size| all.checked_mul(size)) }
}

impl Dtype {
    /// Reads the `descr` of a header.
    pub(super) fn parse(descr: &Literal) -> Option<Self> {
        if let Literal::Text(text) = descr {
            let bare = text.trim_start_matches(['<', '>', '|', '=']);
            let swapped = text.starts_with(['<', '>']) && !text.starts_with(NATIVE_ORDER);
            if let Some(part) = COMPLEX_PARTS.into_iter().find(|&part| complex_code(part) == bare) {
                return Some(Self { bytes: 2 * part.bytes(), kind: Kind::Complex { part, swapped } });
            }
            return Some(match ScalarType::ALL.into_iter().find(|&of| code(of) == bare) {
                Some(of) => Self { bytes: of.bytes(), kind: Kind::Scalar { of, swapped } },
                // Only padding's size is needed: any other such type is refused.
                None => Self {
                    bytes: bare.strip_prefix('V').map_or(Some(0), |size| size.parse().ok())?,
                    kind: Kind::Other(text.clone()),
                },
            });
        }
        let (mut members, mut bytes) = (Vec::new(), 0usize);
        for field in descr.items()? {
            let [name, descr, shape @ ..] = field.items()? else { return None };
            // A field with a title is named `(title, name)`.
            let Literal::Text(name) = name.items().and_then(<[_]>::last).unwrap_or(name) else { return None };
            let shape = shape.first().map_or(Some(Vec::new()), Literal::shape)?;
            let (dtype, offset) = (Self::parse(descr)?, bytes);
            bytes = bytes.checked_add(array_bytes(&shape, dtype.bytes)?)?;
            if !(name.is_empty() && matches!(descr, Literal::Text(text) if text.starts_with("|V"))) {
                members.push(Member { name: name.clone(), dtype, shape, offset });
            }
        }
        Some(Self { bytes, kind: Kind::Struct(members) })
    }

    /// The type with the layout that `element` has in memory.
    pub(super) fn of(element: &Element) -> Self {
        let kind = match element {
            &Element::Scalar(of) => Kind::Scalar { of, swapped: false },
            Element::Record(record) => Kind::Struct(Vec::from_iter(record.fields.iter().map(|field| Member {
                name: field.name.clone(),
                dtype: Self::of(&field.element),
                shape: field.shape.clone(),
                offset: field.offset,
            }))),
        };
        Self { bytes: element.bytes(), kind }
    }

    /// The complex type with the same layout, if this is a struct of two `f32`s or two `f64`s and nothing else.
    pub(super) fn as_complex(&self) -> Option<Self> {
        let Kind::Struct(members) = &self.kind else { return None };
        let scalars: usize = members.iter().map(|member| member.shape.iter().product::<usize>()).sum();
        let part = COMPLEX_PARTS.into_iter().find(|&part| {
            let is_part = |member: &Member| matches!(member.dtype.kind, Kind::Scalar { of, .. } if of == part);
            members.iter().all(is_part) && scalars == 2 && self.bytes == 2 * part.bytes()
        })?;
        Some(Self { bytes: self.bytes, kind: Kind::Complex { part, swapped: false } })
    }

    /// The `descr` of a header.
    pub(super) fn descr(&self) -> String {
        let members = match &self.kind {
            Kind::Scalar { of, .. } => {
                return format!("'{}{}'", if self.bytes == 1 { '|' } else { NATIVE_ORDER }, code(*of));
            }
            Kind::Complex { part, .. } => return format!("'{NATIVE_ORDER}{}'", complex_code(*part)),
            Kind::Other(text) => return format!("'{text}'"),
            Kind::Struct(members) => members,
        };
        let padding = |bytes: usize| (bytes > 0).then(|| format!("('', '|V{bytes}')"));
        let (mut fields, mut end) = (Vec::new(), 0);
        for Member { name, dtype, shape, offset } in members {
            fields.extend(padding(offset - end));
            let name = name.replace('\\', r"\\").replace('\'', r"\'");
            fields.push(format!("('{name}', {}, {})", dtype.descr(), tuple(shape)));
            end = offset + shape.iter().product::<usize>() * dtype.bytes;
        }
        fields.extend(padding(self.bytes - end));
        format!("[{}]", fields.join(", "))
    }

    /// How elements of this type become elements of `wanted`, if the two differ only in layout and byte order.
    pub(super) fn conversion(&self, wanted: &Self) -> Option<Conversion> {
        match (&self.kind, &wanted.kind) {
            (&Kind::Scalar { of, swapped }, &Kind::Scalar { of: wanted, .. })
            | (&Kind::Complex { part: of, swapped }, &Kind::Complex { part: wanted, .. })
                if of == wanted =>
            {
                Some(if swapped { Conversion::Swap(of.bytes()) } else { Conversion::Copy })
            }
            (Kind::Complex { .. }, Kind::Struct(_)) => self.conversion(&wanted.as_complex()?),
            (Kind::Struct(stored), Kind::Struct(members)) if stored.len() == members.len() => {
                let by_name: std::collections::HashMap<_, _> = stored.iter().map(|from| (&from.name, from)).collect();
                let moves = members.iter().map(|to| {
                    let from = by_name.get(&to.name).filter(|from| from.shape == to.shape)?;
                    let span = |member: &Member| {
                        Some(member.offset..member.offset + array_bytes(&member.shape, member.dtype.bytes)?)
                    };
                    Some(Move { from: span(from)?, to: span(to)?, conversion: from.dtype.conversion(&to.dtype)? })
                });
                let moves: Vec<_> = moves.collect::<Option<_>>()?;
                let copied =
                    moves.iter().filter(|one| one.from == one.to && matches!(one.conversion, Conversion::Copy));
                let is_copy = self.bytes == wanted.bytes && copied.map(|one| one.to.len()).sum::<usize>() == self.bytes;
                Some(if is_copy { Conversion::Copy } else { Conversion::Fields(self.bytes, wanted.bytes, moves) })
            }
            _ => None,
        }
    }
}

/// A shape as Python writes it.
pub(super) fn tuple(shape: &[usize]) -> String {
    let sizes: Vec<_> = shape.iter().map(usize::to_string).collect();
    format!("({}{})", sizes.join(", "), if shape.len() == 1 { "," } else { "" })
}

impl fmt::Display for Dtype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.kind {
            Kind::Scalar { of, .. } => of.fmt(f),
            Kind::Complex { part, .. } => write!(f, "complex {} (a struct of two {part})", complex_code(*part)),
            Kind::Other(text) => write!(f, "NumPy's {text:?}"),
            Kind::Struct(members) => {
                let fields = members.iter().map(|Member { name, dtype, shape, .. }| {
                    let shape = if shape.is_empty() { String::new() } else { format!("{shape:?}") };
                    format!("{}: {dtype}{shape}", name.escape_debug())
                });
                write!(f, "{{{}}}", fields.collect::<Vec<_>>().join(", "))
            }
        }
    }
}

/// Turns elements of one layout into elements of another. It leaves padding untouched.
pub(super) enum Conversion {
    Copy,
    /// Reverses scalars of this many bytes.
    Swap(usize),
    /// Moves each field, between structs of these two sizes.
    Fields(usize, usize, Vec<Move>),
}

pub(super) struct Move {
    from: std::ops::Range<usize>,
    to: std::ops::Range<usize>,
    conversion: Conversion,
}

impl Conversion {
    pub(super) fn apply(&self, from: &[u8], to: &mut [u8]) {
        match self {
            Self::Copy | Self::Swap(1) => to.copy_from_slice(from),
            Self::Swap(2) => swap::<2>(from, to),
            Self::Swap(4) => swap::<4>(from, to),
            Self::Swap(_) => swap::<8>(from, to),
            Self::Fields(_, 0, _) | Self::Fields(0, ..) => {}
            Self::Fields(from_bytes, to_bytes, moves) => {
                for (from, to) in from.chunks_exact(*from_bytes).zip(to.chunks_exact_mut(*to_bytes)) {
                    for one in moves {
                        one.conversion.apply(&from[one.from.clone()], &mut to[one.to.clone()]);
                    }
                }
            }
        }
    }
}

fn swap<const N: usize>(from: &[u8], to: &mut [u8]) {
    for (from, to) in from.as_chunks::<N>().0.iter().zip(to.as_chunks_mut::<N>().0) {
        *to = std::array::from_fn(|i| from[N - 1 - i]);
    }
}
