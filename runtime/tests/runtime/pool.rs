//! The memory pool.

use cltailor_runtime::{Error, OpenOptions, args};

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
