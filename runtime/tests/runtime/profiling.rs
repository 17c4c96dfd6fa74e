//! Profiles, over the ground of the profiling group of Khronos's conformance suite: data and the order of times.

use std::fmt::Debug;
use std::sync::LazyLock;
use std::time::Duration;

use bytemuck::{Pod, Zeroable};
use cltailor_runtime::CommandKind::{self, *};
use cltailor_runtime::{ChannelType, Channels, Device, ImageFormat, Item, Profile, Vector3, args, f16, impl_item};
use parking_lot::{Mutex, MutexGuard};

use crate::support::{self, plans, ramp};

fn profiled() -> Device {
    let device = support::device();
    device.set_profiling(true);
    device
}

/// A device with an empty profile, for one test at a time. PoCL takes half a second over a new device's first build.
fn shared_profiled() -> MutexGuard<'static, Device> {
    static DEVICE: LazyLock<Mutex<Device>> = LazyLock::new(|| Mutex::new(profiled()));
    let device = DEVICE.lock();
    device.take_profile().unwrap();
    device
}

/// Checks the kinds of the commands since the last profile, and that their times are in order.
#[track_caller]
fn assert_timed(device: &Device, kinds: &[CommandKind]) -> Profile {
    let profile = device.take_profile().unwrap();
    assert_eq!(profile.commands.iter().map(|command| command.subject.kind).collect::<Vec<_>>(), kinds);
    let mut previous = 0;
    for command in &profile.commands {
        let times = command.times.unwrap_or_else(|| panic!("no times for {command:?}"));
        assert!(
            [1, times.queued, times.submitted, times.started, times.ended].is_sorted() && previous <= times.started
        );
        previous = times.started;
    }
    profile
}

/// Items whose bytes vary, and make no NaN.
fn pattern<T: Pod>(count: usize) -> Vec<T> {
    let bytes: Vec<u8> = (0..count * size_of::<T>()).map(|index| (index * 7 % 113) as u8).collect();
    bytemuck::pod_collect_to_vec(&bytes)
}

/// Writes an array, has a kernel reverse it as the OpenCL C type `name`, and reads it.
fn check_array<T: Item + Pod + PartialEq + Debug>(device: &Device, module: &cltailor_runtime::Module, name: &str) {
    let mut items = pattern::<T>(67);
    let (from, to) = (device.array(&items).unwrap(), device.zeros::<T>(&[67]).unwrap());
    let kernel = module.kernel(&format!("reverse_{name}")).unwrap();
    unsafe { kernel.launch_grouped(&[67], &[1], &[(&from).into(), (&to).into()]) }.unwrap();
    items.reverse();
    assert_eq!(to.to_vec().unwrap(), items, "{name}");
    let profile = assert_timed(device, &[Write, Fill, Kernel, Read]);
    assert_eq!(profile.commands[3].bytes as usize, size_of_val(&items[..]));
}

fn reverser(name: &str, of: &str) -> String {
    format!(
        "kernel void reverse_{name}(global const {of} *x, global {of} *y) {{ int i = get_global_id(0); y[i] = x[66 - i]; }}\n"
    )
}

macro_rules! array_tests {
    ($($test:ident: $rust:ty, $name:literal, $stored:literal;)*) => {$(
        #[test]
        fn $test() {
            let device = shared_profiled();
            let source = ["", "2", "3", "4", "8", "16"].map(|width| {
                let name = format!("{}{width}", $name);
                format!("typedef {}{width} stored{width};\n{}", $stored, reverser(&name, &format!("stored{width}")))
            });
            let module = device.build("reverse.cl", &source.concat(), "").unwrap();
            check_array::<$rust>(&device, &module, $name);
            check_array::<[$rust; 2]>(&device, &module, concat!($name, 2));
            check_array::<Vector3<$rust>>(&device, &module, concat!($name, 3));
            check_array::<[$rust; 4]>(&device, &module, concat!($name, 4));
            check_array::<[$rust; 8]>(&device, &module, concat!($name, 8));
            check_array::<[$rust; 16]>(&device, &module, concat!($name, 16));
        }
    )*};
}

array_tests! {
    arrays_of_char: i8, "char", "char";
    arrays_of_uchar: u8, "uchar", "uchar";
    arrays_of_short: i16, "short", "short";
    arrays_of_ushort: u16, "ushort", "ushort";
    arrays_of_int: i32, "int", "int";
    arrays_of_uint: u32, "uint", "uint";
    arrays_of_long: i64, "long", "long";
    arrays_of_ulong: u64, "ulong", "ulong";
    arrays_of_float: f32, "float", "float";
    arrays_of_half: f16, "half", "ushort";
    arrays_of_double: f64, "double", "ulong";
}

#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
struct Sample {
    id: u32,
    weights: [f32; 2],
}
impl_item!(Sample { id, weights });

#[test]
fn arrays_of_a_struct() {
    let device = shared_profiled();
    let source = format!("typedef struct {{ uint id; float weights[2]; }} Sample;\n{}", reverser("sample", "Sample"));
    check_array::<Sample>(&device, &device.build("reverse.cl", &source, "").unwrap(), "sample");
}

