//! Which accesses are merged, and that merging changes no result.

use super::coalesce;
use crate::Scalar;
use crate::ScalarType::{self, F32, F64, I16, U8, U32, U64};
use crate::kernel::passes::Settings;
use crate::kernel::testing::{GPU, assert_lines, kernel, lines};
use crate::kernel::verify::verify;
use crate::kernel::{Alignment, Atomic, Buffer, Builder, Id, Intrinsic, KernelIr, Node, Place, Reg, Stmt, Ty};

fn coalesced(settings: &Settings, build: impl FnOnce(&Builder)) -> KernelIr {
    let mut ir = kernel(64, build);
    coalesce(&mut ir, settings);
    verify(&ir).unwrap();
    ir
}

/// The loads and stores that are left, each as its direction, its size in bytes and its place.
fn accesses(build: impl FnOnce(&Builder)) -> Vec<String> {
    let ir = coalesced(&GPU, build);
    let mut sizes = Vec::new();
    crate::kernel::walk(&ir.body, &mut |stmt| match *stmt {
        Stmt::Let(id) if matches!(ir[id].node, Node::Load(_)) => sizes.push(("load", bytes_of(ir[id].ty))),
        Stmt::Store(_, value) => sizes.push(("store", bytes_of(ir[value].ty))),
        _ => {}
    });
    let listed = lines(&ir).into_iter().filter(|line| line.contains("= load ") || line.starts_with("store "));
    let mut accesses = Vec::new();
    for (line, (verb, bytes)) in listed.zip(sizes) {
        let place = &line[line.find(verb).unwrap() + verb.len()..=line.find(']').unwrap()];
        accesses.push(format!("{verb} {bytes}{}", place.replace(" aligned", "")));
    }
    accesses
}

fn bytes_of(ty: Ty) -> usize {
    ty.scalar.bytes() * ty.width as usize
}

fn aligned(buffer: Buffer<'_>) -> Buffer<'_> {
    buffer.assume_aligned(16);
    buffer
}

fn load_all<'k>(buffer: Buffer<'k>, base: Reg<'k>, offsets: &[i32]) {
    for &offset in offsets {
        buffer.load(base + offset);
    }
}

fn store_all<'k>(buffer: Buffer<'k>, base: Reg<'k>, offsets: &[i32]) {
    for &offset in offsets {
        buffer.store(base + offset, base.builder.number(buffer.element, offset));
    }
}

#[test]
fn a_read_only_row_is_loaded_in_whole_chunks_if_two_loads_share_one() {
    let loads = |element: ScalarType, offsets: &[i32]| {
        accesses(|b| load_all(aligned(b.input("x", element)), b.extent("i") * 16, offsets))
    };
    assert_eq!(loads(F32, &[3, 0, 1, 2, 4, 5, 6, 7]), ["load 16 x[16*i]", "load 16 x[16*i + 4]"]);
    assert_eq!(loads(F32, &[1, 2]), ["load 16 x[16*i]"]);
    assert_eq!(loads(F32, &[3, 4]), ["load 4 x[16*i + 3]", "load 4 x[16*i + 4]"]);
    assert_eq!(loads(F32, &[-1, 0, 1, 2, 3, 4]), ["load 16 x[16*i - 4]", "load 16 x[16*i]", "load 16 x[16*i + 4]"]);
    assert_eq!(loads(F32, &[-4, -1]), ["load 16 x[16*i - 4]"]);
    assert_eq!(loads(F64, &[0, 1, 2, 3]), ["load 16 x[16*i]", "load 16 x[16*i + 2]"]);
    assert_eq!(loads(F64, &[0, 1, 2]), ["load 16 x[16*i]", "load 8 x[16*i + 2]"]);
    assert_eq!(loads(U8, &[0, 15]), ["load 16 x[16*i]"]);
}

#[test]
fn other_loads_become_the_narrowest_that_cover_them() {
    let loads = accesses(|b| load_all(b.local("s", F32, 64u32), b.extent("i") * 4, &[2, 3, 4, 9, 10]));
    assert_eq!(loads, ["load 8 s[4*i + 2]", "load 4 s[4*i + 4]", "load 16 s[4*i + 8]"]);
}

#[test]
fn nothing_is_wider_than_the_alignment_that_is_known() {
    let row = |alignment: u64, row_multiple: u32| {
        accesses(|b| {
            let x = b.input("x", F32);
            x.assume_aligned(alignment);
            let [i, j, n] = ["i", "j", "n"].map(|name| b.extent(name));
            b.assume_multiple(n, row_multiple);
            load_all(x, i * n + j * 4, &[0, 1, 2, 3]);
        })
        .len()
    };
    assert_eq!([row(16, 4), row(8, 4), row(16, 2), row(4, 4), row(16, 1)], [1, 2, 2, 4, 4]);
}

