//! Prints the default device's snapshot, and why it was chosen.

use cltailor_clinfo::{Requirements, choose};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let choice = choose(None, &Requirements::default())?;
    match choice.device {
        Some(device) => print!("# {device}: {}\n{}", choice.reason, device.target().to_toml()),
        None => println!("# host: {}", choice.reason),
    }
    Ok(())
}
