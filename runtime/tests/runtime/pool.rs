//! The memory pool.

use cltailor_codegen_target::{Options, Program};
use cltailor_runtime::{Device, Error, OpenOptions, args};

use crate::support::{self, assert_fails, plans};

#[test]
fn memory_is_reused_up_to_the_cap() {
    let device = support::device();
    drop(device.filled(&[100_000], 7u8).unwrap());
    let again = device.zeros::<u8>(&[99_000]).unwrap();
    assert_eq!(again.to_vec().unwrap(), [0; 99_000]);
    let stats = device.pool_stats();
    assert_eq!((stats.hits, stats.misses, stats.idle_bytes), (1, 1, 0));
    assert!((100_000..112_500).contains(&stats.used_bytes));

    device.set_pool_cap(4096);
    drop((again, [(); 5].map(|()| device.zeros::<u8>(&[1024]).unwrap())));
    assert_eq!((device.pool_stats().used_bytes, device.pool_stats().idle_bytes), (0, 4096));
    device.empty_pool();
    assert_eq!(device.pool_stats().idle_bytes, 0);
}

#[test]
fn exhaustion_empties_the_pool_then_is_an_error_and_the_device_goes_on() {
    let device = support::open(OpenOptions { memory_limit: Some(4 << 20), ..support::options() });
    drop(device.zeros::<u8>(&[1 << 20]).unwrap());
    let large = device.zeros::<u8>(&[7 << 19]).unwrap();
    assert_eq!(device.pool_stats().idle_bytes, 0);
    let error = assert_fails(device.zeros::<u8>(&[1 << 20]), "cannot allocate 1048576 bytes");
    assert!(matches!(assert_fails::<()>(Err(error), "of its 4194304 bytes are in use"), Error::OutOfMemory { .. }));
    assert_fails(device.zeros::<u8>(&[1 << 50]), "its largest allocation is");
    drop(large);
    assert_eq!(plans::load(&device, plans::increment()).call(args![&[1f32]]).unwrap().to_vec::<f32>(0).unwrap(), [2.0]);
}

#[test]
fn running_out_of_memory_names_the_array_and_its_line() {
    let text = "entry result(n: i64) -> (y: i64[n]) {
            map i in 0..n { i }
        }
        entry variable(n: i64) -> (last: i64) {
            let totals = scan(+) i in 0..n { i * i };
            totals[n / 2]
        }
        entry copy(x: u8[n]) -> (y: u8[n]) {
            scatter(x) i in 0..1 { (i, 1u8) }
        }
        entry unnamed(n: i64) -> (counts: f32[_, 2]) {
            hist(n, +) i in 0..5 { (i, [1.0, 2.0]) }
        }
        fn squares(n: i64) -> i64[_] { scan(+) i in 0..n { 2 * i + 1 } }
        entry call(n: i64) -> (last: i64) { let table = squares(n); table[n / 2] }";
    let program = Program::parse_named("p.kir", text).unwrap();
    let load = |device: &Device, name| device.load(&program, Some(name), &Options::default()).unwrap();
    let device = support::open(OpenOptions { memory_limit: Some(4 << 20), ..support::options() });
    for device in [&device, &Device::host()] {
        for (name, place, array) in
            [("result", "p.kir:2:13: ", "for `y` on"), ("variable", "p.kir:5:26: ", "for `totals` on")]
        {
            let error = assert_fails(load(device, name).call(args![1i64 << 47]), array);
            assert!(matches!(error, Error::OutOfMemory { .. }) && error.to_string().starts_with(place), "{error}");
        }
    }
    for device in [&device, &Device::host()] {
        assert_fails(load(device, "unnamed").call(args![1i64 << 47]), "for an array that `counts` is computed from");
    }
    assert_fails(load(&device, "call").call(args![1i64 << 47]), "for `table`");
    assert_fails(load(&Device::host(), "call").call(args![1i64 << 47]), "for an array that `squares` is computed from");
    let copy = load(&device, "copy");
    assert_fails(copy.enqueue(args![&vec![0u8; 5 << 20]]), "cannot allocate 5242880 bytes for argument `x`");
    let x = device.zeros::<u8>(&[3 << 20]).unwrap();
    assert_fails(copy.call(args![&x]), "p.kir:9:13: cannot allocate 3145728 bytes for `y`");
}
