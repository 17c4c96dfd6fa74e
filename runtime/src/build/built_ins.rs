//! Declarations of the built-in functions that a program names, to stand in for the compiler's header.
//!
//! PoCL has Clang read `opencl-c.h`, some 14,000 declarations, twice for each program: once to preprocess it for the key
//! of its own cache, and once to compile it ([`Defect::ParsesWholeHeader`](cltailor_clinfo::Defect::ParsesWholeHeader)).
//! Defining the header's include guard skips that. Types, constants and the `as_` casts are in another, small header.
//!
//! A function gets all of its scalar overloads, so a call resolves as it would with the header. One that is not listed
//! here fails to compile, and the program is then built with the header after all. The signatures are those of section
//! 6.12 of the OpenCL 1.2 specification.

use std::fmt::Write;

use rustc_hash::FxHashSet;

/// The build option that skips the header.
pub(super) const SKIP_HEADER: &str = " -D_OPENCL_H_";

/// Parts of the names of the types, functions and extensions that are left to the header.
const LEFT_TO_HEADER: [&str; 6] = ["_image", "image1d", "image2d", "image3d", "sub_group", "cl_khr_fp16"];

const FLOATS: &[&str] = &["float", "double"];
const INTEGERS: &[&str] = &["char", "uchar", "short", "ushort", "int", "uint", "long", "ulong"];
const NUMBERS: &[&str] = &["char", "uchar", "short", "ushort", "int", "uint", "long", "ulong", "float", "double"];

const SCALAR: &[&str] = &[""];
const VECTORS: &[&str] = &["2", "4", "8", "16"];
const ALL_WIDTHS: &[&str] = &["", "2", "4", "8", "16"];

/// Functions that have the same overloads.
///
/// In a signature, `$F` is the function, `$S` each of the scalar types, `$N` each of the widths, `$U` the unsigned
/// integer of the scalar's size, and `$A` each of the address spaces. A name may have `$N` too.
struct Family {
    names: &'static [&'static str],
    scalars: &'static [&'static str],
    widths: &'static [&'static str],
    spaces: &'static [&'static str],
    /// Besides `overloadable`.
    attribute: &'static str,
    signatures: &'static [&'static str],
}

/// What most families share: they are functions of their arguments alone, for each width.
const ELEMENTWISE: Family =
    Family { names: &[], scalars: FLOATS, widths: ALL_WIDTHS, spaces: &[""], attribute: "const", signatures: &[] };

const UNARY: &str = "$S$N $F($S$N)";
const BINARY: &str = "$S$N $F($S$N, $S$N)";
const TERNARY: &str = "$S$N $F($S$N, $S$N, $S$N)";
const BINARY_WITH_SCALAR: &str = "$S$N $F($S$N, $S)";

const LOADS: Family = Family { spaces: &["global", "local", "private", "constant"], attribute: "pure", ..ELEMENTWISE };
const STORES: Family = Family { spaces: &["global", "local", "private"], attribute: "", ..ELEMENTWISE };
const ATOMICS: Family = Family { widths: SCALAR, spaces: &["global", "local"], attribute: "", ..ELEMENTWISE };

const ATOMIC_UPDATE: &str = "$S $F(volatile $A $S *, $S)";
const ATOMIC_SWAP: &str = "$S $F(volatile $A $S *, $S, $S)";

