//! Prints the snapshot of a file, a catalog name or a device: `import TARGET [P:D]`.

use cltailor_clinfo::Target;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut args = std::env::args().skip(1);
    let name = args.next().unwrap_or_else(|| "nvidia-h100".into());
    let index = args.next().map(|index| index.parse()).transpose()?;
    let resolved = Target::resolve(&name, index).map_err(|error| error.to_string())?;
    for note in &resolved.notes {
        eprintln!("note: {note}");
    }
    print!("{}", resolved.target.to_toml());
    Ok(())
}
