//! Small kernels for unit tests, and ways to look at them.

use super::passes::Settings;
use super::{Buffer, Builder, FloatMode, KernelIr, Reg, Storage, Ty};
use crate::ScalarType::I32;
use crate::host_ir::{Argument, ArrayId, Expr, ScalarId};
use crate::machine::ShuffleKind;

/// A GPU with warps of 32, much room and no defects.
pub(crate) const GPU: Settings = Settings {
    is_cpu: false,
    lane_width: 32,
    shuffle: Some(ShuffleKind::Ptx),
    float_mode: FloatMode::Standard,
    int64: true,
    big_endian: false,
    pointer_bytes: 8,
    status_is_far: false,
    parameter_bytes: 1024,
    constant_bytes: 1024,
    constant_variables: 8,
    private_bytes: 1024,
    misfuses_min_max: false,
    misextends_negated_short: false,
    skips_barriers: false,
    repeats_loads: false,
    compiles_each_launcher: false,
};

pub(crate) const CPU: Settings = Settings { is_cpu: true, shuffle: None, ..GPU };

/// A kernel with 32-bit indices, for groups of this size.
pub(crate) fn kernel(group: u32, build: impl FnOnce(&Builder)) -> KernelIr {
    let builder = Builder::new(I32);
    build(&builder);
    builder.finish(group)
}

/// Each parameter needs an argument of its own, so a name's first letter serves as its number.
fn number_of(name: &str) -> u32 {
    name.as_bytes()[0].into()
}

impl Builder {
    pub fn input(&self, name: &str, element: impl Into<Ty>) -> Buffer<'_> {
        self.buffer(name, element, Storage::WHOLE_GLOBAL, false, Some(Argument::Input(ArrayId(number_of(name)))))
    }

    pub fn output(&self, name: &str, element: impl Into<Ty>) -> Buffer<'_> {
        self.buffer(name, element, Storage::WHOLE_GLOBAL, true, Some(Argument::Output(ArrayId(number_of(name)))))
    }

    pub fn scalar(&self, name: &str, ty: impl Into<Ty>) -> Reg<'_> {
        self.argument(name, Argument::Scalar(Expr::Scalar(ScalarId(number_of(name)))), ty.into())
    }

    pub fn extent(&self, name: &str) -> Reg<'_> {
        self.scalar(name, self.index_ty())
    }

    /// Keeps a value alive, by storing it to an output called `r`.
    pub fn keep<'k>(&'k self, value: Reg<'k>) {
        self.output("r", value.scalar()).store(self.index(0), value);
    }
}

/// The lines of a listing, without their indentation and without the numbers in names.
pub(crate) fn lines(ir: &KernelIr) -> Vec<String> {
    let mut text = String::new();
    let mut in_number = false;
    let listing = ir.to_string();
    let mut letters = listing.chars().peekable();
    while let Some(letter) = letters.next() {
        let follows_name = text.ends_with(|last: char| last.is_ascii_alphabetic());
        if letter == '.' && follows_name && letters.peek().is_some_and(char::is_ascii_digit) {
            in_number = true;
        } else if !(in_number && letter.is_ascii_digit()) {
            in_number = letter == '%';
            text.push(letter);
        }
    }
    text.lines().map(|line| line.trim().to_owned()).collect()
}

/// Asserts that a kernel's [lines] have these among them, in this order.
#[track_caller]
pub(crate) fn assert_lines(ir: &KernelIr, expected: &[&str]) {
    let mut lines = lines(ir).into_iter();
    for expected in expected {
        assert!(lines.any(|line| line == *expected), "`{expected}` is missing or out of order in:\n{ir}");
    }
}
