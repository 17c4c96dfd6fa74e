//! Parallel operations: their ranges, the shapes of their results, and unrolling.

use rustc_hash::{FxHashMap, FxHashSet};

use super::emit::ScopeKind;
use super::{Simplifier, Values};
use crate::ir::{Combiner, Op, Parallel, Prim, Range, Sink, Stmt, Value};

impl<'a> Simplifier<'a> {
    pub fn parallel(&mut self, stmt: &'a Stmt, old: &'a Parallel) -> Values {
        let written: Vec<_> =
            old.ranges.iter().map(|range| Range { start: self.get(range.start), end: self.get(range.end) }).collect();
        if let Some(results) = self.unroll(stmt, old, &written) {
            return results;
        }
        // Only a nested reduce keeps its own range. All others count from 0, and add their start in the body.
        let is_counted = !self.scope().on_device || !matches!(old.sink, Sink::Reduce(_));
        let ranges: Vec<_> =
            written.iter().map(|&range| if is_counted { self.counted(range) } else { range }).collect();
        let fused = stmt.results.iter().filter(|array| self.requests.fused.contains(array));
        self.producers.extend(fused.map(|&array| (array, stmt)));
        if stmt.results.first().is_some_and(|array| self.requests.removed.contains_key(array)) {
            // No statement defines these arrays. They only carry their sizes to the loads that compute them.
            let results = self.params(&stmt.results);
            for (old, &array) in stmt.results.iter().zip(&results) {
                let inner: Values = self.requests.removed[old].iter().map(|&size| self.index(size as i64)).collect();
                self.set_shape(array, ranges.iter().map(|range| range.end).chain(inner));
            }
            return results;
        }
        self.open(ScopeKind::Body);
        let params = self.params(&old.body.params);
        for (&index, &range) in params.iter().zip(&ranges) {
            self.enter_range(index, range);
        }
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
        // The sizes of what the body gives must be asked for while its scope is open.
        for &value in &given {
            self.dims(value);
        }
        let body = self.close(params, given);
        let sink = self.sink(&old.sink);
        self.finish(stmt, Parallel { ranges, body, sink, fused, view: None, along: old.along })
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
            Sink::Scatter { bases, places } => Sink::Scatter { bases: self.get_all(bases).into_vec(), places: *places },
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

    /// Emits the operation, and gives the values that stand for its results.
    fn finish(&mut self, stmt: &Stmt, parallel: Parallel) -> Values {
        let results = self.params(&stmt.results);
        let shared = share_results(&parallel, &results);
        let op = Op::Parallel(Box::new(parallel));
        for (position, &result) in results.iter().enumerate() {
            let sizes = self.sizes_of_result(&op, position);
            self.set_shape(result, sizes);
        }
        self.push(self.depth(), &results, op);
        shared
    }

    /// Emits an operation's elements one after another, if that was asked for or it has none.
    fn unroll(&mut self, stmt: &Stmt, old: &'a Parallel, ranges: &[Range]) -> Option<Values> {
        if let Sink::Reduce(combiner) = &old.sink
            && ranges.iter().any(|range| self.bounds(range.end).greatest <= self.bounds(range.start).least)
        {
            return Some(self.get_all(&combiner.neutral));
        }
        if !self.requests.unrolls(stmt) || old.scans_lines() {
            return None;
        }
        let ranges: Vec<_> = ranges.iter().map(|&range| self.short_range(range)).collect::<Option<_>>()?;
        if ranges.iter().any(|range| range.is_empty()) {
            return None;
        }
        let shape: Vec<_> = ranges.iter().map(|range| (range.end - range.start) as usize).collect();
        self.fused.extend(old.fused.iter().cloned());
        let mut total = old.sink.combiner().map(|combiner| self.get_all(&combiner.neutral));
        let mut columns = vec![Values::new(); stmt.results.len()];
        for mut position in 0..shape.iter().product() {
            for ((param, range), size) in old.body.params.iter().zip(&ranges).zip(&shape).rev() {
                self.env[param.index()] = self.index(range.start + (position % size) as i64);
                position /= size;
            }
            let mut element = self.block(&old.body);
            if let (Some(total), Some(combiner)) = (&mut total, old.sink.combiner()) {
                self.bind(&combiner.block.params, total.iter().copied().chain(element));
                element = self.block(&combiner.block);
                total.clone_from(&element);
            }
            for (column, value) in columns.iter_mut().zip(element) {
                column.push(value);
            }
        }
        if let Sink::Reduce(_) = old.sink {
            return total;
        }
        let arrays = stmt.results.iter().zip(columns);
        Some(arrays.map(|(&array, column)| self.literal(self.old.type_of(array).scalar, &shape, &column)).collect())
    }
}

/// For each result, the first that is made of the same value in the same way.
fn share_results(parallel: &Parallel, results: &[Value]) -> Values {
    let values = &parallel.body.results[parallel.sink.key_count()..];
    let mut firsts = FxHashMap::default();
    let mut shared = Values::new();
    for (member, &result) in results.iter().enumerate() {
        let operator = parallel.sink.combiner().and_then(|it| Some((it.primitive(member)?, it.neutral[member])));
        let stands_alone = operator.is_some() || matches!(parallel.sink, Sink::Map | Sink::Filter | Sink::Sort);
        shared.push(if stands_alone { *firsts.entry((values[member], operator)).or_insert(result) } else { result });
    }
    shared
}
