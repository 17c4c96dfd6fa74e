//! Builds a [`Program`] from Rust, with no text to escape and no names to keep apart.
//!
//! ```
//! use cltailor_codegen_target::ScalarType::F32;
//! use cltailor_codegen_target::builder::{Builder, Operator, Type, named, range};
//!
//! let mut builder = Builder::new();
//! let (matrix, column) = (Type::array(F32, ["rows", "cols"]), Type::array(F32, ["rows"]));
//! builder.entry("row_norms", [("m", matrix)], [("norms", column)], |b, [m]| {
//!     b.at("model.dsl:12:5");
//!     b.map(range(0, named("rows")), |b, r| {
//!         let squares = b.reduce(Operator::ADD, range(0, named("cols")), |b, c| {
//!             let v = b.let_("v", m.at((&r, &c)));
//!             &v * &v
//!         });
//!         squares.sqrt()
//!     })
//! });
//! let program = builder.finish()?;
//! # Ok::<(), cltailor_codegen_target::Diagnostic>(())
//! ```
//!
//! No method that builds fails or panics: [`Builder::finish`] gives the first mistake, with the origin set by [`Body::at`].

mod body;
mod expr;
mod lists;
mod slices;
mod types;

pub use body::{Body, Operator, Range, range};
pub use expr::{Expr, call, constant, named};
pub use lists::{Exprs, OneOrMany};
pub use slices::{Slice, slice};
pub use types::{Size, Type};

use super::check::{BlockKind, Directory, with_draft};
use super::syntax::{self, Constant, File, Item, ItemKind, Name, Span, Typed};
use super::{Diagnostic, Program, lexer, printer};
use crate::Origin;

/// What origins call the text of a built program, which its `Display` writes.
const FILE_NAME: &str = "<built>";

/// A program under construction. Items may be added in any order.
#[derive(Default)]
pub struct Builder {
    file: File,
    directory: Directory,
    origin: Option<Origin>,
    shared: body::Shared,
}

impl Builder {
    /// An empty program.
    pub fn new() -> Self {
        Self::default()
    }

    /// Names the DSL source of the items added from now on, such as `"model.dsl:12:5"`.
    pub fn at(&mut self, origin: impl AsRef<str>) -> &mut Self {
        self.origin = Some(Origin(origin.as_ref().into()));
        self
    }

    /// Adds a constant, and gives it. A Rust number takes its type at each use, and an integer's name may be a [`Size`].
    pub fn const_(&mut self, constant: &str, value: impl Into<Expr>) -> Expr {
        let value = self.shared.take(value.into(), self.origin.as_ref());
        let item = Constant { annotation: self.origin.clone(), name: name(constant), of: None, value };
        self.shared.constants.insert(constant.into());
        self.directory.add_constant(&item, self.file.constants.len());
        self.file.constants.push(item);
        named(constant)
    }

    /// Adds a struct, whose values [`call`] builds.
    pub fn structure<S: AsRef<str>>(&mut self, name: &str, fields: impl IntoIterator<Item = (S, Type)>) -> Type {
        self.add(name, fields.into_iter().map(typed).collect(), ItemKind::Struct);
        Type::structure(name)
    }

    /// Adds a helper for [`call`] or an [`Operator`]. `body` takes the parameters and gives the result.
    pub fn helper<S: AsRef<str>, P: OneOrMany<Item = (S, Type)>, R: Into<Expr>>(
        &mut self,
        name: &str,
        params: P,
        result: impl Into<Type>,
        body: impl FnOnce(&mut Body, P::Exprs) -> R,
    ) -> &mut Self {
        let (params, body) = self.function(name, params, body);
        self.add(name, params, ItemKind::Helper { result: Some(result.into().syntax), body })
    }

    /// Adds an entry. `body` takes the parameters and gives the result, or a tuple if there are several.
    pub fn entry<S: AsRef<str>, P: OneOrMany<Item = (S, Type)>, R: Into<Expr>>(
        &mut self,
        name: &str,
        params: P,
        results: impl IntoIterator<Item = (S, Type)>,
        body: impl FnOnce(&mut Body, P::Exprs) -> R,
    ) -> &mut Self {
        let (params, body) = self.function(name, params, body);
        self.add(name, params, ItemKind::Entry { results: results.into_iter().map(typed).collect(), body })
    }

    /// Checks the program, by the same rules as its text.
    pub fn finish(self) -> Result<Program, Diagnostic> {
        match self.shared.error {
            Some((message, origin)) => Err(diagnostic(message, origin)),
            // Going through text gives every message a line to show, and every statement a position.
            None => Program::parse_named(FILE_NAME, &printer::print(&self.file)),
        }
    }

    fn add(&mut self, item: &str, params: Vec<Typed>, kind: ItemKind) -> &mut Self {
        let item = Item { annotation: self.origin.clone(), name: name(item), params, kind };
        self.directory.add_item(&item, self.file.items.len());
        self.file.items.push(item);
        self
    }

    fn function<S: AsRef<str>, P: OneOrMany<Item = (S, Type)>, R: Into<Expr>>(
        &mut self,
        function: &str,
        params: P,
        build: impl FnOnce(&mut Body, P::Exprs) -> R,
    ) -> (Vec<Typed>, syntax::Block) {
        let mut declared = Vec::new();
        self.shared.names.clear();
        let values = params.map_items(|(param, of)| {
            let value = named(param.as_ref());
            self.shared
                .names
                .extend(of.size_names.iter().cloned().chain([param.as_ref().into()]).map(|name| (name, 0)));
            declared.push(typed((param, of)));
            value
        });
        let kind = ItemKind::Helper { result: None, body: syntax::Block::default() };
        let head = Item { annotation: self.origin.clone(), name: name(function), params: declared, kind };
        let body = with_draft(&self.file, &self.directory, &head, |draft| {
            draft.open(BlockKind::RunsOnce, Vec::new(), self.origin.clone());
            Body::build(&mut self.shared, draft, self.origin.clone(), |body| build(body, values).into())
        });
        (head.params, body)
    }
}

fn diagnostic(message: String, origin: Option<Origin>) -> Diagnostic {
    Diagnostic::without_text(message, origin.unwrap_or_else(|| Origin(FILE_NAME.into())))
}

fn typed((text, of): (impl AsRef<str>, Type)) -> Typed {
    Typed { name: name(text.as_ref()), of: of.syntax }
}

/// What is not a name is quoted, so that the parser refuses it where it stands and never reads it as code.
fn name(text: &str) -> Name {
    Name { text: if lexer::is_name(text) { text.into() } else { format!("{text:?}").into() }, span: Span::default() }
}
