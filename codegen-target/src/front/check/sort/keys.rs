//! Keys as integer words, and elements as rows of scalars.
//!
//! Neighbouring members of a key share a word while they fit in 32 bits, the first in the highest bits. Nothing is
//! packed into 64 bits, which a target may lack. A member with a word to itself keeps its width and its sign.

use super::super::Checker;
use super::super::infer::{Class, Pending};
use crate::front::syntax::Span;
use crate::ir::{Block, Op, Prim, Scalar, ScalarType, Value};

const SHARED_WORD_BITS: u32 = 32;

/// A member of a key.
#[derive(Clone, Copy)]
struct Member {
    of: ScalarType,
    bits: u32,
}

/// The members in one word.
#[derive(Clone)]
struct Word(Vec<Member>);

/// Where a row holds one scalar of the value.
#[derive(Clone, Copy)]
enum Place {
    /// It is this member of the key.
    Key(usize),
    /// It has a column, after the words and the earlier such scalars.
    Column(Class),
}

/// How an element becomes a row, and a row a value again.
#[derive(Clone)]
pub struct RowFormat {
    words: Vec<Word>,
    places: Vec<Place>,
    /// Whether the element's position is the key's last member, which makes any way of sorting stable.
    has_position: bool,
    span: Span,
}

impl RowFormat {
    /// For a body that gives so many members of a key, and then the scalars of a value.
    pub fn new(checker: &mut Checker, body: &Block, key_members: usize, span: Span) -> Self {
        let (key, value) = body.results.split_at(key_members);
        let places = value.iter().map(|&scalar| Place::Column(checker.class(scalar))).collect();
        let mut format = Self { words: Vec::new(), places, has_position: false, span };
        for &member in key {
            let of = checker.settle(member);
            format.add(Member { of, bits: if of == ScalarType::Bool { 1 } else { 8 * of.bytes() as u32 } });
        }
        format
    }

    fn add(&mut self, member: Member) {
        match self.words.last_mut() {
            Some(word) if word.bits() + member.bits <= SHARED_WORD_BITS => word.0.push(member),
            _ => self.words.push(Word(vec![member])),
        }
    }

    /// Drops the columns of the scalars that are members of the key too.
    pub fn share_with_key(&mut self, checker: &Checker, body: &Block) {
        let (key, value) = body.results.split_at(body.results.len() - self.places.len());
        let loaded = |scalar: Value| {
            body.stmts.iter().find_map(|stmt| match &stmt.op {
                Op::Load(access) if stmt.results == [scalar] => {
                    Some((access.array, Vec::from_iter(access.indices.iter().map(|&index| checker.linear(index)))))
                }
                _ => None,
            })
        };
        let key_loads: Vec<_> = key.iter().map(|&member| loaded(member)).collect();
        for (place, &scalar) in self.places.iter_mut().zip(value) {
            let load = loaded(scalar);
            let is_same = |&member: &usize| key[member] == scalar || (load.is_some() && key_loads[member] == load);
            *place = (0..key.len()).find(is_same).map_or(*place, Place::Key);
        }
    }

    /// Puts the position, among `count` if that is known, after the key. Equal values need no order among themselves.
    pub fn break_ties(&mut self, count: Option<usize>) {
        if self.width() > self.key_words() {
            // No position has all its bits set, so every row comes before the `greatest_row`.
            let bits = count.map_or(u32::BITS, |count| (usize::BITS - count.leading_zeros()).clamp(1, u32::BITS));
            self.add(Member { of: ScalarType::U32, bits });
            self.has_position = true;
        }
    }

    pub fn key_words(&self) -> usize {
        self.words.len()
    }

    /// How many scalars a row has.
    pub fn width(&self) -> usize {
        self.key_words() + self.places.iter().filter(|place| matches!(place, Place::Column(_))).count()
    }

    /// The row of the element at `position`, from what the body gives for it.
    pub fn row_of(&self, checker: &mut Checker, given: &[Value], position: Value) -> Vec<Value> {
        let (key, value) = given.split_at(given.len() - self.places.len());
        let mut members = key.to_vec();
        if self.has_position {
            members.push(checker.prim(Prim::Convert(ScalarType::U32), &[position]));
        }
        let mut row = Vec::new();
        for word in &self.words {
            let own: Vec<Value> = members.drain(..word.0.len()).collect();
            row.push(word.pack(checker, &own));
        }
        let columns = value.iter().zip(&self.places).filter(|(_, place)| matches!(place, Place::Column(_)));
        row.extend(columns.map(|(&scalar, _)| scalar));
        row
    }

    /// The scalars of a row's value.
    pub fn value_of(&self, checker: &mut Checker, row: &[Value]) -> Vec<Value> {
        let key: Vec<Value> = self.words.iter().zip(row).flat_map(|(word, &bits)| word.unpack(checker, bits)).collect();
        let mut columns = row[self.key_words()..].iter();
        let scalar = |place: &Place| match place {
            Place::Key(member) => key[*member],
            Place::Column(_) => *columns.next().expect("a row has every column"),
        };
        self.places.iter().map(scalar).collect()
    }

