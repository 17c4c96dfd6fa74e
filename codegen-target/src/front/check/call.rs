//! Helpers and their calls, struct constructors, and holding values to declared types.

use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::emit::limit_depth;
use super::expr::{Operand, expect_count};
use super::sizes::{Extent, Variation};
use super::types::{Declared, Shape, Val};
use super::{Checker, Items, distinct};
use crate::front::diagnostic::{Result, fail};
use crate::front::syntax::{Item, ItemKind, Name, Size, Span};
use crate::ir::{Label, Op, Value};

/// What a call needs to know of a checked helper.
pub struct Helper {
    index: usize,
    params: Vec<Declared>,
    result: Declared,
    uniform_params: Variation,
    result_variations: Vec<Variation>,
    /// For each leaf of the result, by axis.
    result_size_variations: Vec<Vec<Variation>>,
    depth: usize,
}

/// What each size name stands for, and that place in words.
pub type SizeNames = FxHashMap<Arc<str>, (Extent, String)>;

impl<'p> Items<'p> {
    pub fn helper(&mut self, item: &'p Item, in_body: bool, span: Span) -> Result<Rc<Helper>> {
        let key = (&*item.name.text, in_body);
        if let Some(known) = self.helpers.get(&key) {
            return Ok(Rc::clone(known));
        }
        let helper = Rc::new(self.enter(item, span, |items| Checker::new(items, item, in_body).helper(item))?);
        self.helpers.insert(key, Rc::clone(&helper));
        Ok(helper)
    }

    pub fn param_types(&mut self, item: &Item) -> Result<Vec<Declared>> {
        distinct(item.params.iter().map(|param| &param.name))?;
        let mut types = Vec::new();
        for param in &item.params {
            let declared = self.declared_by(item, &param.of)?;
            if declared.leaves.iter().flat_map(|leaf| &leaf.sizes).any(|size| matches!(size, Size::Any)) {
                fail!(param.of.span, "a parameter's size is a literal or a name; `_` is for results");
            }
            self.values += declared.leaves.len();
            super::emit::limit_values(self.values, param.of.span)?;
            types.push(declared);
        }
        super::formulas::expect_given_names(item, &types)?;
        Ok(types)
    }
}

