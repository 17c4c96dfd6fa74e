//! The arguments of a hand-written kernel, checked against what the driver tells of its parameters.

use cltailor_codegen_target::{Element, Scalar, ScalarType};
use smallvec::SmallVec;

use crate::build::KernelValue;
use crate::cl::{Parameter, Space};
use crate::error::require;
use crate::memory::Locks;
use crate::{AnyArray, Array, Device, Error, Image, Item, Result};

/// One argument of a hand-written kernel. Scalars, `&Array`, `&AnyArray` and `&Image` convert with `into`.
#[derive(Clone, Debug)]
pub struct KernelArgument<'a>(Given<'a>);

#[derive(Clone, Debug)]
enum Given<'a> {
    Scalar(Scalar),
    Value(Element, &'a [u8]),
    Array(&'a AnyArray),
    BufferOf(&'a AnyArray),
    Image(&'a Image),
    Local(usize),
}

impl<'a> KernelArgument<'a> {
    /// A vector or a struct, by value.
    pub fn value<T: Item>(value: &'a T) -> Self {
        Self::bytes(T::element(), bytemuck::bytes_of(value))
    }

    /// The same for a type that is known only at run time.
    pub fn bytes(element: Element, bytes: &'a [u8]) -> Self {
        Self(Given::Value(element, bytes))
    }

    /// Local memory of this many bytes for each group.
    pub fn local(bytes: usize) -> Self {
        Self(Given::Local(bytes))
    }

    /// The start of an array's buffer, for a kernel that takes the [offset](AnyArray::byte_offset) separately.
    ///
    /// OpenCL cannot point into a buffer, so a view that is passed by itself is copied unless it starts its buffer.
    pub fn buffer_of(array: &'a AnyArray) -> Self {
        Self(Given::BufferOf(array))
    }
}

crate::entry::from_scalars!(KernelArgument);

impl From<Scalar> for KernelArgument<'_> {
    fn from(value: Scalar) -> Self {
        Self(Given::Scalar(value))
    }
}

impl<'a> From<&'a AnyArray> for KernelArgument<'a> {
    fn from(array: &'a AnyArray) -> Self {
        Self(Given::Array(array))
    }
}

impl<'a, T> From<&'a Array<T>> for KernelArgument<'a> {
    fn from(array: &'a Array<T>) -> Self {
        Self(Given::Array(array))
    }
}

impl<'a> From<&'a Image> for KernelArgument<'a> {
    fn from(image: &'a Image) -> Self {
        Self(Given::Image(image))
    }
}

/// The scalar and the width of one of OpenCL C's own number types.
fn number_type(name: &str) -> Option<(ScalarType, &str)> {
    let base = name.trim_end_matches(|letter: char| letter.is_ascii_digit());
    let (unsigned, rest) = base.strip_prefix("unsigned ").map_or((false, base), |rest| (true, rest));
    let is_named = |of: &ScalarType| {
        if unsigned { of.opencl_name().strip_prefix('u') == Some(rest) } else { of.opencl_name() == rest }
    };
    let width = Some(&name[base.len()..]).filter(|width| ["", "2", "3", "4", "8", "16"].contains(width))?;
    Some((ScalarType::ALL[1..].iter().copied().find(is_named)?, width))
}

fn opencl_name(element: &Element) -> &str {
    match element {
        Element::Scalar(of) => of.opencl_name(),
        Element::Record(record) => &record.name,
    }
}

impl Given<'_> {
    /// A typedef or a struct is taken on trust. A pointer may see an array of scalars as vectors, or the reverse.
    fn fits(&self, parameter: &Parameter) -> bool {
        let (space, name) = (parameter.space, parameter.type_name.as_str());
        let pointee = name.strip_suffix('*').map(str::trim_end);
        let is_value = |given| {
            space == Space::Private
                && !name.starts_with("image")
                && name != "sampler_t"
                && number_type(name).is_none_or(|wanted| number_type(given) == Some(wanted))
        };
        match self {
            Self::Scalar(scalar) => is_value(scalar.scalar_type().opencl_name()),
            Self::Value(element, _) => is_value(opencl_name(element)),
            Self::Array(array) | Self::BufferOf(array) => {
                let given = number_type(opencl_name(array.element())).map(|(of, _)| of);
                let is_image = pointee.is_none() && name.starts_with("image");
                space == Space::Global
                    && !is_image
                    && pointee.and_then(number_type).is_none_or(|(of, _)| given == Some(of))
            }
            Self::Image(image) => name == ["image2d_t", "image3d_t"][image.extent().len() - 2],
            Self::Local(_) => space == Space::Local,
        }
    }

    fn describe(&self) -> String {
        match self {
            Self::Scalar(scalar) => format!("`{}`", scalar.scalar_type().opencl_name()),
            Self::Value(element, _) => format!("`{}`", opencl_name(element)),
            Self::Array(array) | Self::BufferOf(array) => format!("an array of `{}`", opencl_name(array.element())),
            Self::Image(image) => format!("a {}-D image", image.extent().len()),
            Self::Local(_) => "local memory".into(),
        }
    }
}

