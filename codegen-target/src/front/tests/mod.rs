//! Tests of the parser, the printer and the checker.

mod advice;
mod asking;
mod building;
mod constants;
mod jumps;
mod limits;
mod meaning;
mod numbers;
mod ranges;
mod refusals;
mod sorts;
mod structs;
mod text;
mod updates;
mod views;

use super::Program;
use crate::{EvalError, HostValue, Scalar};

/// The name and text of each example program.
fn examples() -> Vec<(String, String)> {
    let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/kernels")).unwrap();
    let mut paths: Vec<_> = folder.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "kir"));
    paths.sort();
    assert!(paths.len() > 20);
    paths.iter().map(|path| (path.display().to_string(), std::fs::read_to_string(path).unwrap())).collect()
}

/// The results of the only entry, each as its shape and its scalars or bytes; or else the fault.
fn run(program: &Program, args: &[HostValue]) -> String {
    let show = |result: &HostValue| match result {
        HostValue::Scalar(scalar) => format!("{scalar:?}"),
        HostValue::Array(array) => match array.scalars() {
            Some(scalars) => {
                format!("{:?}: {}", array.shape(), scalars.map(|s: Scalar| s.to_string()).collect::<Vec<_>>().join(" "))
            }
            None => format!("{:?}: {:?}", array.shape(), array.bytes()),
        },
    };
    match crate::eval::evaluate(&program.module().helpers, program.entry(None).unwrap(), args) {
        Ok(results) => results.iter().map(show).collect::<Vec<_>>().join("; "),
        Err(EvalError::Fault(fault)) => fault.to_string(),
        Err(other) => panic!("{other}"),
    }
}

/// Checks that the printed program has the same text, and the same checked IR apart from positions.
fn assert_round_trip(program: &Program) {
    fn forget_origins(block: &mut crate::ir::Block) {
        for stmt in &mut block.stmts {
            stmt.origin = crate::Origin::default();
            stmt.op.blocks_mut().for_each(forget_origins);
        }
    }
    let placeless = |program: &Program| {
        let mut module = program.module().clone();
        let functions = module.helpers.iter_mut().chain(module.entries.iter_mut().map(|entry| &mut entry.function));
        functions.for_each(|function| forget_origins(&mut function.body));
        module
    };
    let printed = program.to_string();
    let again = Program::parse(&printed).unwrap();
    assert_eq!(again.to_string(), printed);
    super::limits::with_stack(|| assert!(placeless(&again) == placeless(program), "{printed}"));
}
