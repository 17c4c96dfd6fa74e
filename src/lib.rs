//! The OpenCL back end of a DSL compiler: describe the device, specialize kernels for it, launch them.
//!
//! ```
//! use cltailor::{Device, Options, Program, args};
//!
//! let program = Program::parse("entry sum(x: f32[n]) -> (total: f32) { reduce(+) i in 0..n { x[i] } }")?;
//! let sum = Device::open_default()?.load(&program, None, &Options::default())?;
//! assert_eq!(sum.call(args![&[1.0f32, 2.0, 3.0]])?.scalar::<f32>("total")?, 6.0);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The everyday names are here, and the rest in three libraries: [`clinfo`] describes devices, [`codegen`] makes a
//! plan from a program and a target, and [`runtime`] carries it out.
//!
//! The features `npy` and `png` add those file formats, and `cli`, the default, adds both and the command.

pub use cltailor_clinfo as clinfo;
pub use cltailor_codegen_target as codegen;
pub use cltailor_runtime as runtime;

pub use clinfo::Target;
pub use codegen::{Bundle, HostArray, Options, Program, builder, specialize};
pub use runtime::{Array, Device, Entry, args};

#[cfg(feature = "npy")]
pub mod npy;
#[cfg(feature = "png")]
pub mod png;

/// Makes the manual's examples doctests.
#[cfg(doctest)]
mod manual {
    macro_rules! pages {
        ($($name:ident = $path:literal,)*) => {$(
            #[doc = include_str!($path)]
            mod $name {}
        )*};
    }

    pages! {
        readme = "../README.md",
        architecture = "../docs/architecture.md",
        back_end = "../docs/back-end.md",
        bundles = "../docs/bundles.md",
        c_api = "../docs/c-api.md",
        command = "../docs/command.md",
        defects = "../docs/defects.md",
        ir = "../docs/ir.md",
        performance = "../docs/performance.md",
        remote = "../docs/remote.md",
        runtime = "../docs/runtime.md",
        targets = "../docs/targets.md",
        tuning = "../docs/tuning.md",
    }

    /// ```
    /// for page in std::fs::read_dir("docs")? {
    ///     let path = page?.path();
    ///     let has_rust = std::fs::read_to_string(&path).is_ok_and(|text| text.contains("``rust"));
    ///     let listed = format!("../docs/{}", path.file_name().unwrap().display());
    ///     assert!(!has_rust || std::fs::read_to_string("src/lib.rs")?.contains(&listed), "add {listed} to src/lib.rs");
    /// }
    /// # Ok::<(), std::io::Error>(())
    /// ```
    mod every_page_with_rust_is_listed {}
}
