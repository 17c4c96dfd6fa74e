//! Calls embedded entries with typed arguments: `cargo run -p cltailor-shipping-example --example shipping`.

use cltailor::Device;
use cltailor::runtime::Result;

include!(concat!(env!("OUT_DIR"), "/kernels.rs"));

fn compute(device: &Device) -> Result<String> {
    let normalize::Results { unit, length } = normalize::Entry::load(device)?.call(&device.array(&[3.0, 4.0])?)?;
    let bright = brighten::Entry::load(device)?.call(1.5, &unit)?.bright;
    Ok(format!("length {length}, brightened {:.1?}", bright.to_vec()?))
}

fn main() -> Result<()> {
    println!("{}", compute(&Device::open_default()?)?);
    Ok(())
}

#[test]
fn the_entries_run_on_devices_that_no_target_describes() -> Result<()> {
    let uncached = cltailor::runtime::OpenOptions { cache: None, strict: true, ..Default::default() };
    for selector in ["cpu", "host"] {
        let device = uncached.open(Some(&selector.into()), &Default::default())?;
        assert_eq!(compute(&device)?, "length 5, brightened [0.9, 1.0]");
    }
    Ok(())
}
