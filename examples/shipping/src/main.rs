//! Calls embedded entries with typed arguments: `cargo run -p cltailor-shipping-example`.

use cltailor::Device;

include!(concat!(env!("OUT_DIR"), "/kernels.rs"));

fn main() -> cltailor::runtime::Result<()> {
    let device = Device::open_default()?;
    let normalize::Results { unit, length } = normalize::Entry::load(&device)?.call(&device.array(&[3.0, 4.0])?)?;
    let bright = brighten::Entry::load(&device)?.call(1.5, &unit)?.bright;
    println!("length {length}, brightened {:.1?}", bright.to_vec()?);
    Ok(())
}
