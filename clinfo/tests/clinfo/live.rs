//! Discovery on this machine, which must have PoCL.

use std::sync::Barrier;

use cltailor_clinfo::{
    Device, DeviceKind, DeviceType, Inventory, Platform, Preferences, QueryError, Requirements, Selector, Version,
};
use opencl3::device::{CL_DEVICE_ADDRESS_BITS, CL_DEVICE_AVAILABLE, CL_DEVICE_MAX_WORK_ITEM_SIZES, CL_DEVICE_NAME};
use opencl3::platform::platform::CL_PLATFORM_NAME;

fn pocl() -> Device {
    let inventory = Inventory::shared().unwrap();
    Selector::from("pocl").require(inventory.devices()).unwrap()[0].clone()
}

#[test]
fn sixteen_threads_get_the_default_while_discovery_is_released_and_repeated() {
    let start = Barrier::new(16);
    let default = || Preferences::default().choose_device(&Requirements::default()).unwrap().device.unwrap();
    let found = std::thread::scope(|scope| {
        let ask = || {
            start.wait();
            let first = default();
            Inventory::release();
            assert_eq!(Inventory::discover().unwrap().device(first.index()), Some(&first));
            [first, default()]
        };
        [(); 16].map(|()| scope.spawn(ask)).map(|thread| thread.join().unwrap())
    });
    assert!(found.as_flattened().iter().all(|device| *device == default()));
}

#[test]
fn platforms_come_from_raw_ids_and_devices() {
    let device = pocl();
    let platform = Platform::from_raw(device.platform().id()).unwrap();
    assert_eq!(platform, Platform::from(&device));
    assert!(platform.version() >= Some(Version::new(1, 2)));
    assert_eq!(platform.device(device.index().device), Some(device.clone()));
    assert_eq!(platform.device(platform.device_count()), None);
    assert!(Platform::from_raw(std::ptr::null_mut()).is_err());

    assert_eq!(platform.devices_of(DeviceType::All).unwrap(), platform.devices());
    assert_eq!(platform.devices_of(DeviceType::Default).unwrap().len(), 1);
    assert!(platform.devices_of(DeviceKind::Cpu).unwrap().contains(&device));
    assert_eq!(Inventory::shared().unwrap().count(DeviceKind::Custom), Ok(0));
}

#[test]
fn queries_are_typed_and_errors_name_the_call() {
    let device = pocl();
    assert_eq!(device.platform().query::<String>(CL_PLATFORM_NAME).unwrap(), "Portable Computing Language");
    assert_eq!(device.query::<u32>(CL_DEVICE_ADDRESS_BITS), Ok(usize::BITS));
    assert_eq!(device.query::<bool>(CL_DEVICE_AVAILABLE), Ok(true));
    assert_eq!(device.query::<Vec<usize>>(CL_DEVICE_MAX_WORK_ITEM_SIZES).unwrap().len(), 3);
    assert!(matches!(device.query::<u16>(CL_DEVICE_NAME), Err(QueryError::WrongType { .. })));
    let refusal = device.query::<u32>(1).unwrap_err().to_string();
    assert_eq!(refusal, "clGetDeviceInfo(0x0001) failed with CL_INVALID_VALUE (-30)");
    assert!(device.full_target().unwrap().device.images.unwrap().formats_2d.unwrap().contains(&"RGBA FLOAT".into()));
}
