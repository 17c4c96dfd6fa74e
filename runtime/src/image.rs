//! Two- and three-dimensional images.

use std::fmt;
use std::sync::Arc;

use bytemuck::Pod;
use cltailor_codegen_target::{Element, ScalarType};
use opencl_sys::*;

use crate::array::item::element_of;
use crate::cl::{Command, ImageLayout};
use crate::context::Context;
use crate::error::require;
use crate::memory::{Buffer, swap_bytes};
use crate::raw::reserve;
use crate::stream::Stream;
use crate::{AnyArray, Device, Error, Item, Result};

/// The channels of a pixel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each lists its channels in order")]
pub enum Channels {
    R,
    Rg,
    Rgba,
    Bgra,
}

/// How a channel is stored. A kernel reads `Unorm` as 0 to 1, `Snorm` as −1 to 1, and the others as they are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each names its type and its bits")]
pub enum ChannelType {
    Unorm8,
    Unorm16,
    Snorm8,
    Snorm16,
    I8,
    I16,
    I32,
    U8,
    U16,
    U32,
    F16,
    F32,
}

/// The format of an image's pixels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ImageFormat(pub Channels, pub ChannelType);

/// The format of the images that plans keep sampled arrays in.
pub(crate) const SAMPLED: ImageFormat = ImageFormat(Channels::R, ChannelType::F32);

impl ImageFormat {
    fn order(self) -> (cl_channel_order, usize) {
        match self.0 {
            Channels::R => (CL_R, 1),
            Channels::Rg => (CL_RG, 2),
            Channels::Rgba => (CL_RGBA, 4),
            Channels::Bgra => (CL_BGRA, 4),
        }
    }

    fn storage(self) -> (cl_channel_type, ScalarType) {
        match self.1 {
            ChannelType::Unorm8 => (CL_UNORM_INT8, ScalarType::U8),
            ChannelType::Unorm16 => (CL_UNORM_INT16, ScalarType::U16),
            ChannelType::Snorm8 => (CL_SNORM_INT8, ScalarType::I8),
            ChannelType::Snorm16 => (CL_SNORM_INT16, ScalarType::I16),
            ChannelType::I8 => (CL_SIGNED_INT8, ScalarType::I8),
            ChannelType::I16 => (CL_SIGNED_INT16, ScalarType::I16),
            ChannelType::I32 => (CL_SIGNED_INT32, ScalarType::I32),
            ChannelType::U8 => (CL_UNSIGNED_INT8, ScalarType::U8),
            ChannelType::U16 => (CL_UNSIGNED_INT16, ScalarType::U16),
            ChannelType::U32 => (CL_UNSIGNED_INT32, ScalarType::U32),
            ChannelType::F16 => (CL_HALF_FLOAT, ScalarType::F16),
            ChannelType::F32 => (CL_FLOAT, ScalarType::F32),
        }
    }

    fn raw(self) -> [cl_uint; 2] {
        [self.order().0, self.storage().0]
    }

    /// The type of one channel in memory.
    pub fn scalar_type(self) -> ScalarType {
        self.storage().1
    }

    /// The size of one pixel.
    pub fn pixel_bytes(self) -> usize {
        self.order().1 * self.scalar_type().bytes()
    }
}

impl fmt::Display for ImageFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {:?}", self.0, self.1)
    }
}

impl Context {
    pub fn has_image_format(&self, format: ImageFormat, is_3d: bool) -> Result<bool> {
        let known = &self.image_formats[usize::from(is_3d)];
        if known.get().is_none() && self.info.target().image_limits().is_some() {
            _ = known.set(self.handle.image_formats(is_3d)?);
        }
        Ok(known.get().is_some_and(|formats| formats.contains(&format.raw())))
    }

