//! The statements and routines of the kernel IR.

use super::{BufferId, Id, Name, Place};

#[derive(Clone, Debug)]
pub(crate) enum Stmt {
    /// Computes a value, if it is needed.
    Let(Id),
    /// Computes a value for its side effect, whether it is used or not.
    Effect(Id),
    /// Declares a variable, with its first value or none.
    Declare(Id, Option<Id>),
    /// Sets a variable.
    Assign(Id, Id),
    DeclareBuffer(BufferId),
    Store(Place, Id),
    /// Stores the lanes of a vector that are set in a mask to adjacent elements.
    MaskedStore {
        place: Place,
        value: Id,
        mask: Id,
    },
    /// A scope.
    Block(Vec<Stmt>),
    If(Id, Vec<Stmt>, Vec<Stmt>),
    /// Counts in steps of one. `unroll` is a factor to ask the driver's compiler for.
    For {
        counter: Id,
        start: Id,
        end: Id,
        unroll: Option<u32>,
        /// Whether that compiler is asked to keep from vectorizing it.
        stays_scalar: bool,
        body: Vec<Stmt>,
    },
    /// Repeats until a break.
    Loop(Vec<Stmt>),
    /// Leaves the innermost loop.
    Break,
    /// Ends the work-item.
    Return,
    /// Waits for the whole group, and orders its local memory.
    Barrier,
    /// Starts to bring a line into the cache, to be written.
    Prefetch(Place),
    /// Orders streaming stores before the kernel's end.
    StoreFence,
    Fail(Fault),
    /// Calls the routine at this position, and sets a variable to each of its results.
    Call {
        routine: usize,
        arguments: Vec<Binding>,
        results: Vec<Id>,
    },

    // Only passes make the rest.
    Label(Label),
    /// Jumps within its block, always or if a condition holds.
    Goto {
        label: Label,
        when: Option<Id>,
    },
    /// A loop that is never entered, with barriers and two exits.
    DecoyLoop,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Label(pub u32);

/// Records a fault, unless the call has one already.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Fault {
    /// A `u32`: the position among the plan's faults.
    pub site: Id,
    /// It holds in some lane, and the details are those of the first such lane.
    pub when: Id,
    /// Two integers of one type.
    pub details: [Id; 2],
    /// Where it is recorded. Lowering leaves this to a pass.
    pub status: Option<StatusBlock>,
}

/// What it takes to write to the [status block](crate::host_ir::status).
#[derive(Clone, Copy, Debug)]
pub(crate) struct StatusBlock {
    pub buffer: BufferId,
    /// The number of this dispatch.
    pub sequence: Id,
    /// Whether to look for an earlier fault with a plain load, before an atomic operation.
    pub looks_first: bool,
}

/// What a parameter binds, or a call passes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Binding {
    Value(Id),
    Buffer(BufferId),
}

impl From<Id> for Binding {
    fn from(id: Id) -> Self {
        Self::Value(id)
    }
}

impl From<BufferId> for Binding {
    fn from(id: BufferId) -> Self {
        Self::Buffer(id)
    }
}

/// A function that the kernel calls. It sees the kernel's tables, and nothing else of its caller.
///
/// A parameter that only hands on something of the kernel's, such as the status block, has the same id in every
/// function.
#[derive(Clone, Debug)]
pub(crate) struct Routine {
    pub name: Name,
    pub parameters: Vec<Binding>,
    pub body: Vec<Stmt>,
    /// Values that are in scope at the end of the body.
    pub results: Vec<Id>,
    /// Whether the driver is asked not to inline it.
    pub no_inline: bool,
    /// The size in bits of the vectors that the driver is asked not to split.
    pub vector_bits: Option<u32>,
}

impl Stmt {
    pub fn blocks(&self) -> impl Iterator<Item = &Vec<Stmt>> {
        let blocks = match self {
            Self::If(_, then, otherwise) => [Some(then), Some(otherwise)],
            Self::Block(body) | Self::For { body, .. } | Self::Loop(body) => [Some(body), None],
            _ => [None, None],
        };
        blocks.into_iter().flatten()
    }

    pub fn blocks_mut(&mut self) -> impl Iterator<Item = &mut Vec<Stmt>> {
        let blocks = match self {
            Self::If(_, then, otherwise) => [Some(then), Some(otherwise)],
            Self::Block(body) | Self::For { body, .. } | Self::Loop(body) => [Some(body), None],
            _ => [None, None],
        };
        blocks.into_iter().flatten()
    }

    /// Visits the values and buffers that the statement itself uses.
    ///
    /// It leaves out those of its blocks, what it defines or assigns, and the operands of a value that it computes.
    pub fn for_each_use(&self, mut visit: impl FnMut(Binding)) {
        match self {
            Self::Declare(_, Some(value))
            | Self::Assign(_, value)
            | Self::If(value, ..)
            | Self::Goto { when: Some(value), .. } => visit((*value).into()),
            Self::Prefetch(place) => {
                visit(place.buffer.into());
                visit(place.index.into());
            }
            Self::Store(place, value) => {
                visit(place.buffer.into());
                visit(place.index.into());
                visit((*value).into());
            }
            Self::MaskedStore { place, value, mask } => {
                visit(place.buffer.into());
                for used in [place.index, *value, *mask] {
                    visit(used.into());
                }
            }
            Self::For { start, end, .. } => {
                visit((*start).into());
                visit((*end).into());
            }
            Self::Fail(fault) => {
                for value in [fault.site, fault.when, fault.details[0], fault.details[1]] {
                    visit(value.into());
                }
                if let Some(status) = fault.status {
                    visit(status.buffer.into());
                    visit(status.sequence.into());
                }
            }
            Self::Call { arguments, .. } => {
                for &argument in arguments {
                    visit(argument);
                }
            }
            _ => {}
        }
    }

    /// The value that it computes.
    pub fn computed(&self) -> Option<Id> {
        match *self {
            Self::Let(id) | Self::Effect(id) => Some(id),
            _ => None,
        }
    }
}

/// Visits each statement at any depth, before those inside it.
pub(crate) fn walk<'a>(block: &'a [Stmt], visit: &mut impl FnMut(&'a Stmt)) {
    for stmt in block {
        visit(stmt);
        for inner in stmt.blocks() {
            walk(inner, visit);
        }
    }
}

/// Visits a block and then each block inside it, at any depth.
pub(crate) fn walk_blocks_mut(block: &mut Vec<Stmt>, visit: &mut impl FnMut(&mut Vec<Stmt>)) {
    visit(block);
    for stmt in block {
        for inner in stmt.blocks_mut() {
            walk_blocks_mut(inner, visit);
        }
    }
}
