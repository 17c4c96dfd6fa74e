//! Prints values, giving each operation the IR's meaning in spite of OpenCL C's promotions and undefined cases.

use std::fmt::Write;

use super::{Printer, Snippet, type_name};
use crate::ScalarType::{self, *};
use crate::host_ir::status;
use crate::kernel::{Alignment, Atomic, Id, Intrinsic, Node, Place, Poly, Ty};
use crate::machine::ShuffleKind;
use crate::{Prim, Scalar};

/// A constant with exactly these bits.
pub(super) fn literal(value: Scalar) -> String {
    let (scalar, float, integer) = (value.scalar_type(), value.to_float(), value.to_integer());
    let text = match scalar {
        Bool => return value.to_string(),
        F16 => return format!("(ushort){:#x}", value.bits()),
        F32 | F64 if !float.is_finite() => {
            let (cast, sign) =
                (if scalar == F64 { "(double)" } else { "" }, if value.is_sign_negative() { "-" } else { "" });
            return format!("({cast}{sign}{})", if float.is_nan() { "NAN" } else { "INFINITY" });
        }
        F32 => format!("{value}f"),
        F64 => value.to_string(),
        I32 if integer == I32.limits().0 => return "INT_MIN".into(),
        I64 if integer == I64.limits().0 => return "LONG_MIN".into(),
        I32 => value.to_string(),
        U32 => format!("{value}u"),
        I64 => format!("{value}L"),
        U64 => format!("{value}UL"),
        I8 | I16 | U8 | U16 => return format!("({}){value}", scalar.opencl_name()),
    };
    if text.starts_with('-') { format!("({text})") } else { text }
}

impl Scalar {
    fn is_sign_negative(self) -> bool {
        self.bits() >> (8 * self.scalar_type().bytes() - 1) != 0
    }
}

/// Whether [`literal`] gives a NaN's very bits.
fn is_plain(value: Scalar) -> bool {
    !matches!(value.scalar_type(), F32 | F64) || !value.to_float().is_nan()
}