    /// Checks an image against the device's limits and formats.
    pub fn image_layout(&self, format: ImageFormat, extent: &[usize]) -> Result<ImageLayout> {
        let (device, is_3d) = (&self.traits.name, extent.len() == 3);
        require!(
            matches!(extent.len(), 2 | 3) && !extent.contains(&0),
            "an image needs two or three sizes above 0, not {extent:?}"
        );
        let limits = self.info.target().image_limits();
        let limits = limits.ok_or_else(|| Error::Unsupported(format!("{device} has no images")))?;
        let limits = if is_3d { &limits.max_3d[..] } else { &limits.max_2d[..] };
        for ((&size, &limit), way) in extent.iter().zip(limits).zip(["wide", "high", "deep"]) {
            if size as u64 > limit {
                return Err(Error::Unsupported(format!("the image is {size} {way}; {device} allows {limit}")));
            }
        }
        if !self.has_image_format(format, is_3d)? {
            return Err(Error::Unsupported(format!("{device} has no {}-D images of format {format}", extent.len())));
        }
        let extent = [0, 1, 2].map(|axis| extent.get(axis).copied().unwrap_or(1));
        Ok(ImageLayout { format: format.raw(), pixel_bytes: format.pixel_bytes(), extent, is_3d })
    }
}

/// A 2-D or 3-D image on a device, for hand-written kernels. It is a handle: clones and regions share its pixels.
///
/// Sizes and places are given as x, y and z. On the host and in arrays, pixels lie row by row, as channels or as
/// vectors of them.
#[derive(Clone)]
pub struct Image {
    pub(crate) stream: Arc<Stream>,
    pub(crate) buffer: Arc<Buffer>,
    format: ImageFormat,
    whole: ImageLayout,
    origin: [usize; 3],
    extent: [usize; 3],
}

impl Device {
    /// An image of zeros, of this width and height, or width, height and depth.
    pub fn image(&self, format: ImageFormat, extent: &[usize]) -> Result<Image> {
        let image = self.allocate_image(format, extent)?;
        let count = image.bytes() / format.scalar_type().bytes();
        image.copy_from_array(&self.zeros_of(Element::Scalar(format.scalar_type()), &[count])?).map(|()| image)
    }

    /// An image with these pixels.
    pub fn image_from<T: Item>(&self, format: ImageFormat, extent: &[usize], pixels: &[T]) -> Result<Image> {
        let image = self.allocate_image(format, extent)?;
        image.write(pixels).map(|()| image)
    }

    /// Whether it has 2-D, or 3-D, images of a format.
    pub fn has_image_format(&self, format: ImageFormat, is_3d: bool) -> Result<bool> {
        self.stream.as_ref().map_or(Ok(false), |stream| stream.context.has_image_format(format, is_3d))
    }

    fn allocate_image(&self, format: ImageFormat, extent: &[usize]) -> Result<Image> {
        let stream = self.opencl("an image")?.clone();
        let whole = stream.context.image_layout(format, extent)?;
        Ok(Image { buffer: stream.allocate_image(whole)?, stream, format, whole, origin: [0; 3], extent: whole.extent })
    }
}

impl Image {
    /// The format of its pixels.
    pub fn format(&self) -> ImageFormat {
        self.format
    }

    /// Its width and height, and its depth if it has one.
    pub fn extent(&self) -> &[usize] {
        &self.extent[..if self.whole.is_3d { 3 } else { 2 }]
    }

    /// The size of its pixels together.
    pub fn bytes(&self) -> usize {
        self.extent.iter().product::<usize>() * self.format.pixel_bytes()
    }

    /// Its device.
    pub fn device(&self) -> Device {
        Device { stream: Some(self.stream.clone()) }
    }

    pub(crate) fn is_whole(&self) -> bool {
        self.extent == self.whole.extent
    }

    /// A view of a box within it, for transfers and copies.
    pub fn region(&self, origin: &[usize], extent: &[usize]) -> Result<Self> {
        let own = self.extent();
        let fits = |axis: usize| extent[axis] > 0 && origin[axis].saturating_add(extent[axis]) <= own[axis];
        require!(
            origin.len() == own.len() && extent.len() == own.len() && (0..own.len()).all(fits),
            "an image of {own:?} has no region of {extent:?} at {origin:?}"
        );
        let mut region = self.clone();
        region.origin.iter_mut().zip(origin).for_each(|(start, further)| *start += further);
        region.extent[..own.len()].copy_from_slice(extent);
        Ok(region)
    }

