//! Many threads on the same few arrays.

use cltailor_codegen_target::{Options, Program};
use cltailor_runtime::{Array, Device, Entry, args};

use crate::support;

const LENGTH: usize = 2000;

/// Every operation leaves an array with one value throughout, so any other contents come from a race.
fn act(action: usize, value: i32, spread: &Entry, [a, b]: [&Array<i32>; 2]) {
    let assert_uniform = |items: Vec<i32>| assert!(items.iter().all(|&item| item == items[0]), "a read was torn");
    match action % 8 {
        0 => a.write(&[value; LENGTH]).unwrap(),
        1 => a.fill(value).unwrap(),
        2 => a.copy_from(b).unwrap(),
        3 => drop(a.write_async(vec![value; LENGTH]).unwrap()),
        4 => assert_uniform(a.to_vec().unwrap()),
        5 => assert_uniform(a.read_async().unwrap().wait().unwrap()),
        6 => assert_uniform(spread.enqueue(args![a, b, a]).unwrap().array(0).unwrap().to_vec().unwrap()),
        _ => assert_eq!(spread.call(args![b, a, b]).unwrap().to_vec::<i32>(0).unwrap(), [0; LENGTH]),
    }
}

#[test]
fn operations_from_many_threads_neither_tear_nor_deadlock() {
    let text = "entry spread(x: i32[n], y: i32[n], x_again: i32[n]) -> (z: i32[n]) {
        map i in 0..n { (x[i] - x_again[0]) | (y[i] - y[0]) }
    }";
    let program = Program::parse(text).unwrap();
    for device in support::both_memory_models().into_iter().chain([Device::host()]) {
        let spread = device.load(&program, None, &Options::default()).unwrap();
        let arrays = [(); 2].map(|()| device.zeros::<i32>(&[LENGTH]).unwrap());
        std::thread::scope(|scope| {
            for thread in 0..6 {
                let queue = if thread < 2 { device.clone() } else { device.new_queue().unwrap() };
                let spread = spread.on(&queue).unwrap();
                // Half of the threads name the arrays in the other order.
                let [a, b] = [thread, thread + 1].map(|index| arrays[index % 2].on(&queue).unwrap());
                scope.spawn(move || {
                    for step in 0..200 {
                        act(step + thread, (1000 * thread + step) as i32, &spread, [&a, &b]);
                    }
                });
            }
        });
    }
}
