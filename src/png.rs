//! Reads and writes PNG images as arrays of shape `[h, w]` or `[h, w, channels]`.

use std::io::{BufRead, Seek, Write};

use png::{BitDepth, ColorType};

use crate::codegen::{Element, HostArray, Scalar, ScalarType};

/// The bytes that every PNG file starts with.
pub const MAGIC: &[u8] = b"\x89PNG\r\n\x1a\n";

/// A small file can claim a huge image.
const MAX_PIXELS: u64 = 1 << 30;

/// Why an image cannot be read or written.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The file is damaged, or the reader or writer failed.
    #[error(transparent)]
    File(Box<dyn std::error::Error + Send + Sync>),
    /// The image is larger than the limit, or than memory.
    #[error("an image of {0}×{1} pixels is too large: the limit is {MAX_PIXELS} pixels, if memory allows")]
    TooLarge(u32, u32),
    /// The samples do not fit the type that was asked for.
    #[error("the image has {bits}-bit samples, which {wanted} cannot hold")]
    Depth {
        /// The bits in a sample.
        bits: u8,
        /// The type that was asked for.
        wanted: ScalarType,
    },
    /// The array is not shaped like an image.
    #[error("an image has numbers in the shape [h, w] or [h, w, 1 to 4], and is not empty; this is {0}{1:?}")]
    Shape(Element, Vec<usize>),
    /// An integer does not fit a sample.
    #[error("a PNG holds integers from 0 to 65535, not {0}")]
    Range(i128),
}

cltailor_clinfo::debug_as_display!(Error);

fn file_error(error: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::File(error.into())
}

/// Reads a grey image as `[h, w]`, and any other as `[h, w, channels]`, with a palette looked up.
///
/// Samples are as stored if `wanted` is an integer type, and scaled to 0…1 if it is a float type.
pub fn read(reader: impl BufRead + Seek, wanted: ScalarType) -> Result<HostArray, Error> {
    let mut decoder = png::Decoder::new(reader);
    decoder.set_transformations(png::Transformations::EXPAND);
    let mut reader = decoder.read_info().map_err(file_error)?;
    let &png::Info { width, height, color_type, bit_depth, .. } = reader.info();
    let (decoded_color, decoded_depth) = reader.output_color_type();
    // Expanding also scales short samples to 8 bits, and turns a transparent colour into a channel. Both are undone.
    let (color, bits) =
        if color_type == ColorType::Indexed { (decoded_color, 8) } else { (color_type, bit_depth as u8) };
    let (brightest, decoded_brightest) = ((1i128 << bits) - 1, (1i128 << decoded_depth as u8) - 1);
    if !wanted.is_float() && Scalar::from_integer(wanted, brightest).to_integer() != brightest {
        return Err(Error::Depth { bits, wanted });
    }
    let allocate = |bytes: Option<usize>| {
        let bytes = bytes.filter(|_| u64::from(width) * u64::from(height) <= MAX_PIXELS);
        bytes.and_then(|bytes| bytemuck::try_zeroed_vec::<u8>(bytes).ok()).ok_or(Error::TooLarge(width, height))
    };
    let mut decoded = allocate(reader.output_buffer_size())?;
    reader.next_frame(&mut decoded).map_err(file_error)?;

    let mut shape = vec![height as usize, width as usize];
    shape.extend(Some(color.samples()).filter(|&channels| channels > 1));
    let size = wanted.bytes();
    let mut data = allocate(shape.iter().try_fold(size, |all, &extent| all.checked_mul(extent)))?;
    let value_of = |sample: i128| match wanted.is_float() {
        true => Scalar::from_float(wanted, sample as f64 / decoded_brightest as f64),
        false => Scalar::from_integer(wanted, sample * brightest / decoded_brightest),
    };
    let values = HostArray::from_scalars(wanted, &[1 << decoded_depth as u8], (0..=decoded_brightest).map(value_of));
    let values = values.map_err(file_error)?.into_bytes();
    let sample_bytes = decoded_depth as usize / 8;
    let pixels = decoded.chunks_exact(decoded_color.samples() * sample_bytes);
    let samples = pixels.flat_map(|pixel| pixel.chunks_exact(sample_bytes).take(color.samples()));
    for (sample, to) in samples.zip(data.chunks_exact_mut(size)) {
        let sample = sample.iter().fold(0, |high, &byte| high << 8 | usize::from(byte));
        to.copy_from_slice(&values[sample * size..][..size]);
    }
    HostArray::new(Element::Scalar(wanted), shape, data).map_err(file_error)
}

/// Writes an array of shape `[h, w]` or `[h, w, channels]`: grey, grey and alpha, RGB or RGBA.
///
/// Floats and `bool` go from black at 0 to white at 1, in 8 bits. Integers are stored as they are: in 16 bits if their
/// type is `u16` or one is above 255, else in 8.
pub fn write(writer: impl Write, array: &HostArray) -> Result<(), Error> {
    let misshapen = || Error::Shape(array.element().clone(), array.shape().to_vec());
    let (height, width, color) = match *array.shape() {
        [h, w] | [h, w, 1] => (h, w, ColorType::Grayscale),
        [h, w, 2] => (h, w, ColorType::GrayscaleAlpha),
        [h, w, 3] => (h, w, ColorType::Rgb),
        [h, w, 4] => (h, w, ColorType::Rgba),
        _ => return Err(misshapen()),
    };
    let extent = |size: usize| i32::try_from(size).ok().filter(|&size| size > 0).map(i32::cast_unsigned);
    let (Some(width), Some(height), Some(scalars)) = (extent(width), extent(height), array.scalars()) else {
        return Err(misshapen());
    };
    let sample = |value: Scalar| match value.scalar_type().is_integer() {
        true => u16::try_from(value.to_integer()).map_err(|_| Error::Range(value.to_integer())),
        false => Ok((value.to_float().clamp(0.0, 1.0) * 255.0).round() as u16),
    };
    let samples: Vec<u16> = scalars.map(sample).collect::<Result<_, _>>()?;
    let wide = *array.element() == Element::Scalar(ScalarType::U16) || samples.iter().any(|&sample| sample > 255);
    let (depth, data): (_, Vec<u8>) = match wide {
        true => (BitDepth::Sixteen, samples.iter().flat_map(|sample| sample.to_be_bytes()).collect()),
        false => (BitDepth::Eight, samples.iter().map(|&sample| sample as u8).collect()),
    };
    let mut encoder = png::Encoder::new(writer, width, height);
    encoder.set_color(color);
    encoder.set_depth(depth);
    let mut writer = encoder.write_header().map_err(file_error)?;
    writer.write_image_data(&data).and_then(|()| writer.finish()).map_err(file_error)
}
