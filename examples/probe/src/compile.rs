//! From a script to the kernel IR. Nothing here knows of devices.

use std::cell::Cell;

use cltailor::builder::{Body, Builder, Expr, Operator, Size, Type, call, named, range};
use cltailor::codegen::ScalarType::{F32, I32, I64};
use cltailor::codegen::{Diagnostic, Program, SourceFile};

use crate::field::{Image, Kernel, inside, sum};
use crate::syntax::{Action, Form, Given, Script, Statement, Strand, Term};

const MAX_UPDATES: i64 = 10_000;
const MATH: &[&str] = &["abs", "atan2", "clamp", "cos", "exp", "floor", "log", "max", "min", "pow", "sin", "sqrt"];

#[derive(Clone)]
enum Value {
    /// A number, a truth value or a vector. cltailor's checker tells numbers from truth values.
    Parts(Vec<Expr>),
    Image(Image),
    Field(Kernel, Image),
    /// The outputs of a collection's survivors, if they are 2-D points.
    Points(Expr),
    /// The outputs of a 2-D grid, if they are colours.
    Picture(Expr),
}

struct Compiler<'a> {
    source: &'a SourceFile,
    scope: Vec<(&'a str, Value)>,
    /// Whether the current strand lives.
    alive: Option<Expr>,
    picture: Option<Expr>,
}

