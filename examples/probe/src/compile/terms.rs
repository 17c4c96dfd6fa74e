//! Terms.

use cltailor::builder::{Body, Expr};

use super::Compiler;
use super::built_ins::built_in;
use super::value::{Value, widen};
use crate::field::inside;
use crate::syntax::{Form, Term};

impl Compiler<'_> {
    pub(super) fn parts(&self, b: &mut Body, term: &Term) -> Result<Vec<Expr>, String> {
        self.term(b, term).into_parts()
    }

    pub(super) fn single(&self, b: &mut Body, term: &Term) -> Result<Expr, String> {
        Ok(widen(self.parts(b, term)?, 1)?.remove(0))
    }

    /// Computes a term in statements of its own, so that a mistake in it is reported at its column.
    pub(super) fn term(&self, b: &mut Body, term: &Term) -> Value {
        let value = self.formula(b, term);
        b.at(self.source.origin(term.at));
        match value {
            Ok(Value::Parts(parts)) => Value::Parts(parts.into_iter().map(|part| b.let_("v", part)).collect()),
            Ok(other) => other,
            Err(message) => Value::Parts(vec![b.fail(message)]),
        }
    }

    fn formula(&self, b: &mut Body, term: &Term) -> Result<Value, String> {
        Ok(Value::Parts(match &term.form {
            Form::Number(number) => vec![(*number).into()],
            Form::Name(name) => return self.find(name),
            Form::Vector(terms) => terms.iter().map(|term| self.single(b, term)).collect::<Result<_, _>>()?,
            Form::Member(whole, name) => return self.term(b, whole).member(name),
            Form::Derivative { order, field, point } => return self.probe(b, term.at, field, point, *order),
            Form::Apply(name, args) => match (name.as_str(), &args[..]) {
                (_, [argument]) if let Ok(Value::Kernel(kernel)) = self.find(name) => {
                    let Value::Image(image) = self.term(b, argument) else {
                        return Err(format!("`{name}` takes an image"));
                    };
                    return Ok(Value::Field(kernel, image));
                }
                (_, [point]) if self.find(name).is_ok() => return self.probe(b, term.at, name, point, 0),
                ("&&" | "||", [left, right]) => {
                    let left = self.single(b, left)?;
                    let right = |b: &mut Body| self.single(b, right).unwrap_or_else(|message| b.fail(message));
                    vec![b.if_(if name == "&&" { left.clone() } else { !&left }, right, |_| &left)]
                }
                _ => {
                    let args: Vec<_> = args.iter().map(|arg| self.term(b, arg)).collect();
                    return built_in(b.at(self.source.origin(term.at)), name, args);
                }
            },
        }))
    }

    /// A field's value, gradient or Hessian.
    fn probe(&self, b: &mut Body, at: usize, field: &str, point: &Term, order: usize) -> Result<Value, String> {
        let Value::Field(kernel, image) = self.find(field)? else { return Err(format!("`{field}` is not a field")) };
        let point = widen(self.parts(b, point)?, image.sizes.len())?;
        b.at(self.source.origin(at)).assert(inside(&point), &format!("a probe must be inside `{field}`"));
        let mut along = |axes: &[usize]| kernel.probe(b, &image, &point, axes).map(|value| b.let_("probed", value));
        let axes = || 0..point.len();
        Ok(match order {
            0 => Value::Parts(vec![along(&[])?]),
            1 => Value::Parts(axes().map(|axis| along(&[axis])).collect::<Result<_, _>>()?),
            _ => Value::Matrix(
                axes().map(|row| axes().map(|column| along(&[row, column])).collect()).collect::<Result<_, _>>()?,
            ),
        })
    }
}