    /// A row that comes before no other.
    pub fn greatest_row(&self, checker: &mut Checker) -> Vec<Value> {
        let greatest = |word: &Word| Scalar::from_integer(word.scalar_type(), word.scalar_type().limits().1);
        let mut row: Vec<Value> = self.words.iter().map(|word| checker.constant(greatest(word))).collect();
        for place in &self.places {
            if let Place::Column(class) = *place {
                row.push(checker.deferred_constant(class, Pending::Neutral(Prim::Add), self.span));
            }
        }
        row
    }

    /// Whether the key of row `a` is less than that of row `b`.
    pub fn is_less(&self, checker: &mut Checker, a: &[Value], b: &[Value]) -> Value {
        let last = self.key_words() - 1;
        let mut is_less = checker.prim(Prim::Lt, &[a[last], b[last]]);
        for word in (0..last).rev() {
            let [less, equal] = [Prim::Lt, Prim::Eq].map(|prim| checker.prim(prim, &[a[word], b[word]]));
            let less_later = checker.prim(Prim::And, &[equal, is_less]);
            is_less = checker.prim(Prim::Or, &[less, less_later]);
        }
        is_less
    }

    /// Two rows, the lesser first. They may also be keys alone.
    pub fn in_order(&self, checker: &mut Checker, a: &[Value], b: &[Value]) -> [Vec<Value>; 2] {
        let is_reversed = self.is_less(checker, b, a);
        [(Prim::Min, a, b), (Prim::Max, b, a)].map(|(extreme, own, other)| {
            // The first word needs no condition, so a row of one word needs none at all.
            let first = checker.prim(extreme, &[a[0], b[0]]);
            [vec![first], super::rows::select_row(checker, is_reversed, &other[1..], &own[1..])].concat()
        })
    }
}

impl Word {
    fn bits(&self) -> u32 {
        self.0.iter().map(|member| member.bits).sum()
    }

    /// The member that is the whole word, if there is one.
    fn whole(&self) -> Option<ScalarType> {
        matches!(self.0[..], [only] if only.of != ScalarType::Bool).then(|| self.0[0].of)
    }

    fn scalar_type(&self) -> ScalarType {
        match (self.whole(), self.bits()) {
            (Some(of), _) if of.is_float() => of.signed(),
            (Some(of), _) => of,
            (None, ..=8) => ScalarType::U8,
            (None, ..=16) => ScalarType::U16,
            (None, _) => ScalarType::U32,
        }
    }

    /// Each member, with the number of bits below it.
    fn fields(&self) -> impl Iterator<Item = (Member, u32)> {
        self.0.iter().scan(self.bits(), |below, &member| {
            *below -= member.bits;
            Some((member, *below))
        })
    }

    fn pack(&self, checker: &mut Checker, members: &[Value]) -> Value {
        let of = self.scalar_type();
        match self.whole() {
            Some(float) if float.is_float() => {
                let bits = checker.prim(Prim::Reinterpret(of), members);
                return flip_negative(checker, bits, of);
            }
            Some(_) => return members[0],
            None => {}
        }
        let mut word = checker.constant(Scalar::from_integer(of, 0));
        for ((member, below), &scalar) in self.fields().zip(members) {
            let widened = checker.prim(Prim::Convert(of), &[scalar]);
            let from_zero = with_constant(checker, Prim::Sub, widened, of, member.least());
            let field = with_constant(checker, Prim::Shl, from_zero, of, below.into());
            word = checker.prim(Prim::Or, &[word, field]);
        }
        word
    }

    fn unpack(&self, checker: &mut Checker, word: Value) -> Vec<Value> {
        let of = self.scalar_type();
        match self.whole() {
            Some(float) if float.is_float() => {
                let bits = flip_negative(checker, word, of);
                return vec![checker.prim(Prim::Reinterpret(float), &[bits])];
            }
            Some(_) => return vec![word],
            None => {}
        }
        let unpack = |(member, below): (Member, u32)| {
            let field = with_constant(checker, Prim::Shr, word, of, below.into());
            let from_zero = with_constant(checker, Prim::And, field, of, (1 << member.bits) - 1);
            let widened = with_constant(checker, Prim::Add, from_zero, of, member.least());
            checker.prim(Prim::Convert(member.of), &[widened])
        };
        self.fields().map(unpack).collect()
    }
}

impl Member {
    /// The value of an integer or `bool` whose field is zero.
    fn least(self) -> i128 {
        if self.of.is_signed() { self.of.limits().0 } else { 0 }
    }
}

fn with_constant(checker: &mut Checker, prim: Prim, left: Value, of: ScalarType, right: i128) -> Value {
    let right = checker.constant(Scalar::from_integer(of, right));
    checker.prim(prim, &[left, right])
}

/// Flips the magnitude of a negative float's bits. As signed integers they are then in IEEE 754's total order.
/// It is its own inverse.
fn flip_negative(checker: &mut Checker, bits: Value, of: ScalarType) -> Value {
    let ones_if_negative = with_constant(checker, Prim::Shr, bits, of, 8 * of.bytes() as i128 - 1);
    let mask = with_constant(checker, Prim::And, ones_if_negative, of, of.limits().1);
    checker.prim(Prim::Xor, &[bits, mask])
}
