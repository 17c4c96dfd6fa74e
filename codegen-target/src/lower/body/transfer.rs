//! Moves elements between memory and copies, as few and as wide accesses as their addresses allow.

use rustc_hash::FxHashMap;

use super::{Emitter, Region, Unrolled};
use crate::ScalarType::{self, U32};
use crate::host_ir::Argument;
use crate::kernel::{Alignment, Buffer, Id, Poly, Reg};

/// The longest stride between lanes that is moved as whole vectors and shuffled.
const SHUFFLED_STRIDE: i64 = 4;
/// The widest access of a work-item that has no SIMD.
const WIDE_BYTES: i64 = 16;

/// A value for the first element of a region.
pub(crate) struct Write<'k> {
    pub region: Region<'k>,
    pub value: Unrolled<'k>,
}

/// One copy of a write.
#[derive(Clone, Copy)]
struct Store<'k> {
    address: Reg<'k>,
    value: Reg<'k>,
    guard: Reg<'k>,
}

/// Items whose addresses differ only by a constant, each with that constant.
type Family<T> = Vec<(i64, T)>;

/// Groups items by their address without its constant, in the order of first appearance.
fn families<'k, T>(items: impl Iterator<Item = (Reg<'k>, T)>) -> Vec<(Poly, Family<T>)> {
    let (mut families, mut numbers) = (Vec::<(Poly, Family<T>)>::new(), FxHashMap::default());
    for (address, item) in items {
        let mut base = address.poly();
        let constant = std::mem::take(&mut base.constant);
        let number = *numbers.entry(base.clone()).or_insert_with(|| {
            families.push((base, Vec::new()));
            families.len() - 1
        });
        families[number].1.push((constant, item));
    }
    for (_, family) in &mut families {
        family.sort_by_key(|member| member.0);
        family.dedup_by_key(|member| member.0);
    }
    families
}

/// Whether the family starts with `len` adjacent elements.
fn starts_run<T>(family: &[(i64, T)], len: i64) -> bool {
    family.get(len as usize - 1).is_some_and(|last| last.0 - family[0].0 == len - 1)
}

/// Swaps the rows and columns of a square, in steps that each are one or two cheap shuffles.
fn transpose<'k>(mut rows: Vec<Reg<'k>>) -> Vec<Reg<'k>> {
    let (builder, width) = (rows[0].builder, rows.len() as u32);
    if rows[0].scalar().bytes() as u32 * width <= 16 {
        let half = width as usize / 2;
        for _ in 0..width.ilog2() {
            let zip = |row: usize| {
                let lane = |lane: usize| rows[row / 2 + lane % 2 * half].lane((row % 2 * half + lane / 2) as u32);
                builder.pack(&(0..2 * half).map(lane).collect::<Vec<_>>()).opaque()
            };
            rows = (0..2 * half).map(zip).collect();
        }
        return rows;
    }
    // Wider registers shuffle cheaply only within their halves, or by whole halves.
    for distance in (0..width.ilog2()).rev().map(|bit| 1 << bit) {
        for row in (0..width).filter(|row| row & distance == 0) {
            let (a, b) = (rows[row as usize], rows[(row + distance) as usize]);
            for (to, shift) in [(row, 0), (row + distance, distance)] {
                let lane = |lane: u32| {
                    if lane & distance == 0 { a.lane(lane + shift) } else { b.lane(lane - distance + shift) }
                };
                rows[to as usize] = builder.pack(&(0..width).map(lane).collect::<Vec<_>>()).opaque();
            }
        }
    }
    rows
}

