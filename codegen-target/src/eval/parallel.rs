//! Runs parallel operations, one element after another.

use std::collections::BTreeMap;

use smallvec::SmallVec;

use super::array::{self, Array, Shape, reserve};
use super::code::{Code, Task};
use super::frame::{Machine, Outcome};
use crate::ir::{Combiner, Parallel, Scalar, Sink, Value};

type Bits = SmallVec<[u64; 4]>;

/// The floats that are combined one after another before their total joins a tree.
const FLOAT_RUN: u8 = 32;

impl<'a> Machine<'a, '_> {
    pub fn parallel(&mut self, task: &'a Task<'a>, parallel: &'a Parallel) -> Outcome {
        let counts: Shape = parallel.ranges.iter().map(|&range| self.count(range)).collect();
        let given = &parallel.body.results;
        let mut columns = Columns::new(self, &task.stmt.results, &parallel.sink);
        let shape: Shape = match &parallel.sink {
            Sink::Map if parallel.view.is_some() && self.make_view(task.stmt, parallel, &counts) => return Ok(()),
            Sink::Map => return self.map(task, parallel, &counts),
            Sink::Scatter { bases, .. } => return self.scatter(task, parallel, bases),
            Sink::Reduce(combiner) => {
                let mut fold = Fold::new(self, task, combiner);
                self.each(task, parallel, |machine| fold.add(machine, machine.all_bits(given)))?;
                let total = fold.total(self)?;
                task.stmt.results.iter().zip(total).for_each(|(value, bits)| self.scalars[value.index()] = bits);
                return Ok(());
            }
            Sink::Pack { stride, offsets } => {
                let bytes = &mut columns.0[0].1;
                reserve(bytes, &counts, *stride, &task.purpose)?;
                self.each(task, parallel, |machine| {
                    let start = bytes.len();
                    bytes.resize(start + stride, 0);
                    for (&value, offset) in given.iter().zip(offsets) {
                        array::write(&mut bytes[start + offset..][..machine.width(value)], machine.bits(value));
                    }
                    Ok(())
                })?;
                [bytes.len()][..].into()
            }
            Sink::Scan(combiner) => {
                columns.reserve(&counts, task)?;
                self.scan(task, parallel, combiner, &counts, &mut columns)?;
                counts
            }
            Sink::Filter => {
                let mut kept = 0;
                self.each(task, parallel, |machine| {
                    if machine.bits(given[0]) != 0 {
                        kept += 1;
                        columns.reserve(&[1], task)?;
                        columns.push(machine.all_bits(&given[1..]));
                    }
                    Ok(())
                })?;
                [kept][..].into()
            }
            Sink::Hist { bins, combiner } => {
                let bins = (self.bits(*bins) as i64).max(0) as usize;
                let totals = self.hist(task, parallel, combiner, bins)?;
                columns.reserve(&[bins], task)?;
                totals.chunks(combiner.neutral.len().max(1)).for_each(|total| columns.push(total.iter().copied()));
                [bins][..].into()
            }
            Sink::Sort => {
                let rows = self.rows(task, parallel)?;
                let mut order: Vec<_> = rows.chunks(given.len()).collect();
                let key = self.function.type_of(given[0]).scalar;
                order.sort_by_key(|row| rank(Scalar::from_bits(key, row[0])));
                columns.reserve(&[order.len()], task)?;
                order.iter().for_each(|row| columns.push(row[1..].iter().copied()));
                [order.len()][..].into()
            }
        };
        let arrays = columns.0.into_iter().map(|(width, bytes)| (0, Some(Array::new(&shape, width, bytes))));
        self.put(&task.stmt.results, arrays);
        Ok(())
    }

    /// Runs the body at every index in row-major order, and `take` after it.
    fn each(&mut self, task: &'a Task<'a>, parallel: &Parallel, mut take: impl FnMut(&mut Self) -> Outcome) -> Outcome {
        let axes = || parallel.body.params.iter().zip(&parallel.ranges);
        if parallel.ranges.iter().any(|&range| self.count(range) == 0) {
            return Ok(());
        }
        axes().for_each(|(index, range)| self.scalars[index.index()] = self.bits(range.start));
        'elements: loop {
            _ = self.run(&task.blocks[0])?;
            take(self)?;
            for (index, range) in axes().rev() {
                self.scalars[index.index()] = self.bits(*index).wrapping_add(1);
                if self.bits(*index) != self.bits(range.end) {
                    continue 'elements;
                }
                self.scalars[index.index()] = self.bits(range.start);
            }
            return Ok(());
        }
    }

    /// In row-major order, the lines that differ only in the later ranges advance together.
    fn scan(
        &mut self,
        task: &'a Task<'a>,
        parallel: &'a Parallel,
        combiner: &Combiner,
        counts: &[usize],
        columns: &mut Columns,
    ) -> Outcome {
        let lines = counts[parallel.along + 1..].iter().fold(1, |lines: usize, &count| lines.saturating_mul(count));
        let mut folds: SmallVec<[Fold<'a>; 1]> = SmallVec::new();
        let mut position = 0;
        self.each(task, parallel, |machine| {
            if position == lines * counts[parallel.along] {
                folds.clear();
                position = 0;
            }
            if position < lines {
                folds.push(Fold::new(machine, task, combiner));
            }
            let fold = &mut folds[position % lines];
            position += 1;
            fold.add(machine, machine.all_bits(&parallel.body.results))?;
            columns.push(fold.total(machine)?);
            Ok(())
        })
    }

    fn map(&mut self, task: &'a Task<'a>, parallel: &'a Parallel, counts: &[usize]) -> Outcome {
        let given = &parallel.body.results;
        let mut columns = Columns::new(self, &task.stmt.results, &parallel.sink);
        let mut shapes: SmallVec<[Shape; 2]> = SmallVec::new();
        columns.reserve(counts, task)?;
        self.each(task, parallel, |machine| {
            for (k, (&value, (width, bytes))) in given.iter().zip(&mut columns.0).enumerate() {
                let inner = machine.arrays[value.index()].as_ref();
                if shapes.len() == k {
                    shapes.push(machine.shape_around(counts, value));
                    reserve(bytes, &shapes[k], *width, &task.purpose)?;
                }
                match inner {
                    Some(inner) => bytes.extend_from_slice(&inner.data),
                    None => array::push(bytes, *width, machine.bits(value)),
                }
            }
            Ok(())
        })?;
        if counts.contains(&0) {
            self.find_shapes(&task.blocks[0]);
            shapes = given.iter().map(|&value| self.shape_around(counts, value)).collect();
        }
        let arrays = columns.0.into_iter().zip(shapes).map(|((width, bytes), shape)| Array::new(&shape, width, bytes));
        self.put(&task.stmt.results, arrays.map(|array| (0, Some(array))));
        Ok(())
    }

    /// The shape of a map over `counts` whose body gives `value`.
    pub fn shape_around(&self, counts: &[usize], value: Value) -> Shape {
        counts.iter().chain(self.arrays[value.index()].iter().flat_map(|inner| &inner.shape)).copied().collect()
    }

    fn has_floats(&self, combiner: &Combiner) -> bool {
        combiner.neutral.iter().any(|&value| self.function.type_of(value).scalar.is_float())
    }

    /// The members of each bin's total, bin after bin.
    ///
    /// A bin of floats takes one run in place, and hands each full run to a [`Fold`]. So it is as accurate as a
    /// `reduce`, and the many bins that take few values need no more memory than a count.
    fn hist(
        &mut self,
        task: &'a Task<'a>,
        parallel: &'a Parallel,
        combiner: &Combiner,
        bins: usize,
    ) -> Outcome<Vec<u64>> {
        let given = &parallel.body.results;
        let neutral = self.all_bits(&combiner.neutral);
        let members = neutral.len();
        let mut totals = Vec::new();
        reserve(&mut totals, &[bins], members, &task.purpose)?;
        for _ in 0..bins {
            totals.extend_from_slice(&neutral);
        }
        let mut run_lengths: Vec<u8> = Vec::new();
        if self.has_floats(combiner) {
            reserve(&mut run_lengths, &[bins], 1, &task.purpose)?;
            run_lengths.resize(bins, 0);
        }
        let mut full_runs: BTreeMap<usize, Fold<'a>> = BTreeMap::new();
        self.each(task, parallel, |machine| {
            if machine.bits(given[0]) >= bins as u64 {
                return Ok(());
            }
            let bin = machine.bits(given[0]) as usize;
            let total = &mut totals[bin * members..][..members];
            machine.combine(&task.blocks[1], total, &machine.all_bits(&given[1..]))?;
            let Some(length) = run_lengths.get_mut(bin) else { return Ok(()) };
            *length = (*length + 1) % FLOAT_RUN;
            if *length == 0 {
                let fold = full_runs.entry(bin).or_insert_with(|| Fold::new(machine, task, combiner));
                fold.add(machine, Bits::from_slice(total))?;
                total.copy_from_slice(&neutral);
            }
            Ok(())
        })?;
        for (bin, mut fold) in full_runs {
            let total = &mut totals[bin * members..][..members];
            fold.add(self, Bits::from_slice(total))?;
            total.copy_from_slice(&fold.total(self)?);
        }
        Ok(totals)
    }

    fn scatter(&mut self, task: &'a Task<'a>, parallel: &'a Parallel, bases: &[Value]) -> Outcome {
        // The body sees the old bases, so nothing is written until it has run everywhere.
        let rows = self.rows(task, parallel)?;
        let mut arrays: Vec<_> = bases.iter().map(|&base| self.array(base).clone()).collect();
        self.release(&task.spent);
        self.release(&task.dead);
        for row in rows.chunks(parallel.body.results.len()) {
            let (keys, values) = row.split_at(parallel.sink.key_count());
            let (is_valid, indices) = if parallel.sink.is_region() { (keys[0] != 0, &keys[1..]) } else { (true, keys) };
            for (array, &bits) in arrays.iter_mut().zip(values) {
                if is_valid && let Some(position) = array.position(indices) {
                    array.set(position, bits);
                }
            }
        }
        self.put(&task.stmt.results, arrays.into_iter().map(|array| (0, Some(array))));
        Ok(())
    }

    /// All that the body gives, element after element.
    fn rows(&mut self, task: &'a Task<'a>, parallel: &'a Parallel) -> Outcome<Vec<u64>> {
        let counts: Shape = parallel.ranges.iter().map(|&range| self.count(range)).collect();
        let mut rows = Vec::new();
        reserve(&mut rows, &counts, parallel.body.results.len(), &task.purpose)?;
        self.each(task, parallel, |machine| {
            rows.extend(parallel.body.results.iter().map(|&value| machine.bits(value)));
            Ok(())
        })?;
        Ok(rows)
    }

    #[inline]
    fn all_bits(&self, values: &[Value]) -> Bits {
        let mut bits = Bits::new();
        values.iter().for_each(|&value| bits.push(self.bits(value)));
        bits
    }

    /// Sets `left` to the combination of both.
    fn combine(&mut self, code: &'a Code<'a>, left: &mut [u64], right: &[u64]) -> Outcome {
        let operands = code.block.params.iter().zip(left.iter().chain(right));
        operands.for_each(|(param, &bits)| self.scalars[param.index()] = bits);
        _ = self.run(code)?;
        left.iter_mut().zip(&code.block.results).for_each(|(bits, &value)| *bits = self.bits(value));
        Ok(())
    }
}

