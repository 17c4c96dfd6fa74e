//! Arrays, views and transfers.

use cltailor_codegen_target::HostArray;
use cltailor_runtime::{Device, Error, Vector3, args, impl_item};

use crate::support::{self, assert_fails, plans, ramp};

fn everywhere() -> impl Iterator<Item = Device> {
    support::both_memory_models().into_iter().chain([Device::host()])
}

#[test]
fn views_of_views_read_and_write_their_own_part() {
    for device in everywhere() {
        let whole = device.array(&ramp(20)).unwrap();
        let view = whole.slice(3..15).unwrap().reshape(&[4, 3]).unwrap().slice(1..=2).unwrap();
        assert_eq!((view.shape(), view.to_vec().unwrap()), (&[2, 3][..], ramp(12)[6..].to_vec()));
        view.write(&[-1.0; 6]).unwrap();
        view.slice(1..).unwrap().fill(0.5).unwrap();
        assert_eq!(whole.to_vec().unwrap()[5..13], [5.0, -1.0, -1.0, -1.0, 0.5, 0.5, 0.5, 12.0]);
    }
}

#[test]
fn a_view_at_an_odd_offset_is_passed_without_a_copy() {
    let device = support::device();
    let view = device.array(&ramp(100)).unwrap().slice(1..).unwrap().slice(2..9).unwrap();
    let entry = plans::load(&device, plans::increment());
    entry.call(args![&view]).unwrap();
    device.set_profiling(true);
    let results = entry.call(args![&view]).unwrap();
    assert_eq!(device.take_profile().unwrap().commands.len(), 1);
    assert_eq!(results.to_vec::<f32>("y").unwrap(), ramp(11)[4..]);
}

#[test]
fn overlapping_copies_move_the_old_elements() {
    for device in everywhere() {
        let array = device.array(&ramp(6)).unwrap();
        array.slice(1..).unwrap().copy_from(&array.slice(..5).unwrap()).unwrap();
        assert_eq!(array.duplicate().unwrap().to_vec().unwrap(), [0.0, 0.0, 1.0, 2.0, 3.0, 4.0]);
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, bytemuck::NoUninit, bytemuck::CheckedBitPattern)]
struct Odd {
    levels: [u8; 2],
    alive: bool,
}
impl_item!(Odd { levels, alive });

#[test]
fn fills_take_elements_of_any_size_at_any_offset() {
    let (odd, blank) = (Odd { levels: [1, 2], alive: true }, Odd { levels: [0; 2], alive: false });
    for device in everywhere() {
        let array = device.zeros(&[103]).unwrap();
        array.slice(1..102).unwrap().fill(odd).unwrap();
        assert_eq!(array.to_vec().unwrap(), [&[blank][..], &[odd; 101], &[blank]].concat());

        let vector = Vector3::from([1i16, 2, 3]);
        assert_eq!(device.filled(&[5], vector).unwrap().to_vec().unwrap(), [vector; 5]);

        let floats = device.zeros::<f32>(&[9]).unwrap();
        floats.slice(1..).unwrap().reinterpret().unwrap().fill([1f32, 2.0, 3.0, 4.0]).unwrap();
        assert_eq!(floats.to_vec().unwrap(), [0.0, 1.0, 2.0, 3.0, 4.0, 1.0, 2.0, 3.0, 4.0]);
    }
}

#[test]
fn empty_arrays_work() {
    for device in everywhere() {
        let empty = device.array::<f32>(&[]).unwrap();
        empty.fill(1.0).unwrap();
        empty.copy_from(&device.zeros::<f32>(&[0, 7]).unwrap()).unwrap();
        assert_eq!(empty.read_async().unwrap().wait().unwrap(), ramp(0));
        assert_eq!(empty.write_async(Vec::new()).unwrap().wait().unwrap(), ramp(0));
        if !device.is_host() {
            let results = plans::load(&device, plans::increment()).call(args![&empty]).unwrap();
            assert_eq!(results.to_vec::<f32>(0).unwrap(), ramp(0));
        }
    }
}

#[test]
fn large_transfers_arrive_whole() {
    let items: Vec<u32> = (0..5_500_003u32).map(|index| index.wrapping_mul(2_654_435_761)).collect();
    for device in support::both_memory_models() {
        let view = device.zeros::<u32>(&[items.len() + 1]).unwrap().slice(1..).unwrap();
        view.write(&items).unwrap();
        assert!(view.read_async().unwrap().wait().unwrap() == items);
        assert!(view.duplicate().unwrap().to_vec().unwrap() == items);
    }
}

#[test]
fn host_memory_is_used_in_place_where_the_device_shares_it() {
    for device in support::both_memory_models() {
        let items = ramp(1 << 18);
        let start = items.as_ptr();
        let mut array = device.array_from_vec(items).unwrap();
        let seen = array.with_slice(|items| {
            items[1] = -5.0;
            items.as_ptr()
        });
        assert!(seen.unwrap() == start || !device.shares_host_memory());
        let results = plans::load(&device, plans::increment()).call(args![&array]).unwrap();
        assert_eq!(results.to_vec::<f32>(0).unwrap()[..3], [1.0, -4.0, 3.0]);
    }
}

#[test]
fn asynchronous_transfers_keep_their_order_and_may_be_forgotten() {
    for device in everywhere() {
        let array = device.zeros::<f32>(&[50_000]).unwrap();
        let before = array.read_async().unwrap();
        let write = array.write_async(ramp(50_000)).unwrap();
        std::mem::forget(array.read_async().unwrap());
        drop(array.read_async().unwrap());
        let after = array.read_async().unwrap();
        drop(array);
        assert_eq!(after.wait().unwrap(), ramp(50_000));
        assert!(write.is_done());
        assert_eq!(before.wait().unwrap(), [0.0; 50_000]);
    }
}

#[test]
fn arrays_of_a_type_known_at_run_time_go_there_and_back() {
    let array = HostArray::with_shape(&[2, 2], &[true, false, false, true]).unwrap();
    for device in everywhere() {
        let uploaded = device.upload(&array).unwrap();
        assert_eq!(uploaded.to_host().unwrap(), array);
        assert_fails(uploaded.typed::<u8>(), "holds bool, not u8");
    }
}

#[test]
fn wrong_requests_name_their_cause() {
    for device in everywhere() {
        let array = device.array(&ramp(6)).unwrap();
        assert_fails(array.slice(2..7), "2..7 of an array whose first size is 6");
        assert_fails(array.slice(..=usize::MAX), "first size is 6");
        assert_fails(array.reshape(&[4, 2]), "[6] to [4, 2]");
        assert_fails(array.write(&[1.0]), "has 6 elements, not 1");
        assert_fails(array.read(&mut [0.0; 7]), "has 6 elements, not 7");
        assert_fails(array.reinterpret::<[f32; 4]>(), "24 bytes");
        assert_fails(array.copy_from(&device.zeros::<i32>(&[6]).unwrap()), "i32 to an array of f32");
        assert_fails(array.copy_from(&support::device().array(&ramp(6)).unwrap()), "belongs to");
        assert!(matches!(device.zeros::<f32>(&[usize::MAX, 3]), Err(Error::OutOfMemory { .. })));
    }
}
