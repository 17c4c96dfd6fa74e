//! Reads and writes NumPy's `.npy` files.
//!
//! Both directions stream, and hold a few megabytes besides the array.
//!
//! ```
//! use cltailor::{codegen::HostArray, npy};
//!
//! let array = HostArray::with_shape(&[2, 2], &[1.0f32, 2.0, 3.0, 4.0])?;
//! let mut file = Vec::new();
//! npy::write(&mut file, &array)?;
//! assert_eq!(npy::read(file.as_slice(), array.element())?, array);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod dtype;
mod literal;

use std::io::{self, Read, Write};

use crate::codegen::{Element, HostArray};
use dtype::{Conversion, Dtype};
use literal::Literal;

/// The bytes that every `.npy` file starts with.
pub const MAGIC: &[u8] = b"\x93NUMPY";

const MAX_HEADER_BYTES: usize = 1 << 20;
/// NumPy's own limit.
const MAX_AXES: usize = 64;
const CHUNK_BYTES: usize = 4 << 20;

/// Why a `.npy` file cannot be read.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The reader failed.
    #[error(transparent)]
    Io(io::Error),
    /// The file ends inside its header or its data.
    #[error("the .npy file is cut short")]
    Truncated,
    /// The file is of another format or version, or its header is damaged.
    #[error("not a valid .npy file: {0}")]
    Format(String),
    /// The file holds another type of element.
    #[error("the file holds {stored}, but {wanted} is needed")]
    Element {
        /// The type in the file.
        stored: String,
        /// The type that was asked for.
        wanted: String,
    },
    /// There is not enough memory for the array.
    #[error("an array of shape {0:?} does not fit in memory")]
    TooLarge(Vec<usize>),
}

cltailor_clinfo::debug_as_display!(Error);

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::UnexpectedEof { Self::Truncated } else { Self::Io(error) }
    }
}

struct Header {
    dtype: Dtype,
    fortran_order: bool,
    shape: Vec<usize>,
}

impl Header {
    fn read(reader: &mut impl Read) -> Result<Self, Error> {
        let mut start = [0; 8];
        reader.read_exact(&mut start)?;
        let Some(&[major, minor]) = start.strip_prefix(MAGIC) else {
            return Err(Error::Format(r"it does not start with \x93NUMPY".into()));
        };
        if !(1..=3).contains(&major) {
            return Err(Error::Format(format!("its version is {major}.{minor}, and only 1 to 3 are known")));
        }
        let mut length = [0; 4];
        reader.read_exact(&mut length[..if major == 1 { 2 } else { 4 }])?;
        let length = u32::from_le_bytes(length) as usize;
        if length > MAX_HEADER_BYTES {
            return Err(Error::Format(format!("its header has {length} bytes, and the limit is {MAX_HEADER_BYTES}")));
        }
        let mut text = vec![0; length];
        reader.read_exact(&mut text)?;
        // Headers are Latin-1 before version 3.
        let text =
            if major < 3 { Some(text.into_iter().map(char::from).collect()) } else { String::from_utf8(text).ok() };
        let header = text.and_then(|text| Self::parse(&text)).ok_or(Error::Format("its header is damaged".into()))?;
        match header.shape.len() {
            ..=MAX_AXES => Ok(header),
            axes => Err(Error::Format(format!("it has {axes} axes, and the limit is {MAX_AXES}"))),
        }
    }

    fn parse(text: &str) -> Option<Self> {
        let header = Literal::parse(text)?;
        let fortran_order = match header.get("fortran_order")? {
            Literal::Word(word) if word == "True" || word == "False" => word == "True",
            _ => return None,
        };
        Some(Self { dtype: Dtype::parse(header.get("descr")?)?, fortran_order, shape: header.get("shape")?.shape()? })
    }
}

fn conversion(stored: &Dtype, wanted: &Dtype) -> Result<Conversion, Error> {
    stored.conversion(wanted).ok_or_else(|| Error::Element { stored: stored.to_string(), wanted: wanted.to_string() })
}

/// Reads only the header of an array of `element`, and gives its shape.
pub fn read_shape(mut reader: impl Read, element: &Element) -> Result<Vec<usize>, Error> {
    let header = Header::read(&mut reader)?;
    conversion(&header.dtype, &Dtype::of(element))?;
    Ok(header.shape)
}

/// Reads an array of `element`, stored in either byte order and either C or Fortran order.
///
/// A struct needs the same fields by name, in any order and with any padding. No value is converted to another type.
/// Complex numbers are read into a struct of two floats of their precision, whose first is the real part.
pub fn read(mut reader: impl Read, element: &Element) -> Result<HostArray, Error> {
    let Header { dtype, fortran_order, shape } = Header::read(&mut reader)?;
    let wanted = Dtype::of(element);
    let conversion = conversion(&dtype, &wanted)?;
    let allocate = |bytes: Option<usize>| {
        bytes.and_then(|bytes| bytemuck::try_zeroed_vec::<u8>(bytes).ok()).ok_or_else(|| Error::TooLarge(shape.clone()))
    };
    let mut data = allocate(dtype::array_bytes(&shape, wanted.bytes))?;
    let transposed = fortran_order && shape.len() > 1;
    if data.is_empty() || (!transposed && matches!(conversion, Conversion::Copy)) {
        reader.read_exact(&mut data)?;
    } else {
        let (size, count) = (wanted.bytes, data.len() / wanted.bytes);
        let chunk = (CHUNK_BYTES / dtype.bytes.max(size)).clamp(1, count);
        let (mut stored, mut converted) = (allocate(Some(chunk * dtype.bytes))?, allocate(Some(chunk * size))?);
        for first in (0..count).step_by(chunk) {
            let length = chunk.min(count - first);
            let stored = &mut stored[..length * dtype.bytes];
            reader.read_exact(stored)?;
            if transposed {
                let converted = &mut converted[..length * size];
                conversion.apply(stored, converted);
                // A constant size turns each copy into one instruction.
                match size {
                    1 => place_fortran(converted, first, &shape, 1, &mut data),
                    2 => place_fortran(converted, first, &shape, 2, &mut data),
                    4 => place_fortran(converted, first, &shape, 4, &mut data),
                    8 => place_fortran(converted, first, &shape, 8, &mut data),
                    _ => place_fortran(converted, first, &shape, size, &mut data),
                }
            } else {
                conversion.apply(stored, &mut data[first * size..][..length * size]);
            }
        }
    }
    HostArray::new(element.clone(), shape, data).map_err(|error| Error::Format(error.to_string()))
}