struct BoundArgument<'a> {
    given: &'a Given<'a>,
    written: bool,
    /// What stands in for a view that does not start its buffer.
    copy: Option<Box<AnyArray>>,
}

/// Arguments that fit their kernel.
pub(super) struct Bound<'a> {
    args: SmallVec<[BoundArgument<'a>; 12]>,
    /// The size of the arrays and images among them.
    pub bytes: u64,
}

pub(super) fn bind<'a>(
    device: &Device,
    kernel: &str,
    parameters: &[Option<Parameter>],
    args: &'a [KernelArgument],
) -> Result<Bound<'a>> {
    require!(args.len() == parameters.len(), "`{kernel}` takes {} arguments, but got {}", parameters.len(), args.len());
    let mut bound = Bound { args: SmallVec::new(), bytes: 0 };
    let mut local_bytes = 0u64;
    for (index, (KernelArgument(given), parameter)) in args.iter().zip(parameters).enumerate() {
        let what = format_args!("argument {index} of `{kernel}`");
        if let Some(parameter) = parameter {
            let Parameter { name, type_name, space, .. } = parameter;
            let space = if *space == Space::Local { "local " } else { "" };
            require!(
                given.fits(parameter),
                "{what}, `{name}`, must be `{space}{type_name}`, but is {}",
                given.describe()
            );
        }
        match given {
            Given::Array(array) | Given::BufferOf(array) => {
                array.check_device(device, what)?;
                array.settle()?;
                bound.bytes += array.bytes() as u64;
            }
            Given::Image(image) => {
                require!(device.shares_memory_with(&image.device()), "{}", device.foreign(what, &image.device()));
                require!(image.is_whole(), "{what} is a region of an image; a kernel takes the whole");
                bound.bytes += image.bytes() as u64;
            }
            Given::Local(bytes) => local_bytes = local_bytes.saturating_add(*bytes as u64),
            Given::Scalar(_) | Given::Value(..) => {}
        }
        let written = !parameter.as_ref().is_some_and(|parameter| parameter.read_only);
        bound.args.push(BoundArgument { given, written, copy: None });
    }
    let limit = device.opencl("a kernel")?.context.traits.local_bytes;
    if local_bytes > limit {
        let device = device.name();
        return Err(Error::Unsupported(format!(
            "`{kernel}` asks for {local_bytes} bytes of local memory; {device} has {limit}"
        )));
    }
    Ok(bound)
}

impl<'a> Bound<'a> {
    pub fn lock(&self) -> Locks<'a> {
        Locks::acquire(self.args.iter().filter_map(|arg| match *arg.given {
            Given::Array(array) | Given::BufferOf(array) => Some(array.access(arg.written)),
            _ => None,
        }))
    }

    /// Copies the views that do not start their buffers.
    pub fn copy_views(&mut self, device: &Device, locks: &Locks) -> Result<()> {
        for arg in &mut self.args {
            if let Given::Array(view) = arg.given
                && view.byte_offset() > 0
            {
                arg.copy = Some(Box::new(view.on(device)?.duplicate_locked(locks)?));
            }
        }
        Ok(())
    }

    pub fn values(&self) -> Result<SmallVec<[KernelValue<'_>; 12]>> {
        let mut values = SmallVec::new();
        for &BoundArgument { given, written, ref copy } in &self.args {
            values.push(match *given {
                Given::Scalar(scalar) => KernelValue::Scalar(scalar),
                Given::Value(_, bytes) => KernelValue::Bytes(bytes),
                Given::Array(array) | Given::BufferOf(array) => {
                    KernelValue::Memory { block: copy.as_deref().unwrap_or(array).on_opencl()?.1, written }
                }
                Given::Image(image) => KernelValue::Memory { block: &image.buffer, written },
                Given::Local(bytes) => KernelValue::Local(bytes.max(1)),
            });
        }
        Ok(values)
    }

    /// Brings what the kernel wrote to copies back to their views.
    pub fn copy_back(&self, locks: &Locks) -> Result<()> {
        self.args.iter().try_for_each(|arg| match (arg.given, &arg.copy) {
            (Given::Array(view), Some(copy)) if arg.written => view.on(&copy.device())?.copy_locked(copy, locks),
            _ => Ok(()),
        })
    }
}