#[test]
fn only_whole_aligned_runs_of_stores_are_merged() {
    let stores = |offsets: &[i32]| accesses(|b| store_all(aligned(b.output("y", F32)), b.extent("i") * 4, offsets));
    assert_eq!(stores(&[2, 0, 3, 1]), ["store 16 y[4*i]"]);
    assert_eq!(stores(&[0, 1, 2]), ["store 8 y[4*i]", "store 4 y[4*i + 2]"]);
    assert_eq!(stores(&[1, 2, 3, 4]), ["store 4 y[4*i + 1]", "store 8 y[4*i + 2]", "store 4 y[4*i + 4]"]);
    assert_eq!(stores(&[0, 2]).len(), 2);
}

/// The number of accesses if two to adjacent elements of local memory have something between them.
fn count_around(access: for<'k> fn(Buffer<'k>, Reg<'k>, &[i32]), between: fn(Buffer<'_>, &Builder)) -> usize {
    let all = accesses(|b| {
        let shared = b.local("s", U32, 64u32);
        access(shared, b.extent("i") * 4, &[0]);
        between(shared, b);
        access(shared, b.extent("i") * 4, &[1]);
    });
    all.iter().filter(|access| access.contains("s[4*i")).count()
}

#[test]
fn no_access_to_shared_memory_moves_across_a_signal() {
    for access in [load_all, store_all] {
        assert_eq!(count_around(access, |_, _| ()), 1);
        assert_eq!(count_around(access, |_, b| b.barrier()), 2);
        assert_eq!(count_around(access, |_, b| _ = b.output("y", U32).atomic(Atomic::Load, b.index(0), &[])), 2);
        assert_eq!(
            count_around(access, |_, b| _ = b.collective(Intrinsic::Ballot, &[b.constant(1u32)], U32.into())),
            2
        );
        assert_eq!(count_around(access, |_, b| b.return_if(b.extent("j").equals(0))), 2);
    }
}

#[test]
fn no_access_moves_across_one_that_may_overlap_it() {
    let elsewhere: fn(Buffer<'_>, &Builder) = |_, b| store_all(b.output("y", U32), b.extent("j"), &[0]);
    assert_eq!([count_around(load_all, elsewhere), count_around(store_all, elsewhere)], [1, 1]);
    let with_other = |first: bool, second_is_store: bool| {
        let all = accesses(|b| {
            let shared = b.local("s", U32, 64u32);
            let [outer, inner] = [first, second_is_store].map(|is_store| if is_store { store_all } else { load_all });
            outer(shared, b.extent("i") * 4, &[0]);
            inner(shared, b.extent("j"), &[0]);
            outer(shared, b.extent("i") * 4, &[1]);
        });
        all.len()
    };
    assert_eq!(with_other(false, false), 2);
    assert_eq!([with_other(false, true), with_other(true, false), with_other(true, true)], [3, 3, 3]);
}

#[test]
fn a_load_under_a_condition_stays_there_unless_it_has_been_done() {
    let with_outer = |offsets: &[i32]| {
        accesses(|b| {
            let x = aligned(b.input("x", F32));
            let base = b.extent("i") * 4;
            load_all(x, base, offsets);
            b.when(b.extent("j").equals(0), || load_all(x, base, &[1]));
        })
    };
    assert_eq!(with_outer(&[0]), ["load 4 x[4*i]", "load 4 x[4*i + 1]"]);
    assert_eq!(with_outer(&[0, 3]), ["load 16 x[4*i]"]);
}

#[test]
fn local_memory_is_padded_for_its_last_chunk() {
    let ir = coalesced(&GPU, |b| load_all(b.local("s", F32, 7u32), b.index(4), &[0, 2]));
    assert_lines(&ir, &["s: local f32[8] aligned(16)", "%: f32 x4 = load aligned s[4]"]);
}

#[test]
fn narrow_elements_move_as_words() {
    let copy = |big_endian| {
        coalesced(&Settings { big_endian, ..GPU }, |b| {
            let (x, y) = (b.local("x", I16, 2u32), aligned(b.output("y", I16)));
            for offset in 0..2 {
                y.store(b.index(offset), x.load(b.index(offset)));
            }
        })
    };
    let [low, high] = ["%: i16 = as_i16(u16(%))", "%: i16 = as_i16(u16(shr(%, 16)))"];
    assert_lines(&copy(false), &["%: u32 = load aligned x[0]", low, high]);
    assert_lines(&copy(true), &["%: u32 = load aligned x[0]", high, low]);
}

/// Runs a kernel that has no control flow, as one work-item, on memory that it sees as bytes.
struct Interpreter<'a> {
    ir: &'a KernelIr,
    big_endian: bool,
    memory: Vec<Vec<u8>>,
    values: Vec<Vec<Scalar>>,
    /// The memory at each barrier.
    history: Vec<Vec<Vec<u8>>>,
}

