//! Writes host expressions in the source language's notation, with no more parentheses than it needs.

use super::labels::Labels;
use crate::host_ir::Expr;
use crate::ir::function_name;
use crate::{Prim, ScalarType};

/// How tightly the outermost operator of an expression binds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Precedence {
    /// The bitwise operators and shifts are here too, since few readers know their order by heart.
    Logical,
    Comparison,
    Additive,
    Multiplicative,
    Operand,
}

struct Written {
    text: String,
    precedence: Precedence,
}

impl Written {
    fn operand(text: String) -> Self {
        Self { text, precedence: Precedence::Operand }
    }

    /// As the left operand of an operator, which all associate to the left.
    fn left_of(self, operator: Precedence) -> String {
        let chains = matches!(operator, Precedence::Additive | Precedence::Multiplicative);
        if chains && self.precedence == operator { self.text } else { self.right_of(operator) }
    }

    fn right_of(self, operator: Precedence) -> String {
        if self.precedence > operator { self.text } else { format!("({})", self.text) }
    }
}

impl Labels {
    /// An expression exactly as the host evaluates it.
    pub fn listed(&self, expr: &Expr) -> String {
        self.write(expr).text
    }

    /// The same as one side of a comparison.
    pub fn compared(&self, expr: &Expr) -> String {
        self.write(expr).right_of(Precedence::Comparison)
    }

    /// An expression for prose.
    pub fn told(&self, expr: &Expr) -> String {
        self.listed(&self.plain(expr))
    }

    /// A size for prose. That it is not negative goes without saying.
    pub fn size(&self, size: &Expr) -> String {
        match self.plain(size) {
            Expr::Prim(Prim::Max, operands) if operands[1].as_integer() == Some(0) => self.listed(&operands[0]),
            size => self.listed(&size),
        }
    }

    /// An expression with no temporaries, and without the operations that only keep counts in their range.
    pub fn plain(&self, expr: &Expr) -> Expr {
        without_clamps(self.expand(expr))
    }

    fn write(&self, expr: &Expr) -> Written {
        match expr {
            Expr::Const(value) => Written::operand(value.to_string()),
            Expr::Scalar(id) => Written::operand(self.scalar(*id)),
            Expr::Offset(id) => Written::operand(format!("offset({})", self.array(*id))),
            Expr::Sum(terms) => self.chain(Prim::Add, terms, 0),
            Expr::Product(factors) => self.chain(Prim::Mul, factors, 1),
            Expr::Prim(prim, operands) => match (prim, &operands[..]) {
                (Prim::Not, [operand]) => self.prefix('!', operand),
                (Prim::Neg, [operand]) => self.prefix('-', operand),
                // The IR has no `>`, but a constant reads better on the right.
                (Prim::Lt, [left @ Expr::Const(_), right]) => self.infix(right, ">", left, Precedence::Comparison),
                (Prim::Le, [left @ Expr::Const(_), right]) => self.infix(right, ">=", left, Precedence::Comparison),
                (_, [left, right]) if prim.operator().is_some() => self.binary(self.write(left), *prim, right),
                _ => {
                    let operands: Vec<String> = operands.iter().map(|operand| self.listed(operand)).collect();
                    Written::operand(format!("{}({})", function_name(*prim), operands.join(", ")))
                }
            },
        }
    }

    fn prefix(&self, operator: char, operand: &Expr) -> Written {
        Written::operand(format!("{operator}{}", self.write(operand).right_of(Precedence::Multiplicative)))
    }

    fn infix(&self, left: &Expr, operator: &str, right: &Expr, precedence: Precedence) -> Written {
        join(self.write(left), operator, self.write(right), precedence)
    }

    fn chain(&self, prim: Prim, parts: &[Expr], neutral: i64) -> Written {
        let Some((first, rest)) = parts.split_first() else { return Written::operand(neutral.to_string()) };
        rest.iter().fold(self.write(first), |written, part| self.binary(written, prim, part))
    }

