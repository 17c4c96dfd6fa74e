//! From a script to the kernel IR. Nothing here knows of devices.

mod built_ins;
mod neighbours;
mod strand;
mod system;
mod terms;
mod value;

use cltailor::builder::{Body, Builder, Expr, Size, Type, named, range};
use cltailor::codegen::ScalarType::F32;
use cltailor::codegen::{Diagnostic, Program, SourceFile};

use self::system::Superstep;
use self::value::{Value, widen};
use crate::field::{Image, Kernel};
use crate::syntax::{Action, Given, Script, Statement};

const MAX_UPDATES: i64 = 10_000;

struct Compiler<'a> {
    source: &'a SourceFile,
    scope: Vec<(&'a str, Value)>,
    place: Place<'a>,
    picture: Option<Expr>,
}

/// Where a statement stands, which decides what it may be.
enum Place<'a> {
    Outside,
    /// In a strand that runs alone.
    Strand {
        alive: Expr,
    },
    /// In the `update` of a system.
    Superstep(Superstep<'a>),
    /// Where a strand can neither stop nor give birth: in a system's declarations, or in a loop over neighbours.
    Plain,
}

/// The program takes the script's inputs in order, and gives the picture that it draws.
pub fn compile(source: &SourceFile, script: &Script) -> Result<Program, Diagnostic> {
    let mut compiler = Compiler { source, scope: Vec::new(), place: Place::Outside, picture: None };
    let mut params = Vec::new();
    for input in &script.inputs {
        let (name, argument) = (input.name.as_str(), named(&input.name));
        let (width, height) = (format!("{name}_width"), format!("{name}_height"));
        let sizes = vec![named(&width), named(&height)];
        let (of, value) = match input.default {
            Given::Number(_) => (F32.into(), Value::Parts(vec![argument])),
            Given::Png(_) => (Type::array(F32, [height, width]), Value::Image(Image { samples: argument, sizes })),
        };
        params.push((name, of));
        compiler.scope.push((name, value));
    }
    let picture = Type::array(F32, [Size::Any, Size::Any, 3.into()]);
    let mut builder = Builder::new();
    builder.at(source.origin(0)).entry("draw", params, [("picture", picture)], |b, _| {
        compiler.statements(b, &script.body);
        compiler
            .picture
            .unwrap_or_else(|| b.at(source.origin(source.text().trim_end().len())).fail("the script needs a `draw`"))
    });
    builder.finish().map_err(|error| source.diagnostic(error.origin(), error.message()))
}

impl<'a> Compiler<'a> {
    fn statements(&mut self, b: &mut Body, statements: &'a [Statement]) {
        for Statement { at, action } in statements {
            if let Err(message) = self.statement(b, *at, action) {
                _ = b.at(self.source.origin(*at)).fail(message);
            }
        }
    }

    fn block(&mut self, b: &mut Body, statements: &'a [Statement]) {
        let outer = self.scope.len();
        self.statements(b, statements);
        self.scope.truncate(outer);
    }

    /// Compiles something in another place, with a scope of its own.
    fn within<T>(&mut self, place: Place<'a>, compile: impl FnOnce(&mut Self) -> T) -> T {
        let outer_names = self.scope.len();
        let outer_place = std::mem::replace(&mut self.place, place);
        let compiled = compile(self);
        self.scope.truncate(outer_names);
        self.place = outer_place;
        compiled
    }

    fn statement(&mut self, b: &mut Body, at: usize, action: &'a Action) -> Result<(), String> {
        let origin = self.source.origin(at);
        match action {
            Action::Declare { name, mutable, value } => {
                let mut value = self.term(b, value);
                if let Value::Parts(parts) = &mut value {
                    let declare = if *mutable { Body::var } else { Body::let_ };
                    parts.iter_mut().for_each(|part| *part = declare(b, name, part.clone()));
                }
                self.scope.push((name, value));
            }
            Action::Assign(name, value) => {
                let (places, values) = (self.find(name)?.into_parts()?, self.parts(b, value)?);
                let values = widen(values, places.len())?;
                places.into_iter().zip(values).for_each(|(place, value)| b.at(&origin).assign(place, value));
            }
            Action::If(test, then, otherwise) => {
                let test = self.single(b, test)?;
                b.when(&test, |b| self.block(b, then));
                b.when(!test, |b| self.block(b, otherwise));
            }
            Action::Update(_) if matches!(self.place, Place::Superstep(_) | Place::Plain) => {
                Err("a system has only one `update`")?
            }
            Action::Update(body) => repeat_until_stable(b.at(origin), |b| self.block(b, body)),
            Action::Stabilize | Action::Die => {
                b.at(origin);
                match (&self.place, action) {
                    (Place::Outside | Place::Strand { .. }, Action::Stabilize) => {}
                    (Place::Superstep(step), Action::Stabilize) => b.assign(&step.is_active, false),
                    (Place::Strand { alive } | Place::Superstep(Superstep { alive, .. }), _) => b.assign(alive, false),
                    (Place::Outside, _) => Err("only a strand can die")?,
                    (Place::Plain, _) => Err("a strand cannot stop here")?,
                }
                b.break_();
            }
            Action::New(position) => self.give_birth(b, at, position)?,
            Action::ForNeighbours(other, body) => self.for_neighbours(b.at(origin), other, body)?,
            Action::Kernel(name, pieces) => self.scope.push((name, Value::Kernel(Kernel::Pieces(pieces[..].into())))),
            Action::Strand(_) | Action::System(_) | Action::Draw(_) if !matches!(self.place, Place::Outside) => {
                Err("this cannot be inside a strand")?
            }
            Action::Strand(strand) => {
                let outputs = self.strand(b, at, strand)?;
                self.scope.push((&strand.name, outputs));
            }
            Action::System(system) => {
                let strands = self.system(b, at, system)?;
                self.scope.push((&system.name, strands));
            }
            Action::Draw(term) => match self.term(b, term) {
                Value::Picture(picture) => self.picture = Some(picture),
                _ => Err("`draw` takes a 2-D grid of strands that output [red, green, blue]")?,
            },
        }
        Ok(())
    }

    fn find(&self, name: &str) -> Result<Value, String> {
        let found = self.scope.iter().rfind(|(own, _)| *own == name).map(|(_, value)| value.clone());
        found.or(Kernel::built_in(name).map(Value::Kernel)).ok_or(format!("`{name}` is not defined"))
    }
}

/// Repeats until a `break`, but not for ever.
fn repeat_until_stable(b: &mut Body, update: impl FnOnce(&mut Body)) {
    b.for_(range(0, MAX_UPDATES + 1), |b, step| {
        b.assert(step.lt(MAX_UPDATES), &format!("a strand must stabilize or die in {MAX_UPDATES} updates"));
        update(b);
    })
}