impl Interpreter<'_> {
    /// Gives the memory at each barrier and at the end. Every scalar parameter is 1, so that addresses do overlap.
    fn run(ir: &KernelIr, big_endian: bool) -> Vec<Vec<Vec<u8>>> {
        let memory = vec![(0..=255).collect(); ir.buffers.len()];
        let mut interpreter =
            Interpreter { ir, big_endian, memory, values: vec![Vec::new(); ir.values.len()], history: Vec::new() };
        for stmt in &ir.body {
            interpreter.execute(stmt);
        }
        interpreter.history.push(interpreter.memory);
        interpreter.history
    }

    fn execute(&mut self, stmt: &Stmt) {
        match *stmt {
            Stmt::Let(id) => self.values[id.position()] = self.compute(id),
            Stmt::Store(place, value) => {
                let mut bytes = Vec::new();
                for lane in self.get(value) {
                    lane.append_to(&mut bytes, self.big_endian);
                }
                let start = self.start(place, bytes.len());
                self.memory[place.buffer.position()][start..][..bytes.len()].copy_from_slice(&bytes);
            }
            // Other work-items see what has been written, and write too.
            Stmt::Barrier => {
                self.history.push(self.memory.clone());
                for (bytes, buffer) in self.memory.iter_mut().zip(&self.ir.buffers) {
                    bytes.rotate_left(usize::from(buffer.writable));
                }
            }
            ref other => panic!("{other:?}"),
        }
    }

    fn start(&self, place: Place, bytes: usize) -> usize {
        let start = self.get(place.index)[0].to_integer() as usize * self.ir[place.buffer].element.bytes();
        assert!(place.alignment == Alignment::Element || start.is_multiple_of(bytes), "{bytes} bytes at {start}");
        start
    }

    fn get(&self, id: Id) -> Vec<Scalar> {
        if self.ir[id].is_inline { self.compute(id) } else { self.values[id.position()].clone() }
    }

    fn compute(&self, id: Id) -> Vec<Scalar> {
        let ty = self.ir[id].ty;
        let scalars = |ids: &[Id]| Vec::from_iter(ids.iter().map(|&id| self.get(id)[0]));
        vec![match self.ir[id].node {
            Node::Const(value) => value,
            Node::Symbol(_) => Scalar::from_integer(ty.scalar, 1),
            Node::Poly(ref poly) => {
                let sum: i64 = poly.terms.iter().map(|&(_, coefficient)| coefficient).sum();
                Scalar::from_integer(ty.scalar, (sum + poly.constant).into())
            }
            Node::Lane(vector, lane) => self.get(vector)[lane as usize],
            Node::Prim(prim, ref operands) => prim.apply(&scalars(operands)),
            Node::Pack(ref lanes) => return scalars(lanes),
            Node::Load(place) => {
                let bytes = &self.memory[place.buffer.position()][self.start(place, bytes_of(ty))..][..bytes_of(ty)];
                return bytes.chunks(ty.scalar.bytes()).map(|lane| self.decode(ty.scalar, lane)).collect();
            }
            ref other => panic!("{other:?}"),
        }]
    }

    fn decode(&self, scalar: ScalarType, bytes: &[u8]) -> Scalar {
        let append = |bits: u64, &byte: &u8| bits << 8 | u64::from(byte);
        let bits = if self.big_endian { bytes.iter().fold(0, append) } else { bytes.iter().rev().fold(0, append) };
        Scalar::from_bits(scalar, bits)
    }
}

/// Runs of loads and stores, at bases that may or may not be equal. Each stored value depends on every earlier load.
fn random_accesses(b: &Builder, seed: u64) {
    let mut state = seed;
    let mut below = |bound: usize| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) as usize % bound
    };
    let element = [U8, I16, U32, U64][below(4)];
    let buffers = [b.input("x", element), b.output("y", element), b.output("z", element)].map(aligned);
    let bases = [b.extent("i") * 8, b.extent("j") * 8, b.extent("k") * 6];
    let mut mixed = b.number(element, 1);
    for _ in 0..12 {
        let which = below(3);
        let first = bases[below(3)] + below(6) as i32;
        let is_store = which > 0 && below(2) == 0;
        for offset in 0..=below(6) as i32 {
            if is_store {
                buffers[which].store(first + offset, mixed + offset);
            } else {
                mixed = mixed * 31 + buffers[which].load(first + offset);
            }
        }
        if below(6) == 0 {
            b.barrier();
        }
    }
    buffers[1].store(b.index(0), mixed);
}

#[test]
fn random_accesses_leave_the_same_memory() {
    let mut merged = 0;
    for seed in 0..300 {
        let big_endian = seed % 2 == 1;
        let before = kernel(64, |b| random_accesses(b, seed));
        let after = coalesced(&Settings { big_endian, ..GPU }, |b| random_accesses(b, seed));
        assert!(
            Interpreter::run(&before, big_endian) == Interpreter::run(&after, big_endian),
            "seed {seed}:\n{before}\n{after}"
        );
        merged += usize::from(after.values.len() > before.values.len());
    }
    assert!(merged > 250, "only {merged} kernels were changed");
}