    fn binary(&self, left: Written, prim: Prim, right: &Expr) -> Written {
        if let (Prim::Add, Expr::Const(constant)) = (prim, right)
            && let Some(magnitude) = constant.to_string().strip_prefix('-')
        {
            return join(left, "-", Written::operand(magnitude.into()), Precedence::Additive);
        }
        let precedence = match prim {
            Prim::Add | Prim::Sub => Precedence::Additive,
            Prim::Mul | Prim::Div | Prim::Rem => Precedence::Multiplicative,
            Prim::Eq | Prim::Ne | Prim::Lt | Prim::Le => Precedence::Comparison,
            _ => Precedence::Logical,
        };
        join(left, prim.operator().expect("it is written as an operator"), self.write(right), precedence)
    }
}

fn join(mut left: Written, operator: &str, mut right: Written, precedence: Precedence) -> Written {
    if precedence == Precedence::Logical {
        for operand in [&mut left, &mut right] {
            if operand.precedence < Precedence::Operand {
                operand.precedence = Precedence::Logical;
            }
        }
    }
    let mut text = left.left_of(precedence);
    text += &format!(" {operator} {}", right.right_of(precedence));
    Written { text, precedence }
}

/// Takes ranges not to be reversed, so that the length of `a..b` is `b - a`, and products not to saturate.
fn without_clamps(expr: Expr) -> Expr {
    let each = |parts: Vec<Expr>| parts.into_iter().map(without_clamps).collect::<Vec<_>>();
    let product = |factors| Expr::product(flatten(factors, |factor| matches!(factor, Expr::Product(_))));
    // Only constants show a type, and a `Product` is of `i64`s.
    let may_be_i64 = |expr: &Expr| expr.as_constant().is_none_or(|value| value.scalar_type() == ScalarType::I64);
    match expr {
        Expr::Sum(terms) => collect_terms(flatten(each(terms), |term| matches!(term, Expr::Sum(_)))),
        Expr::Product(factors) => product(each(factors)),
        Expr::Prim(prim, operands) => match (prim, &each(operands)[..]) {
            (Prim::Mul, factors) if factors.iter().all(may_be_i64) => product(factors.to_vec()),
            (Prim::Min | Prim::Max, [first, second]) if first == second => first.clone(),
            (Prim::Span, [start, end]) if start.as_integer() == Some(0) => end.clone(),
            (Prim::Span, [start, end]) => end.binary(Prim::Sub, start),
            (Prim::Select, [_, value, ceiling]) if ceiling.as_integer() == Some(i64::MAX) => value.clone(),
            (_, operands) => Expr::Prim(prim, operands.to_vec()),
        },
        _ => expr,
    }
}

/// A sum in which adjacent terms that differ only by a constant factor are one: `n + n * 4` becomes `n * 5`.
fn collect_terms(terms: Vec<Expr>) -> Expr {
    let mut collected: Vec<(Expr, i64)> = Vec::new();
    for term in terms {
        let (base, factor) = without_factor(term);
        match collected.last_mut() {
            Some((earlier, sum)) if *earlier == base => *sum = sum.saturating_add(factor),
            _ => collected.push((base, factor)),
        }
    }
    Expr::sum(collected.into_iter().map(|(base, factor)| base.times(factor)))
}

/// A term without its constant factor, and that factor.
fn without_factor(term: Expr) -> (Expr, i64) {
    if let Expr::Product(factors) = &term
        && let Some((last, rest)) = factors.split_last()
        && let Some(factor) = last.as_integer()
    {
        return (Expr::product(rest), factor);
    }
    (term, 1)
}

/// Puts the parts of each nested sum or product in its place.
fn flatten(parts: Vec<Expr>, is_nested: fn(&Expr) -> bool) -> Vec<Expr> {
    let mut flat = Vec::new();
    for part in parts {
        match (is_nested(&part), part) {
            (true, Expr::Sum(inner) | Expr::Product(inner)) => flat.extend(inner),
            (_, part) => flat.push(part),
        }
    }
    flat
}