/// The program takes the script's inputs in order, and gives the picture that it draws.
pub fn compile(source: &SourceFile, script: &Script) -> Result<Program, Diagnostic> {
    let mut compiler = Compiler { source, scope: Vec::new(), alive: None, picture: None };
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
                let (places, values) = (parts(self.find(name)?)?, self.parts(b, value)?);
                let values = widen(values, places.len())?;
                places.into_iter().zip(values).for_each(|(place, value)| b.at(&origin).assign(place, value));
            }
            Action::If(test, then, otherwise) => {
                let test = self.single(b, test)?;
                b.when(&test, |b| self.block(b, then));
                b.when(!test, |b| self.block(b, otherwise));
            }
            Action::Update(body) => b.at(origin).for_(range(0, MAX_UPDATES + 1), |b, step| {
                b.assert(step.lt(MAX_UPDATES), &format!("a strand must stabilize or die in {MAX_UPDATES} updates"));
                self.block(b, body);
            }),
            Action::Stabilize => b.at(origin).break_(),
            Action::Die => {
                b.at(origin).assign(self.alive.as_ref().ok_or("only a strand can die")?, false);
                b.break_();
            }
            Action::Strand(_) | Action::Draw(_) if self.alive.is_some() => Err("this cannot be inside a strand")?,
            Action::Strand(strand) => {
                let outputs = self.strand(b, at, strand)?;
                self.scope.push((&strand.name, outputs));
            }
            Action::Draw(term) => match self.term(b, term) {
                Value::Picture(picture) => self.picture = Some(picture),
                _ => Err("`draw` takes a 2-D grid of strands that output [red, green, blue]")?,
            },
        }
        Ok(())
    }

    /// A grid of strands is a `map`, and a collection is a `filter` that drops the dead.
    fn strand(&mut self, b: &mut Body, at: usize, strand: &'a Strand) -> Result<Value, String> {
        let sizes = strand.counts.iter().map(|count| Ok(self.single(b, count)?.to(I64)));
        let sizes = sizes.collect::<Result<Vec<_>, String>>()?;
        let ranges: Vec<_> = sizes.iter().rev().map(|size| range(0, size)).collect();
        let (outer, width) = (self.scope.len(), Cell::new(0));
        b.at(self.source.origin(at));
        let mut life = |b: &mut Body, indices: Vec<Expr>| {
            let position = indices.iter().rev().zip(&sizes).map(|(i, size)| (i.to(F32) + 0.5) / size.to(F32));
            self.scope.push((&strand.position, Value::Parts(position.collect())));
            let alive = self.alive.insert(b.var("alive", true)).clone();
            self.statements(b, &strand.body);
            let pack = |mut parts: Vec<Expr>| if parts.len() == 1 { parts.remove(0) } else { Expr::array(parts) };
            let output = |b: &mut Body| {
                let parts = self.parts(b, &strand.output).unwrap_or_else(|message| vec![b.fail(message)]);
                width.set(parts.len());
                pack(parts)
            };
            let output = b.if_(&alive, output, |_| pack(vec![0.0.into(); width.get()]));
            (alive, output)
        };
        let all = if strand.is_collection { b.filter(ranges, life) } else { b.map(ranges, |b, i| life(b, i).1) };
        let all = b.let_(&strand.name, all);
        self.scope.truncate(outer);
        self.alive = None;
        match (strand.is_collection, sizes.len(), width.get()) {
            (true, _, 2) => Ok(Value::Points(all)),
            (false, 1..=3, 1) => Ok(Value::Image(Image { samples: all, sizes })),
            (false, 2, 3) => Ok(Value::Picture(all)),
            _ => Err("a collection outputs [x, y]; a grid has up to 3 axes and outputs a number, or in 2-D a colour")?,
        }
    }

    fn find(&self, name: &str) -> Result<Value, String> {
        let found = self.scope.iter().rfind(|(own, _)| *own == name);
        found.map(|(_, value)| value.clone()).ok_or(format!("`{name}` is not defined"))
    }

    fn parts(&self, b: &mut Body, term: &Term) -> Result<Vec<Expr>, String> {
        parts(self.term(b, term))
    }

    fn single(&self, b: &mut Body, term: &Term) -> Result<Expr, String> {
        Ok(widen(self.parts(b, term)?, 1)?.remove(0))
    }

    /// Computes a term in statements of its own, so that a mistake in it is reported at its column.
    fn term(&self, b: &mut Body, term: &Term) -> Value {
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
            Form::Swizzle(vector, axes) => {
                let parts = self.parts(b, vector)?;
                let pick = |axis| "xyz".find(axis).and_then(|at| parts.get(at).cloned());
                axes.chars().map(pick).collect::<Option<_>>().ok_or(format!("this vector has no `{axes}`"))?
            }
            Form::Gradient(field, point) => self.probe(b, term.at, field, point, true)?,
            Form::Apply(name, args) => match (name.as_str(), &args[..]) {
                (_, [point]) if self.find(name).is_ok() => self.probe(b, term.at, name, point, false)?,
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

    fn probe(&self, b: &mut Body, at: usize, field: &str, point: &Term, gradient: bool) -> Result<Vec<Expr>, String> {
        let Value::Field(kernel, image) = self.find(field)? else { return Err(format!("`{field}` is not a field")) };
        let point = widen(self.parts(b, point)?, image.sizes.len())?;
        b.at(self.source.origin(at)).assert(inside(&point), &format!("a probe must be inside `{field}`"));
        let axes = if gradient { (0..point.len()).map(Some).collect() } else { vec![None] };
        Ok(axes.into_iter().map(|axis| kernel.probe(b, &image, &point, axis)).collect())
    }
}

fn built_in(b: &mut Body, name: &str, args: Vec<Value>) -> Result<Value, String> {
    match (name, &args[..]) {
        ("tent", [Value::Image(image)]) => return Ok(Value::Field(Kernel::Tent, image.clone())),
        ("bspline", [Value::Image(image)]) => return Ok(Value::Field(Kernel::BSpline, image.clone())),
        ("count", [Value::Points(points), Value::Parts(side)]) if side.len() == 1 => {
            return Ok(Value::Image(count(b, points, &side[0])));
        }
        _ => {}
    }
    let args = args.into_iter().map(parts).collect::<Result<Vec<_>, _>>()?;
    let width = args.iter().map(Vec::len).max().unwrap_or(1);
    let args = args.into_iter().map(|arg| widen(arg, width)).collect::<Result<Vec<_>, _>>()?;
    let dot = |u: &[Expr], v: &[Expr]| sum(u.iter().zip(v).map(|(u, v)| u * v));
    let component = |at: usize| {
        Ok(match (name, &args.iter().map(|arg| &arg[at]).collect::<Vec<_>>()[..]) {
            ("-", &[u]) => -u,
            ("!", &[u]) => !u,
            ("+", &[u, v]) => u + v,
            ("-", &[u, v]) => u - v,
            ("*", &[u, v]) => u * v,
            ("/", &[u, v]) => u / v,
            ("<", &[u, v]) | (">", &[v, u]) => u.lt(v),
            ("<=", &[u, v]) | (">=", &[v, u]) => u.le(v),
            ("mix", &[u, v, share]) => u + (v - u) * share,
            ("normalize", &[u]) => u * dot(&args[0], &args[0]).max(1e-30).rsqrt(),
            (_, operands) if MATH.contains(&name) => call(name, operands.to_vec()),
            (_, operands) => Err(format!("no function `{name}` takes {} such argument(s)", operands.len()))?,
        })
    };
    Ok(Value::Parts(match (name, &args[..]) {
        ("dot", [u, v]) => vec![dot(u, v)],
        ("length", [u]) => vec![dot(u, u).sqrt()],
        ("inside", [point]) => vec![inside(point)],
        _ => (0..width).map(component).collect::<Result<_, String>>()?,
    }))
}

/// A square image of how many points each of its cells holds.
fn count(b: &mut Body, points: &Expr, side: &Expr) -> Image {
    let cells = &b.let_("cells", side.to(I64));
    let counts = b.hist(cells * cells, Operator::ADD, range(0, points.len()), |_, i| {
        let point = [0, 1].map(|axis| points.at((&i, axis)));
        let [x, y] = point.each_ref().map(|x| (x * cells.to(F32)).to(I64).min(cells - 1));
        (y * cells + x, inside(&point).to(I32))
    });
    let samples = b.map([range(0, cells), range(0, cells)], |_, [y, x]| counts.at(y * cells + x).to(F32));
    Image { samples, sizes: vec![cells.clone(); 2] }
}

fn parts(value: Value) -> Result<Vec<Expr>, String> {
    if let Value::Parts(parts) = value { Ok(parts) } else { Err("a number or a vector is needed here".into()) }
}

/// A number stands for a vector of any width.
fn widen(parts: Vec<Expr>, width: usize) -> Result<Vec<Expr>, String> {
    match parts.len() {
        1 => Ok(vec![parts[0].clone(); width]),
        own if own == width => Ok(parts),
        own => Err(format!("expected {width} component(s), but this vector has {own}")),
    }
}
