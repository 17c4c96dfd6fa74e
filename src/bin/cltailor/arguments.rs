//! Turns `name=value` and `name=@file` into an entry's arguments.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{BufReader, Cursor, Read};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use cltailor::codegen::{Element, HostArray, HostValue, Port, Scalar, ScalarType, Signature};
use cltailor::{npy, png};

/// `name=value`, not yet checked against an entry.
#[derive(Clone)]
pub struct Assignment {
    pub name: String,
    pub value: String,
}

impl std::str::FromStr for Assignment {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (name, value) = text.split_once('=').ok_or("expected name=value or name=@file")?;
        Ok(Self { name: name.into(), value: value.into() })
    }
}

/// The arguments in the order of the parameters. A parameter with a fixed value need not be given again.
pub fn read(signature: &Signature, given: &[Assignment], fixed: &BTreeMap<String, Scalar>) -> Result<Vec<HostValue>> {
    let Signature { name: entry, params, .. } = signature;
    let list = |ports: &[&Port]| ports.iter().map(|port| format!("`{port}`")).collect::<Vec<_>>().join(", ");
    ensure_distinct(given)?;
    for Assignment { name, .. } in given {
        if !params.iter().any(|port| port.name == *name) {
            let takes = if params.is_empty() { "none".into() } else { list(&Vec::from_iter(params)) };
            bail!("`{entry}` has no parameter `{name}`; it takes {takes}");
        }
    }
    let text_of = |port: &Port| given.iter().find(|arg| arg.name == port.name).map(|arg| &arg.value);
    let missing: Vec<_> =
        params.iter().filter(|port| text_of(port).is_none() && !fixed.contains_key(&port.name)).collect();
    if let [first, rest @ ..] = missing.as_slice() {
        let (name, plural) = (&first.name, if rest.is_empty() { "" } else { "s" });
        let value = if first.is_scalar() { "VALUE" } else { "@FILE.npy" };
        bail!("missing argument{plural} for `{entry}`: {}; write {name}={value}", list(&missing));
    }
    let values = params.iter().map(|port| match text_of(port) {
        Some(text) => value(port, text).with_context(|| format!("argument `{port}`")),
        None => Ok(fixed[&port.name].into()),
    });
    let values = values.collect::<Result<Vec<_>>>()?;
    signature.bind(&values)?;
    Ok(values)
}

pub fn ensure_distinct(given: &[Assignment]) -> Result<()> {
    let mut names = BTreeSet::new();
    for Assignment { name, .. } in given {
        ensure!(names.insert(name), "argument `{name}` is given twice");
    }
    Ok(())
}

/// The shape of an array argument. Of a `.npy` file only the header is read.
pub fn shape(port: &Port, text: &str) -> Result<Vec<usize>> {
    let Some(path) = text.strip_prefix('@') else { return Ok(array(port, text)?.shape().into()) };
    let shape = open(Path::new(path)).and_then(|(format, file)| match format {
        Format::Npy => Ok(npy::read_shape(file, &port.element)?),
        Format::Png => Ok(read_png(port, file)?.shape().into()),
    });
    shape.with_context(|| path.to_owned())
}

pub fn value(port: &Port, text: &str) -> Result<HostValue> {
    let array = array(port, text)?;
    let scalar = array.scalars().filter(|_| array.shape().is_empty()).and_then(|mut one| one.next());
    Ok(scalar.map_or(HostValue::Array(array), HostValue::Scalar))
}

fn array(port: &Port, text: &str) -> Result<HostArray> {
    Ok(match (text.strip_prefix('@'), &port.element) {
        (Some(path), _) => read_file(port, Path::new(path)).with_context(|| path.to_owned())?,
        (None, _) if !port.is_scalar() && !text.starts_with('[') => {
            bail!("`{text}` is neither a list in brackets nor a file; for a file, write {}=@{text}", port.name)
        }
        (None, &Element::Scalar(of)) => {
            let (mut shape, mut elements) = (vec![None; port.shape.len()], Vec::new());
            list(text, of, &mut shape, &mut elements)?;
            HostArray::from_scalars(of, &Vec::from_iter(shape.into_iter().map(Option::unwrap_or_default)), elements)?
        }
        (None, Element::Record(_)) => bail!("structs are read only from .npy files"),
    })
}