#[rustfmt::skip]
const FAMILIES: &[Family] = &[
    Family {
        names: &[
            "acos", "asin", "asinh", "atan", "cbrt", "ceil", "cos", "cosh", "erf", "erfc", "exp", "exp2", "expm1",
            "fabs", "floor", "lgamma", "log", "log10", "log1p", "log2", "rint", "round", "rsqrt", "sin", "sinh",
            "sqrt", "tan", "tanh", "trunc",
        ],
        signatures: &[UNARY],
        ..ELEMENTWISE
    },
    Family { names: &["atan2", "copysign", "fmod", "hypot", "pow"], signatures: &[BINARY], ..ELEMENTWISE },
    Family { names: &["fmax", "fmin"], signatures: &[BINARY, BINARY_WITH_SCALAR], ..ELEMENTWISE },
    Family { names: &["fma", "mad"], signatures: &[TERNARY], ..ELEMENTWISE },
    Family {
        names: &[
            "native_cos", "native_exp", "native_exp2", "native_log", "native_log2", "native_rsqrt", "native_sin",
            "native_sqrt", "native_tan",
        ],
        scalars: &["float"],
        signatures: &[UNARY],
        ..ELEMENTWISE
    },
    Family { names: &["native_divide"], scalars: &["float"], signatures: &[BINARY], ..ELEMENTWISE },
    Family { names: &["max", "min"], scalars: NUMBERS, signatures: &[BINARY, BINARY_WITH_SCALAR], ..ELEMENTWISE },
    Family { names: &["clamp"], scalars: NUMBERS, signatures: &[TERNARY, "$S$N $F($S$N, $S, $S)"], ..ELEMENTWISE },
    Family { names: &["clz", "popcount"], scalars: INTEGERS, signatures: &[UNARY], ..ELEMENTWISE },
    Family { names: &["mul_hi", "rotate"], scalars: INTEGERS, signatures: &[BINARY], ..ELEMENTWISE },
    Family { names: &["all", "any"], scalars: &["char", "short", "int", "long"], signatures: &["int $F($S$N)"], ..ELEMENTWISE },
    Family { names: &["shuffle"], scalars: NUMBERS, widths: VECTORS, signatures: &["$S$N $F($S$N, $U$N)"], ..ELEMENTWISE },
    Family { names: &["vload$N"], scalars: NUMBERS, widths: VECTORS, signatures: &["$S$N $F(size_t, const $A $S *)"], ..LOADS },
    Family { names: &["vstore$N"], scalars: NUMBERS, widths: VECTORS, signatures: &["void $F($S$N, size_t, $A $S *)"], ..STORES },
    Family { names: &["vload_half$N"], scalars: &["float"], signatures: &["$S$N $F(size_t, const $A half *)"], ..LOADS },
    Family { names: &["vstore_half$N_rte"], signatures: &["void $F($S$N, size_t, $A half *)"], ..STORES },
    Family {
        names: &["atomic_add", "atomic_and", "atomic_max", "atomic_min", "atomic_or", "atomic_xor"],
        scalars: &["int", "uint"],
        signatures: &[ATOMIC_UPDATE],
        ..ATOMICS
    },
    Family { names: &["atomic_xchg"], scalars: &["int", "uint", "float"], signatures: &[ATOMIC_UPDATE], ..ATOMICS },
    Family { names: &["atomic_cmpxchg"], scalars: &["int", "uint"], signatures: &[ATOMIC_SWAP], ..ATOMICS },
    Family {
        names: &["atom_add", "atom_and", "atom_max", "atom_min", "atom_or", "atom_xchg", "atom_xor"],
        scalars: &["int", "uint", "long", "ulong"],
        signatures: &[ATOMIC_UPDATE],
        ..ATOMICS
    },
    Family { names: &["atom_cmpxchg"], scalars: &["int", "uint", "long", "ulong"], signatures: &[ATOMIC_SWAP], ..ATOMICS },
    Family {
        names: &["get_global_id", "get_global_size", "get_group_id", "get_local_id", "get_local_size", "get_num_groups"],
        scalars: &["uint"],
        widths: SCALAR,
        signatures: &["size_t $F($S)"],
        ..ELEMENTWISE
    },
    Family {
        names: &["barrier"],
        scalars: &["cl_mem_fence_flags"],
        widths: SCALAR,
        attribute: "convergent",
        signatures: &["void $F($S)"],
        ..ELEMENTWISE
    },
];

