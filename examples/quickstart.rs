//! The README's example: the norm of each row of a matrix, on the default device.

use cltailor::{Device, Options, Program, args};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let program = Program::parse(
        "entry row_norms(m: f32[rows, cols]) -> (norms: f32[rows]) {
            map r in 0..rows { sqrt(reduce(+) c in 0..cols { m[r, c] * m[r, c] }) }
        }",
    )?;
    let device = Device::open_default()?;
    let row_norms = device.load(&program, None, &Options::default())?;
    let m = device.array_with_shape(&[2, 2], &[3.0f32, 4.0, 5.0, 12.0])?;
    let norms = row_norms.call(args![&m])?.to_vec::<f32>("norms")?;
    println!("{norms:?} on {}", device.name());
    assert_eq!(norms, [5.0, 13.0]);
    Ok(())
}
