//! Calls: blocking, pending, chained, and from several threads and queues.

use std::time::Duration;

use cltailor_codegen_target::Prim;
use cltailor_codegen_target::plan::{ArrayId, Expr, Output, Predictability, Step, Variant, Work};
use cltailor_runtime::{Argument, Error, OpenOptions, args};

use crate::support::plans::{self, N, X, Y, int, prim};
use crate::support::{self, assert_fails, ramp};

const OUT_OF_BOUNDS: &str = "model.dsl:3:5: index -7 is out of bounds for axis 0 of `x`, which has size 3";

#[test]
fn host_slices_of_any_size_and_alignment_are_arguments() {
    let items = ramp(200_001);
    for device in support::both_memory_models() {
        let entry = plans::load(&device, plans::increment());
        for range in [0..1, 1..100, 0..200_000, 3..199_999] {
            let expected = &items[range.start + 1..range.end + 1];
            assert_eq!(entry.call(args![&items[range.clone()]]).unwrap().to_vec::<f32>("y").unwrap(), expected);
            let pending = entry.enqueue(args![x = &items[range]]).unwrap();
            assert_eq!(pending.wait().unwrap().to_vec::<f32>(0).unwrap(), expected);
        }
    }
}

#[test]
fn a_fault_is_an_error_and_the_next_call_runs() {
    for device in support::both_memory_models() {
        let entry = plans::load(&device, plans::gather());
        for _ in 0..2 {
            assert!(matches!(assert_fails(entry.call(args![&[0f32, -7.0, 1.0]]), OUT_OF_BOUNDS), Error::Fault(_)));
            let results = entry.call(args![&[1f32, 2.0, 0.0]]).unwrap();
            assert_eq!(results.to_vec::<f32>("y").unwrap(), [2.0, 0.0, 1.0]);
            assert_eq!(results.scalar::<f32>("first").unwrap(), 2.0);
        }
    }
}

#[test]
fn each_pending_call_reports_its_own_outcome() {
    for device in support::both_memory_models() {
        let entry = plans::load(&device, plans::gather());
        let inputs = [[1f32, 2.0, 0.0], [0.0, -7.0, 1.0], [2.0, 0.0, 1.0]];
        let [good, bad, later] = inputs.map(|x| entry.enqueue(args![&x]).unwrap());
        drop(entry.enqueue(args![&inputs[1]]).unwrap());
        assert_eq!(later.wait().unwrap().scalar::<f32>("first").unwrap(), 1.0);
        assert_fails(bad.wait(), OUT_OF_BOUNDS);
        assert_eq!(good.wait().unwrap().scalar::<f32>("first").unwrap(), 2.0);
    }
}

#[test]
fn a_failure_follows_the_data_down_a_chain() {
    let device = support::device();
    let [gather, increment] = [plans::gather(), plans::increment()].map(|plan| plans::load(&device, plan));
    let mut array = gather.enqueue(args![&[0f32, -7.0, 1.0]]).unwrap().array::<f32>("y").unwrap();
    for _ in 0..100 {
        array = gather.enqueue(args![&array]).unwrap().array("y").unwrap();
    }
    assert_fails(array.slice(1..).unwrap().to_vec(), OUT_OF_BOUNDS);
    assert_fails(array.read_async().unwrap().wait(), OUT_OF_BOUNDS);
    assert_fails(array.duplicate(), OUT_OF_BOUNDS);
    assert_fails(increment.call(args![&array]), OUT_OF_BOUNDS);
    assert_fails(increment.enqueue(args![&array]).unwrap().wait(), OUT_OF_BOUNDS);
}

#[test]
fn a_chain_of_pending_calls_alternates_between_two_buffers() {
    let device = support::device();
    let entry = plans::load(&device, plans::increment());
    let mut array = device.array(&ramp(1000)).unwrap();
    for _ in 0..100 {
        array = entry.enqueue(args![&array]).unwrap().array("y").unwrap();
    }
    assert_eq!(array.to_vec().unwrap(), ramp(1100)[100..]);
    assert_eq!(device.pool_stats().misses, 2);
}

