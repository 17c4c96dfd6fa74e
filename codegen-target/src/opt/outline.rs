//! A function's statements as a list, for passes that follow values from their uses to their definitions.

use crate::ir::{Block, Op, Stmt, Value};

pub(super) struct Node<'a> {
    pub stmt: &'a Stmt,
    /// The statement whose block holds this one.
    pub parent: Option<usize>,
    /// The first node that is not inside this one.
    pub end: usize,
    /// Whether it is inside a parallel operation.
    pub is_nested: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Definition {
    /// It is not defined by a statement of the outline.
    Outside,
    Result {
        node: usize,
        position: usize,
    },
    Param {
        node: usize,
        block: usize,
        position: usize,
    },
}

/// Every statement, each before those inside it. A *node* is a position in this list.
pub(super) struct Outline<'a> {
    pub nodes: Vec<Node<'a>>,
    definitions: Vec<Definition>,
}

impl<'a> Outline<'a> {
    /// The outline of a block in a function with this many values.
    pub fn of(block: &'a Block, values: usize) -> Self {
        let mut outline = Self { nodes: Vec::with_capacity(values), definitions: vec![Definition::Outside; values] };
        outline.add(block, None, false);
        outline
    }

    fn add(&mut self, block: &'a Block, parent: Option<usize>, is_nested: bool) {
        for stmt in &block.stmts {
            let node = self.nodes.len();
            self.nodes.push(Node { stmt, parent, end: 0, is_nested });
            for (position, value) in stmt.results.iter().enumerate() {
                self.definitions[value.index()] = Definition::Result { node, position };
            }
            for (block, inner) in stmt.op.blocks().enumerate() {
                for (position, value) in inner.params.iter().enumerate() {
                    self.definitions[value.index()] = Definition::Param { node, block, position };
                }
                self.add(inner, Some(node), is_nested || stmt.op.as_parallel().is_some());
            }
            self.nodes[node].end = self.nodes.len();
        }
    }

    pub fn definition(&self, value: Value) -> Definition {
        self.definitions[value.index()]
    }

    /// Whether a value is defined inside a parallel operation.
    pub fn is_in_parallel_body(&self, value: Value) -> bool {
        match self.definition(value) {
            Definition::Outside => false,
            Definition::Result { node, .. } => self.nodes[node].is_nested,
            Definition::Param { node, .. } => self.nodes[node].is_nested || self.op(node).as_parallel().is_some(),
        }
    }

    pub fn op(&self, node: usize) -> &'a Op {
        &self.nodes[node].stmt.op
    }

    /// The node of which `value` is a result.
    pub fn defining_node(&self, value: Value) -> Option<usize> {
        if let Definition::Result { node, .. } = self.definition(value) { Some(node) } else { None }
    }

    /// The nodes that hold `node`, innermost first.
    pub fn ancestors(&self, node: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(self.nodes[node].parent, |&node| self.nodes[node].parent)
    }
}