/// A number that orders keys, floats in IEEE's total order.
fn rank(key: Scalar) -> i128 {
    if !key.scalar_type().is_float() {
        return key.to_integer();
    }
    let signed = Scalar::from_bits(key.scalar_type().signed(), key.bits()).to_integer();
    if signed < 0 { -i128::from(key.bits()) } else { signed }
}

/// The width and the bytes of each array that an operation is making.
struct Columns(SmallVec<[(usize, Vec<u8>); 2]>);

impl Columns {
    fn new(machine: &Machine, results: &[Value], sink: &Sink) -> Self {
        let arrays = if matches!(sink, Sink::Reduce(_)) { &[] } else { results };
        Self(arrays.iter().map(|&array| (machine.width(array), Vec::new())).collect())
    }

    fn reserve(&mut self, shape: &[usize], task: &Task) -> Outcome {
        self.0.iter_mut().try_for_each(|(width, bytes)| reserve(bytes, shape, *width, &task.purpose))
    }

    fn push(&mut self, row: impl IntoIterator<Item = u64>) {
        self.0.iter_mut().zip(row).for_each(|((width, bytes), bits)| array::push(bytes, *width, bits));
    }
}

/// Combines elements in order. With floats, short runs are combined as a tree, which keeps long sums accurate.
struct Fold<'a> {
    code: &'a Code<'a>,
    /// Elements in a run.
    run: u64,
    /// The total of the current run, and its length.
    current: (Bits, u64),
    /// Totals of earlier runs, oldest first, each with the logarithm of how many runs it covers.
    earlier: Vec<(Bits, u32)>,
    /// All of `earlier` combined, once it has been asked for.
    before: Option<Bits>,
}

