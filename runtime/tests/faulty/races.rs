//! Another thread acts between two kernels of a call.

use std::sync::mpsc;
use std::time::Duration;

use cltailor_codegen_target::Program;
use cltailor_codegen_target::plan::{ArrayId, Expr, Output, Step};
use cltailor_runtime::{Array, Device, Entry, args};

use crate::control::{Driver, driver};
use crate::support::{self, plans};

/// An entry that gives its argument plus one twice, from two kernels with an allocation between them.
fn reads_twice(device: &Device) -> Entry {
    let first = ArrayId(2);
    let mut plan = plans::increment();
    plan.steps = [plans::launching(), vec![Step::Share(first, plans::Y)], plans::launching()].concat();
    plan.results.push(Output::Array { array: first, shape: vec![Expr::Scalar(plans::N)] });
    let program = Program::parse("entry twice(x: f32[n]) -> (second: f32[n], first: f32[n]) { (x, x) }").unwrap();
    plan.signature = program.signature(None).unwrap().clone();
    plans::load(device, plan)
}

/// Calls the entry on ones, and starts `other` on a thread between its kernels. Says whether that ended meanwhile.
fn call_around(
    driver: &Driver,
    entry: &Entry,
    x: &Array<f32>,
    patience: Duration,
    other: impl FnOnce() + Send,
) -> bool {
    x.write(&[1.0; 4]).unwrap();
    entry.call(args![x]).unwrap();
    entry.device().empty_pool();
    let mut has_ended = false;
    let results = std::thread::scope(|scope| {
        let between_kernels = || {
            let (sender, receiver) = mpsc::channel();
            scope.spawn(move || {
                other();
                _ = sender.send(());
            });
            has_ended = receiver.recv_timeout(patience).is_ok();
        };
        driver.interrupt("clCreateBuffer", 1, between_kernels, || entry.call(args![x]).unwrap())
    });
    assert_eq!(["first", "second"].map(|name| results.to_vec::<f32>(name).unwrap()), [[2.0; 4]; 2]);
    has_ended
}

#[test]
fn every_kind_of_write_waits_for_a_call_that_reads_the_array() {
    let driver = driver();
    for device in support::both_memory_models() {
        let (entry, x) = (reads_twice(&device), device.zeros::<f32>(&[4]).unwrap());
        let on_other_queue = x.on(&device.new_queue().unwrap()).unwrap();
        let nines = device.array(&[9f32; 4]).unwrap();
        let image = device.image_from(crate::FLOAT, &[2, 2], &[9f32; 4]).unwrap();
        let kernel = support::kernel(&device, "kernel void k(global float *x) { *x = 9; }");
        let last = x.slice(3..).unwrap();
        let writes: [&(dyn Fn() + Sync); 9] = [
            &|| x.write(&[9.0; 4]).unwrap(),
            &|| last.write(&[9.0]).unwrap(),
            &|| x.reinterpret::<u32>().unwrap().fill(9f32.to_bits()).unwrap(),
            &|| on_other_queue.fill(9.0).unwrap(),
            &|| on_other_queue.copy_from(&nines).unwrap(),
            &|| drop(x.write_async(vec![9.0; 4]).unwrap()),
            &|| x.clone().with_slice(|items| items.fill(9.0)).unwrap(),
            &|| image.copy_to_array(&x).unwrap(),
            &|| unsafe { kernel.launch_grouped(&[1], &[1], &[(&last).into()]).unwrap() },
        ];
        for (index, write) in writes.into_iter().enumerate() {
            assert!(!call_around(&driver, &entry, &x, Duration::from_millis(30), write), "write {index}");
            assert_eq!(last.to_vec().unwrap(), [9.0], "write {index}");
        }
    }
}

#[test]
fn readers_do_not_wait_for_a_call() {
    let driver = driver();
    let device = support::device();
    let (entry, x) = (reads_twice(&device), device.zeros::<f32>(&[4]).unwrap());
    let read = || {
        assert_eq!(entry.on(&device.new_queue().unwrap()).unwrap().call(args![&x]).unwrap().iter().len(), 2);
        assert_eq!(x.duplicate().unwrap().to_vec().unwrap(), x.to_vec().unwrap());
    };
    assert!(call_around(&driver, &entry, &x, Duration::from_secs(60), read));
}
