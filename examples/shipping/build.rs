//! Compiles `kernels.kir` for each pinned target. No driver is needed.

use std::error::Error;
use std::path::Path;
use std::{env, fs};

use cltailor_clinfo::Target;
use cltailor_codegen_target::{Bundle, Options};

fn build() -> Result<(), Box<dyn Error>> {
    let mut bundle = Bundle::new("kernels.kir", &fs::read_to_string("kernels.kir")?)?;
    for snapshot in ["targets/laptop.toml", "targets/server.toml"] {
        bundle.add_all(&Target::load(snapshot, None)?.target, &Options::default())?;
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("kernels.rs"), bundle.to_rust())?)
}

fn main() {
    println!("cargo::rerun-if-changed=kernels.kir");
    println!("cargo::rerun-if-changed=targets");
    if let Err(error) = build() {
        error.to_string().lines().for_each(|line| println!("cargo::error={line}"));
    }
}