#[test]
fn the_host_steers_a_loop_by_what_it_reads() {
    for device in support::both_memory_models() {
        let x = device.array(&ramp(70)).unwrap();
        let results = plans::load(&device, plans::count_to(30.0)).call(args![&x]).unwrap();
        assert_eq!(results.to_vec::<f32>("y").unwrap(), ramp(100)[30..]);
        assert_eq!(results.variants().collect::<Vec<_>>(), [("step", "portable")]);
        assert_eq!((x.to_vec().unwrap(), device.pool_stats().misses), (ramp(70), 3));
    }
}

#[test]
fn arguments_are_never_written_or_given_back_as_results() {
    let device = support::device();
    let clear = [
        Step::Own { array: Y, bytes: plans::array_bytes(), purpose: Default::default() },
        Step::Clear { array: Y, bytes: int(8) },
    ];
    let cleared = plans::load(&device, plans::plan(Vec::new(), [&[Step::Share(Y, X)], &clear[..]].concat()));
    let identity = plans::load(&device, plans::plan(Vec::new(), vec![Step::Share(Y, X)]));
    let (items, view) = (ramp(100_000), device.array(&ramp(5)).unwrap().slice(1..).unwrap());
    assert_eq!(cleared.call(args![&view]).unwrap().to_vec::<f32>(0).unwrap(), [0.0, 0.0, 3.0, 4.0]);
    assert_eq!(cleared.call(args![&items]).unwrap().to_vec::<f32>(0).unwrap()[..3], [0.0, 0.0, 2.0]);
    for argument in [Argument::from(&view), Argument::from(&items)] {
        identity.call(&[argument]).unwrap().array(0).unwrap().fill(9f32).unwrap();
    }
    assert_eq!((view.to_vec().unwrap(), items), (ramp(5)[1..].to_vec(), ramp(100_000)));
}

#[test]
fn a_sampled_array_goes_through_an_image() {
    let device = support::device();
    let image = ArrayId(2);
    let mut code = plans::code(plans::kernel("increment", 32, ""));
    code.kernels[0].source = "kernel void increment(read_only image2d_t x, global float *y) {
        y[get_global_id(0)] = read_imagef(x, (int2)(get_global_id(0) % 32, get_global_id(0) / 32)).x + 1; }"
        .into();
    if let Step::Dispatch(dispatch) = &mut code.steps[0] {
        use cltailor_codegen_target::plan::Argument::{Input, Output};
        dispatch.args = vec![Input(image), Output(Y)];
    }
    code.steps.insert(0, Step::Image { image, from: X, extent: vec![int(32), int(2)] });
    let mut variant = Variant::new("image", Vec::new(), code);
    variant.uses_images = true;
    let plan = plans::plan(vec![variant], plans::launching());
    let view = device.array(&ramp(65)).unwrap().slice(1..).unwrap();
    assert_eq!(plans::load(&device, plan).call(args![&view]).unwrap().to_vec::<f32>(0).unwrap(), ramp(66)[2..]);
}

#[test]
fn wrong_calls_name_their_cause() {
    let device = support::device();
    let mut plan = plans::gather();
    plan.fixed.push(("n".into(), 3i64.into()));
    plan.results[1] = Output::Scalar(Expr::Const(4f32.into()));
    let (entry, x) = (plans::load(&device, plan), [0f32; 3]);
    assert_fails(entry.call(args![]), "takes 1 argument (x), but got 0");
    assert_fails(entry.call(args![z = &x]), "no parameter `z`; it takes x");
    assert_fails(entry.call(args![x = &x, x = &x]), "`x` is given twice");
    assert_fails(entry.call(args![&[1i32]]), "must be f32[n], but is i32[1]");
    assert_fails(entry.call(&[Argument::shaped(&[4], &x)]), "has 4 elements, not 3");
    assert_fails(entry.call(args![&x[..2]]), "specialized for `n` = 3, but got 2");
    assert_fails(entry.call(args![&support::device().array(&x).unwrap()]), "argument `x` belongs to another opening");
    let results = entry.call(args![&x]).unwrap();
    assert_eq!(results.scalar::<f32>(1).unwrap(), 4.0);
    assert_fails(results.get("z"), "no result `z`; it gives y, first");
    assert_fails(results.scalar::<i32>("first"), "is f32, not i32");
    assert_fails(results.array::<f32>("first"), "is a scalar");
}

