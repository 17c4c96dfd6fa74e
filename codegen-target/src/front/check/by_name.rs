//! Finds the helpers, structs and constants of a file by their names.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Items;
use crate::front::syntax::{Constant, File, Item, ItemKind};

/// Shared, so that a checker starts in constant time on a file that is still being built.
type Positions = Arc<FxHashMap<Arc<str>, usize>>;

/// Where each name is among a file's items or constants.
#[derive(Default)]
pub struct Directory {
    callable: Positions,
    constants: Positions,
}

impl Directory {
    pub fn of(file: &File) -> Self {
        let mut directory = Self::default();
        file.items.iter().enumerate().for_each(|(position, item)| directory.add_item(item, position));
        for (position, constant) in file.constants.iter().enumerate() {
            directory.add_constant(constant, position);
        }
        directory
    }

    pub fn add_item(&mut self, item: &Item, position: usize) {
        if !matches!(item.kind, ItemKind::Entry { .. }) {
            Arc::make_mut(&mut self.callable).insert(Arc::clone(&item.name.text), position);
        }
    }

    pub fn add_constant(&mut self, constant: &Constant, position: usize) {
        Arc::make_mut(&mut self.constants).insert(Arc::clone(&constant.name.text), position);
    }
}

pub struct ByName<'p, T> {
    list: &'p [T],
    positions: Positions,
}

impl<T> Default for ByName<'_, T> {
    fn default() -> Self {
        Self { list: &[], positions: Positions::default() }
    }
}

impl<'p, T> ByName<'p, T> {
    pub fn get(&self, name: &str) -> Option<&'p T> {
        self.positions.get(name).map(|&position| &self.list[position])
    }

    pub fn is_empty(&self) -> bool {
        self.positions.is_empty()
    }
}

impl<'p> Items<'p> {
    pub fn of(file: &'p File, directory: &Directory) -> Self {
        Self {
            by_name: ByName { list: &file.items, positions: Arc::clone(&directory.callable) },
            constants: ByName { list: &file.constants, positions: Arc::clone(&directory.constants) },
            ..Self::default()
        }
    }
}
