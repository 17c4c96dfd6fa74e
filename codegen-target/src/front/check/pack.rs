//! Lays struct results out in memory, as OpenCL C does, with zeros for padding.
//!
//! Inside the IR an array of structs is one array for each leaf. A [`Sink::Pack`] turns those into bytes, in one of
//! two ways.
//!
//! A small struct is one element of the pack, whose body gives every scalar. That body grows with the struct's arrays,
//! and drivers take minutes over thousands of stores. So a struct with long arrays is packed a *word* at a time, where
//! a word is as wide as the struct's widest scalar. The body then finds the word's fields by binary search, and grows
//! only with the struct's declaration. For `struct S { v: f32[4000], k: i16, b: u8 }` it is:
//!
//! ```text
//! pack i in 0..n, word in 0..4001 {
//!     if word < 4000 { to_bits(v[i, word]) } else { u32(u16(k[i])) << shift(0) | u32(b[i]) << shift(2) }
//! }
//! ```

use super::Checker;
use super::arrays::{positions, scalar_count};
use super::sizes::Extent;
use super::types::{LeafLayout, Struct, alignment};
use crate::ir::{Access, Prim, Scalar, ScalarType, Sink, Value};

/// A struct whose arrays have more scalars than this is packed a word at a time. Up to here, a store for each scalar
/// runs faster and costs PoCL little time to build. At 1,000 scalars it costs 5 seconds.
const MOST_SCALARS_PACKED_APART: usize = 256;

/// Some adjacent leaves of a struct: the whole of it, one of its scalars or arrays, or one element of such an array.
#[derive(Clone, Copy)]
struct Part<'a> {
    layout: &'a [LeafLayout],
    /// The array that holds each leaf.
    arrays: &'a [Value],
    /// How many of the leaves' own axes lie outside the part.
    depth: usize,
}

/// A scalar or an array directly in a [`Part`]. Nested structs are seen through.
struct Member<'a> {
    part: Part<'a>,
    /// Bytes from the start of the enclosing part.
    offset: usize,
    bytes: usize,
}

/// The word that is being computed.
struct Word {
    /// Those of the struct, and then those of the arrays around the part.
    indices: Vec<Value>,
    /// The number of the word within the part.
    position: Value,
    bytes: usize,
    /// Known only for a struct whose scalars differ in width.
    is_big_endian: Option<Value>,
}

impl<'a> Part<'a> {
    fn members(self) -> Vec<Member<'a>> {
        let mut members = Vec::new();
        let mut first = 0;
        while let Some(leaf) = self.layout.get(first) {
            let (count, element_bytes) = leaf.axes.get(self.depth).copied().unwrap_or((1, leaf.scalar.bytes()));
            // The leaves of an array of structs all start within its first element.
            let end = self.layout.partition_point(|other| other.offset < leaf.offset + element_bytes);
            members.push(Member {
                part: Part { layout: &self.layout[first..end], arrays: &self.arrays[first..end], depth: self.depth },
                offset: leaf.offset - self.layout[0].offset,
                bytes: count * element_bytes,
            });
            first = end;
        }
        members
    }
}

fn unsigned_of(bytes: usize) -> ScalarType {
    match bytes {
        1 => ScalarType::U8,
        2 => ScalarType::U16,
        4 => ScalarType::U32,
        _ => ScalarType::U64,
    }
}

fn sizes_of(leaf: &LeafLayout) -> Vec<usize> {
    leaf.axes.iter().map(|&(size, _)| size).collect()
}

impl Checker<'_, '_> {
    /// The bytes of an array of structs with these extents. `leaves` starts with the array of each leaf.
    pub fn pack(&mut self, of: &Struct, leaves: &[Value], extents: &[Extent]) -> Value {
        self.labels.enter_packing();
        let arrays = of.layout.iter().filter(|leaf| !leaf.axes.is_empty());
        let scalars_in_arrays: usize = arrays.map(|leaf| scalar_count(&sizes_of(leaf))).sum();
        if self.is_long(scalars_in_arrays, MOST_SCALARS_PACKED_APART) {
            self.pack_by_words(of, leaves, extents)
        } else {
            self.pack_by_structs(of, leaves, extents)
        }
    }

