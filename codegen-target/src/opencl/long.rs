//! Prints operations on *long* vectors, which have more elements than OpenCL C allows.
//!
//! They are clang's extended vectors, and only a target that has them gets any. Operators take them as they are. A
//! built-in function has no overload for them, so it is applied to each piece of 16 elements:
//!
//! ```c
//! uchar32 count = (uchar32)(popcount(x.lo), popcount(x.hi));
//! ```

use super::{Printer, Snippet};
use crate::Prim;
use crate::kernel::{Id, Intrinsic, Node};
use crate::machine::MOST_VECTOR;

/// The selectors of the pieces of a long vector.
fn pieces(width: u32) -> &'static [&'static str] {
    if width == 2 * MOST_VECTOR { &[".lo", ".hi"] } else { &[".lo.lo", ".lo.hi", ".hi.lo", ".hi.hi"] }
}

impl Printer<'_> {
    /// Prints how a value is computed, if long vectors need another spelling of that. It says whether they do.
    pub(super) fn long_definition(&mut self, id: Id) -> bool {
        let ir = self.ir;
        let ty = ir[id].ty;
        let is_long = |value: Id| ir[value].ty.width > MOST_VECTOR;
        match ir[id].node {
            Node::Lane(vector, lane) if is_long(vector) => {
                self.selected_from(vector);
                self.show(format_args!("[{lane}]"));
            }
            Node::Any(mask) if is_long(mask) => {
                self.snippet(Snippet::Any);
                for (position, piece) in pieces(ir[mask].ty.width).iter().enumerate() {
                    self.text(if position == 0 { "(" } else { " | " });
                    self.selected_from(mask);
                    self.text(piece);
                }
                self.text(")");
            }
            _ if !is_long(id) => return false,
            Node::Prim(Prim::Convert(to), ref from) if to != ir[from[0]].ty.scalar => {
                self.call_with_type("__builtin_convertvector", from[0], ty)
            }
            Node::Prim(Prim::Reinterpret(_), ref from) => self.call_with_type("__builtin_astype", from[0], ty),
            // Pieces would leave the rest of each register idle.
            Node::Prim(prim @ (Prim::Min | Prim::Max), ref operands) if ty.scalar.is_integer() => {
                self.call_snippet(Snippet::LongExtremum { is_least: prim == Prim::Min }, operands)
            }
            Node::Intrinsic(Intrinsic::FromHalf, ref operands) => {
                self.call_in_pieces(id, operands, |printer| printer.snippet(Snippet::FromHalf(MOST_VECTOR)))
            }
            Node::Intrinsic(Intrinsic::ToHalf, ref operands) => {
                let snippet = Snippet::ToHalf(ir[operands[0]].ty.scalar, MOST_VECTOR);
                self.call_in_pieces(id, operands, |printer| printer.snippet(snippet))
            }
            Node::Intrinsic(Intrinsic::RoundToward(rounding), ref operands) => {
                self.call_in_pieces(id, operands, |printer| printer.snippet(Snippet::Round(rounding)))
            }
            Node::Intrinsic(Intrinsic::Permute, _) => unreachable!("lowering permutes no long vector"),
            ref node => {
                let Some((name, operands)) = self.built_in_call(node) else { return false };
                self.call_in_pieces(id, operands, |printer| printer.text(&name));
            }
        }
        true
    }

    fn call_in_pieces(&mut self, result: Id, operands: &[Id], print_function: impl Fn(&mut Self)) {
        let ty = self.ir[result].ty;
        self.vector(ty, pieces(ty.width), |printer, piece| {
            print_function(printer);
            printer.text("(");
            printer.list(operands, |printer, &operand| {
                printer.selected_from(operand);
                printer.text(piece);
            });
            printer.text(")");
        });
    }
}
