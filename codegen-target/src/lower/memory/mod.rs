//! Loads and stores of SIMD vectors, in as few accesses as their addresses allow.
//!
//! The address of a vector is an affine form in the lane number, so the stride between lanes can be read off it. The
//! instances of a tile are looked at together, since those whose addresses differ by constants can share accesses:
//!
//! | Stride between lanes | Instances | Access |
//! |---|---|---|
//! | 1 | | One vector. |
//! | Small | | Whole vectors that cover the lanes, and a shuffle. |
//! | Any | As many adjacent ones as lanes | A square of vectors, transposed in registers. |
//! | Uneven but small | | A window that holds all the lanes, and a permutation that is found at run time. |
//! | Any other | | One access for each lane. |
//!
//! Scalars are loaded and stored one by one. Where that pays, a pass over the kernel IR coalesces them.

mod load;
mod masked;
mod store;
mod transpose;
mod window;

use rustc_hash::FxHashMap;

pub(crate) use load::{gather_masked, load_all, load_evenly_spaced};
pub(crate) use masked::masked_start;
pub(crate) use store::{Store, Streaming, store_all};
pub(crate) use transpose::interleave;
pub(crate) use window::{load_near, permute};

use crate::kernel::Reg;

/// An access whose address is its group's base plus a constant.
struct Offset<T> {
    constant: i64,
    access: T,
}

/// Groups accesses whose addresses differ only by constants. Each group is in the order of its addresses, with no two
/// alike, and the groups are in the order of their first accesses.
fn group_by_base<'k, T>(accesses: Vec<T>, address_of: impl Fn(&T) -> Reg<'k>) -> Vec<Vec<Offset<T>>> {
    let mut groups: Vec<Vec<Offset<T>>> = Vec::new();
    let mut group_of_base = FxHashMap::default();
    for access in accesses {
        let mut base = address_of(&access).poly();
        let constant = std::mem::take(&mut base.constant);
        let group = *group_of_base.entry(base).or_insert(groups.len());
        if group == groups.len() {
            groups.push(Vec::new());
        }
        groups[group].push(Offset { constant, access });
    }
    for group in &mut groups {
        group.sort_by_key(|member| member.constant);
        group.dedup_by_key(|member| member.constant);
    }
    groups
}

/// Whether a group starts with `len` adjacent addresses.
fn starts_with_run<T>(group: &[Offset<T>], len: u32) -> bool {
    group.get(len as usize - 1).is_some_and(|last| last.constant - group[0].constant == i64::from(len) - 1)
}

/// The first lane's address, if each further lane's is one higher.
pub(crate) fn contiguous_start(address: Reg<'_>) -> Option<Reg<'_>> {
    let (first, stride) = address.affine()?;
    (stride.as_integer() == Some(1)).then_some(first)
}
