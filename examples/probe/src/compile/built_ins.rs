//! Operators and built-in functions.

use cltailor::builder::{Body, Expr, Operator, call, range};
use cltailor::codegen::ScalarType::{F32, I32, I64};

use super::value::{Value, widen};
use crate::field::{Image, inside, sum};

const MATH: &[&str] = &["abs", "atan2", "clamp", "cos", "exp", "floor", "log", "max", "min", "pow", "sin", "sqrt"];

pub fn built_in(b: &mut Body, name: &str, args: Vec<Value>) -> Result<Value, String> {
    Ok(Value::Parts(match (name, &args[..]) {
        ("count", [Value::Strands(strands), Value::Parts(side)]) if side.len() == 1 => {
            return Ok(Value::Image(count_in_cells(b, strands.position(), &side[0])));
        }
        ("count", [Value::Strands(strands)]) => vec![strands.position()[0].len().to(F32)],
        ("sum" | "mean" | "min" | "max", [Value::Columns(columns)]) => {
            columns.iter().map(|column| reduce(b, name, column)).collect()
        }
        ("sum" | "mean" | "min" | "max", [Value::Image(Image { samples, sizes })]) => {
            let len = sizes[1..].iter().fold(sizes[0].clone(), |len, size| len * size);
            vec![reduce(b, name, &samples.reshape(len))]
        }
        ("trace", [Value::Matrix(rows)]) => {
            vec![sum(rows.iter().enumerate().filter_map(|(at, row)| row.get(at).cloned()))]
        }
        ("dot", [Value::Matrix(rows), Value::Parts(vector)]) => {
            let vector = widen(vector.clone(), rows[0].len())?;
            rows.iter().map(|row| dot(row, &vector)).collect()
        }
        _ => return on_vectors(name, args),
    }))
}

pub fn dot(u: &[Expr], v: &[Expr]) -> Expr {
    sum(u.iter().zip(v).map(|(u, v)| u * v))
}

fn on_vectors(name: &str, args: Vec<Value>) -> Result<Value, String> {
    let args = args.into_iter().map(Value::into_parts).collect::<Result<Vec<_>, _>>()?;
    let width = args.iter().map(Vec::len).max().unwrap_or(1);
    let args = args.into_iter().map(|arg| widen(arg, width)).collect::<Result<Vec<_>, _>>()?;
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

/// A global reduction.
fn reduce(b: &mut Body, name: &str, values: &Expr) -> Expr {
    let operator = match name {
        "min" => Operator::MIN,
        "max" => Operator::MAX,
        _ => Operator::ADD,
    };
    let total = b.reduce(operator, range(0, values.len()), |_, i| values.at(i).to(F32));
    if name == "mean" { total / values.len().to(F32) } else { total }
}

/// The cell of a square grid with this side that a point is in, or is nearest to.
pub fn cell_of(point: &[Expr], side: &Expr) -> [Expr; 2] {
    [0, 1].map(|axis| (&point[axis] * side.to(F32)).to(I64).clamp(0, side - 1))
}

/// A square image of how many points each of its cells holds.
fn count_in_cells(b: &mut Body, points: &[Expr], side: &Expr) -> Image {
    let side = &b.let_("side", side.to(I64));
    let counts = b.hist(side * side, Operator::ADD, range(0, points[0].len()), |_, i| {
        let point = Vec::from_iter(points.iter().map(|coordinates| coordinates.at(&i)));
        let [x, y] = cell_of(&point, side);
        (y * side + x, inside(&point).to(I32))
    });
    let samples = b.map(range(0, side * side), |_, cell| counts.at(cell).to(F32));
    Image { samples: b.let_("counts", samples.reshape((side, side))), sizes: vec![side.clone(); 2] }
}