#[test]
fn copies_of_an_array_and_of_a_part() {
    let device = profiled();
    let whole = device.array(&ramp(1000)).unwrap().duplicate().unwrap();
    whole.slice(1..4).unwrap().copy_from(&whole.slice(501..504).unwrap()).unwrap();
    assert_eq!(whole.to_vec().unwrap()[..5], [0.0, 501.0, 502.0, 503.0, 4.0]);
    assert_eq!(assert_timed(&device, &[Write, Copy, Copy, Read]).commands[2].bytes, 12);
}

fn check_image<T: Item + Pod + PartialEq + Debug>(of: ChannelType) {
    let (device, format, pixels) = (profiled(), ImageFormat(Channels::Rgba, of), pattern::<T>(33 * 17));
    let [written, copied] =
        [&pixels, &vec![T::zeroed(); 33 * 17]].map(|it| device.image_from(format, &[33, 17], it).unwrap());
    copied.copy_from(&written).unwrap();
    assert_eq!(copied.to_vec::<T>().unwrap(), pixels);
    assert_timed(&device, &[WriteImage, WriteImage, CopyImage, ReadImage]);

    let reversed: Vec<T> = pixels.into_iter().rev().collect();
    let array = device.array(&reversed).unwrap();
    written.copy_from_array(&array).unwrap();
    assert_eq!(written.to_vec::<T>().unwrap(), reversed);
    copied.copy_to_array(&array).unwrap();
    assert!(array.to_vec().unwrap().iter().eq(reversed.iter().rev()));
    assert_timed(&device, &[Write, ArrayToImage, ReadImage, ImageToArray, Read]);
}

#[test]
fn images_of_float_char_and_uchar() {
    check_image::<[f32; 4]>(ChannelType::F32);
    check_image::<[i8; 4]>(ChannelType::I8);
    check_image::<[u8; 4]>(ChannelType::U8);
    check_image::<[u8; 4]>(ChannelType::Unorm8);
}

#[test]
fn kernels_are_reported_under_the_programs_names_while_profiling_is_on() {
    let device = support::device();
    let (entry, x) = (plans::load(&device, plans::increment()), device.array(&ramp(50_000)).unwrap());
    for on in [false, true, true, false, true, false] {
        device.set_profiling(on);
        entry.call(args![&x]).unwrap();
    }
    let profile = assert_timed(&device, &[Kernel; 3]);
    let [row] = &profile.stats[..] else { panic!("{profile}") };
    assert_eq!((&*row.subject.name, row.subject.origin.as_deref()), ("step", Some(plans::ORIGIN)));
    let times: Vec<_> = profile.commands.iter().map(|command| command.times.unwrap().duration()).collect();
    assert_eq!((row.min, row.max), (times.iter().copied().min(), times.iter().copied().max()));
    assert_eq!((row.count, row.bytes, row.total), (3, 3 * 400_000, times.iter().sum()));
    assert_eq!((profile.busy, profile.overlap), (row.total, Duration::ZERO));
    let rate = format!("{:.1}", 1_200_000.0 / row.total.as_nanos() as f64);
    assert!(profile.to_string().lines().any(|line| line.contains(plans::ORIGIN) && line.ends_with(&rate)), "{profile}");
}

#[test]
fn kernels_in_parallel_have_a_busy_time_that_is_their_union() {
    let device = support::device();
    let source =
        "kernel void k(global uint *x) { uint v = *x; for (int i = 0; i < 100000; i++) v = v * v + 3; *x = v; }";
    let kernel = support::kernel(&device, source).labelled("spin \"quoted\"\n", "a.dsl:1:1");
    let queues = [(); 3].map(|()| device.new_queue().unwrap());
    let arrays = queues.each_ref().map(|queue| queue.array(&[1u32]).unwrap());
    device.set_profiling(true);
    for (queue, array) in queues.iter().zip(&arrays).cycle().take(9) {
        unsafe { kernel.on(queue).unwrap().launch_grouped(&[1], &[1], &[array.into()]) }.unwrap();
    }
    let profile = device.take_profile().unwrap();
    let expected = (0..300_000).fold(1u32, |v, _| v.wrapping_mul(v).wrapping_add(3));
    assert!(arrays.iter().all(|array| array.to_vec().unwrap() == [expected]));

    let times: Vec<_> = profile.commands.iter().map(|command| command.times.unwrap()).collect();
    let mut edges: Vec<_> = times.iter().flat_map(|times| [times.started, times.ended]).collect();
    edges.sort();
    let is_busy = |span: &&[u64]| times.iter().any(|times| times.started <= span[0] && span[1] <= times.ended);
    let busy: u64 = edges.windows(2).filter(is_busy).map(|span| span[1] - span[0]).sum();
    assert_eq!((profile.busy, profile.busy + profile.overlap), (Duration::from_nanos(busy), profile.stats[0].total));

    let mut trace = Vec::new();
    profile.write_trace(&mut trace).unwrap();
    let trace: serde_json::Value = serde_json::from_slice(&trace).unwrap();
    let slices = trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["name"] == "spin \"quoted\"\n");
    let mut tracks: Vec<_> = slices.map(|event| event["tid"].as_u64().unwrap()).collect();
    tracks.sort();
    assert_eq!(tracks, [2, 2, 2, 3, 3, 3, 4, 4, 4]);
}