    fn pack_by_structs(&mut self, of: &Struct, leaves: &[Value], extents: &[Extent]) -> Value {
        let mut offsets = Vec::new();
        let mut is_covered = vec![false; of.record.bytes];
        for leaf in &of.layout {
            for position in positions(&sizes_of(leaf)) {
                let steps = position.iter().zip(&leaf.axes).map(|(&index, &(_, stride))| index as usize * stride);
                let offset = leaf.offset + steps.sum::<usize>();
                is_covered[offset..][..leaf.scalar.bytes()].fill(true);
                offsets.push(offset);
            }
        }
        let mut padding = Vec::new();
        for offset in 0..of.record.bytes {
            let fits = |filler: &ScalarType| {
                let bytes = filler.bytes();
                let is_aligned = offset.is_multiple_of(bytes) && of.record.bytes.is_multiple_of(bytes);
                is_aligned && !is_covered[offset..][..bytes].contains(&true)
            };
            if let Some(filler) = [ScalarType::U32, ScalarType::U16, ScalarType::U8].into_iter().find(fits) {
                is_covered[offset..][..filler.bytes()].fill(true);
                offsets.push(offset);
                padding.push(Scalar::from_bits(filler, 0));
            }
        }
        self.generate(extents, Sink::Pack { stride: of.record.bytes, offsets }, |checker, at| {
            let mut values = Vec::new();
            for (&array, leaf) in leaves.iter().zip(&of.layout) {
                values.extend(checker.scalars_at(array, at, &sizes_of(leaf)));
            }
            values.extend(padding.into_iter().map(|zero| checker.constant(zero)));
            values
        })
    }

    fn pack_by_words(&mut self, of: &Struct, leaves: &[Value], extents: &[Extent]) -> Value {
        let bytes = alignment(&of.layout);
        let has_narrow_scalars = of.layout.iter().any(|leaf| leaf.scalar.bytes() < bytes);
        let bytes_of_one = has_narrow_scalars.then(|| self.bytes_of_one());
        let words = Extent::Fixed((of.record.bytes / bytes) as i64);
        let sink = Sink::Pack { stride: bytes, offsets: vec![0] };
        self.generate(&[extents, &[words]].concat(), sink, |checker, at| {
            let word = Word {
                indices: at[..extents.len()].to_vec(),
                position: at[extents.len()],
                bytes,
                is_big_endian: bytes_of_one.map(|array| checker.starts_with_zero(array)),
            };
            let whole = Part { layout: &of.layout, arrays: leaves, depth: 0 };
            vec![checker.word_of(&whole.members(), &word)]
        })
    }

    /// A `u16` of 1 as it lies in memory. The IR is the same for every target, so this is how it learns the byte order.
    fn bytes_of_one(&mut self) -> Value {
        self.generate(&[], Sink::Pack { stride: 2, offsets: vec![0] }, |checker, _| vec![checker.constant(1u16)])
    }

    fn starts_with_zero(&mut self, bytes: Value) -> Value {
        let first = self.index_constant(0);
        let byte = self.load_unchecked(bytes, vec![first]);
        let zero = self.constant(0u8);
        self.prim(Prim::Eq, &[byte, zero])
    }

    pub fn load_unchecked(&mut self, array: Value, indices: Vec<Value>) -> Value {
        self.load(Access { array, indices, checked: 0, name: self.name_of(array) })
    }

