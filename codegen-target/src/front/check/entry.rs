//! Entries: their signatures, and structs on their way in from memory.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::call::SizeNames;
use super::formulas::dimension;
use super::sizes::Extent;
use super::types::{Declared, Shape, Struct};
use super::{Checker, distinct};
use crate::front::diagnostic::{Result, fail};
use crate::front::syntax::{Block, Item, Name, Size, Typed};
use crate::ir::{Access, Element, Entry, Input, Port, Prim, ScalarType, Signature, Value};

/// A port, with its part of the declared type.
struct Part {
    port: Port,
    shape: Shape,
    first_leaf: usize,
    sizes: Vec<Size>,
}

fn parts(name: &Name, declared: &Declared) -> Vec<Part> {
    let mut parts = Vec::new();
    declared.shape.for_each_part(&mut |path, shape, first_leaf| {
        let leaf = &declared.leaves[first_leaf];
        let (element, sizes) = match shape {
            Shape::Struct(of, rank) => (Element::Record(Arc::clone(&of.record)), &leaf.sizes[..*rank]),
            _ => (Element::Scalar(leaf.scalar), &leaf.sizes[..]),
        };
        let port = Port { name: format!("{name}{path}"), element, shape: sizes.iter().map(dimension).collect() };
        parts.push(Part { port, shape: shape.clone(), first_leaf, sizes: sizes.into() });
    });
    parts
}

/// An entry's signature and its function's parameters, as they are gathered.
struct Interface {
    signature: Signature,
    inputs: Vec<Input>,
    params: Vec<Value>,
}

impl Interface {
    fn add(&mut self, input: Input, value: Value) -> Value {
        self.inputs.push(input);
        self.params.push(value);
        value
    }
}

impl Checker<'_, '_> {
    pub fn entry(mut self, item: &Item, results: &[Typed], body: &Block) -> Result<Entry> {
        self.import_constants(item, body)?;
        let mut interface = self.entry_params(item)?;
        distinct(results.iter().map(|result| &result.name))?;
        let types =
            results.iter().map(|result| self.items.declared_by(item, &result.of)).collect::<Result<Vec<_>>>()?;
        let names = types.iter().map(|declared| self.size_names(declared)).collect::<Result<Vec<_>>>()?;
        let (value, span) = (self.function_value(item, body, &types)?, body.value_span());
        let members = if results.len() == 1 { Some(vec![value.clone()]) } else { value.members(results.len()) };
        let Some(members) = members else {
            let (name, count) = (&item.name, results.len());
            fail!(
                span,
                "`{name}` has {count} results, so its value must be a tuple of {count}, but it has type `{}`",
                self.describe(&value)
            );
        };
        let mut outputs = Vec::new();
        for ((result, (names, declared)), value) in results.iter().zip(names.into_iter().zip(types)).zip(members) {
            self.conform(&value, &declared, &names, span, &format!("the result `{}`", result.name))?;
            for Part { port, shape, first_leaf, sizes } in parts(&result.name, &declared) {
                let leaves = &value.leaves[first_leaf..];
                let extents: Vec<_> = (0..sizes.len()).map(|axis| Extent::Axis(leaves[0], axis)).collect();
                let output = match &shape {
                    Shape::Struct(of, _) => self.pack(of, leaves, &extents),
                    _ => leaves[0],
                };
                self.function.names.entry(output).or_insert_with(|| port.name.as_str().into());
                outputs.push(output);
                outputs.extend(extents.into_iter().map(|extent| self.extent(extent)));
                interface.signature.results.push(port);
            }
            self.check_limits(result.of.span)?;
        }
        self.expect_storable()?;
        let Interface { signature, inputs, params } = interface;
        Ok(Entry { signature, inputs, function: self.finish(params, outputs)?.0 })
    }

    fn entry_params(&mut self, item: &Item) -> Result<Interface> {
        let types = self.items.param_types(item)?;
        let signature =
            Signature { name: item.name.to_string(), params: Vec::new(), results: Vec::new(), sizes: Vec::new() };
        let mut interface = Interface { signature, inputs: Vec::new(), params: Vec::new() };
        // Sizes come first, since a parameter may give the size of an earlier one.
        let mut values = Vec::new();
        for (param, declared) in item.params.iter().zip(&types) {
            values.push(self.fresh_declared(declared));
            self.declare(&param.name, values[values.len() - 1].clone(), false);
        }
        for name in types.iter().flat_map(Declared::lone_size_names) {
            if self.scope.find(&name.text).is_none() {
                let size = interface.add(Input::Size(interface.signature.sizes.len()), self.fresh(ScalarType::I64, 0));
                interface.signature.sizes.push(name.to_string());
                self.declare(name, size.into(), false);
            }
            let size = self.size_named(name)?;
            self.facts[size.index()].is_size = true;
        }
        for ((param, declared), mut value) in item.params.iter().zip(&types).zip(values) {
            let names = self.size_names(declared)?;
            self.assume_sizes(&value, declared, &names);
            for part in parts(&param.name, declared) {
                let leaves = &mut value.leaves[part.first_leaf..];
                match &part.shape {
                    Shape::Struct(of, _) => self.unpack(of, &part.sizes, &names, &mut interface, leaves),
                    _ => _ = interface.add(Input::Argument(interface.signature.params.len()), leaves[0]),
                }
                interface.signature.params.push(part.port);
            }
            self.declare(&param.name, value, false);
            self.check_limits(param.of.span)?;
        }
        Ok(interface)
    }

    /// Reads each leaf of the next port, a struct or an array of them, from its memory.
    fn unpack(
        &mut self,
        of: &Struct,
        sizes: &[Size],
        names: &SizeNames,
        interface: &mut Interface,
        leaves: &mut [Value],
    ) {
        self.labels.enter_unpacking();
        let outer: Vec<Extent> = sizes.iter().filter_map(|size| self.declared_count(size, names)).collect();
        let mut views = FxHashMap::default();
        for (leaf, layout) in leaves.iter_mut().zip(&of.layout) {
            let input = Input::Raw(interface.signature.params.len());
            let array =
                *views.entry(layout.scalar).or_insert_with(|| interface.add(input, self.fresh(layout.scalar, 1)));
            let extents: Vec<_> =
                outer.iter().copied().chain(layout.axes.iter().map(|axis| Extent::Fixed(axis.0 as i64))).collect();
            let name = self.name_of(*leaf);
            let element = |checker: &mut Self, at: &[Value]| {
                let scaled = |bytes: usize| Extent::Fixed((bytes / layout.scalar.bytes()) as i64);
                let mut record = checker.index_constant(0);
                for (&index, &extent) in at.iter().zip(&outer) {
                    record = checker.multiply_add(record, extent, index);
                }
                let offset = checker.extent(scaled(layout.offset));
                let mut position = checker.multiply_add(record, scaled(of.record.bytes), offset);
                for (&index, axis) in at[sizes.len()..].iter().zip(&layout.axes) {
                    position = checker.multiply_add(index, scaled(axis.1), position);
                }
                checker.load(Access { array, indices: vec![position], checked: 0, name })
            };
            *leaf = if extents.is_empty() { element(self, &[]) } else { self.tabulate(&extents, element) };
        }
    }

    pub fn multiply_add(&mut self, value: Value, factor: Extent, addend: Value) -> Value {
        let factor = self.extent(factor);
        let product = self.prim(Prim::Mul, &[value, factor]);
        self.prim(Prim::Add, &[product, addend])
    }
}
