//! Variants that the driver refuses, at each step and in their middle.

use cltailor_codegen_target::plan::{ArrayId, Plan, Purpose, Step, Variant};
use cltailor_codegen_target::{HostArray, HostValue, Options, Origin, Program};
use cltailor_runtime::{Argument, Device, Error, OpenOptions, Results, args};
use opencl_sys::*;

use crate::control::driver;
use crate::support::plans::{self, INCREMENT, X, int};
use crate::support::{self, assert_fails};

const TEMPORARY: ArrayId = ArrayId(2);

fn lenient() -> OpenOptions {
    OpenOptions { strict: false, ..support::options() }
}

/// A plan whose first variant starts with some steps of its own.
fn fast_then_portable(first_steps: Vec<Step>) -> Plan {
    let uses_images = first_steps.iter().any(|step| matches!(step, Step::Image { .. }));
    let mut code = plans::code(plans::kernel("fast", 32, INCREMENT));
    code.steps = [first_steps, code.steps, vec![Step::Release(TEMPORARY)]].concat();
    let mut fast = Variant::new("fast", Vec::new(), code);
    fast.uses_images = uses_images;
    plans::plan(vec![fast, plans::variant("portable", plans::kernel("slow", 1, INCREMENT))], plans::launching())
}

fn allocate(bytes: i64) -> Step {
    let purpose = Purpose { array: "a temporary".into(), origin: Origin(plans::ORIGIN.into()) };
    Step::Allocate { array: TEMPORARY, bytes: int(bytes), purpose }
}

/// The one variant that ran.
fn ran(results: &Results) -> &str {
    assert_eq!(results.to_vec::<f32>(0).unwrap(), [2.0; 4]);
    assert_eq!(results.variants().count(), 1);
    results.variants().next().unwrap().1
}

#[test]
fn a_refusal_at_any_step_falls_to_the_next_variant() {
    let driver = driver();
    let clear = Step::Clear { array: TEMPORARY, bytes: int(4) };
    let image = Step::Image { image: TEMPORARY, from: X, extent: vec![int(2), int(2)] };
    let plan = fast_then_portable(vec![allocate(4), clear, image]);
    // Each with whether it is remembered, so that the next call does not build the kernel again.
    let refusals = [
        ("clGetSupportedImageFormats", CL_OUT_OF_RESOURCES, false),
        ("clCreateProgramWithSource", CL_OUT_OF_HOST_MEMORY, false),
        ("clBuildProgram", CL_OUT_OF_RESOURCES, true),
        ("clCreateKernel", CL_INVALID_KERNEL, true),
        ("clGetKernelWorkGroupInfo", CL_INVALID_KERNEL, true),
        ("clEnqueueFillBuffer", CL_OUT_OF_RESOURCES, false),
        ("clCreateImage", CL_IMAGE_FORMAT_NOT_SUPPORTED, false),
        ("clEnqueueCopyBufferToImage", CL_INVALID_IMAGE_SIZE, false),
        ("clSetKernelArg", CL_INVALID_ARG_SIZE, false),
        ("clEnqueueNDRangeKernel", CL_OUT_OF_RESOURCES, false),
        ("clEnqueueNDRangeKernel", CL_INVALID_WORK_GROUP_SIZE, false),
    ];
    let folder = tempfile::tempdir().unwrap();
    for (call, code, is_remembered) in refusals {
        // A cached binary that fails is built from source instead, which would hide the refusal.
        let is_build = call.contains("Program");
        let device =
            support::open(if is_build { lenient() } else { OpenOptions { strict: false, ..crate::cached(&folder) } });
        let (entry, x) = (plans::load(&device, plan.clone()), device.array(&[1f32; 4]).unwrap());
        driver.fail(call, 0, 1, code);
        let results = entry.call(args![&x]).unwrap();
        assert_eq!(ran(&results), "portable", "{call}");
        assert!(results.warnings().eq([results.warnings().find(|warning| warning.contains(call)).unwrap()]));
        assert_eq!(ran(&entry.call(args![&x]).unwrap()), if is_remembered { "portable" } else { "fast" }, "{call}");
    }

    let strict = plans::load(&support::open(crate::cached(&folder)), plan);
    driver.fail("clEnqueueNDRangeKernel", 0, 1, CL_OUT_OF_RESOURCES);
    assert_fails(strict.call(args![&[1f32; 4]]), "clEnqueueNDRangeKernel failed with CL_OUT_OF_RESOURCES");
}

#[test]
fn an_image_past_the_devices_limits_falls_to_the_next_variant() {
    let _driver = driver();
    let image = Step::Image { image: TEMPORARY, from: X, extent: vec![int(1 << 30), int(1)] };
    let results = plans::load(&support::device(), fast_then_portable(vec![image])).call(args![&[1f32; 4]]).unwrap();
    assert_eq!((ran(&results), results.warnings().count()), ("portable", 0));
}