/// The declarations that a program needs in place of the header, or `None` if it needs the header.
pub(super) fn declarations_for(text: &str) -> Option<String> {
    let words: FxHashSet<&str> = text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_').collect();
    if words.iter().any(|word| LEFT_TO_HEADER.iter().any(|part| word.contains(part))) {
        return None;
    }
    Some(declare(|name| words.contains(name)))
}

fn declare(is_used: impl Fn(&str) -> bool) -> String {
    let mut declarations = String::new();
    let mut on_doubles = String::new();
    for family in FAMILIES {
        for name in family.names {
            for width in family.widths {
                let name = name.replace("$N", width);
                if !is_used(&name) {
                    continue;
                }
                for &scalar in family.scalars {
                    let out = if scalar == "double" { &mut on_doubles } else { &mut declarations };
                    family.write_overloads(out, &name, scalar, width);
                }
            }
        }
    }
    // Messages then give the lines of the program's own text.
    format!("{declarations}#ifdef cl_khr_fp64\n{on_doubles}#endif\n#line 1\n")
}

impl Family {
    fn write_overloads(&self, out: &mut String, name: &str, scalar: &str, width: &str) {
        let unsigned = match scalar.trim_start_matches('u') {
            "char" => "uchar",
            "short" => "ushort",
            "long" | "double" => "ulong",
            _ => "uint",
        };
        for signature in self.signatures {
            let signature =
                signature.replace("$F", name).replace("$S", scalar).replace("$N", width).replace("$U", unsigned);
            for space in self.spaces {
                _ = writeln!(
                    out,
                    "__attribute__((overloadable, {})) {};",
                    self.attribute,
                    signature.replace("$A", space)
                );
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::process::{Command, Stdio};

    use super::*;

    /// The name and type of each function that Clang finds declared in some source.
    fn declared_in(source: &str, header: &str) -> FxHashSet<String> {
        let mut clang = Command::new("clang")
            .args(["-x", "cl", "-cl-std=CL1.2", "-cl-no-stdinc", "-target", "spir64", "-fsyntax-only"])
            .args(["-Xclang", "-ast-dump", "-include", header, "-"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("this test needs clang");
        clang.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
        let output = clang.wait_with_output().unwrap();
        assert!(output.status.success());
        let mut functions = FxHashSet::default();
        for line in String::from_utf8(output.stdout).unwrap().lines().filter(|line| line.contains("FunctionDecl")) {
            let (before, of_type) = line.split_once(" '").unwrap();
            let of_type = of_type.replace("unsigned ", "u");
            functions.insert(format!("{} {of_type}", before.rsplit(' ').next().unwrap()));
        }
        functions
    }

    #[test]
    fn the_declarations_are_clangs_own_and_lack_no_scalar_overload() {
        let ours = declared_in(&declare(|_| true), "opencl-c-base.h");
        let clangs = declared_in("", "opencl-c.h");
        assert!(ours.len() > 1000);
        assert_eq!(ours.difference(&clangs).next(), None);

        let names: FxHashSet<&str> = ours.iter().map(|function| function.split(' ').next().unwrap()).collect();
        for function in clangs.difference(&ours) {
            let (name, of_type) = function.split_once(' ').unwrap();
            // `shuffle` may also change a vector's width.
            let is_left_out = of_type.contains('3') || of_type.contains("half") || name == "shuffle";
            assert!(is_left_out || !names.contains(name), "{function} is missing");
        }
    }

    #[test]
    fn only_what_a_program_names_is_declared() {
        let declarations = declarations_for("kernel void k(global float *x) { *x = sqrt(vload4(0, x).x); }").unwrap();
        assert!(declarations.contains(" sqrt(float)") && declarations.contains(" vload4("));
        assert!(!declarations.contains("rsqrt") && !declarations.contains("vload8"));
        assert!(declarations_for("kernel void k(global float *image) {}").is_some());
        assert_eq!(declarations_for("kernel void k(read_only image2d_t picture) {}"), None);
    }
}
