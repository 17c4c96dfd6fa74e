//! `cltailor build`.

use std::path::PathBuf;

use anyhow::{Context, ensure};

use crate::placement::resolve;
use crate::results::replace_file;
use crate::source::Source;

/// Compile a program ahead of time, into a bundle that runs on any device
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cltailor build blur.kir --target nvidia-h100 my-laptop.toml -o blur.bundle")]
pub struct Args {
    #[command(flatten)]
    source: Source,
    /// Snapshots, clinfo dumps, catalog names or device selectors
    #[arg(long, required = true, num_args = 1..)]
    target: Vec<String>,
    /// The file to write
    #[arg(short, long, value_name = "BUNDLE")]
    output: PathBuf,
}

pub fn execute(Args { source, target: names, output }: Args) -> anyhow::Result<()> {
    // Leaving out the folder makes the bytes the same wherever the program is built.
    let original = source.open_as(&source.program.file_name().unwrap_or_default().to_string_lossy())?;
    let inputs = names.iter().map(PathBuf::from).chain([source.program.clone()]);
    let inputs = inputs.chain(source.tuning()?.map(|file| file.path().into()));
    let is_input = output
        .canonicalize()
        .is_ok_and(|output| inputs.flat_map(|path| path.canonicalize()).any(|path| path == output));
    ensure!(!is_input, "{} is an input; name another file for the bundle", output.display());

    let mut bundle = original.clone();
    for name in &names {
        let target = resolve(name)?;
        for entry in source.entries(&original)? {
            let options = source.tuned_options(&original, entry, &target, None)?;
            bundle.add(&entry.name, &target, &options).with_context(|| format!("`{}` for {name}", entry.name))?;
        }
    }
    replace_file(&output, |file| Ok(file.write_all(&bundle.to_bytes())?))
}