impl Printer<'_> {
    /// A value where any expression may stand.
    pub(super) fn bare(&mut self, id: Id) -> String {
        match &self.state.definition(id).node {
            Node::Poly(poly) => self.sum(poly, self.ty(id).scalar, ""),
            Node::Product(factors) => self.list(factors, " * "),
            _ => self.operand(id),
        }
    }

    /// A value as the operand of any operator.
    pub(super) fn operand(&mut self, id: Id) -> String {
        let ty = self.ty(id);
        match &self.state.definition(id).node {
            Node::Const(value) if ty.width == 1 => self.constant(*value),
            Node::Const(value) if ty.scalar == Bool => format!("({})({})", type_name(ty), -value.to_integer()),
            Node::Const(value) => format!("({})({})", type_name(ty), self.constant(*value)),
            Node::Symbol(name) => name.clone(),
            Node::Iota => {
                let lanes: Vec<String> = (0..ty.width).map(|lane| lane.to_string()).collect();
                format!("({})({})", type_name(ty), lanes.join(", "))
            }
            Node::Poly(_) | Node::Product(_) => format!("({})", self.bare(id)),
            Node::Splat(scalar) if ty.scalar == Bool => format!("({})(-(int){})", type_name(ty), self.operand(*scalar)),
            Node::Splat(scalar) => format!("({})({})", type_name(ty), self.bare(*scalar)),
            Node::Lane(vector, lane) if ty.scalar == Bool => format!("({}.s{lane:x} < 0)", self.operand(*vector)),
            Node::Lane(vector, lane) => format!("{}.s{lane:x}", self.operand(*vector)),
            _ => format!("v{}", id.0),
        }
    }

    fn constant(&mut self, value: Scalar) -> String {
        if is_plain(value) {
            return literal(value);
        }
        let scalar = value.scalar_type();
        format!("as_{}({})", scalar.opencl_name(), literal(Scalar::from_bits(scalar.unsigned(), value.bits())))
    }

    fn list(&mut self, ids: &[Id], separator: &str) -> String {
        ids.iter().map(|&id| self.operand(id)).collect::<Vec<_>>().join(separator)
    }

    /// An index into memory. With its terms widened, a CPU's compiler keeps a pointer for each instead of an `int`.
    pub(super) fn subscript(&mut self, id: Id) -> String {
        match &self.state.definition(id).node {
            Node::Poly(poly) if self.dialect.is_cpu && self.ty(id).scalar == I32 => self.sum(poly, I32, "(ptrdiff_t)"),
            _ => self.bare(id),
        }
    }

    fn sum(&mut self, poly: &Poly, of: ScalarType, cast: &str) -> String {
        let mut text = String::new();
        let mut push = |coefficient: i64, atom: Option<String>| {
            let sign = [["", "-"], [" + ", " - "]][usize::from(!text.is_empty())][usize::from(coefficient < 0)];
            let _ = match (coefficient.unsigned_abs(), atom) {
                // Only an index out of bounds gets here, but a wider literal would not compile beside a vector.
                (size, _) if i128::from(size) > of.limits().1 => write!(text, "{sign}0"),
                (0, _) => Ok(()),
                (1, Some(atom)) => write!(text, "{sign}{cast}{atom}"),
                (size, Some(atom)) => write!(text, "{sign}{size} * {cast}{atom}"),
                (size, None) => write!(text, "{sign}{size}"),
            };
        };
        poly.terms.iter().for_each(|&(atom, coefficient)| push(coefficient, Some(self.bare(atom))));
        push(poly.constant, None);
        text
    }

    /// The right side of a value's declaration.
    pub(super) fn definition(&mut self, id: Id) -> String {
        let ty = self.ty(id);
        match &self.state.definition(id).node {
            Node::Pack(lanes) if ty.scalar == Bool => {
                format!("-({})((int){})", type_name(ty), self.list(lanes, ", (int)"))
            }
            Node::Pack(lanes) => format!("({})({})", type_name(ty), self.list(lanes, ", ")),
            Node::Prim(prim, args) if self.hidden.contains(&id) => self.hidden(*prim, args, ty),
            Node::Prim(prim, args) => self.prim(*prim, args, ty),
            Node::Any(mask) => format!("{}({})", self.snippet(Snippet::Any), self.bare(*mask)),
            Node::Read(var) => self.operand(*var),
            Node::Load(place) => {
                let buffer = self.buffer(place.buffer);
                match place.alignment {
                    _ if ty == Ty { index: ty.index, ..buffer.element.into() } => {
                        format!("{}[{}]", buffer.name, self.subscript(place.index))
                    }
                    Alignment::Element => {
                        let name = self.snippet(Snippet::Load(ty.scalar, ty.width));
                        format!("{name}({}, {})", buffer.space(), self.address(*place))
                    }
                    _ => format!("*({})({})", buffer.pointer_to(&type_name(ty)), self.address(*place)),
                }
            }
            Node::Intrinsic(intrinsic, args) => match intrinsic {
                Intrinsic::LocalId => "get_local_id(0)".into(),
                Intrinsic::GroupId => "get_group_id(0)".into(),
                Intrinsic::FailedDispatch => format!("((volatile global uint*)status)[{}]", status::FAILED),
                Intrinsic::Permute => {
                    format!("{}({})", self.snippet(Snippet::Permute(ty.width)), self.list(args, ", "))
                }
                Intrinsic::MaskBits => {
                    let (name, mask) = (self.snippet(Snippet::MaskBits), self.operand(args[0]));
                    match self.ty(args[0]).width {
                        8 => format!("{name}({mask})"),
                        _ => format!("{name}(({mask}).lo) | {name}(({mask}).hi) << 8"),
                    }
                }
                Intrinsic::Shuffle => format!("{}({})", self.snippet(Snippet::Exchange), self.list(args, ", ")),
                Intrinsic::Ballot => format!("{}({})", self.snippet(Snippet::Agree), self.list(args, ", ")),
            },
            Node::Atomic(atomic, place, args) => self.atomic(*atomic, *place, args, ty),
            Node::Texel(image, at) => {
                let of = self.ty(at[0]);
                let sampler = self.snippet(Snippet::Sampler(of.scalar.is_float()));
                let (width, padding) = if at.len() == 3 { (4, ", 0") } else { (2, "") };
                let (name, vector) = (&self.buffer(*image).name, type_name(of.with_width(width)));
                format!("read_imagef({name}, {sampler}, ({vector})({}{padding})).x", self.list(at, ", "))
            }
            _ => self.bare(id),
        }
    }

    fn atomic(&mut self, atomic: Atomic, place: Place, args: &[Id], ty: Ty) -> String {
        let (address, args) = (self.address(place), self.list(args, ", "));
        let family = if ty.scalar.bytes() == 8 { self.snippet(Snippet::WideAtomics) } else { "atomic".into() };
        // PTX makes a volatile access a relaxed atomic one, which is much cheaper than one that also writes.
        let is_ptx = self.dialect.shuffle == Some(ShuffleKind::Ptx);
        let volatile = format!("*(volatile {})({address})", self.buffer(place.buffer).pointer());
        match atomic {
            Atomic::Combine(prim) => format!("{family}_{}({address}, {args})", format!("{prim:?}").to_lowercase()),
            Atomic::Load if is_ptx => volatile,
            Atomic::Load => format!("{family}_add({address}, ({})0)", type_name(ty)),
            Atomic::Store if is_ptx => format!("({volatile} = {args})"),
            Atomic::Store | Atomic::Exchange => format!("{family}_xchg({address}, {args})"),
            Atomic::Swap => format!("{family}_cmpxchg({address}, {args})"),
            Atomic::AddFloat => format!("{}({address}, {args})", self.snippet(Snippet::AddFloat(ty.scalar == U64))),
        }
    }

    fn prim(&mut self, prim: Prim, ids: &[Id], ty: Ty) -> String {
        use Prim::*;
        let of = self.ty(ids[0]);
        let args: Vec<String> = ids.iter().map(|&id| self.operand(id)).collect();
        let (a, b) = (args[0].as_str(), args.get(1).map_or("", String::as_str));
        let call = |name: &str| format!("{name}({})", args.join(", "));
        let (is_float, is_vector) = (of.scalar.is_float(), ty.width > 1);
        let fast = self.dialect.fast_math && of.scalar == F32;
        match prim {
            Add | Sub | Mul | Shl | Neg => {
                let operator =
                    [(Add, "+"), (Mul, "*"), (Shl, "<<")].iter().find(|op| op.0 == prim).map_or("-", |op| op.1);
                // Signed overflow is undefined, and narrow scalars are promoted to `int`.
                let (open, close, back) = match of.scalar {
                    _ if is_float || of.index => Default::default(),
                    U32 | U64 => Default::default(),
                    I8 | I16 | U8 | U16 if !is_vector => ("(uint)".into(), "", format!("({})", type_name(ty))),
                    _ => {
                        let unsigned = type_name(Ty { scalar: of.scalar.unsigned(), ..ty });
                        (format!("as_{unsigned}("), ")", format!("as_{}", type_name(ty)))
                    }
                };
                let text = match prim {
                    Neg => format!("-{open}{a}{close}"),
                    _ => format!("{open}{a}{close} {operator} {open}{b}{close}"),
                };
                if back.is_empty() { text } else { format!("{back}({text})") }
            }
            Div if fast => call("native_divide"),
            Div => format!("{a} / {b}"),
            Rem if is_float => call("fmod"),
            Rem => format!("{a} % {b}"),
            Not if of.scalar == Bool && !is_vector => format!("!{a}"),
            Not => format!("~{a}"),
            And => format!("{a} & {b}"),
            Or => format!("{a} | {b}"),
            Xor => format!("{a} ^ {b}"),
            Shr => format!("{a} >> {b}"),
            // A set lane of a mask is -1, so masks are ordered the other way.
            Lt | Le if of.scalar == Bool && is_vector => format!("{b} {} {a}", if prim == Lt { "<" } else { "<=" }),
            Eq => self.mask(format!("{a} == {b}"), of),
            Ne => self.mask(format!("{a} != {b}"), of),
            Lt => self.mask(format!("{a} < {b}"), of),
            Le => self.mask(format!("{a} <= {b}"), of),
            IsNan => self.mask(format!("{a} != {a}"), of),
            Select if of.width > 1 && ty.scalar != Bool && ty.scalar.bytes() != 4 => {
                format!("{} ? {b} : {}", self.convert(a, ty.scalar.signed(), ty.width), args[2])
            }
            Select => format!("{a} ? {b} : {}", args[2]),
            Convert(to) if to == of.scalar => a.into(),
            Convert(Bool) => self.mask(format!("{a} != ({})(0)", type_name(of)), of),
            Convert(F16) => format!("{}({a})", self.snippet(Snippet::ToHalf(of.scalar, ty.width))),
            Convert(_) if of.scalar == F16 => format!("{}({a})", self.snippet(Snippet::FromHalf(ty.width))),
            Convert(to) if of.scalar == Bool && is_vector => self.convert(&format!("-{a}"), to, ty.width),
            Convert(to) => self.convert(a, to, ty.width),
            Reinterpret(_) => call(&format!("as_{}", type_name(ty))),
            Min | Max | Abs if is_float => call(&format!("f{prim:?}").to_lowercase()),
            // PoCL 5 takes the result of `abs` to be below the sign bit, which for the least integer it is not.
            Abs if of.scalar.is_signed() => format!("max({a}, {})", self.prim(Neg, ids, ty)),
            Abs => a.into(),
            MulHi => call("mul_hi"),
            Floor | Ceil if self.dialect.is_cpu => {
                call(&self.snippet(Snippet::Rounding(if prim == Floor { "floor" } else { "ceil" })))
            }
            Round if self.dialect.is_cpu => {
                // Adding a half itself would round the float just below a half up.
                let half =
                    literal(if of.scalar == F32 { 0.5f32.next_down().into() } else { 0.5f64.next_down().into() });
                format!(
                    "{}({a} + copysign(({})({half}), {a}))",
                    self.snippet(Snippet::Rounding("trunc")),
                    type_name(ty)
                )
            }
            Sqrt | Rsqrt | Exp | Exp2 | Log | Log2 | Sin | Cos | Tan if fast => {
                call(&format!("native_{prim:?}").to_lowercase())
            }
            Span | MulAdd => unreachable!("the lowering spells out {prim:?}"),
            _ => call(&format!("{prim:?}").to_lowercase()),
        }
    }

    fn convert(&mut self, value: &str, to: ScalarType, width: u32) -> String {
        let name = type_name(Ty::from(to).with_width(width));
        if width == 1 {
            format!("({name}){value}")
        } else {
            format!("{}({value}, {name})", self.snippet(Snippet::Convert))
        }
    }

    /// A comparison of operands of type `of`, with lanes of 32 bits like every mask.
    fn mask(&mut self, comparison: String, of: Ty) -> String {
        let is_mask = of.width == 1 || of.scalar == Bool || of.scalar.bytes() == 4;
        if is_mask { comparison } else { self.convert(&comparison, I32, of.width) }
    }
}
