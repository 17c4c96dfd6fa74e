//! Prints values.
//!
//! An inline value is written out at each use, and any other is the name that its statement declared. The printer does
//! not rely on the precedence among C's binary operators: such an expression is in parentheses wherever it is an operand.

use std::fmt::Display;

use super::literal::Literal;
use super::{Form, Printer, Snippet};
use crate::kernel::{Alignment, Atomic, BufferId, Id, Intrinsic, Node, Place, Poly, Ty};
use crate::{Prim, ScalarType};

/// How tightly an expression holds together, from least to most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Precedence {
    /// It has a binary operator, or `?:`.
    Infix,
    /// It starts with a cast or a unary operator.
    Prefix,
    /// A name, a call or a selection from one.
    Postfix,
}

impl Printer<'_> {
    /// Prints a value where any expression may stand.
    pub(super) fn value(&mut self, id: Id) {
        if self.ir[id].is_inline { self.definition(id) } else { self.name(id) }
    }

    /// Prints a value as the operand of a binary operator or a cast.
    pub(super) fn operand(&mut self, id: Id) {
        self.at_least(Precedence::Prefix, id);
    }

    /// Prints a vector that a selector follows.
    pub(super) fn selected_from(&mut self, id: Id) {
        self.at_least(Precedence::Postfix, id);
    }

    fn at_least(&mut self, needed: Precedence, id: Id) {
        if self.precedence(id) >= needed {
            return self.value(id);
        }
        self.text("(");
        self.value(id);
        self.text(")");
    }

    fn precedence(&self, id: Id) -> Precedence {
        let definition = &self.ir[id];
        match definition.node {
            _ if !definition.is_inline => Precedence::Postfix,
            Node::Prim(Prim::Convert(to), ref from) if to == self.ir[from[0]].ty.scalar => self.precedence(from[0]),
            Node::Symbol(_) | Node::Lane(..) | Node::Prim(Prim::Reinterpret(_), _) => Precedence::Postfix,
            Node::Const(_) | Node::Iota | Node::Splat(_) | Node::Pack(_) => Precedence::Prefix,
            Node::Prim(Prim::Convert(_) | Prim::Neg | Prim::Not, _) => Precedence::Prefix,
            Node::Intrinsic(Intrinsic::Opaque, _) => Precedence::Postfix,
            _ => Precedence::Infix,
        }
    }

    /// Prints how a value is computed.
    pub(super) fn definition(&mut self, id: Id) {
        if self.long_definition(id) {
            return;
        }
        if let Some((name, operands)) = self.built_in_call(&self.ir[id].node) {
            self.text(&name);
            return self.arguments(operands);
        }
        let ty = self.ir[id].ty;
        match self.ir[id].node {
            Node::Const(value) if ty.width == 1 => self.show(Literal(value)),
            Node::Const(value) => self.vector(ty, [Literal(value)], Self::show),
            Node::Symbol(_) => self.name(id),
            Node::Iota => self.vector(ty, 0..ty.width, Self::show),
            Node::Splat(scalar) => self.vector(ty, [scalar], Self::value),
            Node::Pack(ref lanes) => self.vector(ty, lanes.iter().copied(), Self::value),
            Node::Lane(vector, lane) => {
                self.selected_from(vector);
                self.text(".s");
                self.out.extend(char::from_digit(lane, 16));
            }
            Node::Poly(ref poly) => self.sum(poly, ""),
            Node::WidePoly(ref poly) => self.sum(poly, "(ptrdiff_t)"),
            Node::Product(ref factors) => self.infix("*", factors),
            Node::Prim(prim, ref operands) => self.prim(prim, operands, ty),
            Node::Any(mask) => self.call_snippet(Snippet::Any, &[mask]),
            Node::Read(variable) => self.name(variable),
            Node::Load(place) => self.load(place, ty),
            Node::MaskedLoad(place, mask) => {
                self.masked_access(Snippet::MaskedLoad(ty.scalar, ty.width), place, &[mask])
            }
            Node::Intrinsic(intrinsic, ref operands) => self.intrinsic(intrinsic, operands, ty),
            Node::Atomic(atomic, place, ref operands) => self.atomic(atomic, place, operands, ty),
            Node::Texel(image, ref coordinates) => self.texel(image, coordinates),
            Node::Removed => unreachable!("a value that is used has not been removed"),
        }
    }

    fn cast(&mut self, to: Ty) {
        self.text("(");
        self.type_name(to);
        self.text(")");
    }

    pub(super) fn vector<T>(&mut self, ty: Ty, lanes: impl IntoIterator<Item = T>, print: impl FnMut(&mut Self, T)) {
        self.cast(ty);
        self.text("(");
        self.list(lanes, print);
        self.text(")");
    }

    fn arguments(&mut self, operands: &[Id]) {
        self.text("(");
        self.list(operands.iter().copied(), Self::value);
        self.text(")");
    }

    /// The name and the arguments of the built-in function that computes a value, if one does.
    pub(super) fn built_in_call<'n>(&self, node: &'n Node) -> Option<(String, &'n [Id])> {
        let (name, operands) = match node {
            Node::Intrinsic(Intrinsic::Native(Prim::Div), operands) => ("native_divide".into(), operands),
            Node::Intrinsic(Intrinsic::Native(prim), operands) => {
                (format!("native_{}", built_in_name(*prim)), operands)
            }
            Node::Prim(prim, operands) => (function_for(*prim, self.ir[operands[0]].ty.scalar)?, operands),
            _ => return None,
        };
        Some((name, operands))
    }

    /// Prints a call of a macro or a compiler's built-in whose second argument is a type.
    pub(super) fn call_with_type(&mut self, name: impl Display, operand: Id, ty: Ty) {
        self.show(format_args!("{name}("));
        self.value(operand);
        self.text(", ");
        self.type_name(ty);
        self.text(")");
    }

    pub(super) fn call_snippet(&mut self, snippet: Snippet, operands: &[Id]) {
        self.snippet(snippet);
        self.arguments(operands);
    }

    fn infix(&mut self, operator: &str, operands: &[Id]) {
        self.operand(operands[0]);
        for &operand in &operands[1..] {
            self.text(" ");
            self.text(operator);
            self.text(" ");
            self.operand(operand);
        }
    }

    /// Prints a polynomial, with `cast` before each atom.
    fn sum(&mut self, poly: &Poly, cast: &str) {
        for (position, &(atom, coefficient)) in poly.terms.iter().enumerate() {
            self.text(sign(coefficient, position == 0));
            if coefficient.unsigned_abs() != 1 {
                self.number(coefficient.unsigned_abs());
                self.text(" * ");
            }
            self.text(cast);
            // Without parentheses, the cast reaches a product's first factor, and so the whole product is wide.
            if let Node::Product(_) = self.ir[atom].node { self.value(atom) } else { self.operand(atom) }
        }
        if poly.constant != 0 || poly.terms.is_empty() {
            self.text(sign(poly.constant, poly.terms.is_empty()));
            self.number(poly.constant.unsigned_abs());
        }
    }

    fn prim(&mut self, prim: Prim, operands: &[Id], result: Ty) {
        let first = operands[0];
        let scalar = self.ir[first].ty.scalar;
        match prim {
            Prim::Neg => {
                self.text("-");
                let start = self.out.len();
                self.operand(first);
                // Two minus signs would be a decrement.
                if self.out[start..].starts_with('-') {
                    self.out.insert(start, ' ');
                }
            }
            Prim::Not => {
                self.text(if scalar == ScalarType::Bool { "!" } else { "~" });
                self.operand(first);
            }
            Prim::IsNan => self.infix("!=", &[first, first]),
            Prim::Select => {
                self.operand(first);
                self.text(" ? ");
                self.infix(":", &operands[1..]);
            }
            Prim::Convert(to) if to == scalar => self.value(first),
            Prim::Convert(_) if result.width == 1 => {
                self.cast(result);
                self.operand(first);
            }
            Prim::Convert(_) => {
                self.snippets.insert(Snippet::Convert);
                self.call_with_type(Snippet::Convert, first, result);
            }
            Prim::Reinterpret(_) => {
                self.text("as_");
                self.type_name(result);
                self.arguments(operands);
            }
            _ => self.infix(prim.operator().expect("any other is a built-in function"), operands),
        }
    }

    fn intrinsic(&mut self, intrinsic: Intrinsic, operands: &[Id], result: Ty) {
        let snippet = match intrinsic {
            Intrinsic::LocalId if self.form == Form::Phase => return self.text("local_id"),
            Intrinsic::GroupId if self.form == Form::Phase => return self.text("group_id"),
            Intrinsic::LocalId => return self.text("get_local_id(0)"),
            Intrinsic::GroupId => return self.text("get_group_id(0)"),
            Intrinsic::GlobalId => return self.text("get_global_id(0)"),
            Intrinsic::Native(_) => unreachable!("it is a built-in function"),
            Intrinsic::MaskBits => {
                self.snippets.insert(Snippet::MaskBits8);
                if self.ir[operands[0]].ty.width == 8 { Snippet::MaskBits8 } else { Snippet::MaskBits16 }
            }
            Intrinsic::Permute => Snippet::Permute(result.width),
            Intrinsic::PtxShuffle => Snippet::PtxShuffle,
            Intrinsic::SubGroupShuffle => Snippet::SubGroupShuffle,
            Intrinsic::AmdShuffle => Snippet::AmdShuffle,
            Intrinsic::Ballot => Snippet::Ballot,
            Intrinsic::RoundToward(rounding) => Snippet::Round(rounding),
            Intrinsic::FromHalf => Snippet::FromHalf(result.width),
            Intrinsic::ToHalf => Snippet::ToHalf(self.ir[operands[0]].ty.scalar, result.width),
            Intrinsic::Opaque => Snippet::Opaque(result.scalar),
            Intrinsic::Unlikely => Snippet::Unlikely,
            Intrinsic::Shuffle | Intrinsic::FailedDispatch => unreachable!("a pass has replaced {intrinsic:?}"),
        };
        self.call_snippet(snippet, operands);
    }

    /// Prints `buffer[index]`.
    pub(super) fn element(&mut self, place: Place) {
        self.name(place.buffer);
        self.text("[");
        self.value(place.index);
        self.text("]");
    }

    /// Prints `buffer + index`.
    pub(super) fn address(&mut self, place: Place) {
        self.name(place.buffer);
        self.text(" + ");
        self.operand(place.index);
    }

    /// Prints an address as a pointer to another type.
    pub(super) fn typed_address(&mut self, place: Place, pointee: Ty) {
        self.text("(");
        self.pointer_type(place.buffer, pointee);
        self.text(")(");
        self.address(place);
        self.text(")");
    }

    /// Prints the memory of an access that is aligned for its type, for either side of an assignment.
    pub(super) fn aligned_access(&mut self, place: Place, ty: Ty) {
        if self.ir[place.buffer].is_element(ty) {
            return self.element(place);
        }
        self.text("*");
        self.typed_address(place, ty);
    }

    fn load(&mut self, place: Place, ty: Ty) {
        let buffer = &self.ir[place.buffer];
        if buffer.is_element(ty) || place.alignment != Alignment::Element {
            return self.aligned_access(place, ty);
        }
        self.snippet(Snippet::Load(ty.scalar, ty.width));
        self.show(format_args!("({}, ", buffer.storage.space().name()));
        self.address(place);
        self.text(")");
    }

    pub(super) fn masked_access(&mut self, snippet: Snippet, place: Place, operands: &[Id]) {
        self.snippet(snippet);
        self.text("(");
        self.address(place);
        self.text(", ");
        self.list(operands.iter().copied(), Self::value);
        self.text(")");
    }

    fn atomic(&mut self, atomic: Atomic, place: Place, operands: &[Id], ty: Ty) {
        match atomic {
            Atomic::VolatileLoad | Atomic::VolatileStore => {
                self.text("*(volatile ");
                self.pointer_type(place.buffer, ty);
                self.text(")(");
                self.address(place);
                self.text(")");
                if let &[stored] = operands {
                    self.text(" = ");
                    self.value(stored);
                }
                return;
            }
            Atomic::Combine(prim) => self.atomic_function(&built_in_name(prim), ty),
            Atomic::Exchange => self.atomic_function("xchg", ty),
            Atomic::Swap => self.atomic_function("cmpxchg", ty),
            Atomic::AddFloat => self.snippet(Snippet::AddFloat(self.ir[operands[0]].ty.scalar)),
            Atomic::Load | Atomic::Store => unreachable!("a pass has replaced {atomic:?}"),
        }
        self.text("(");
        self.address(place);
        self.text(", ");
        self.list(operands.iter().copied(), Self::value);
        self.text(")");
    }

    fn atomic_function(&mut self, operation: &str, ty: Ty) {
        if ty.scalar.bytes() == 8 {
            self.snippets.insert(Snippet::WideAtomics);
            self.text("atom_");
        } else {
            self.text("atomic_");
        }
        self.text(operation);
    }

    fn texel(&mut self, image: BufferId, coordinates: &[Id]) {
        let ty = self.ir[coordinates[0]].ty;
        self.text("read_imagef(");
        self.name(image);
        self.text(", ");
        self.snippet(Snippet::Sampler { filters: ty.scalar.is_float() });
        self.text(", ");
        // An image with three axes takes a fourth coordinate, and ignores it.
        let is_padded = coordinates.len() == 3;
        self.cast(ty.with_width(if is_padded { 4 } else { 2 }));
        self.text("(");
        self.list(coordinates.iter().copied(), Self::value);
        self.text(if is_padded { ", 0)).x" } else { ")).x" });
    }
}

/// What stands before the magnitude of a term.
fn sign(coefficient: i64, is_first: bool) -> &'static str {
    match (is_first, coefficient < 0) {
        (true, false) => "",
        (true, true) => "-",
        (false, false) => " + ",
        (false, true) => " - ",
    }
}

/// The built-in function for a primitive on operands of this type, unless C spells it in another way.
fn function_for(prim: Prim, operands: ScalarType) -> Option<String> {
    use Prim::*;
    Some(match prim {
        Neg | Not | IsNan | Select | Convert(_) | Reinterpret(_) => return None,
        Rem if operands.is_float() => "fmod".into(),
        Min if operands.is_float() => "fmin".into(),
        Max if operands.is_float() => "fmax".into(),
        Abs => "fabs".into(),
        MulHi => "mul_hi".into(),
        _ if prim.operator().is_some() => return None,
        _ => built_in_name(prim),
    })
}

/// The IR names these operations as OpenCL C does.
fn built_in_name(prim: Prim) -> String {
    format!("{prim:?}").to_ascii_lowercase()
}
