//! Parallel operations: their ranges, the shapes of their results, and unrolling.

use rustc_hash::{FxHashMap, FxHashSet};

use super::emit::ScopeKind;
use super::{Simplifier, Values};
use crate::ir::{Block, Combiner, Op, Parallel, Prim, Range, Sink, Stmt, Value};

impl<'a> Simplifier<'a> {
    pub fn parallel(&mut self, stmt: &'a Stmt, old: &'a Parallel) -> Values {
        let written: Vec<_> =
            old.ranges.iter().map(|range| Range { start: self.get(range.start), end: self.get(range.end) }).collect();
        if let Some(results) = self.unroll(stmt, old, &written) {
            return results;
        }
        let is_counted = !self.scope().on_device || !matches!(old.sink, Sink::Reduce(_));
        let ranges: Vec<_> =
            written.iter().map(|&range| if is_counted { self.counted(range) } else { range }).collect();
        let fused = stmt.results.iter().filter(|array| self.requests.fused.contains(array));
        self.producers.extend(fused.map(|&array| (array, stmt)));
        if stmt.results.first().is_some_and(|array| self.requests.removed.contains_key(array)) {
            let results = self.params(&stmt.results);
            for (old, &array) in stmt.results.iter().zip(&results) {
                let inner: Values = self.requests.removed[old].iter().map(|&size| self.index(size as i64)).collect();
                self.set_shape(array, ranges.iter().map(|range| range.end).chain(inner));
            }
            return results;
        }
        self.open(ScopeKind::Body);
        let params = self.params(&old.body.params);
        params.iter().zip(&ranges).for_each(|(&index, &range)| self.enter_range(index, range));
        if is_counted {
            let indices: Values = params
                .iter()
                .zip(&written)
                .map(|(&index, range)| self.prim(Prim::Add, &[index, range.start]))
                .collect();
            self.set_all(&old.body.params, &indices);
        }
        let outer_fused = std::mem::replace(&mut self.fused, old.fused.clone());
        let given = self.block(&old.body);
        let mut fused = std::mem::replace(&mut self.fused, outer_fused);
        if fused.len() > old.fused.len() {
            let mut seen = FxHashSet::default();
            fused.retain(|label| seen.insert(label.clone()));
        }
        let inner = given.iter().map(|&value| self.dims(value)).collect();
        let body = self.close(params, given);
        let sink = self.sink(&old.sink);
        self.finish(stmt, Parallel { ranges, body, sink, fused }, inner)
    }

    /// The range from 0 that has as many indices.
    fn counted(&mut self, Range { start, end }: Range) -> Range {
        let zero = self.index(0);
        let mut count = self.prim(Prim::Span, &[start, end]);
        // The size of a nested map is the same for every element, so ends that move together do not wrap.
        if self.scopes[self.info(count).place.depth].on_device {
            let length = self.prim(Prim::Sub, &[end, start]);
            if !self.scopes[self.info(length).place.depth].on_device {
                count = self.prim(Prim::Span, &[zero, length]);
            }
        }
        Range { start: zero, end: count }
    }

    fn sink(&mut self, old: &'a Sink) -> Sink {
        match old {
            Sink::Reduce(combiner) => Sink::Reduce(self.combiner(combiner)),
            Sink::Scan(combiner) => Sink::Scan(self.combiner(combiner)),
            Sink::Hist { bins, combiner } => {
                let ends = [self.index(0), self.get(*bins)];
                Sink::Hist { bins: self.prim(Prim::Span, &ends), combiner: self.combiner(combiner) }
            }
            Sink::Scatter { bases } => Sink::Scatter { bases: self.get_all(bases).into_vec() },
            Sink::Map | Sink::Pack { .. } | Sink::Filter | Sink::Sort => old.clone(),
        }
    }

    fn combiner(&mut self, old: &'a Combiner) -> Combiner {
        self.open(ScopeKind::Combiner);
        let params = self.params(&old.block.params);
        let results = self.block(&old.block);
        let block = self.close(params, results);
        Combiner { block, neutral: self.get_all(&old.neutral).into_vec(), commutative: old.commutative }
    }

