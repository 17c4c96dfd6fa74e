//! Images.

use cltailor_runtime::{ChannelType, Channels, Device, Error, ImageFormat, Item, f16};

use crate::support::{self, assert_fails, ramp};

const FLOAT: ImageFormat = ImageFormat(Channels::R, ChannelType::F32);

/// Checks that a kernel sees a stored channel as `seen`.
fn check_channel<T: Item>(device: &Device, of: ChannelType, stored: T, reader: &str, seen: f32) {
    let source =
        format!("kernel void k(read_only image2d_t x, global float *y) {{ *y = {reader}(x, (int2)(1, 1)).z; }}");
    let image = device.image_from(ImageFormat(Channels::Rgba, of), &[2, 2], &[stored; 16]).unwrap();
    let out = device.zeros::<f32>(&[1]).unwrap();
    unsafe { support::kernel(device, &source).launch_grouped(&[1], &[1], &[(&image).into(), (&out).into()]) }.unwrap();
    let out = out.to_vec().unwrap()[0];
    assert!((out - seen).abs() < 1e-6, "{of:?} is seen as {out}");
}

#[test]
fn kernels_read_normalized_signed_unsigned_and_float_channels() {
    let device = &support::device();
    check_channel(device, ChannelType::Unorm8, 51u8, "read_imagef", 0.2);
    check_channel(device, ChannelType::Unorm16, 13107u16, "read_imagef", 0.2);
    check_channel(device, ChannelType::I8, -5i8, "read_imagei", -5.0);
    check_channel(device, ChannelType::I16, -500i16, "read_imagei", -500.0);
    check_channel(device, ChannelType::I32, -70_000i32, "read_imagei", -70_000.0);
    check_channel(device, ChannelType::U8, 200u8, "read_imageui", 200.0);
    check_channel(device, ChannelType::U16, 60_000u16, "read_imageui", 60_000.0);
    check_channel(device, ChannelType::U32, 70_000u32, "read_imageui", 70_000.0);
    check_channel(device, ChannelType::F16, f16::from_f32(1.5), "read_imagef", 1.5);
    check_channel(device, ChannelType::F32, 2.5f32, "read_imagef", 2.5);
}

#[test]
fn regions_of_a_volume_are_read_written_and_copied() {
    let device = support::device();
    let volume = device.image_from(FLOAT, &[4, 3, 2], &ramp(24)).unwrap();
    let corner = volume.region(&[1, 1, 0], &[3, 2, 2]).unwrap().region(&[1, 1, 0], &[2, 1, 2]).unwrap();
    assert_eq!(corner.to_vec::<f32>().unwrap(), [10.0, 11.0, 22.0, 23.0]);
    corner.write(&[-1f32; 4]).unwrap();
    volume.region(&[1, 2, 0], &[2, 1, 2]).unwrap().copy_from(&corner).unwrap();
    let array = device.zeros::<f32>(&[25]).unwrap();
    volume.copy_to_array(&array.slice(1..).unwrap()).unwrap();
    assert_eq!(array.to_vec().unwrap()[9..14], [8.0, -1.0, -1.0, -1.0, 12.0]);
    drop((volume, corner));
    assert_eq!(device.image(FLOAT, &[4, 3, 2]).unwrap().to_vec::<f32>().unwrap(), [0.0; 24]);
}

#[test]
fn limits_and_formats_are_named() {
    let device = support::device();
    let limits = device.target().unwrap().image_limits().unwrap();
    let (width, depth) = (limits.max_2d[0] as usize, limits.max_3d[2] as usize);
    device.image(FLOAT, &[width, 1]).unwrap();
    let too_wide = format!("the image is {} wide; {} allows {width}", width + 1, device.name());
    assert!(matches!(assert_fails(device.image(FLOAT, &[width + 1, 1]), &too_wide), Error::Unsupported(_)));
    assert_fails(device.image(FLOAT, &[2, 2, depth + 1]), "deep");
    assert_fails(device.image(FLOAT, &[2, 0]), "above 0");
    assert_fails(
        device.image(ImageFormat(Channels::Bgra, ChannelType::F32), &[2, 2]),
        "no 2-D images of format Bgra F32",
    );
    assert_fails(Device::host().image(FLOAT, &[2, 2]), "needs an OpenCL device");

    let image = device.image(FLOAT, &[2, 2]).unwrap();
    assert_fails(image.write(&[0u32; 4]), "holds f32, not u32");
    assert_fails(image.write(&[0f32; 5]), "take 16 bytes, not 20");
    assert_fails(image.region(&[1, 0], &[2, 2]), "no region");
    assert_fails(image.copy_from(&device.image(FLOAT, &[2, 3]).unwrap()), "cannot copy");
}
