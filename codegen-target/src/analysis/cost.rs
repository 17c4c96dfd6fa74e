//! What each operation costs, and the one walk that adds costs up.
//!
//! The unit is one addition. The figures are rough and the same for every target: they only have to rank choices, and
//! every threshold that they are compared with was set against them.
//!
//! What differs between clients is how often a loop's body counts, and a [`Meter`] says that:
//!
//! | Meter | Column | A loop counts | For |
//! |---|---|---|---|
//! | `CodeSize` | `size` | once, unless it is unrolled | limits on unrolling and tiles |
//! | `LikelyTime` | `time` | its constant length, or a typical one | choosing between schedules |
//! | `WorkMeter` | `time` | its length at each call | watchdogs, and loops too small to launch |
//! | `ConstantCost` | `recompute` | only if it is short and constant | recomputing against storing |

use crate::ir::{Op, Prim, Stmt};

/// The cost of an operation itself, without the blocks inside it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Cost {
    /// The code that it adds to a kernel.
    pub size: u32,
    /// The time that it takes.
    pub time: u32,
    /// The time of doing it again in the place of a stored result. Arithmetic counts for less, since it overlaps the
    /// reader's loads, and loads count for more.
    pub recompute: u32,
}

const FREE: Cost = Cost { size: 0, time: 0, recompute: 0 };
const BASIC: Cost = Cost { size: 1, time: 1, recompute: 1 };
/// One instruction, but a slow one.
const DIVISION: Cost = Cost { size: 1, time: 5, recompute: 4 };
/// A range reduction and a polynomial, of which some is a call or is shared between uses.
const ELEMENTARY_FUNCTION: Cost = Cost { size: 8, time: 16, recompute: 10 };
/// Schedules account for memory by strides, so `time` has only the instruction.
const ACCESS: Cost = Cost { size: 1, time: 1, recompute: 3 };
/// Each of the `2^rank` elements that a sample interpolates between is clamped, loaded and weighted.
const SAMPLED_ELEMENT: Cost = Cost { size: 8, time: 6, recompute: 6 };
/// A helper stays a call only if it has about this many operations or more.
const CALL: Cost = Cost { size: 32, time: 200, recompute: 200 };

impl Cost {
    pub fn of(op: &Op) -> Self {
        match op {
            Op::Const(_) | Op::Dim { .. } | Op::Reshape { .. } | Op::Pays { .. } => FREE,
            Op::Prim(prim, _) => Self::of_prim(*prim),
            Op::Load(_) | Op::Update(..) => ACCESS,
            Op::Literal { elements, .. } => Self { recompute: elements.len() as u32, ..BASIC },
            Op::Sample { coordinates, .. } => {
                let elements = 1 << coordinates.len();
                let Self { size, time, recompute } = SAMPLED_ELEMENT;
                Self { size: size * elements, time: time * elements, recompute: recompute * elements }
            }
            Op::Call { .. } => CALL,
            Op::Check { .. } | Op::Exit { .. } | Op::If { .. } | Op::Loop { .. } | Op::Parallel(_) => BASIC,
        }
    }

    pub fn of_prim(prim: Prim) -> Self {
        match prim {
            Prim::Div | Prim::Rem | Prim::Sqrt | Prim::Ldexp => DIVISION,
            _ if prim.is_approximate() => ELEMENTARY_FUNCTION,
            _ => BASIC,
        }
    }

    /// Whether it is no more than an addition, so that it is better computed in vain than branched around.
    pub fn is_basic(self) -> bool {
        self == BASIC
    }
}

/// One way of adding up costs.
pub(crate) trait Meter {
    type Amount;

    fn sum(parts: impl Iterator<Item = Self::Amount>) -> Self::Amount;

    /// The amount of a statement, given its own cost and the amount of one run of each of its blocks.
    fn statement(&mut self, stmt: &Stmt, own: Cost, inside: Self::Amount) -> Self::Amount;

    /// The amount of these statements and all that is inside them. Each is visited once.
    fn measure<'s>(&mut self, stmts: impl IntoIterator<Item = &'s Stmt>) -> Self::Amount {
        Self::sum(stmts.into_iter().map(|stmt| {
            let inside = Self::sum(stmt.op.blocks().map(|block| self.measure(&block.stmts)));
            self.statement(stmt, Cost::of(&stmt.op), inside)
        }))
    }
}
