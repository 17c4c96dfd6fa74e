//! The runtime behind a driver that fails, or answers falsely.
#![cfg(target_os = "linux")]
#![allow(unsafe_code)]

mod control;
mod failures;
mod loops;
mod quirks;
mod races;
mod refusals;
#[path = "../support/mod.rs"]
mod support;
mod tuning;

use cltailor_clinfo::{Defect, Inventory};
use cltailor_runtime::{BuildCache, ChannelType, Channels, Device, Error, ImageFormat, OpenOptions, Result, args};
use opencl_sys::*;

use control::{Driver, driver};
use support::{assert_fails, plans, ramp};

const FLOAT: ImageFormat = ImageFormat(Channels::R, ChannelType::F32);

/// Fails each OpenCL call of a job in turn. The job asserts its results.
fn fail_each_call(driver: &Driver, codes: &[i32], job: impl Fn() -> Result<()>) {
    driver.reset();
    job().unwrap();
    let handles = driver.handles();
    for &code in codes {
        let mut errors = 0;
        for call in 0.. {
            driver.reset();
            driver.fail("cl", call, 1, code);
            let outcome = job();
            assert_eq!(driver.handles(), handles, "handles after call {call} gave {code}: {outcome:?}");
            if driver.calls("cl") <= call {
                outcome.unwrap();
                break;
            }
            if let Err(error) = outcome {
                let is_typed =
                    matches!(error, Error::Driver { .. } | Error::DeviceLost { .. } | Error::OutOfMemory { .. });
                assert!(is_typed, "call {call} gave {code}: {error:?}");
                errors += 1;
            }
        }
        assert!(errors > 5);
    }
}

fn calls(device: &Device) -> Result<()> {
    let [gather, increment] = [plans::gather(), plans::increment()].map(|plan| plans::load(device, plan));
    let results = gather.call(args![&[1f32, 2.0, 0.0]])?;
    assert_eq!((results.to_vec::<f32>("y")?, results.scalar::<f32>("first")?), (vec![2.0, 0.0, 1.0], 2.0));
    match gather.call(args![&[5f32]]) {
        Err(Error::Fault(_)) => {}
        other => other.map(|_| panic!("the fault was lost"))?,
    }
    assert_eq!(increment.call(args![&ramp(70_000)])?.to_vec::<f32>(0)?, ramp(70_001)[1..]);
    device.set_profiling(true);
    let first = gather.enqueue(args![&results.array::<f32>("y")?])?;
    let second = increment.on(&device.new_queue()?)?.enqueue(args![&first.array::<f32>("y")?])?;
    assert_eq!(second.wait()?.to_vec::<f32>(0)?, [2.0, 3.0, 1.0]);
    device.take_profile().map(drop)
}

fn transfers(device: &Device) -> Result<()> {
    let large = vec![7u8; 8 << 20];
    assert!(device.array(&large)?.to_vec()? == large);
    let array = device.array_from_vec(ramp(70_000))?.slice(..4)?;
    array.slice(3..)?.fill(9.0)?;
    array.slice(..1)?.write_async(vec![8.0])?.wait()?;
    let [one, other] = [device.image(FLOAT, &[2, 2])?, device.image_from(FLOAT, &[2, 2], &[0f32; 4])?];
    one.copy_from_array(&array.duplicate()?)?;
    other.copy_from(&one)?;
    assert_eq!(other.to_vec::<f32>()?, [8.0, 1.0, 2.0, 9.0]);
    other.region(&[0, 1], &[2, 1])?.copy_to_array(&array.slice(..2)?)?;
    assert_eq!(array.read_async()?.wait()?, [2.0, 9.0, 2.0, 9.0]);
    let adopted = unsafe { support::options().adopt(device.raw()?.queue)? };
    assert_eq!(unsafe { adopted.adopt_array::<f32>(array.raw()?, array.byte_offset(), &[1])? }.to_vec()?, [2.0]);
    Ok(())
}

fn cached(folder: &tempfile::TempDir) -> OpenOptions {
    OpenOptions { cache: Some(BuildCache::at(folder.path())), ..support::options() }
}

#[test]
fn any_call_may_fail_while_entries_run() {
    let (driver, folder) = (driver(), tempfile::tempdir().unwrap());
    for share_host_memory in [true, false] {
        let options = OpenOptions { share_host_memory, ..cached(&folder) };
        let codes = [CL_OUT_OF_RESOURCES, CL_MEM_OBJECT_ALLOCATION_FAILURE];
        fail_each_call(&driver, &codes, || calls(&support::try_open(&options)?));
    }
}

#[test]
fn any_call_may_fail_in_transfers() {
    let driver = driver();
    for share_host_memory in [true, false] {
        let options = OpenOptions { share_host_memory, ..support::options() };
        fail_each_call(&driver, &[CL_OUT_OF_HOST_MEMORY], || transfers(&support::try_open(&options)?));
    }
}

