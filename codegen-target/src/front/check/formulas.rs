//! The sizes that types declare, as values.

use super::Checker;
use super::call::SizeNames;
use super::sizes::Extent;
use super::types::Declared;
use crate::front::diagnostic::{Result, fail};
use crate::front::syntax::{Item, Size};
use crate::ir::Dimension;

/// The value of a size that is arithmetic on literals alone. It may be negative.
pub fn constant(size: &Size) -> Option<i64> {
    match size {
        Size::Fixed(size) => Some(*size),
        Size::Computed(formula) => formula.operator.apply(constant(&formula.left)?, constant(&formula.right)?),
        Size::Named(_) | Size::Any => None,
    }
}

/// The size, as a literal if it is constant.
pub fn folded(size: &Size) -> Size {
    constant(size).map_or_else(|| size.clone(), |size| Size::Fixed(size.max(0)))
}

pub fn dimension(size: &Size) -> Dimension {
    match size {
        Size::Fixed(size) => Dimension::Fixed(*size as u64),
        Size::Named(name) => Dimension::Named(name.to_string()),
        Size::Computed(formula) => Dimension::Computed(Box::new(formula.map(dimension))),
        Size::Any => Dimension::Any,
    }
}

/// Checks that the arguments give each name in the parameters' sizes. No equation is solved for one.
pub fn expect_given_names(item: &Item, types: &[Declared]) -> Result<()> {
    let lone = types.iter().flat_map(Declared::lone_size_names).chain(item.params.iter().map(|param| &param.name));
    let given: rustc_hash::FxHashSet<&str> = lone.map(|name| &*name.text).collect();
    if let Some(name) = types.iter().flat_map(Declared::size_names).find(|name| !given.contains(&*name.text)) {
        fail!(
            name.span,
            "nothing gives `{name}`; it must be an `i64` parameter, or the whole size of some parameter's axis"
        );
    }
    Ok(())
}

impl Checker<'_, '_> {
    /// What a declared size stands for, unless it is `_`. That of a formula may be negative, and then counts as zero.
    pub fn declared_extent(&mut self, size: &Size, names: &SizeNames) -> Option<Extent> {
        match size {
            Size::Fixed(size) => Some(Extent::Fixed(*size)),
            Size::Named(name) => Some(names[&name.text].0),
            Size::Any => None,
            Size::Computed(formula) => {
                let extents =
                    [self.declared_extent(&formula.left, names)?, self.declared_extent(&formula.right, names)?];
                if let [Some(left), Some(right)] = extents.map(|extent| self.form(extent).as_constant())
                    && let Some(constant) = formula.operator.apply(left, right)
                {
                    return Some(Extent::Fixed(constant));
                }
                let operands = extents.map(|extent| self.extent(extent));
                Some(Extent::Scalar(self.prim(formula.operator.prim(), &operands)))
            }
        }
    }

    /// The same, where a formula's is never negative.
    pub fn declared_count(&mut self, size: &Size, names: &SizeNames) -> Option<Extent> {
        Some(match (size, self.declared_extent(size, names)?) {
            (Size::Computed(_), Extent::Fixed(size)) => Extent::Fixed(size.max(0)),
            (Size::Computed(_), extent) => Extent::Scalar(self.count_of(extent).value),
            (_, extent) => extent,
        })
    }
}
