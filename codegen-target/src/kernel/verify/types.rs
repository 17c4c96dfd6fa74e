//! Checks the types of operands, and what each kind of memory allows.
//!
//! The rules hold before and after the passes. So where a mask is wanted, the integers that stand for one will do too.
//! Whether an integer is an index does not matter here.

use super::{Verdict, require};
use crate::ScalarType::{Bool, F32, I32, I64, U32};
use crate::kernel::{Alignment, Atomic, Binding, Fault, Id, Intrinsic, KernelIr, Node, Place, Stmt, Storage, Ty, walk};
use crate::{Prim, ScalarType};

pub(super) fn verify(ir: &KernelIr) -> Verdict {
    let types = Types { ir };
    for id in ir.value_ids() {
        types.value(id).map_err(|rule| ir.blame(&Stmt::Let(id), &rule))?;
    }
    let mut verdict = Ok(());
    for body in ir.bodies() {
        walk(body, &mut |stmt| {
            if verdict.is_ok() {
                verdict = types.statement(stmt).map_err(|rule| ir.blame(stmt, &rule));
            }
        });
    }
    verdict
}

fn is_same(a: Ty, b: Ty) -> bool {
    a.scalar == b.scalar && a.width == b.width
}

/// Whether `ty` is what a comparison of operands of type `compared` gives, or what selects between such values.
fn is_condition_for(ty: Ty, compared: Ty) -> bool {
    let is_integer_mask = ty.width > 1 && ty.scalar.is_signed() && ty.scalar.bytes() == compared.scalar.bytes();
    ty.width == compared.width && (ty.scalar == Bool || is_integer_mask)
}

fn is_mask(ty: Ty) -> bool {
    ty.width > 1 && matches!(ty.scalar, Bool | I32)
}

struct Types<'a> {
    ir: &'a KernelIr,
}