impl<'a> Fold<'a> {
    fn new(machine: &Machine, task: &'a Task<'a>, combiner: &Combiner) -> Self {
        let run = if machine.has_floats(combiner) { FLOAT_RUN.into() } else { u64::MAX };
        let current = (machine.all_bits(&combiner.neutral), 0);
        Self { code: &task.blocks[1], run, current, earlier: Vec::new(), before: None }
    }

    fn add(&mut self, machine: &mut Machine<'a, '_>, element: Bits) -> Outcome {
        if self.current.1 < self.run {
            self.current.1 += 1;
            return machine.combine(self.code, &mut self.current.0, &element);
        }
        let (mut total, mut height) = (std::mem::replace(&mut self.current, (element, 1)).0, 0);
        while let Some((mut left, _)) = self.earlier.pop_if(|(_, other)| *other == height) {
            machine.combine(self.code, &mut left, &total)?;
            (total, height) = (left, height + 1);
        }
        self.earlier.push((total, height));
        self.before = None;
        Ok(())
    }

    fn total(&mut self, machine: &mut Machine<'a, '_>) -> Outcome<Bits> {
        if let (None, Some(((first, _), rest))) = (&self.before, self.earlier.split_first()) {
            let before = self.before.insert(first.clone());
            rest.iter().try_for_each(|(next, _)| machine.combine(self.code, before, next))?;
        }
        let Some(mut total) = self.before.clone() else { return Ok(self.current.0.clone()) };
        machine.combine(self.code, &mut total, &self.current.0)?;
        Ok(total)
    }
}
