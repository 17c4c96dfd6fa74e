//! The limits of a program, which docs/ir.md states.

/// Bytes of text.
pub const TEXT: usize = 32 << 20;
/// Levels of brackets, blocks, `else if` and calls.
pub const NESTING: usize = 512;
/// Axes of an array, and ranges of one operation.
pub const RANK: usize = 32;
/// Members of a tuple or struct, and scalars of an element that is not a map's.
pub const MEMBERS: usize = 4096;
/// Operators in one size of a type.
pub const SIZE_OPERATORS: usize = 24;
/// Bytes of a struct.
pub const STRUCT_BYTES: usize = 1 << 30;
/// Values in the checked IR of a whole program.
pub const VALUES: usize = 4 << 20;

/// Runs one level of a recursion over syntax, whose depth an operator chain makes as great as its length.
///
/// The reserve covers the recursions that [`NESTING`] bounds.
pub fn with_stack<T>(level: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(768 << 10, 8 << 20, level)
}
