//! Checks that whatever is used is in scope, and that statements stand where they may.

use super::{Verdict, require};
use crate::kernel::{Binding, Id, KernelIr, Node, Stmt, Storage};

pub(super) fn verify(ir: &KernelIr) -> Verdict {
    for (position, routine) in ir.routines.iter().enumerate() {
        let mut scopes = Scopes::new(ir, position, &routine.parameters)?;
        scopes.statements(&routine.body, Position::InRoutine)?;
        for &result in &routine.results {
            scopes.use_value(result).map_err(|rule| format!("in the results of a routine, {rule}"))?;
        }
    }
    let parameters: Vec<Binding> = ir.parameters.iter().map(|parameter| parameter.binding).collect();
    Scopes::new(ir, ir.routines.len(), &parameters)?.statements(&ir.body, Position::Outermost)
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Undeclared,
    InScope,
    OutOfScope,
}

/// Which block a statement stands in.
#[derive(Clone, Copy, PartialEq)]
enum Position {
    /// The kernel function's own.
    Outermost,
    /// A routine's own.
    InRoutine,
    Nested,
}

/// The scopes of one function.
struct Scopes<'a> {
    ir: &'a KernelIr,
    /// How many of the first routines it may call.
    callable: usize,
    values: Vec<State>,
    buffers: Vec<State>,
    /// What is in scope, in the order of the declarations.
    declared: Vec<Binding>,
    open_loops: usize,
}

impl<'a> Scopes<'a> {
    fn new(ir: &'a KernelIr, callable: usize, parameters: &[Binding]) -> Result<Self, String> {
        let values = vec![State::Undeclared; ir.values.len()];
        let buffers = vec![State::Undeclared; ir.buffers.len()];
        let mut scopes = Self { ir, callable, values, buffers, declared: Vec::new(), open_loops: 0 };
        for &table in &ir.tables {
            scopes.declare(table)?;
        }
        for &parameter in parameters {
            scopes.declare(parameter)?;
        }
        Ok(scopes)
    }

    fn state(&mut self, binding: Binding) -> &mut State {
        match binding {
            Binding::Value(id) => &mut self.values[id.position()],
            Binding::Buffer(id) => &mut self.buffers[id.position()],
        }
    }

    fn declare(&mut self, binding: impl Into<Binding>) -> Verdict {
        let binding = binding.into();
        self.declared.push(binding);
        let before = std::mem::replace(self.state(binding), State::InScope);
        require(before == State::Undeclared, "something is declared twice")
    }

    fn use_name(&mut self, binding: impl Into<Binding>) -> Verdict {
        match self.state(binding.into()) {
            State::InScope => Ok(()),
            State::OutOfScope => Err("something is used outside its block".into()),
            State::Undeclared => Err("something is used that its function has not declared".into()),
        }
    }

    fn use_value(&mut self, id: Id) -> Verdict {
        match self.ir[id].node {
            Node::Removed => Err("a removed value is used".into()),
            Node::Symbol(_) => self.use_name(id),
            _ if self.ir[id].is_inline => self.use_operands(id),
            _ => self.use_name(id),
        }
    }

    fn use_operands(&mut self, id: Id) -> Verdict {
        let node = &self.ir[id].node;
        let mut verdict = node.buffer().map_or(Ok(()), |buffer| self.use_name(buffer));
        node.for_each_operand(|operand| {
            if verdict.is_ok() {
                verdict = self.use_value(operand);
            }
        });
        verdict
    }

    /// Checks statements, and leaves what they declare in scope.
    fn statements(&mut self, block: &[Stmt], position: Position) -> Verdict {
        for stmt in block {
            self.statement(stmt, block, position).map_err(|rule| self.ir.blame(stmt, &rule))?;
            let is_loop = matches!(stmt, Stmt::For { .. } | Stmt::Loop(_));
            self.open_loops += usize::from(is_loop);
            for inner in stmt.blocks() {
                let outer = self.declared.len();
                if let Stmt::For { counter, .. } = *stmt {
                    self.declare(counter)?;
                }
                self.statements(inner, Position::Nested)?;
                for binding in self.declared.split_off(outer) {
                    *self.state(binding) = State::OutOfScope;
                }
            }
            self.open_loops -= usize::from(is_loop);
        }
        Ok(())
    }

    /// Checks one statement of a block, without the blocks inside it.
    fn statement(&mut self, stmt: &Stmt, block: &[Stmt], position: Position) -> Verdict {
        let mut verdict = Ok(());
        stmt.for_each_use(|used| match used {
            _ if verdict.is_err() => {}
            Binding::Value(id) => verdict = self.use_value(id),
            Binding::Buffer(id) => verdict = self.use_name(id),
        });
        verdict?;
        match *stmt {
            Stmt::Let(id) | Stmt::Effect(id) => {
                require(!self.ir[id].is_inline, "a statement computes an inline value")?;
                self.use_operands(id)?;
                self.declare(id)
            }
            Stmt::Declare(variable, _) => self.declare(variable),
            Stmt::Assign(variable, _) => self.use_name(variable),
            Stmt::DeclareBuffer(id) => {
                let storage = &self.ir[id].storage;
                let is_local = matches!(storage, Storage::Local(_));
                require(!is_local || position == Position::Outermost, "local memory is not in the outermost block")?;
                for &base in storage.bases() {
                    self.use_name(base)?;
                }
                if let Some(operand) = storage.operand() {
                    self.use_value(operand)?;
                }
                self.declare(id)
            }
            Stmt::Break => require(self.open_loops > 0, "a break is in no loop"),
            Stmt::Goto { label, .. } => {
                let is_target = |stmt: &Stmt| matches!(stmt, Stmt::Label(own) if *own == label);
                require(block.iter().any(is_target), "a jump leaves its block")
            }
            Stmt::Call { routine, ref results, .. } => {
                require(routine < self.callable, "a routine calls one that does not come before it")?;
                results.iter().try_for_each(|&result| self.use_name(result))
            }
            _ => Ok(()),
        }
    }
}
