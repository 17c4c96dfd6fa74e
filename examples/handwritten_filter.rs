//! A hand-written 3×3 image filter, run in the host program's own OpenCL context on its own buffer.
//!
//! `cargo run --example handwritten_filter`
#![allow(unsafe_code)]

use std::error::Error;

use cltailor::runtime::{ChannelType, Channels, Device, ImageFormat};
use opencl3::command_queue::{CL_QUEUE_PROFILING_ENABLE, CommandQueue};
use opencl3::context::Context;
use opencl3::memory::{Buffer, CL_MEM_COPY_HOST_PTR, ClMem};
use opencl3::types::CL_BLOCKING;

const WIDTH: usize = 72;
const HEIGHT: usize = 24;

/// `CLT_INDEX` comes from the target's prelude.
const FILTER: &str = "
constant sampler_t clamped = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_NEAREST;

kernel void filter3x3(read_only image2d_t picture, constant float *weights, global uchar *out) {
    int2 at = (int2)(get_global_id(0), get_global_id(1));
    if (any(at >= get_image_dim(picture))) return;
    float sum = 0;
    for (int tap = 0; tap < 9; tap++)
        sum += weights[tap] * read_imagef(picture, clamped, at + (int2)(tap % 3 - 1, tap / 3 - 1)).x;
    out[(CLT_INDEX)at.y * get_image_width(picture) + at.x] = convert_uchar_sat_rte(255 * sum);
}";

const EDGES: [f32; 9] = [-1.0, -1.0, -1.0, -1.0, 8.0, -1.0, -1.0, -1.0, -1.0];

/// A white disc on black.
fn disc(x: usize, y: usize) -> u8 {
    let (x, y) = (x as f32 - WIDTH as f32 / 2.0, y as f32 - HEIGHT as f32 / 2.0);
    if (x / 2.0).hypot(y) < 10.0 { 255 } else { 0 }
}

fn main() -> Result<(), Box<dyn Error>> {
    // What the host program has already: a context, a queue, and a picture in a buffer.
    let needs = cltailor::clinfo::Requirements { images: true, ..Default::default() };
    let choice = cltailor::clinfo::choose(None, &needs)?;
    let context = Context::from_device(&choice.device.ok_or(choice.reason)?.id().into())?;
    let queue = CommandQueue::create_default(&context, CL_QUEUE_PROFILING_ENABLE)?;
    let mut pixels: Vec<u8> = (0..WIDTH * HEIGHT).map(|index| disc(index % WIDTH, index / WIDTH)).collect();
    // SAFETY: the vector is as long as the buffer.
    let buffer =
        unsafe { Buffer::<u8>::create(&context, CL_MEM_COPY_HOST_PTR, pixels.len(), pixels.as_mut_ptr().cast())? };

    // SAFETY: both are alive, and the host program uses no other queue.
    let device = unsafe { Device::adopt(queue.get())? };
    let array = unsafe { device.adopt_array::<u8>(buffer.get(), 0, &[HEIGHT, WIDTH])? };
    device.set_profiling(true);

    let picture = device.image(ImageFormat(Channels::R, ChannelType::Unorm8), &[WIDTH, HEIGHT])?;
    picture.copy_from_array(&array)?;
    let weights = device.array(&EDGES)?;
    let filter = device.build("filter.cl", FILTER, "")?.kernel("filter3x3")?;
    // SAFETY: the kernel writes one element for each pixel, and ignores work-items past the edges.
    unsafe { filter.launch(&[WIDTH, HEIGHT], &[(&picture).into(), (&weights).into(), (&array).into()])? };

    // The host program reads the result from its own buffer. SAFETY: as above.
    unsafe { queue.enqueue_read_buffer(&buffer, CL_BLOCKING, 0, &mut pixels, &[])? };
    for row in pixels.chunks(WIDTH) {
        println!("{}", row.iter().map(|&pixel| if pixel > 127 { '#' } else { '.' }).collect::<String>());
    }
    print!("\n{}\n{}", device.name(), device.take_profile()?);
    Ok(())
}