enum Format {
    Npy,
    Png,
}

/// Opens a file. Its format is told by the first bytes, as a pipe has no extension.
fn open(path: &Path) -> Result<(Format, impl Read + use<>)> {
    let mut file = BufReader::new(File::open(path)?);
    let mut start = Vec::new();
    file.by_ref().take(png::MAGIC.len() as u64).read_to_end(&mut start)?;
    ensure!(!start.starts_with(b"PK"), "this is a zip or .npz archive; save one array with numpy.save");
    let is_npy = start.starts_with(npy::MAGIC);
    ensure!(is_npy || start == png::MAGIC, "this is neither a .npy nor a PNG file");
    Ok((if is_npy { Format::Npy } else { Format::Png }, Cursor::new(start).chain(file)))
}

fn read_file(port: &Port, path: &Path) -> Result<HostArray> {
    match open(path)? {
        (Format::Npy, file) => Ok(npy::read(file, &port.element)?),
        (Format::Png, file) => read_png(port, file),
    }
}

fn read_png(port: &Port, mut file: impl Read) -> Result<HostArray> {
    let Element::Scalar(of) = port.element else { bail!("a PNG holds numbers, not structs") };
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    let image = png::read(Cursor::new(bytes), of)?;
    match (image.shape(), port.shape.len()) {
        (&[h, w], 3) => Ok(HostArray::new(port.element.clone(), vec![h, w, 1], image.into_bytes())?),
        (&[_, _, channels], 2) => bail!("the image has {channels} channels, but two axes hold only a grey image"),
        _ => Ok(image),
    }
}

/// Reads a list such as `[[1, 2], [3, 4]]`, nested as deeply as `shape` is long.
fn list(text: &str, of: ScalarType, shape: &mut [Option<usize>], elements: &mut Vec<Scalar>) -> Result<()> {
    let text = text.trim();
    let Some((size, inner)) = shape.split_first_mut() else {
        elements.push(scalar(text, of)?);
        return Ok(());
    };
    let inside = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    let inside = inside.with_context(|| format!("expected a list in brackets, not `{text}`"))?;
    let mut depth = 0;
    let items = inside.trim().split_terminator(|c| {
        depth += i32::from(c == '[') - i32::from(c == ']');
        c == ',' && depth == 0
    });
    let count = items.map(|item| list(item, of, inner, elements)).collect::<Result<Vec<()>>>()?.len();
    let first = *size.get_or_insert(count);
    ensure!(first == count, "rows must be equally long, but one has {first} elements and another {count}");
    Ok(())
}

/// Reads a number of this type. One that does not fit is an error.
pub fn scalar(text: &str, of: ScalarType) -> Result<Scalar> {
    let invalid = || anyhow!("`{text}` is not a valid {of}");
    let digits = text.trim().replace('_', "").to_ascii_lowercase();
    let (value, fits) = match of {
        ScalarType::Bool => match digits.as_str() {
            "true" | "1" => (true.into(), true),
            "false" | "0" => (false.into(), true),
            _ => bail!("`{text}` is neither true nor false"),
        },
        _ if of.is_float() => {
            // Going through `f64` would round an `f32` twice.
            let value = match of {
                ScalarType::F32 => digits.parse::<f32>().map(Scalar::from),
                _ => digits.parse().map(|value| Scalar::from_float(of, value)),
            };
            let value = value.map_err(|_| invalid())?;
            (value, !value.to_float().is_infinite() || digits.contains("inf"))
        }
        _ => {
            let integer = match digits.split_once("0x") {
                Some((sign @ ("" | "-" | "+"), hex)) => {
                    i128::from_str_radix(&format!("{sign}0{hex}"), 16).ok().filter(|_| !hex.is_empty())
                }
                _ => digits.parse().ok(),
            };
            let integer = integer.ok_or_else(invalid)?;
            let value = Scalar::from_integer(of, integer);
            (value, value.to_integer() == integer)
        }
    };
    ensure!(fits, "{text} is out of range for {of}");
    Ok(value)
}
