//! What a term can stand for.

use cltailor::builder::Expr;

use crate::field::{Image, Kernel};

#[derive(Clone)]
pub enum Value {
    /// A number, a truth value or a vector. cltailor's checker tells numbers from truth values.
    Parts(Vec<Expr>),
    /// By rows.
    Matrix(Vec<Vec<Expr>>),
    Kernel(Kernel),
    Image(Image),
    Field(Kernel, Image),
    /// The outputs of a 2-D grid, if they are colours.
    Picture(Expr),
    /// The state of one strand.
    Strand(State),
    /// The state of many, with an array for each component.
    Strands(State),
    /// One of their variables.
    Columns(Vec<Expr>),
}

/// The components of each variable. The position comes first.
#[derive(Clone)]
pub struct State(pub Vec<(String, Vec<Expr>)>);

impl State {
    pub fn position(&self) -> &[Expr] {
        &self.0[0].1
    }

    pub fn variable(&self, name: &str) -> Result<Vec<Expr>, String> {
        let found = self.0.iter().rfind(|(own, _)| own == name);
        found.map(|(_, components)| components.clone()).ok_or(format!("these strands have no `{name}`"))
    }
}

impl Value {
    pub fn into_parts(self) -> Result<Vec<Expr>, String> {
        if let Self::Parts(parts) = self { Ok(parts) } else { Err("a number or a vector is needed here".into()) }
    }

    pub fn member(&self, name: &str) -> Result<Self, String> {
        Ok(match self {
            Self::Parts(parts) => Self::Parts(swizzle(parts, name)?),
            Self::Columns(columns) => Self::Columns(swizzle(columns, name)?),
            Self::Matrix(rows) if name.len() == 1 => Self::Parts(swizzle(rows, name)?.remove(0)),
            Self::Matrix(rows) => Self::Matrix(swizzle(rows, name)?),
            Self::Strand(state) => Self::Parts(state.variable(name)?),
            Self::Strands(state) => Self::Columns(state.variable(name)?),
            _ => Err(format!("this has no `{name}`"))?,
        })
    }
}

fn swizzle<T: Clone>(components: &[T], axes: &str) -> Result<Vec<T>, String> {
    let pick = |axis| components.get("xyz".find(axis)?).cloned();
    axes.chars().map(pick).collect::<Option<_>>().ok_or(format!("this vector has no `{axes}`"))
}

/// A number stands for a vector of any width.
pub fn widen(parts: Vec<Expr>, width: usize) -> Result<Vec<Expr>, String> {
    match parts.len() {
        1 => Ok(vec![parts[0].clone(); width]),
        own if own == width => Ok(parts),
        own => Err(format!("expected {width} component(s), but this vector has {own}")),
    }
}