/// Puts a run of elements in Fortran order, from number `first` on, in their row-major places.
#[inline(always)]
fn place_fortran(run: &[u8], first: usize, shape: &[usize], size: usize, data: &mut [u8]) {
    // Elements a slab apart in the file are neighbours in memory. Writing them together spares the cache.
    let slab: usize = shape[..shape.len() - 1].iter().product();
    let (mut rest, mut stride, mut at) = (first, data.len(), 0);
    let mut axes = Vec::new();
    for &extent in shape {
        stride /= extent;
        axes.push((rest % extent, extent, stride));
        at += rest % extent * stride;
        rest /= extent;
    }
    for start in 0..slab.min(run.len() / size) {
        let row = run[start * size..].chunks_exact(size).step_by(slab);
        for (from, to) in row.zip(data[at..].chunks_exact_mut(size)) {
            to.copy_from_slice(from);
        }
        for (index, extent, stride) in &mut axes {
            *index += 1;
            at += *stride;
            if index < extent {
                break;
            }
            *index = 0;
            at -= *extent * *stride;
        }
    }
}

/// Writes an array in the host's byte order. A struct keeps its layout, with zeros for padding.
pub fn write(mut writer: impl Write, array: &HostArray) -> io::Result<()> {
    write_header(&mut writer, array.element(), array.shape())?;
    write_elements(writer, array)
}

/// Starts a file whose elements follow in pieces, through [`write_elements`].
pub fn write_header(writer: impl Write, element: &Element, shape: &[usize]) -> io::Result<()> {
    write_header_of(writer, &Dtype::of(element), shape)
}

/// Whether it is a struct of two `f32`s or two `f64`s, which can stand for a complex number.
pub fn fits_complex(element: &Element) -> bool {
    Dtype::of(element).as_complex().is_some()
}

/// Writes structs of two floats as complex numbers, with the first as the real part. Other elements are an error.
///
/// ```
/// use cltailor::codegen::Program;
///
/// let program = Program::parse("struct Z { re: f32, im: f32 } entry i() -> (z: Z[1]) { [Z(0.0, 1.0)] }")?;
/// let results = program.evaluate(None, &[])?;
/// let array = results[0].as_array().unwrap();
/// let mut file = Vec::new();
/// cltailor::npy::write_complex(&mut file, array)?;
/// assert!(String::from_utf8_lossy(&file).contains("c8'"));
/// assert_eq!(&cltailor::npy::read(file.as_slice(), array.element())?, array);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn write_complex(mut writer: impl Write, array: &HostArray) -> io::Result<()> {
    write_complex_header(&mut writer, array.element(), array.shape())?;
    write_elements(writer, array)
}

/// As [`write_header`], for a file like that of [`write_complex`].
pub fn write_complex_header(writer: impl Write, element: &Element, shape: &[usize]) -> io::Result<()> {
    let Some(complex) = Dtype::of(element).as_complex() else {
        let message = format!("only a struct of two f32 or two f64 can be written as complex, and not `{element}`");
        return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
    };
    write_header_of(writer, &complex, shape)
}

fn write_header_of(mut writer: impl Write, dtype: &Dtype, shape: &[usize]) -> io::Result<()> {
    let (descr, shape) = (dtype.descr(), dtype::tuple(shape));
    let mut text = format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}, }}");
    let (major, length_bytes) = if text.is_ascii() && text.len() < 65_000 { (1, 2) } else { (3, 4) };
    let before = MAGIC.len() + 2 + length_bytes;
    let length = (before + text.len() + 1).next_multiple_of(64) - before;
    text += &" ".repeat(length - text.len() - 1);
    let length = u32::try_from(length).map_err(io::Error::other)?.to_le_bytes();
    writer.write_all(&[MAGIC, &[major, 0], &length[..length_bytes], text.as_bytes(), b"\n"].concat())
}

/// Writes the next elements of a file that [`write_header`] or [`write_complex_header`] started.
pub fn write_elements(mut writer: impl Write, array: &HostArray) -> io::Result<()> {
    let dtype = Dtype::of(array.element());
    match dtype.conversion(&dtype) {
        // Padding holds whatever was in the device's memory before.
        Some(fields @ Conversion::Fields(..)) if dtype.bytes > 0 => {
            let mut clean = vec![0; array.bytes().len().clamp(1, CHUNK_BYTES).next_multiple_of(dtype.bytes)];
            array.bytes().chunks(clean.len()).try_for_each(|chunk| {
                fields.apply(chunk, &mut clean[..chunk.len()]);
                writer.write_all(&clean[..chunk.len()])
            })
        }
        _ => writer.write_all(array.bytes()),
    }
}
