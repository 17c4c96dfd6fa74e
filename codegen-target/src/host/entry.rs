//! The ends of a host program: where a call puts its arguments, and where it finds its results.

use super::Host;
use super::bindings::Binding;
use crate::host_ir::{Expr, Output, Place, ScalarId, WaitCause};
use crate::ir::{Input, Prim, Value};
use crate::spec::{DeviceArray, Location};
use crate::{Dimension, Element, Scalar, Signature};

/// The variables that a call sets before the first step.
pub(super) struct Interface {
    /// One for each parameter of the signature.
    pub params: Vec<Place>,
    /// One for each of its sizes.
    pub sizes: Vec<ScalarId>,
}

/// What is needed to say where each input of an entry's function is.
struct Inputs<'a> {
    signature: &'a Signature,
    interface: &'a Interface,
    inputs: &'a [Input],
    /// Constants, by the position of their input.
    fixed: &'a [(usize, Scalar)],
}

impl Inputs<'_> {
    fn place(&self, input: Input) -> Place {
        match input {
            Input::Size(size) => Place::Scalar(self.interface.sizes[size]),
            Input::Argument(param) | Input::Raw(param) => self.interface.params[param],
        }
    }

    fn scalar(&self, input: Input) -> Expr {
        if let Some(&(_, value)) = self.fixed.iter().find(|(position, _)| self.inputs[*position] == input) {
            return Expr::Const(value);
        }
        match self.place(input) {
            Place::Scalar(id) => Expr::Scalar(id),
            Place::Array(_) => unreachable!("only scalars are asked for"),
        }
    }

    /// One size of a parameter's shape.
    fn size(&self, dimension: &Dimension) -> Expr {
        match dimension {
            Dimension::Fixed(size) => Expr::from(*size as i64),
            Dimension::Named(name) => {
                let size = self.signature.sizes.iter().position(|size| size == name).map(Input::Size);
                let param = self.signature.params.iter().position(|param| param.name == *name).map(Input::Argument);
                self.scalar(size.or(param).expect("a name in a shape is a size or a parameter"))
            }
            Dimension::Computed(formula) => {
                self.size(&formula.left).binary(formula.operator.prim(), self.size(&formula.right))
            }
            Dimension::Any => unreachable!("a parameter's sizes are declared"),
        }
    }
}

impl Host<'_> {
    pub(super) fn bind_inputs(
        &mut self,
        signature: &Signature,
        inputs: &[Input],
        fixed: &[(usize, Scalar)],
        in_memory: &[usize],
    ) -> Interface {
        let variables = &mut self.registry.variables;
        let mut params = Vec::new();
        for (position, port) in signature.params.iter().enumerate() {
            params.push(if port.is_scalar() && !in_memory.contains(&position) {
                Place::Scalar(variables.new_scalar())
            } else {
                Place::Array(variables.new_array())
            });
        }
        let sizes = signature.sizes.iter().map(|_| variables.new_scalar()).collect();
        let interface = Interface { params, sizes };

        let all = Inputs { signature, interface: &interface, inputs, fixed };
        for (&value, &input) in self.function.body.params.iter().zip(inputs) {
            let (Input::Argument(param) | Input::Raw(param), Place::Array(id)) = (input, all.place(input)) else {
                self.define(value, Location::Host(all.scalar(input)));
                continue;
            };
            let port = &signature.params[param];
            let size = |dimension: &Dimension| match dimension {
                Dimension::Computed(_) => self.evaluate_once(Expr::from(0i64).binary(Prim::Span, all.size(dimension))),
                _ => all.size(dimension),
            };
            let mut shape: Vec<Expr> = port.shape.iter().map(size).collect();
            if let Element::Record(record) = &port.element {
                // The function sees the memory of structs as a flat array of one scalar type.
                let scalars_per_record = record.bytes / self.function.type_of(value).scalar.bytes();
                shape = vec![self.evaluate_once(Expr::product(shape).times(scalars_per_record as i64))];
            }
            self.define(value, Location::Memory(DeviceArray { id, shape, at_start: false }));
        }
        interface
    }

    /// Finishes the entry's results. A scalar that a kernel leaves in a slot is read by the call's own last wait.
    ///
    /// Arithmetic on such scalars is left to the host, which waits for them, unless it is to be done `on_device`.
    pub(super) fn outputs(&mut self, signature: &Signature, on_device: bool) -> Vec<Output> {
        // The function gives each result's value, followed by its sizes.
        let mut rest = &self.function.body.results[..];
        let mut groups: Vec<&[Value]> = Vec::new();
        for port in &signature.results {
            let (group, later) = rest.split_at(1 + port.shape.len());
            groups.push(group);
            rest = later;
        }

        let (arrays, mut scalars): (Vec<Value>, Vec<Value>) =
            self.function.body.results.iter().partition(|&&value| self.is_array(value));
        let is_for_kernel = |value: &mut Value| {
            let is_deferred = matches!(self.bindings.get(*value), Binding::Deferred { .. });
            let is_size = groups.iter().any(|group| group[1..].contains(value));
            on_device && is_deferred && !is_size && !self.missing(&[*value]).is_empty()
        };
        let mut for_slots: Vec<Value> = scalars.extract_if(.., is_for_kernel).collect();
        for_slots.extend(self.missing(&scalars).elsewhere);
        for_slots.sort_unstable();
        for_slots.dedup();
        let mut memory = self.finish_run_storing(&for_slots, &arrays).into_iter();
        let mut outputs = Vec::new();
        for group in groups {
            let value = group[0];
            outputs.push(if self.is_array(value) {
                let array = memory.next().expect("each array was put in memory");
                Output::Array { array: array.id, shape: self.fetch_all(&group[1..], WaitCause::Size) }
            } else if let Binding::At(Location::Slot(slot)) = self.bindings.get(value) {
                Output::Slot(*slot)
            } else {
                Output::Scalar(self.fetch(value, WaitCause::Result))
            });
        }
        outputs
    }
}