    /// Checks that data is of the channels' type, or of vectors of it, and as large as the image.
    fn check_data(&self, element: &Element, bytes: usize) -> Result<()> {
        let (format, channel) = (self.format, Element::Scalar(self.format.scalar_type()));
        let is_channels = match element {
            Element::Record(record) => {
                record.bytes == format.pixel_bytes() && record.fields.iter().all(|field| field.element == channel)
            }
            scalar => *scalar == channel,
        };
        require!(is_channels, "an image of format {format} holds {channel}, not {element}");
        require!(
            bytes == self.bytes(),
            "{format} pixels of {:?} take {} bytes, not {bytes}",
            self.extent(),
            self.bytes()
        );
        Ok(())
    }

    fn swap_if_needed(&self, bytes: &mut [u8]) {
        if self.stream.context.traits.is_swapped() {
            swap_bytes(&Element::Scalar(self.format.scalar_type()), bytes);
        }
    }

    /// Replaces its pixels, and waits until they have arrived.
    pub fn write<T: Item>(&self, pixels: &[T]) -> Result<()> {
        self.check_data(&element_of::<T>()?, size_of_val(pixels))?;
        let mut bytes = std::borrow::Cow::from(bytemuck::cast_slice::<_, u8>(pixels));
        if self.stream.context.traits.is_swapped() {
            self.swap_if_needed(bytes.to_mut());
        }
        self.stream.write_image(&bytes, &self.buffer, self.origin, self.extent)
    }

    /// Waits for its pixels and copies them to a slice.
    pub fn read<T: Item + Pod>(&self, pixels: &mut [T]) -> Result<()> {
        self.check_data(&element_of::<T>()?, size_of_val(pixels))?;
        let bytes = bytemuck::cast_slice_mut(pixels);
        self.stream.read_image(&self.buffer, self.origin, self.extent, bytes)?;
        self.swap_if_needed(bytes);
        Ok(())
    }

    /// Waits for its pixels and copies them to the host.
    pub fn to_vec<T: Item + Pod>(&self) -> Result<Vec<T>> {
        let count = self.bytes() / size_of::<T>().max(1);
        let mut pixels = reserve(count)?;
        pixels.resize(count, T::zeroed());
        self.read(&mut pixels).map(|()| pixels)
    }

    /// Queues a copy of an image, or region, of the same format and size. The two may overlap.
    pub fn copy_from(&self, source: &Image) -> Result<()> {
        let device = self.device();
        require!(
            device.shares_memory_with(&source.device()),
            "{}",
            device.foreign("the source image", &source.device())
        );
        require!(
            (source.format, source.extent) == (self.format, self.extent),
            "cannot copy {} pixels of {:?} to {} pixels of {:?}",
            source.format,
            source.extent(),
            self.format,
            self.extent()
        );
        if Arc::ptr_eq(&self.buffer, &source.buffer) {
            let spare = device.allocate_image(self.format, self.extent())?;
            return spare.copy_from(source).and_then(|()| self.copy_from(&spare));
        }
        let (from, to) = ((&**source.buffer, source.origin), (&**self.buffer, self.origin));
        self.stream.submit(Command::CopyImage { from, to, extent: self.extent })
    }

    fn check_array<'a>(&self, array: &'a AnyArray) -> Result<(&'a crate::memory::Block, usize)> {
        array.check_device(&self.device(), "the array")?;
        self.check_data(array.element(), array.bytes())?;
        array.settle()?;
        Ok((array.on_opencl()?.1, array.byte_offset()))
    }

    /// Queues a copy of an array's elements to its pixels.
    pub fn copy_from_array(&self, array: &impl AsRef<AnyArray>) -> Result<()> {
        let array = array.as_ref();
        let from = self.check_array(array)?;
        let _locks = array.lock_to_read();
        self.stream.submit(Command::BufferToImage { from, to: (&self.buffer, self.origin), extent: self.extent })
    }

    /// Queues a copy of its pixels to an array's elements.
    pub fn copy_to_array(&self, array: &impl AsRef<AnyArray>) -> Result<()> {
        let array = array.as_ref();
        let to = self.check_array(array)?;
        let _locks = array.lock_to_write();
        self.stream.submit(Command::ImageToBuffer { from: (&self.buffer, self.origin), to, extent: self.extent })
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} image of {:?} on {}", self.format, self.extent(), self.stream.context.traits.name)
    }
}