#[test]
fn any_call_may_fail_in_a_cold_build() {
    let (driver, folder) = (driver(), tempfile::tempdir().unwrap());
    fail_each_call(&driver, &[CL_OUT_OF_HOST_MEMORY], || {
        BuildCache::at(folder.path()).clear()?;
        let device = support::try_open(&cached(&folder))?;
        let kernel = device.build("k.cl", "kernel void k(global int *x) { *x = 3; }", "")?.kernel("k")?;
        let x = device.array(&[0])?;
        unsafe { kernel.launch_grouped(&[1], &[1], &[(&x).into()])? };
        x.to_vec().map(|x| assert_eq!(x, [3]))
    });
}

#[test]
fn a_lost_device_stays_lost_and_can_be_opened_again() {
    let driver = driver();
    let device = support::device();
    let (entry, x) = (plans::load(&device, plans::increment()), device.array(&[1f32]).unwrap());
    driver.fail("clFinish", 0, u64::MAX, CL_INVALID_COMMAND_QUEUE);
    assert!(matches!(entry.call(args![&x]), Err(Error::DeviceLost { call: "clFinish", .. })));
    driver.reset();
    assert_fails(x.to_vec(), "the device was lost");
    calls(&support::device()).unwrap();
}

#[test]
fn a_command_that_ends_abnormally_loses_the_device() {
    let driver = driver();
    let device = support::device();
    let pending = plans::load(&device, plans::increment()).enqueue(args![&[1f32]]).unwrap();
    let queued = device.zeros::<u8>(&[1]).unwrap().read_async().unwrap();
    driver.answer(CL_EVENT_COMMAND_EXECUTION_STATUS, &CL_OUT_OF_RESOURCES.to_ne_bytes());
    driver.fail("clWaitForEvents", 0, u64::MAX, CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
    assert_fails(queued.wait(), "the device was lost");
    assert_fails(pending.wait(), "the device was lost");
}

#[test]
fn exhaustion_in_the_driver_empties_the_pool_and_is_tried_again() {
    let driver = driver();
    for function in ["clCreateBuffer", "clEnqueueFillBuffer"] {
        let device = support::device();
        drop(device.zeros::<u8>(&[5000]).unwrap());
        driver.fail(function, 0, 1, CL_MEM_OBJECT_ALLOCATION_FAILURE);
        let _held = device.zeros::<u8>(&[100]).unwrap();
        assert_eq!(device.pool_stats().idle_bytes, 0);
        driver.fail(function, 0, 2, CL_MEM_OBJECT_ALLOCATION_FAILURE);
        assert!(matches!(device.zeros::<u8>(&[100]), Err(Error::OutOfMemory { .. })));
        calls(&device).unwrap();
    }
}

#[test]
fn a_second_opening_loads_binaries_until_the_driver_changes() {
    let (driver, folder) = (driver(), tempfile::tempdir().unwrap());
    driver.pose_as("A platform whose binaries cost nothing");
    let sources_built = || {
        let before = driver.calls("clCreateProgramWithSource");
        calls(&support::open(cached(&folder))).unwrap();
        driver.calls("clCreateProgramWithSource") - before
    };
    assert_eq!([sources_built(), sources_built()], [2, 0]);
    driver.answer(CL_DRIVER_VERSION, b"99.9\0");
    assert_eq!(sources_built(), 2);
}

#[test]
fn a_driver_that_compiles_again_for_a_binary_gives_one_only_on_request() {
    let (driver, folder) = (driver(), tempfile::tempdir().unwrap());
    // Tells whether the driver was asked for a binary, and whether it was given one.
    let run = |saves: bool| {
        let device = support::open(cached(&folder));
        driver.reset();
        let entry = plans::load(&device, plans::increment());
        assert_eq!(entry.call(args![&[1f32]]).unwrap().to_vec::<f32>(0).unwrap(), [2.0]);
        if saves {
            entry.save_builds();
        }
        drop(entry);
        ["clGetProgramInfo", "clCreateProgramWithBinary"].map(|call| driver.calls(call) > 0)
    };
    let expected = match support::device().target().unwrap().has_defect(Defect::BinaryCompilesAgain) {
        true => [[false, false], [false, false], [true, false], [false, true]],
        false => [[true, false], [false, true], [false, true], [false, true]],
    };
    assert_eq!([false, false, true, false].map(run), expected);

    let device = support::open(cached(&folder));
    let module = device.build("k.cl", "kernel void k() {}", "").unwrap();
    driver.reset();
    drop((module, device));
    assert_eq!(driver.calls("clGetProgramInfo"), 0);
}

#[test]
fn a_repeated_call_is_one_launch_and_sets_no_argument() {
    let driver = driver();
    let device = support::device();
    let (entry, x) = (plans::load(&device, plans::increment()), device.array(&ramp(10)).unwrap());
    entry.call(args![&x]).unwrap();
    driver.reset();
    entry.call(args![&x]).unwrap();
    assert_eq!(["clEnqueue", "clSetKernelArg", "clCreate"].map(|prefix| driver.calls(prefix)), [1, 0, 0]);
    assert!(driver.calls("clFinish") <= 1);
}

#[test]
fn times_that_are_zero_or_run_backwards_are_unavailable() {
    let driver = driver();
    let device = support::device();
    device.set_profiling(true);
    let all = [
        CL_PROFILING_COMMAND_QUEUED,
        CL_PROFILING_COMMAND_SUBMIT,
        CL_PROFILING_COMMAND_START,
        CL_PROFILING_COMMAND_END,
    ];
    for times in [[0u64; 4], [5, 6, 8, 7], [6, 5, 7, 8]] {
        all.into_iter().zip(times).for_each(|(parameter, time)| driver.answer(parameter, &time.to_ne_bytes()));
        device.array(&[1u8]).unwrap();
        let profile = device.take_profile().unwrap();
        assert_eq!((profile.commands[0].times, profile.gigabytes_per_second(&profile.stats[0])), (None, None));
        assert_eq!(profile.to_string().matches("unavailable").count(), 4, "{profile}");
    }
}

#[test]
fn a_kernel_whose_own_group_limit_is_too_low_gives_way() {
    let driver = driver();
    driver.answer(CL_KERNEL_WORK_GROUP_SIZE, &12usize.to_ne_bytes());
    let variant = |name, group| plans::variant(name, plans::kernel("k", group, plans::INCREMENT));
    let plan = plans::plan(vec![variant("fast", 32), variant("portable", 1)], plans::launching());
    let call = |strict| {
        plans::load(&support::open(OpenOptions { strict, ..support::options() }), plan.clone()).call(args![&[1f32]])
    };
    assert_eq!(call(false).unwrap().variants().next(), Some(("step", "portable")));
    assert_fails(call(true), "needs groups of 32, and the driver allows it 12");
}

#[test]
fn generated_kernels_obey_their_own_group_limits() {
    let text = "entry f(x: f32[r, c]) -> (y: f32[r]) { map i in 0..r { reduce(+) j in 0..c { x[i, j] } } }";
    let program = cltailor_codegen_target::Program::parse(text).unwrap();
    let (driver, gpu) = (driver(), cltailor_clinfo::Target::from_catalog("nvidia-h100").unwrap());
    for limit in [192usize, 12] {
        driver.answer(CL_KERNEL_WORK_GROUP_SIZE, &limit.to_ne_bytes());
        let device = support::open(OpenOptions { strict: false, ..support::options() });
        let entry = device.load_as(&gpu, &program, None, &Default::default()).unwrap();
        let results = entry.call(args![&device.array_with_shape(&[2, 3], &ramp(6)).unwrap()]).unwrap();
        assert_eq!(results.to_vec::<f32>(0).unwrap(), [3.0, 12.0]);
        // The target has 32 lanes, so only the last resort has smaller groups.
        assert_eq!(results.variants().next() == Some(("map1", "portable")), limit < 32);
    }
}

#[test]
fn without_images_a_buffer_takes_over_or_the_lack_is_named() {
    let driver = driver();
    driver.answer(CL_DEVICE_IMAGE_SUPPORT, &CL_FALSE.to_ne_bytes());
    Inventory::release();
    let device = support::device();
    assert_fails(device.image(FLOAT, &[2, 2]), "has no images");
    let mut variants = ["image", "buffer"].map(|name| plans::variant(name, plans::kernel("k", 32, plans::INCREMENT)));
    variants[0].uses_images = true;
    let plan = plans::plan(variants.into(), plans::launching());
    assert_eq!(plans::load(&device, plan).call(args![&[1f32]]).unwrap().variants().next(), Some(("step", "buffer")));
}

#[test]
fn transfers_to_a_device_of_the_other_byte_order_are_swapped() {
    let driver = driver();
    driver.answer(CL_DEVICE_ENDIAN_LITTLE, &u32::from(cfg!(target_endian = "big")).to_ne_bytes());
    let device = support::device();
    let array = device.array(&[0x0102u16, 0]).unwrap();
    array.slice(1..).unwrap().fill(0x0304).unwrap();
    assert_eq!(array.read_async().unwrap().wait().unwrap(), [0x0102, 0x0304]);
    assert_eq!(
        array.reinterpret::<u8>().unwrap().to_vec().unwrap(),
        bytemuck::cast_slice::<u16, u8>(&[0x0201, 0x0403])
    );
}