impl<'k> Emitter<'k> {
    /// Loads in the running lanes where `wanted` holds. The others get any value, and their addresses may be wild.
    pub fn read(
        &mut self,
        region: &Region<'k>,
        addresses: &Unrolled<'k>,
        wanted: Option<&Unrolled<'k>>,
    ) -> Unrolled<'k> {
        // Some lane is running, so an address that all share is good.
        let running = self.mask.as_ref().filter(|_| addresses.uniform().is_none());
        if let Some(mask) = wanted.map(|wanted| wanted.and(running)).or(running.cloned()) {
            return addresses.zip(&mask, |address, mask| self.read_masked(region, address, mask));
        }
        let mut loaded: FxHashMap<Id, Reg<'k>> = FxHashMap::default();
        for (base, family) in families(addresses.iter().map(|address| (address, address))) {
            let values = self.read_family(region.buffer, &base, &family);
            loaded.extend(family.iter().map(|member| member.1.id).zip(values));
        }
        addresses.map(|address| loaded[&address.id])
    }

    fn read_masked(&mut self, region: &Region<'k>, address: Reg<'k>, mask: Reg<'k>) -> Reg<'k> {
        let (builder, buffer) = (self.builder, region.buffer);
        if address.width() == 1 {
            let is_safe = if mask.width() == 1 { mask } else { address.is_within(region.capacity) };
            return buffer.load(is_safe.select(address, 0));
        }
        let gather = || buffer.load(mask.select(address, 0));
        match address.affine().filter(|(_, step)| step.as_integer() == Some(1)) {
            Some((first, _)) if !region.is_private && self.guess_within(address, region.capacity) => {
                buffer.load_vector(first, address.width(), Alignment::Element)
            }
            Some((first, _)) => {
                let is_inside = first.is_within((region.capacity - (address.width() - 1)).max(0));
                builder.choose(is_inside, || buffer.load_vector(first, address.width(), Alignment::Element), gather)
            }
            None => gather(),
        }
    }

    fn read_family(&mut self, buffer: Buffer<'k>, base: &Poly, family: &[(i64, Reg<'k>)]) -> Vec<Reg<'k>> {
        let (builder, width) = (self.builder, family[0].1.width());
        if width == 1 {
            let chunk = self.chunk_for(buffer, base, family);
            let mut chunks: FxHashMap<i64, Vec<Reg<'k>>> = FxHashMap::default();
            let element = |&(constant, _): &(i64, Reg<'k>)| {
                let first = constant - constant.rem_euclid(chunk);
                let load = || self.read_chunk(buffer, builder.sum(base.clone()) + first, chunk as u32);
                chunks.entry(first).or_insert_with(load)[(constant - first) as usize]
            };
            return family.iter().map(element).collect();
        }
        let mut values = Vec::new();
        while let Some(&(_, address)) = family.get(values.len()) {
            let affine = address.affine();
            let step = affine.and_then(|(_, step)| step.as_integer()).filter(|step| step.abs() <= SHUFFLED_STRIDE);
            match (affine, step) {
                (Some((first, _)), Some(step)) => values.push(read_strided(buffer, first, step, width)),
                _ if starts_run(&family[values.len()..], width.into()) => {
                    let rows = address.lanes().map(|first| buffer.load_vector(first, width, Alignment::Element));
                    values.extend(transpose(rows.collect()));
                }
                (None, _) if self.is_steady(address) => {
                    let first = address.lane(0);
                    let is_contiguous = address.equals(builder.iota(width) + first).all();
                    values.push(builder.choose(
                        is_contiguous,
                        || buffer.load_vector(first, width, Alignment::Element),
                        || buffer.load(address),
                    ));
                }
                _ if starts_run(&family[values.len()..], 2) && buffer.element.scalar.bytes() == 4 => {
                    let pairs: Vec<Reg<'k>> =
                        address.lanes().map(|first| buffer.load_vector(first, 2, Alignment::Element)).collect();
                    values.extend(
                        [0, 1].map(|at| builder.pack(&pairs.iter().map(|pair| pair.lane(at)).collect::<Vec<_>>())),
                    );
                }
                _ => values.push(buffer.load(address)),
            }
        }
        values
    }

    /// How many scalars of a family to move with one aligned access.
    fn chunk_for<T>(&self, buffer: Buffer<'k>, base: &Poly, family: &[(i64, T)]) -> i64 {
        let bytes = buffer.element.scalar.bytes() as i64;
        let may_widen = buffer.is_local() || (buffer.argument().is_some() && self.job.table.aligned);
        if self.job.machine.is_cpu || !may_widen {
            return 1;
        }
        let pays =
            |chunk: i64| family.windows(2).any(|pair| pair[0].0.div_euclid(chunk) == pair[1].0.div_euclid(chunk));
        let chunks = std::iter::successors(Some(WIDE_BYTES / bytes), |chunk| Some(chunk / 2));
        let mut chunks = chunks.take_while(|&chunk| chunk > 1 && pays(chunk));
        let Some(chunk) = chunks.find(|&chunk| self.is_multiple(base, chunk as u32)) else { return 1 };
        if let Some(Argument::Input(array) | Argument::Output(array)) =
            buffer.argument().filter(|_| buffer.has_offset())
        {
            return chunk.min(i64::from(self.job.alignment(array)) / bytes).max(1);
        }
        chunk
    }

    /// Whether an index is a multiple of `factor`. In an aligned variant, the guards may make row lengths so.
    pub fn is_multiple(&self, poly: &Poly, factor: u32) -> bool {
        let rows = self.shared.rows.borrow();
        for &(atom, coefficient) in &poly.terms {
            let missing = factor >> coefficient.trailing_zeros().min(factor.ilog2());
            let row = self.builder.factors(atom).iter().find_map(|factor| rows.get(factor));
            match row {
                _ if missing == 1 => {}
                Some(row) if self.job.assumptions.is_multiple(row, missing) => {}
                _ => return false,
            }
        }
        poly.constant % i64::from(factor) == 0 && factor.is_power_of_two()
    }

    /// Where each narrow element lies in a word, if `count` of them are better moved as words.
    fn word_shifts(&self, scalar: ScalarType, count: u32) -> Option<Vec<u32>> {
        let bits = 8 * scalar.bytes() as u32;
        let shift = |at: u32| if self.job.machine.big_endian { 32 - bits - at * bits } else { at * bits };
        (bits < 32 && bits * count >= 32).then(|| (0..32 / bits).map(shift).collect())
    }

    /// Loads adjacent scalars with one aligned access.
    pub fn read_chunk(&self, buffer: Buffer<'k>, first: Reg<'k>, count: u32) -> Vec<Reg<'k>> {
        let scalar = buffer.element.scalar;
        let Some(shifts) = self.word_shifts(scalar, count) else {
            return buffer.load_vector(first, count, Alignment::Vector).lanes().collect();
        };
        let words = buffer.load_words(first, count / shifts.len() as u32);
        let elements =
            words.lanes().flat_map(|word| shifts.iter().map(move |&shift| (word >> shift).to(scalar.unsigned())));
        elements.map(|bits| if scalar == ScalarType::Bool { bits.to(scalar) } else { bits.bits_as(scalar) }).collect()
    }

    /// Stores adjacent scalars with one aligned access.
    pub fn write_chunk(&self, buffer: Buffer<'k>, first: Reg<'k>, values: &[Reg<'k>]) {
        let (builder, scalar) = (self.builder, buffer.element.scalar);
        let Some(shifts) = self.word_shifts(scalar, values.len() as u32) else {
            return buffer.store_vector(first, builder.pack(values), Alignment::Vector);
        };
        let bits =
            |value: Reg<'k>| if scalar == ScalarType::Bool { value } else { value.bits_as(scalar.unsigned()) }.to(U32);
        let word = |part: &[Reg<'k>]| {
            part.iter().zip(&shifts).map(|(&value, &shift)| bits(value) << shift).reduce(|a, b| a | b)
        };
        buffer.store_words(first, builder.pack(&values.chunks(shifts.len()).filter_map(word).collect::<Vec<_>>()));
    }

    /// Stores in the running lanes. Writes to one buffer are merged, so they must be to different elements.
    pub fn write(&mut self, mut writes: Vec<Write<'k>>) {
        while let Some(region) = writes.first().map(|write| write.region.clone()) {
            let mut stores = Vec::new();
            for Write { region, value } in writes.extract_if(.., |write| write.region.is_same(&region)) {
                let guard =
                    Unrolled::from(self.builder.constant(true)).and(region.guard.as_ref()).and(self.mask.as_ref());
                let copies = 0..region.origin.len().max(value.len()).max(guard.len());
                let value = value.to(region.buffer.element);
                stores.extend(copies.map(|at| Store {
                    address: region.origin.at(at),
                    value: value.at(at),
                    guard: guard.at(at),
                }));
            }
            while let Some(guard) = stores.first().map(|store| store.guard) {
                let same: Vec<Store<'k>> = stores.extract_if(.., |store| store.guard == guard).collect();
                if guard.width() > 1 {
                    same.into_iter().for_each(|store| self.write_masked(&region, store));
                    continue;
                }
                self.builder.when(guard, || {
                    for (base, family) in families(same.into_iter().map(|store| (store.address, store))) {
                        let mut done = 0;
                        while done < family.len() {
                            done += self.write_some(&region, &base, &family[done..]);
                        }
                    }
                });
            }
        }
    }

    fn write_masked(&self, region: &Region<'k>, Store { address, value, guard }: Store<'k>) {
        let (builder, buffer, width) = (self.builder, region.buffer, guard.width());
        let each_lane = || {
            (0..width).for_each(|at| builder.when(guard.lane(at), || buffer.store(address.lane(at), value.lane(at))))
        };
        match address.affine().filter(|(_, step)| step.as_integer() == Some(1)) {
            // Where each lane has an array of its own, the other lanes' elements are there to be written back.
            Some((first, _)) if region.is_private && region.step.as_integer() == Some(width.into()) => {
                builder.when(guard.any(), || {
                    let old = buffer.load_vector(first, width, Alignment::Element);
                    buffer.store(first, guard.select(value, old).splat(width));
                })
            }
            Some((first, _)) => builder.if_else(guard.all(), || buffer.store(first, value.splat(width)), each_lane),
            None => each_lane(),
        }
    }

    /// Stores the first members of a family, and says how many.
    fn write_some(&self, region: &Region<'k>, base: &Poly, family: &[(i64, Store<'k>)]) -> usize {
        let (builder, buffer, (constant, Store { address, value, .. })) = (self.builder, region.buffer, family[0]);
        let width = address.width();
        let values =
            |count: i64| family[..count as usize].iter().map(|member| member.1.value.splat(width)).collect::<Vec<_>>();
        if width == 1 && value.width() == 1 {
            let mut chunk = self.chunk_for(buffer, base, family);
            while chunk > 1 && !(constant % chunk == 0 && starts_run(family, chunk)) {
                chunk /= 2;
            }
            self.write_chunk(buffer, address, &values(chunk));
            return chunk as usize;
        }
        match address.affine().map(|(first, step)| (first, step.as_integer())) {
            Some((first, Some(1))) => {
                let run = family
                    .iter()
                    .zip(0..)
                    .take_while(|(member, at)| member.0 == constant + at * i64::from(width))
                    .count();
                self.write_vectors(region, first, &values(run as i64));
                run
            }
            Some((first, Some(step @ 2..=16))) if starts_run(family, step) => {
                let fields = values(step);
                let elements: Vec<Reg<'k>> =
                    (0..width).flat_map(|lane| fields.iter().map(move |field| field.lane(lane))).collect();
                self.write_vectors(
                    region,
                    first,
                    &elements.chunks(width as usize).map(|lanes| builder.pack(lanes)).collect::<Vec<_>>(),
                );
                step as usize
            }
            _ => {
                (0..width.max(value.width())).for_each(|lane| buffer.store(address.lane(lane), value.lane(lane)));
                1
            }
        }
    }

    /// Stores adjacent vectors, past the cache if the results are too large for it and they fill whole lines.
    pub fn write_vectors(&self, region: &Region<'k>, first: Reg<'k>, vectors: &[Reg<'k>]) {
        let (buffer, width) = (region.buffer, vectors[0].width());
        let store = |alignment| {
            (0..).zip(vectors).for_each(|(at, &vector)| buffer.store_vector(first + at * width, vector, alignment))
        };
        let line = self.job.machine.line_bytes / buffer.element.scalar.bytes() as u32;
        let fills_lines = (vectors.len() as u32 * width).is_multiple_of(line);
        match self
            .job
            .streams()
            .filter(|_| fills_lines && !region.is_private && buffer.is_global() && !buffer.has_offset())
        {
            Some(streams) => {
                let streams = self.builder.host("streams", &streams, ScalarType::Bool.into());
                self.builder.if_else(
                    streams & (first & (line.max(width) - 1)).equals(0),
                    || store(Alignment::Streaming),
                    || store(Alignment::Element),
                )
            }
            None => store(Alignment::Element),
        }
    }
}

/// Loads evenly spaced lanes from whole vectors that reach no further than the lanes do.
fn read_strided<'k>(buffer: Buffer<'k>, first: Reg<'k>, step: i64, width: u32) -> Reg<'k> {
    let (lanes, reach) = (i64::from(width), step * i64::from(width - 1));
    let (least, greatest) = (reach.min(0), reach.max(0));
    let mut vectors: FxHashMap<i64, Reg<'k>> = FxHashMap::default();
    let lane = |lane: i64| {
        let start = (least + (lane * step - least) / lanes * lanes).min(greatest + 1 - lanes);
        let vector =
            vectors.entry(start).or_insert_with(|| buffer.load_vector(first + start, width, Alignment::Element));
        vector.lane((lane * step - start) as u32)
    };
    first.builder.pack(&(0..lanes).map(lane).collect::<Vec<_>>())
}