#[test]
fn the_host_checks_conditions_and_the_byte_order() {
    let device = support::device();
    let mut plan = plans::increment();
    let ok = prim(Prim::Lt, [int(3), Expr::Scalar(N)]);
    plan.steps.push(Step::Check { ok, site: 0, details: [int(-7), Expr::Scalar(N)] });
    assert_fails(plans::load(&device, plan.clone()).call(args![&[0f32; 3]]), OUT_OF_BOUNDS);
    plan.big_endian ^= true;
    assert!(matches!(assert_fails(unsafe { device.load_plan(plan) }, "endian"), Error::Unmet(_)));
}

#[test]
fn eight_threads_call_one_entry_without_mixing_arguments() {
    let device = support::device();
    let entry = plans::load(&device, plans::increment());
    std::thread::scope(|scope| {
        for thread in 0..8 {
            let entry = if thread % 2 == 0 { entry.clone() } else { entry.on(&device.new_queue().unwrap()).unwrap() };
            scope.spawn(move || {
                for turn in 0..100 {
                    let (value, count) = ((thread * 1000 + turn) as f32, 100 + thread);
                    let results = entry.call(args![&vec![value; count]]).unwrap();
                    assert_eq!(results.to_vec::<f32>(0).unwrap(), vec![value + 1.0; count]);
                }
            });
        }
    });
}

#[test]
fn queues_wait_for_each_other_where_their_data_requires() {
    for device in support::both_memory_models() {
        let entry = plans::load(&device, plans::increment());
        let entries = [entry.on(&device.new_queue().unwrap()).unwrap(), entry];
        let mut array = device.array(&ramp(20_000)).unwrap();
        for turn in 0..40 {
            let next = entries[turn % 2].enqueue(args![&array]).unwrap().array("y").unwrap();
            // The other queue overwrites what this call has yet to read.
            array.on(entries[1 - turn % 2].device()).unwrap().fill(-1.0).unwrap();
            array = next;
        }
        assert_eq!(array.on(entries[0].device()).unwrap().to_vec().unwrap(), ramp(20_040)[40..]);
    }
}

/// The launches in each of two calls of a kernel that has 40 groups for each compute unit, and one more.
fn launches(limit: Duration, steps: i64, predictability: Predictability) -> [usize; 2] {
    let device = support::open(OpenOptions { launch_limit: Some(limit), ..support::options() });
    let count = device.target().unwrap().compute_units() as usize * 32 * 40 + 1;
    let mut code = plans::code(plans::kernel("increment", 32, plans::INCREMENT));
    let Step::Dispatch(dispatch) = &mut code.steps[0] else { panic!("the variant only dispatches") };
    dispatch.work = Some(Work { steps: int(steps), predictability });
    let plan = plans::plan(vec![Variant::new("portable", Vec::new(), code)], plans::launching());
    let entry = plans::load(&device, plan);
    device.set_profiling(true);
    [(); 2].map(|()| {
        assert_eq!(entry.call(args![&ramp(count)]).unwrap().to_vec::<f32>(0).unwrap(), ramp(count + 1)[1..]);
        device.take_profile().unwrap().commands.iter().filter(|command| command.subject.kernel.is_some()).count()
    })
}

const HOUR: Duration = Duration::from_secs(3600);

#[test]
fn a_long_launch_is_split_where_there_is_a_watchdog() {
    assert_eq!(launches(Duration::ZERO, 1, Predictability::Steady), [41, 41]);
    // The pieces have 1, 8 and the remaining groups for each unit. The second call knows that the first was short.
    assert_eq!(launches(HOUR, i64::MAX, Predictability::Steady), [3, 1]);
}

#[test]
fn a_launch_of_little_work_is_not_split() {
    assert_eq!(launches(HOUR, 1 << 20, Predictability::Steady), [1, 1]);
    assert_eq!(launches(HOUR, 1 << 20, Predictability::Bounded), [1, 1]);
}

#[test]
fn a_launch_that_data_steer_is_never_taken_to_be_short() {
    // No piece has more than 16 groups for each unit.
    assert_eq!(launches(HOUR, i64::MAX, Predictability::Bounded), [4, 3]);
    assert_eq!(launches(HOUR, 1, Predictability::Unbounded), [4, 3]);
}