#[test]
fn when_every_variant_is_refused_the_next_call_tries_again() {
    let driver = driver();
    let entry = plans::load(&support::open(lenient()), fast_then_portable(Vec::new()));
    for call in ["clCreateKernel", "clEnqueueNDRangeKernel"] {
        driver.fail(call, 0, u64::MAX, CL_OUT_OF_RESOURCES);
        assert!(matches!(assert_fails(entry.call(args![&[1f32; 4]]), call), Error::Driver { .. }));
    }
    // A driver that allocates at a buffer's first use.
    driver.fail("clEnqueueNDRangeKernel", 0, u64::MAX, CL_MEM_OBJECT_ALLOCATION_FAILURE);
    let error = assert_fails(entry.call(args![&[1f32; 4]]), "for the arrays of `step`");
    assert!(error.to_string().starts_with(plans::ORIGIN), "{error}");
    driver.reset();
    assert_eq!(ran(&entry.call(args![&[1f32; 4]]).unwrap()), "portable");
}

#[test]
fn temporaries_that_do_not_fit_fall_to_the_next_variant_and_are_released() {
    let _driver = driver();
    let device = support::open(OpenOptions { memory_limit: Some(1 << 20), ..lenient() });
    let too_many =
        [allocate(600_000), Step::Share(ArrayId(3), TEMPORARY), allocate(600_000), Step::Release(ArrayId(3))];
    let mut plan = fast_then_portable(too_many.into());
    plan.variables.arrays = 4;
    // There is room for this only once the first variant's memory is free.
    plan.steps.push(allocate(600_000));
    let results = plans::load(&device, plan).call(args![&[1f32; 4]]).unwrap();
    assert_eq!(ran(&results), "portable");
    let warning = results.warnings().next().unwrap();
    assert!(warning.contains("model.dsl:3:5: cannot allocate 600000 bytes for a temporary"), "{warning}");
}

/// Refuses each kernel of a call in turn, and compares what comes out, results or fault, with the evaluator's.
fn refuse_each_kernel(text: &str, inputs: &[Vec<i32>]) {
    let driver = driver();
    let program = Program::parse(text).unwrap();
    let load = |device: &Device| device.load(&program, None, &Options::default()).unwrap();
    let (entry, reference) = (load(&support::open(lenient())), load(&Device::host()));
    for input in inputs {
        let input = HostValue::from(HostArray::from_slice(input));
        let outcome = |entry: &cltailor_runtime::Entry| match entry.call(&[Argument::from(&input)]) {
            Ok(results) => Ok(results.to_host().unwrap()),
            Err(error) => Err(error.to_string()),
        };
        let expected = outcome(&reference);
        driver.reset();
        assert!(outcome(&entry) == expected);
        let kernels = driver.calls("clEnqueueNDRangeKernel");
        assert!(kernels > 1, "no variant has a middle");
        for passed in 0..kernels {
            driver.fail("clEnqueueNDRangeKernel", passed, 1, CL_OUT_OF_RESOURCES);
            let actual = outcome(&entry);
            assert!(actual == expected, "with kernel {passed} of {kernels} refused: {:?}", actual.err());
        }
    }
}

#[test]
fn updates_in_place_are_not_applied_twice_and_a_fault_is_kept() {
    let text = "entry e(x: i32[n]) -> (y: (i32, i32)[n]) {
        var y = map i in 0..n { (x[i], 0i32) };
        for round in 0..2 {
            y = scatter(y) i in 0..n { (n - 1 - i, (y[i].0 + 1, y[i].1 + x[i])) };
            y = scatter(y) i in 0..n / 2 { (2 * i, (1000 / x[i], i32(round))) };
        }
        y
    }";
    refuse_each_kernel(text, &[Vec::from_iter(1..5000), Vec::from_iter(-7..5000)]);
}

#[test]
fn a_sort_starts_again_after_a_refusal_between_its_passes() {
    let keys = (0..200_000i32).map(|index| index.wrapping_mul(-1_640_531_535));
    refuse_each_kernel("entry e(x: i32[n]) -> (y: i32[n]) { sort i in 0..n { (x[i], x[i]) } }", &[keys.collect()]);
}

const PUT: &str = "entry put(x: f32[n], at: i64[m]) -> (y: f32[n]) { scatter(x) i in 0..m { (at[i], 9.0) } }";

#[test]
fn a_refused_update_is_done_by_the_next_variant_wherever_its_array_comes_from() {
    let (driver, device) = (driver(), support::open(lenient()));
    let put = support::load(&device, PUT, "put");
    let [kept, supplied, given_up] = [(); 3].map(|()| device.array(&[1f32; 4]).unwrap());
    let cases = [(given_up, None), (kept.clone(), None), (kept.clone(), Some(("y", &*supplied)))];
    for (x, array) in cases {
        driver.fail("clEnqueueNDRangeKernel", 0, 1, CL_OUT_OF_RESOURCES);
        let results = put.call_into(args![x, &[2i64]], array.as_slice()).unwrap();
        assert_eq!((results.to_vec::<f32>(0).unwrap(), results.warnings().count()), (vec![1.0, 1.0, 9.0, 1.0], 1));
        assert_eq!(kept.to_vec().unwrap(), [1.0; 4]);
    }
}

#[test]
fn loading_again_retries_a_build_that_failed() {
    let (driver, device) = (driver(), support::open(lenient()));
    let warnings = || support::load(&device, PUT, "put").call(args![&[1f32], &[0i64]]).unwrap().warnings().count();
    driver.fail("clCreateKernel", 0, 1, CL_INVALID_KERNEL);
    assert_eq!([warnings(), warnings()], [1, 0]);
}
