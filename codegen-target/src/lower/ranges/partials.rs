//! A tree over the partial results of a split range, so that no group has to combine very many.
//!
//! Under a watchdog the parts grow in number with the range. Each full run of `fan` parts then gets a node with its
//! total, and each full run of those nodes another. The nodes follow the parts in the same array:
//!
//! ```text
//! | parts | parts / fan nodes | parts / fan / fan nodes |
//! ```
//!
//! All that is before a part is then some nodes of the top level, fewer than `fan` of the middle one, and fewer than
//! `fan` parts, in that order.

use crate::Prim;
use crate::host_ir::Expr;
use crate::kernel::{Builder, Reg};
use crate::lower::variant::VariantBuilder;

/// The children of a node. Three levels of it cover more parts than any launch has.
const FAN: u32 = 256;
/// While each lane has no more parts than this to combine, the kernels that make nodes would cost more than they save.
const PARTS_PER_LANE: u32 = 16;

/// How the partial results of one element are laid out.
pub(crate) struct Layout {
    pub parts: Expr,
    /// The children of a node, if there may be nodes. Where none is needed it exceeds the parts.
    fan: Option<Expr>,
    /// The parts and the nodes together.
    pub slots: Expr,
}

/// One level of nodes that is to be made.
pub(crate) struct Level {
    pub nodes: Expr,
    fan: Expr,
    first_child: Expr,
    first_node: Expr,
}

/// The slots that one node is made from, and its own.
pub(crate) struct Node<'k> {
    pub first_child: Reg<'k>,
    pub children: Reg<'k>,
    pub slot: Reg<'k>,
}

impl Level {
    pub fn node<'k>(&self, number: Reg<'k>) -> Node<'k> {
        let builder = number.builder;
        let children = builder.size("fan", &self.fan);
        Node {
            first_child: (builder.size("children", &self.first_child) + number * children).opaque(),
            children,
            slot: builder.size("nodes", &self.first_node) + number,
        }
    }
}

impl Layout {
    /// The layout for `parts` that are combined by `lanes` work-items together.
    pub fn new(variant: &VariantBuilder<'_>, parts: Expr, lanes: u32) -> Self {
        if !variant.problem().has_watchdog() {
            return Self { slots: parts.clone(), parts, fan: None };
        }
        let too_many = (PARTS_PER_LANE * lanes).max(FAN) + 1;
        let fan = variant.bind(Expr::prim(Prim::Select, vec![parts.lt(too_many), too_many.into(), FAN.into()]));
        let middle = parts.div(&fan);
        let slots = variant.bind(Expr::sum([parts.clone(), middle.div(&fan), middle]));
        Self { parts, fan: Some(fan), slots }
    }

    /// Repeats the steps that `add_steps` adds for each level of nodes, from the lowest up.
    pub fn for_each_level(&self, variant: &VariantBuilder<'_>, add_steps: impl FnOnce(&Level)) {
        let Some(fan) = &self.fan else { return };
        let middle = variant.bind(self.parts.div(fan));
        let top = variant.bind(middle.div(fan));
        let levels = variant.bind(middle.min(1u32).plus(top.min(1u32)));
        if levels.as_integer() == Some(0) {
            return;
        }
        variant.count_up(&levels, |level| {
            add_steps(&Level {
                nodes: variant.bind(Expr::prim(Prim::Select, vec![level.lt(1u32), middle.clone(), top])),
                fan: fan.clone(),
                first_child: variant.bind(level.times(&self.parts)),
                first_node: variant.bind(level.times(&middle).plus(&self.parts)),
            })
        });
    }

    pub fn open<'k>(&self, builder: &'k Builder) -> Tree<'k> {
        Tree { parts: builder.size("parts", &self.parts), fan: self.fan.as_ref().map(|fan| builder.size("fan", fan)) }
    }
}

/// The layout inside a kernel.
#[derive(Clone, Copy)]
pub(crate) struct Tree<'k> {
    pub parts: Reg<'k>,
    fan: Option<Reg<'k>>,
}

impl<'k> Tree<'k> {
    /// Parts with no nodes above them.
    pub fn flat(parts: Reg<'k>) -> Self {
        Self { parts, fan: None }
    }

    /// How many slots make up all that is before a part.
    pub fn count_before(self, part: Reg<'k>) -> Reg<'k> {
        let Some(fan) = self.fan else { return part };
        let (node, in_node) = part.div_rem(fan);
        let (top, in_top) = node.div_rem(fan);
        (top + in_top + in_node).opaque()
    }

    /// The one of those slots with this number.
    pub fn slot_before(self, part: Reg<'k>, number: Reg<'k>) -> Reg<'k> {
        let Some(fan) = self.fan else { return number };
        let node = part.div_rem(fan).0;
        let (top, in_top) = node.div_rem(fan);
        let among_top = self.parts + self.parts.div_rem(fan).0 + number;
        let among_middle = self.parts + top * fan + (number - top);
        let among_parts = node * fan + (number - top - in_top);
        number.lt(top).select(among_top, number.lt(top + in_top).select(among_middle, among_parts))
    }
}