impl<'p> Checker<'_, 'p> {
    fn helper(mut self, item: &Item) -> Result<Helper> {
        let ItemKind::Helper { result, body } = &item.kind else {
            fail!(item.name.span, "`{}` is not a helper", item.name)
        };
        let params = self.items.param_types(item)?;
        let result = match result {
            Some(of) => self.items.declared_by(item, of)?,
            None => Declared::tuple(&[], item.name.span)?,
        };
        if !self.items.skips_helper_bodies {
            self.import_constants(item, body)?;
        }
        let leaves = self.declare_params(item, &params)?;
        let names = self.size_names(&result)?;
        let value = match self.items.skips_helper_bodies {
            true => {
                let value = self.fresh_declared(&result);
                self.assume_sizes(&value, &result, &names);
                value
            }
            false => self.function_value(item, body, std::slice::from_ref(&result))?,
        };
        if result.leaves.is_empty() && !value.leaves.is_empty() {
            let (name, found) = (&item.name, self.describe(&value));
            fail!(
                body.value_span(),
                "`{name}` has no result, but gives `{found}`; declare a result with `->`, or end with `;`"
            );
        }
        self.conform(&value, &result, &names, body.value_span(), &format!("the result of `{}`", item.name))?;
        self.expect_storable()?;
        let (uniform_params, depth) = (self.uniform_params, self.deepest + 1);
        let result_variations = value.leaves.iter().map(|&leaf| self.variation(leaf)).collect();
        let result_size_variations = value.leaves.iter().map(|&leaf| self.size_variations(leaf)).collect();
        let (function, items) = self.finish(leaves, value.leaves)?;
        items.module.helpers.push(function);
        let index = items.module.helpers.len() - 1;
        Ok(Helper { index, params, result, uniform_params, result_variations, result_size_variations, depth })
    }

    /// Declares parameters of these types, and the names of their sizes. Gives their leaves.
    pub fn declare_params(&mut self, item: &Item, params: &[Declared]) -> Result<Vec<Value>> {
        let (mut leaves, mut values) = (Vec::<Value>::new(), Vec::new());
        for (param, declared) in item.params.iter().zip(params) {
            let value = self.fresh_declared(declared);
            leaves.extend(&value.leaves);
            self.declare(&param.name, value.clone(), false);
            values.push(value);
        }
        if self.bodies > 0 {
            let mut sizes = (0..).map(Variation::param_size);
            for (k, &leaf) in leaves.iter().enumerate() {
                let own_sizes: Vec<Variation> = sizes.by_ref().take(self.rank(leaf)).collect();
                self.facts[leaf.index()].variation = Variation::param(k);
                self.set_size_variations(leaf, own_sizes, item.name.span);
            }
        }
        for (value, declared) in values.iter().zip(params) {
            for (&leaf, of) in value.leaves.iter().zip(&declared.leaves) {
                for (axis, size) in of.sizes.iter().enumerate() {
                    if let Size::Named(name) = size
                        && self.scope.find(&name.text).is_none()
                    {
                        let size = self.extent(Extent::Axis(leaf, axis));
                        self.declare(name, size.into(), false);
                    }
                }
            }
        }
        for (value, declared) in values.iter().zip(params) {
            let names = self.size_names(declared)?;
            self.assume_sizes(value, declared, &names);
        }
        Ok(leaves)
    }

    pub fn fresh_declared(&mut self, declared: &Declared) -> Val {
        let leaves = declared.leaves.iter().map(|leaf| self.fresh(leaf.scalar, leaf.sizes.len())).collect();
        Val { shape: declared.shape.clone(), leaves }
    }

    /// The variables now in scope that a type names.
    pub fn size_names(&mut self, declared: &Declared) -> Result<SizeNames> {
        let resolve =
            |name: &Name| Ok((Arc::clone(&name.text), (Extent::Scalar(self.size_named(name)?), format!("`{name}`"))));
        declared.size_names().map(resolve).collect()
    }

    /// Records that a value has its declared sizes, which the other side of a call has checked.
    pub fn assume_sizes(&mut self, value: &Val, declared: &Declared, names: &SizeNames) {
        for (leaf, of) in value.leaves.iter().zip(&declared.leaves) {
            for (axis, size) in of.sizes.iter().enumerate() {
                if let Some(extent) = self.declared_extent(size, names) {
                    self.facts[leaf.index()].forms[axis] = self.form(extent);
                }
            }
        }
    }

    /// Holds a value to a type and its sizes.
    pub fn conform(
        &mut self,
        value: &Val,
        declared: &Declared,
        names: &SizeNames,
        span: Span,
        what: &str,
    ) -> Result<()> {
        self.expect_declared(value, declared, span, &what)?;
        for (&leaf, of) in value.leaves.iter().zip(&declared.leaves) {
            for (axis, size) in of.sizes.iter().enumerate() {
                let Some(wanted) = self.declared_count(size, names) else { continue };
                let place = || match size {
                    Size::Named(name) => names[&name.text].1.clone(),
                    Size::Computed(_) => format!("`{size}`"),
                    Size::Fixed(_) | Size::Any => "its declared size".into(),
                };
                self.agree([Extent::Axis(leaf, axis), wanted], span, || [format!("axis {axis} of {what}"), place()])?;
            }
        }
        Ok(())
    }

    pub fn construct(&mut self, name: &Name, args: &[Operand], span: Span) -> Result<Val> {
        let of = self.items.struct_named(name)?;
        expect_count(&name.text, of.field_types.len(), args.len(), span)?;
        let mut leaves = Vec::new();
        for (((value, span), declared), field) in args.iter().zip(&of.field_types).zip(&of.record.fields) {
            self.conform(
                value,
                declared,
                &SizeNames::default(),
                *span,
                &format!("the field `{}` of `{name}`", field.name),
            )?;
            for (&leaf, of) in value.leaves.iter().zip(&declared.leaves) {
                leaves.push(self.with_fixed_sizes(leaf, &of.sizes));
            }
        }
        Ok(Val { shape: Shape::Struct(of, 0), leaves })
    }

    /// An array that was checked to have these sizes, copied if they are constant and its own are not.
    pub fn with_fixed_sizes(&mut self, leaf: Value, sizes: &[Size]) -> Value {
        let fixed = |size: &Size| if let Size::Fixed(size) = size { Some(Extent::Fixed(*size)) } else { None };
        let known = (0..sizes.len()).all(|axis| matches!(self.known_extent(leaf, axis), Extent::Fixed(_)));
        match sizes.iter().map(fixed).collect::<Option<Vec<_>>>() {
            Some(extents) if !known => self.tabulate(&extents, |checker, at| checker.scalars_at(leaf, at, &[])[0]),
            _ => leaf,
        }
    }

    pub fn call_helper(&mut self, item: &'p Item, args: &[Operand], span: Span, label: Label) -> Result<Val> {
        let (name, in_body) = (&item.name, self.bodies > 0);
        let helper = self.items.helper(item, in_body, span).map_err(|problem| match problem.related {
            None if in_body => problem.related(span, format!("`{name}` is called in a parallel body here")),
            _ => problem,
        })?;
        self.deepest = self.deepest.max(self.depth + helper.depth);
        limit_depth(self.depth + helper.depth, span)?;
        expect_count(&name.text, helper.params.len(), args.len(), span)?;

        let params = || item.params.iter().zip(&helper.params).zip(args);
        let mut names = SizeNames::default();
        for ((param, declared), (value, span)) in params() {
            let what = format!("the parameter `{}` of `{name}`", param.name);
            self.expect_declared(value, declared, *span, &what)?;
            for (&leaf, of) in value.leaves.iter().zip(&declared.leaves) {
                for (axis, size) in of.sizes.iter().enumerate() {
                    if let Size::Named(size) = size {
                        let source =
                            || (Extent::Axis(leaf, axis), format!("`{size}` (axis {axis} of `{}`)", param.name));
                        names.entry(Arc::clone(&size.text)).or_insert_with(source);
                    }
                }
            }
            if let (Shape::Leaf, &[leaf]) = (&value.shape, &value.leaves[..]) {
                names.insert(Arc::clone(&param.name.text), (Extent::Scalar(leaf), what));
            }
        }
        // What each of the helper's own variations stands for in this call.
        let mut bindings = vec![(Variation::ELEMENT, Variation::ELEMENT)];
        let mut param_sizes = (0..).map(Variation::param_size);
        let mut leaves = Vec::new();
        for ((param, declared), (value, span)) in params() {
            self.conform(value, declared, &names, *span, &format!("the parameter `{}` of `{name}`", param.name))?;
            for &leaf in &value.leaves {
                let gives_size = helper.uniform_params.includes(Variation::param(leaves.len()));
                if gives_size && !self.demand_uniform(self.variation(leaf)) {
                    fail!(
                        *span,
                        "`{name}` sizes a `map`, `scan` or `sort` by `{}`, so this must be the same for every element",
                        param.name
                    );
                }
                bindings.push((Variation::param(leaves.len()), self.variation(leaf)));
                for (axis, (given, own)) in self.size_variations(leaf).into_iter().zip(&mut param_sizes).enumerate() {
                    if helper.uniform_params.includes(own) && !self.demand_uniform(given) {
                        fail!(
                            *span,
                            "`{name}` stores an array as long as axis {axis} of `{}`, so that size must be the same \
                             for every element",
                            param.name
                        );
                    }
                    bindings.push((own, given));
                }
                leaves.push(leaf);
            }
        }

        let result = self.fresh_declared(&helper.result);
        self.assume_sizes(&result, &helper.result, &names);
        let here = |inner: &Variation| -> Variation {
            bindings.iter().filter(|(own, _)| inner.includes(*own)).map(|&(_, given)| given).collect()
        };
        for (k, &leaf) in result.leaves.iter().enumerate() {
            self.facts[leaf.index()].variation = here(&helper.result_variations[k]);
            self.set_size_variations(leaf, helper.result_size_variations[k].iter().map(here).collect(), span);
        }
        self.push(Op::Call { helper: helper.index, args: leaves }, result.leaves.clone());
        self.label_last(label);
        Ok(result)
    }
}
