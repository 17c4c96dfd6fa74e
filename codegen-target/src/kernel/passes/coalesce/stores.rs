//! Merges stores, at the place of the last one.
//!
//! A wide store must write exactly the elements that the scalar ones did, so only whole aligned runs are merged. Two
//! accesses to one buffer are taken to overlap unless they have the same base and different constants.

use rustc_hash::FxHashMap;

use super::{Address, Settings, Words, orders_memory};
use crate::kernel::{Id, Ids, KernelIr, Node, Stmt};
use crate::{Prim, ScalarType};

pub(super) fn merge(ir: &mut KernelIr, block: &mut Vec<Stmt>, settings: &Settings) {
    let mut is_merged = vec![false; block.len()];
    for group in find_groups(ir, block) {
        let mut stores: Vec<Store> = group.stores.into_values().collect();
        stores.sort_by_key(|store| store.constant);
        let mut rest = &stores[..];
        while !rest.is_empty() {
            let run;
            (run, rest) = rest.split_at(aligned_run_len(rest, group.address.chunk_len));
            if run.len() == 1 {
                continue;
            }
            let mut last = 0;
            for store in run {
                is_merged[store.position] = true;
                last = last.max(store.position);
            }
            let place = group.address.aligned_place(ir, run[0].constant);
            block[last] = Stmt::Store(place, join(ir, run, settings));
            is_merged[last] = false;
        }
    }
    let mut is_merged = is_merged.into_iter();
    block.retain(|_| is_merged.next() == Some(false));
}

/// Stores to different elements after one base, which may all wait for the last.
struct Group {
    /// The address of the first.
    address: Address,
    /// By the constants of their addresses.
    stores: FxHashMap<i64, Store>,
}

#[derive(Clone, Copy)]
struct Store {
    /// Its position in the block.
    position: usize,
    constant: i64,
    value: Id,
}

fn find_groups(ir: &KernelIr, block: &[Stmt]) -> Vec<Group> {
    let mut groups: Vec<Group> = Vec::new();
    // For each buffer, the group that can take more stores.
    let mut open = FxHashMap::default();
    for (position, stmt) in block.iter().enumerate() {
        if orders_memory(ir, stmt) {
            open.clear();
        } else if let Stmt::Let(id) = *stmt
            && let Node::Load(place) = ir[id].node
        {
            open.remove(&place.buffer);
        } else if let Stmt::Store(place, value) = *stmt {
            let previous: Option<usize> = open.remove(&place.buffer);
            let Some(address) = Address::of(ir, place, ir[value].ty) else { continue };
            let constant = address.constant;
            let can_join = |group: &Group| group.address.base == address.base && !group.stores.contains_key(&constant);
            let group = match previous {
                Some(group) if can_join(&groups[group]) => group,
                _ => {
                    groups.push(Group { address, stores: FxHashMap::default() });
                    groups.len() - 1
                }
            };
            groups[group].stores.insert(constant, Store { position, constant, value });
            open.insert(place.buffer, group);
        }
    }
    groups
}

/// How many of the first stores, which are in the order of their addresses, one aligned access can do.
fn aligned_run_len(stores: &[Store], chunk_len: i64) -> usize {
    let first = stores[0].constant;
    let is_run = |len: i64| stores.get(len as usize - 1).is_some_and(|last| last.constant - first == len - 1);
    let mut len = chunk_len;
    while first % len != 0 || !is_run(len) {
        len /= 2;
    }
    len as usize
}

/// The values of adjacent stores as one.
fn join(ir: &mut KernelIr, run: &[Store], settings: &Settings) -> Id {
    let element = ir[run[0].value].ty.scalar;
    let Some(layout) = Words::of(element, run.len() as u32, settings) else {
        return ir.pack(run.iter().map(|store| store.value).collect());
    };
    let mut words = Ids::new();
    for (position, store) in (0..).zip(run) {
        let bits = ir.reinterpret(store.value, element.unsigned());
        let widened = ir.convert(bits, ScalarType::U32);
        let part = layout.shift(ir, Prim::Shl, widened, position);
        match words.get_mut((position / layout.elements_per_word()) as usize) {
            Some(word) => *word = ir.apply(Prim::Or, &[*word, part]),
            None => words.push(part),
        }
    }
    ir.pack(words)
}