    /// The bits of a word that lies among these members. The first of them starts a word.
    fn word_of(&mut self, members: &[Member<'_>], word: &Word) -> Value {
        let boundaries = (1..members.len()).filter(|&at| members[at].offset.is_multiple_of(word.bytes));
        let Some(middle) = boundaries.min_by_key(|at| at.abs_diff(members.len() / 2)) else {
            return self.join_members(members, word);
        };
        let boundary = self.index_constant((members[middle].offset / word.bytes) as i64);
        let is_before = self.prim(Prim::Lt, &[word.position, boundary]);
        self.choose(
            is_before,
            |checker| vec![checker.word_of(&members[..middle], word)],
            |checker| vec![checker.word_of(&members[middle..], word)],
        )[0]
    }

    /// The same for members that share words, so that each may have some pieces in this one.
    fn join_members(&mut self, members: &[Member<'_>], word: &Word) -> Value {
        let word_type = unsigned_of(word.bytes);
        let mut bits = self.constant(Scalar::from_bits(word_type, 0));
        for member in members {
            let piece_bytes = alignment(member.part.layout);
            if piece_bytes == word.bytes {
                // It fills its words, so it is the only member here.
                let position = self.piece_position(member, word, 0);
                return self.piece_of(member, word, position);
            }
            for offset_in_member in (0..member.bytes.min(word.bytes)).step_by(piece_bytes) {
                let offset_in_word = (member.offset + offset_in_member) % word.bytes;
                let piece = self.piece_or_zero(member, word, offset_in_word);
                let widened = self.prim(Prim::Convert(word_type), &[piece]);
                let shift = self.shift_to(word, offset_in_word, piece_bytes);
                let shifted = self.prim(Prim::Shl, &[widened, shift]);
                bits = self.prim(Prim::Or, &[bits, shifted]);
            }
        }
        bits
    }

    /// The shift that puts a piece at an offset of the word's memory.
    fn shift_to(&mut self, word: &Word, offset: usize, piece_bytes: usize) -> Value {
        let is_big_endian = word.is_big_endian.expect("a piece that is narrower than a word has narrow scalars");
        let from_top = self.constant(8 * (word.bytes - piece_bytes - offset) as u32);
        let from_bottom = self.constant(8 * offset as u32);
        self.prim(Prim::Select, &[is_big_endian, from_top, from_bottom])
    }

    /// Which of a member's pieces lies at an offset of the word. A piece is as wide as the member's widest scalar.
    fn piece_position(&mut self, member: &Member<'_>, word: &Word, offset_in_word: usize) -> Value {
        let piece_bytes = alignment(member.part.layout) as i64;
        let in_first_word = self.index_constant((offset_in_word as i64 - member.offset as i64) / piece_bytes);
        self.multiply_add(word.position, Extent::Fixed(word.bytes as i64 / piece_bytes), in_first_word)
    }

    fn piece_or_zero(&mut self, member: &Member<'_>, word: &Word, offset_in_word: usize) -> Value {
        let piece_bytes = alignment(member.part.layout);
        let position = self.piece_position(member, word, offset_in_word);
        let start = self.index_constant(0);
        let end = self.index_constant((member.bytes / piece_bytes) as i64);
        let has_started = self.prim(Prim::Le, &[start, position]);
        let has_not_ended = self.prim(Prim::Lt, &[position, end]);
        let is_inside = self.prim(Prim::And, &[has_started, has_not_ended]);
        self.choose(
            is_inside,
            |checker| vec![checker.piece_of(member, word, position)],
            |checker| vec![checker.constant(Scalar::from_bits(unsigned_of(piece_bytes), 0))],
        )[0]
    }

    /// The bits of one of a member's pieces. For an array, that is a word of one of its elements.
    fn piece_of(&mut self, member: &Member<'_>, word: &Word, position: Value) -> Value {
        let Part { layout, arrays, depth } = member.part;
        let Some(&(_, element_bytes)) = layout[0].axes.get(depth) else {
            let scalar =
                if word.indices.is_empty() { arrays[0] } else { self.load_unchecked(arrays[0], word.indices.clone()) };
            return self.bits_of(scalar, layout[0].scalar);
        };
        let bytes = alignment(layout);
        let words_per_element = self.index_constant((element_bytes / bytes) as i64);
        let index = self.prim(Prim::Div, &[position, words_per_element]);
        let inner = Word {
            indices: [&word.indices[..], &[index]].concat(),
            position: self.prim(Prim::Rem, &[position, words_per_element]),
            bytes,
            is_big_endian: word.is_big_endian,
        };
        let element = Part { depth: depth + 1, ..member.part };
        self.word_of(&element.members(), &inner)
    }

    fn bits_of(&mut self, scalar: Value, of: ScalarType) -> Value {
        let unsigned = unsigned_of(of.bytes());
        let prim = if of.is_float() { Prim::Reinterpret(unsigned) } else { Prim::Convert(unsigned) };
        self.prim(prim, &[scalar])
    }
}
