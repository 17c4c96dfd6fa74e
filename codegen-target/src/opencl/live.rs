//! Finds what a kernel's effects depend on.

use crate::ScalarType;
use crate::kernel::build::State;
use crate::kernel::{BufferId, Id, Intrinsic, Node, Stmt, Storage};

pub(super) struct Live {
    values: Vec<bool>,
    pub buffers: Vec<bool>,
    pub routines: Vec<bool>,
    pub fails: bool,
    pub reads_status: bool,
    pub exchanges: bool,
    pub doubles: bool,
    pending: Vec<Id>,
}

impl Live {
    pub fn of(state: &State) -> Self {
        let mut live = Self {
            values: vec![false; state.nodes.len()],
            buffers: vec![false; state.buffers.len()],
            routines: vec![false; state.routines.len()],
            fails: false,
            reads_status: false,
            exchanges: false,
            doubles: false,
            pending: Vec::new(),
        };
        live.block(state, &state.stack[0].1);
        while let Some(id) = live.pending.pop() {
            if std::mem::replace(&mut live.values[id.0 as usize], true) {
                continue;
            }
            let definition = state.definition(id);
            live.doubles |= definition.ty.scalar == ScalarType::F64;
            definition.node.for_each_operand(|operand| live.pending.push(operand));
            match &definition.node {
                Node::Load(place) | Node::Atomic(_, place, _) => {
                    live.reads_status |= matches!(state.buffers[place.buffer.0 as usize].storage, Storage::Slot(_));
                    live.buffer(state, place.buffer)
                }
                Node::Texel(image, _) => live.buffer(state, *image),
                Node::Intrinsic(Intrinsic::FailedDispatch, _) => live.reads_status = true,
                Node::Intrinsic(Intrinsic::Shuffle, _) => live.exchanges = true,
                _ => {}
            }
        }
        live
    }

    pub fn has(&self, id: Id) -> bool {
        self.values[id.0 as usize]
    }

    fn buffer(&mut self, state: &State, id: BufferId) {
        let buffer = &state.buffers[id.0 as usize];
        self.buffers[id.0 as usize] = true;
        self.doubles |= buffer.element == ScalarType::F64;
        if let Storage::Global { offset: Some(offset) } = buffer.storage {
            self.pending.push(offset);
        }
    }

    fn block(&mut self, state: &State, stmts: &[Stmt]) {
        for stmt in stmts {
            stmt.for_each_operand(|operand| self.pending.push(operand));
            match stmt {
                Stmt::Declare(name, _) => self.pending.push(*name),
                Stmt::Store(place, _) | Stmt::Prefetch(place) => self.buffer(state, place.buffer),
                Stmt::If(_, then, otherwise) => {
                    [then, otherwise].into_iter().for_each(|block| self.block(state, block))
                }
                Stmt::For { body, .. } | Stmt::Loop(body) => self.block(state, body),
                Stmt::Fail { .. } => self.fails = true,
                Stmt::Call { routine, buffers, .. } => {
                    buffers.iter().for_each(|&buffer| self.buffer(state, buffer));
                    if !std::mem::replace(&mut self.routines[*routine], true) {
                        let routine = &state.routines[*routine];
                        self.pending.extend(routine.results.iter().chain(&routine.values));
                        self.block(state, &routine.body);
                    }
                }
                _ => {}
            }
        }
    }
}