impl Types<'_> {
    fn ty(&self, id: Id) -> Ty {
        self.ir[id].ty
    }

    fn all_are(&self, values: &[Id], ty: impl Into<Ty>) -> bool {
        let ty = ty.into();
        values.iter().all(|&value| is_same(self.ty(value), ty))
    }

    fn value(&self, id: Id) -> Verdict {
        let ty = self.ty(id);
        let lane = ty.with_width(1);
        let is_right = match self.ir[id].node {
            Node::Removed => return Ok(()),
            _ if !matches!(ty.width, 1 | 2 | 4 | 8 | 16 | 32 | 64) => false,
            Node::Symbol(_) => true,
            Node::Const(value) => value.scalar_type() == ty.scalar,
            Node::Iota => ty.index && ty.width > 1,
            Node::Poly(ref poly) | Node::WidePoly(ref poly) => self.is_index_arithmetic(poly.atoms(), ty),
            Node::Product(ref factors) => self.is_index_arithmetic(factors.iter(), ty),
            Node::Splat(scalar) => ty.width > 1 && self.all_are(&[scalar], lane),
            Node::Lane(vector, number) => number < self.ty(vector).width && is_same(self.ty(vector).with_width(1), ty),
            Node::Pack(ref lanes) => lanes.len() == ty.width as usize && self.all_are(lanes, lane),
            Node::Prim(prim, ref operands) => operands.len() == prim.arity() && self.is_prim(prim, operands, ty),
            Node::Any(mask) => is_mask(self.ty(mask)) && ty == Bool.into(),
            Node::Read(variable) => self.is_variable(variable, ty),
            Node::Load(place) => return self.access(place, ty),
            Node::MaskedLoad(place, mask) => return self.masked_access(place, ty, mask),
            Node::Intrinsic(intrinsic, ref operands) => self.is_intrinsic(intrinsic, operands, ty),
            Node::Atomic(atomic, place, ref operands) => {
                self.access(place, ty)?;
                self.is_atomic(atomic, operands, ty)
            }
            Node::Texel(image, ref coordinates) => {
                let has_rank = self.ir[image].storage == Storage::Image(coordinates.len());
                has_rank && (self.all_are(coordinates, F32) || self.all_are(coordinates, I32)) && ty == F32.into()
            }
        };
        require(is_right, "the types do not fit the operation")
    }

    /// Scalars and vectors may meet in a sum or product of indices.
    fn is_index_arithmetic<'a>(&self, mut operands: impl Iterator<Item = &'a Id>, result: Ty) -> bool {
        operands.all(|&operand| is_same(self.ty(operand), result) || is_same(self.ty(operand), result.with_width(1)))
    }

    fn is_variable(&self, variable: Id, ty: Ty) -> bool {
        matches!(self.ir[variable].node, Node::Symbol(_)) && is_same(self.ty(variable), ty)
    }

    fn is_prim(&self, prim: Prim, operands: &[Id], result: Ty) -> bool {
        use Prim::*;
        let first = self.ty(operands[0]);
        let is_closed = self.all_are(operands, result);
        match prim {
            Select => (first == Bool.into() || is_condition_for(first, result)) && self.all_are(&operands[1..], result),
            Eq | Ne | Lt | Le | IsNan => self.all_are(operands, first) && is_condition_for(result, first),
            Convert(to) => is_same(result, first.with_scalar(to)),
            Reinterpret(to) => is_same(result, first.with_scalar(to)) && to.bytes() == first.scalar.bytes(),
            Add | Sub | Mul | Div | Rem | Neg | Abs | Min | Max => is_closed && result.scalar != Bool,
            Not | And | Or | Xor => is_closed && !result.scalar.is_float(),
            Shl | Shr | Popcount | Clz | MulHi => is_closed && result.scalar.is_integer(),
            // Lowering spells these out.
            Span | MulAdd | Ldexp => false,
            _ => is_closed && result.scalar.is_float(),
        }
    }

    fn is_intrinsic(&self, intrinsic: Intrinsic, operands: &[Id], result: Ty) -> bool {
        use Intrinsic::*;
        let is_closed = self.all_are(operands, result);
        let is_word = is_same(result, U32.into());
        match (intrinsic, operands) {
            (LocalId | GroupId | GlobalId, []) => result.width == 1 && result.scalar.is_integer(),
            (FailedDispatch, []) => is_word,
            (Shuffle | PtxShuffle | SubGroupShuffle | AmdShuffle, [_, _]) | (Ballot, [_]) => is_closed && is_word,
            (Permute, &[vector, order]) => {
                self.all_are(&[vector], result) && self.all_are(&[order], result.with_scalar(U32))
            }
            (MaskBits, &[mask]) => is_mask(self.ty(mask)) && self.ty(mask).width >= 8 && is_word,
            (Native(_), [_] | [_, _]) => is_closed && result.scalar == F32,
            (RoundToward(_), [_]) => is_closed && result.scalar.is_float(),
            (FromHalf, [_]) => self.all_are(operands, result.with_scalar(ScalarType::U16)) && result.scalar == F32,
            (ToHalf, &[float]) => self.ty(float).scalar.is_float() && result.scalar == ScalarType::U16,
            (Opaque, [_]) => is_closed && result.width == 1 && matches!(result.scalar, I32 | I64),
            (Unlikely, [_]) => is_closed && result == Bool.into(),
            _ => false,
        }
    }

    fn is_atomic(&self, atomic: Atomic, operands: &[Id], result: Ty) -> bool {
        let is_word = result.width == 1 && result.scalar.is_integer() && result.scalar.bytes() >= 4;
        let count = match atomic {
            Atomic::Load | Atomic::VolatileLoad => 0,
            Atomic::Swap => 2,
            _ => 1,
        };
        if !is_word || operands.len() != count {
            return false;
        }
        if atomic != Atomic::AddFloat {
            return self.all_are(operands, result);
        }
        let added = self.ty(operands[0]).scalar;
        added.is_float() && added.unsigned() == result.scalar
    }

    fn place(&self, place: Place) -> Verdict {
        let index = self.ty(place.index);
        require(index.width == 1 && index.scalar.is_integer(), "an address is not a scalar integer")?;
        let has_elements = !matches!(self.ir[place.buffer].storage, Storage::Image(_) | Storage::Banks(_));
        require(has_elements, "the buffer has no elements to access")
    }

    fn access(&self, place: Place, ty: Ty) -> Verdict {
        self.place(place)?;
        let has_element_type = ty.scalar == self.ir[place.buffer].element;
        require(has_element_type || place.alignment != Alignment::Element, "an access has another type than its buffer")
    }

    fn masked_access(&self, place: Place, ty: Ty, mask: Id) -> Verdict {
        require(is_mask(self.ty(mask)) && self.ty(mask).width == ty.width, "a mask does not fit its access")?;
        self.access(place, ty)
    }

    fn statement(&self, stmt: &Stmt) -> Verdict {
        match *stmt {
            Stmt::Declare(variable, Some(value)) | Stmt::Assign(variable, value) => {
                require(self.is_variable(variable, self.ty(value)), "a variable is set to a value of another type")
            }
            Stmt::Store(place, value) => {
                require(self.ir[place.buffer].writable, "a read-only buffer is written")?;
                self.access(place, self.ty(value))
            }
            Stmt::MaskedStore { place, value, mask } => {
                require(self.ir[place.buffer].writable, "a read-only buffer is written")?;
                self.masked_access(place, self.ty(value), mask)
            }
            Stmt::Prefetch(place) => self.place(place),
            Stmt::If(condition, ..) | Stmt::Goto { when: Some(condition), .. } => {
                require(self.all_are(&[condition], Bool), "a condition is not a scalar `bool`")
            }
            Stmt::For { counter, start, end, .. } => {
                let ty = self.ty(counter);
                let is_counter = ty.width == 1 && ty.scalar.is_integer();
                require(is_counter && self.all_are(&[start, end], ty), "a loop's bounds are not integers of one type")
            }
            Stmt::Fail(fault) => require(self.is_fault(fault), "the types do not fit a fault"),
            Stmt::Call { routine, ref arguments, ref results } => self.call(routine, arguments, results),
            _ => Ok(()),
        }
    }

    fn is_fault(&self, fault: Fault) -> bool {
        let detail = self.ty(fault.details[0]);
        let has_details = detail.scalar.is_integer() && self.all_are(&fault.details, detail);
        has_details
            && self.all_are(&[fault.site], U32)
            && is_condition_for(self.ty(fault.when), detail.with_scalar(I32))
    }

    fn call(&self, routine: usize, arguments: &[Binding], results: &[Id]) -> Verdict {
        let routine = &self.ir.routines[routine];
        let has_counts = arguments.len() == routine.parameters.len() && results.len() == routine.results.len();
        require(has_counts, "a call has the wrong number of arguments or results")?;
        for (&argument, &parameter) in arguments.iter().zip(&routine.parameters) {
            require(self.can_pass(argument, parameter), "an argument does not fit its parameter")?;
        }
        for (&variable, &result) in results.iter().zip(&routine.results) {
            require(self.is_variable(variable, self.ty(result)), "a result does not fit its variable")?;
        }
        Ok(())
    }

    fn can_pass(&self, argument: Binding, parameter: Binding) -> bool {
        match (argument, parameter) {
            (Binding::Value(argument), Binding::Value(parameter)) => is_same(self.ty(argument), self.ty(parameter)),
            (Binding::Buffer(argument), Binding::Buffer(parameter)) => {
                let argument = &self.ir[argument];
                let parameter = &self.ir[parameter];
                argument.element == parameter.element
                    && argument.storage.space() == parameter.storage.space()
                    && (argument.writable || !parameter.writable)
            }
            _ => false,
        }
    }
}