    /// Emits the operation, given the sizes of what its body gives.
    fn finish(&mut self, stmt: &Stmt, parallel: Parallel, inner: Vec<Values>) -> Values {
        let results = self.params(&stmt.results);
        let counts = || parallel.ranges.iter().map(|range| range.end);
        for (k, &result) in results.iter().enumerate() {
            let sizes: Values = match &parallel.sink {
                Sink::Map | Sink::Scan(_) => counts().chain(inner[k].iter().copied()).collect(),
                Sink::Hist { bins, .. } => [*bins][..].into(),
                Sink::Scatter { bases } => self.dims(bases[k]),
                Sink::Sort => [self.product(counts())][..].into(),
                Sink::Pack { stride, .. } => {
                    let stride = self.index(*stride as i64);
                    [self.product(counts().chain([stride]))][..].into()
                }
                Sink::Reduce(_) | Sink::Filter => Values::new(),
            };
            self.set_shape(result, sizes);
        }
        // Results that are made in the same way are one.
        let mut first = FxHashMap::default();
        let skipped = parallel.body.results.len().saturating_sub(results.len());
        let shared = |(k, &result): (usize, &Value)| {
            let how = match &parallel.sink {
                Sink::Map | Sink::Filter | Sink::Sort => None,
                sink => match sink.combiner().and_then(|op| Some((op.primitive(k)?, op.neutral[k]))) {
                    None => return result,
                    how => how,
                },
            };
            *first.entry((parallel.body.results[skipped + k], how)).or_insert(result)
        };
        let used = results.iter().enumerate().map(shared).collect();
        self.push(self.depth(), &results, Op::Parallel(Box::new(parallel)));
        used
    }

    /// The number of elements in an array with these sizes. If the product wraps, the array is never made.
    fn product(&mut self, sizes: impl Iterator<Item = Value>) -> Value {
        let (zero, one) = (self.index(0), self.index(1));
        let product = sizes.fold(one, |product, size| self.prim(Prim::Mul, &[product, size]));
        self.prim(Prim::Span, &[zero, product])
    }

    /// Emits an operation's elements one after another, if that was asked for or it has none.
    fn unroll(&mut self, stmt: &Stmt, old: &'a Parallel, ranges: &[Range]) -> Option<Values> {
        if let Sink::Reduce(combiner) = &old.sink
            && ranges.iter().any(|range| self.bounds(range.end).1 <= self.bounds(range.start).0)
        {
            return Some(self.get_all(&combiner.neutral));
        }
        old.body.params.first().filter(|index| self.requests.unrolled.contains(index))?;
        let turns: Vec<_> =
            ranges.iter().map(|&range| self.turns(range).filter(|turns| !turns.is_empty())).collect::<Option<_>>()?;
        let shape: Vec<_> = turns.iter().map(|turns| (turns.end - turns.start) as usize).collect();
        self.fused.extend(old.fused.iter().cloned());
        let mut total = old.sink.combiner().map(|combiner| self.get_all(&combiner.neutral));
        let mut columns = vec![Values::new(); stmt.results.len()];
        for mut position in 0..shape.iter().product() {
            for ((param, turns), size) in old.body.params.iter().zip(&turns).zip(&shape).rev() {
                self.env[param.index()] = self.index(turns.start + (position % size) as i64);
                position /= size;
            }
            let mut element = self.block(&old.body);
            if let (Some(total), Some(combiner)) = (&mut total, old.sink.combiner()) {
                element = self.combine(&combiner.block, total, &element);
                total.clone_from(&element);
            }
            columns.iter_mut().zip(element).for_each(|(column, value)| column.push(value));
        }
        if let Sink::Reduce(_) = old.sink {
            return total;
        }
        let arrays = stmt.results.iter().zip(columns);
        Some(arrays.map(|(&array, column)| self.literal(self.old.type_of(array).scalar, &shape, &column)).collect())
    }

    fn combine(&mut self, block: &'a Block, left: &[Value], right: &[Value]) -> Values {
        block.params.iter().zip(left.iter().chain(right)).for_each(|(param, &value)| self.env[param.index()] = value);
        self.block(block)
    }
}
