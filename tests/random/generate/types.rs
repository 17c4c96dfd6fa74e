//! The generator's types, which also say how many bits a float may use.

use cltailor::codegen::ScalarType;

/// Floats that are multiples of `2^-fraction` and at most `2^magnitude`. With few enough bits, arithmetic on them is
/// exact however it is grouped or fused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    pub magnitude: u32,
    pub fraction: u32,
}

impl Grid {
    /// What arguments and struct fields hold.
    pub const INPUT: Self = Self { magnitude: 3, fraction: 2 };
    /// Any float, NaN and the infinities too.
    pub const WILD: Self = Self { magnitude: 200, fraction: 200 };
    /// The bits that an `f32` holds exactly, with one to spare.
    pub const BITS: u32 = 23;

    pub fn widened(self, magnitude: u32, fraction: u32) -> Self {
        Self { magnitude: self.magnitude + magnitude, fraction: self.fraction + fraction }
    }

    pub fn bits(self) -> u32 {
        self.magnitude + self.fraction
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Leaf {
    pub of: ScalarType,
    /// Only a float's counts.
    pub grid: Grid,
}

impl From<ScalarType> for Leaf {
    fn from(of: ScalarType) -> Self {
        Self { of, grid: Grid::INPUT }
    }
}

/// A literal or a name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Size {
    pub text: String,
    /// Its value with this case's arguments, or a bound on it.
    pub most: usize,
}

impl Size {
    pub fn constant(size: usize) -> Self {
        Self { text: size.to_string(), most: size }
    }

    pub fn is_constant(&self) -> bool {
        self.text.starts_with(|c: char| c.is_ascii_digit())
    }
}

impl std::fmt::Display for Size {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.text)
    }
}

#[derive(Clone, Debug)]
pub enum Type {
    Leaf(Leaf),
    Tuple(Vec<Type>),
    /// Its fields are `m0`, `m1` and so on.
    Struct(String, Vec<Type>),
    Array(Box<Type>, Vec<Size>),
}

impl<T: Into<Leaf>> From<T> for Type {
    fn from(leaf: T) -> Self {
        Self::Leaf(leaf.into())
    }
}

/// A way to read a scalar: a path in which each `#` stands for the index of one axis.
#[derive(Clone, Debug)]
pub struct Source {
    pub path: String,
    pub leaf: Leaf,
    pub sizes: Vec<Size>,
    pub mutable: bool,
}

impl Source {
    pub fn at(&self, indices: &[String]) -> String {
        indices.iter().fold(self.path.clone(), |path, index| path.replacen('#', index, 1))
    }

    /// The array itself, if the path ends with its only indices.
    pub fn whole(&self) -> Option<&str> {
        self.path.split_once('[').filter(|(_, rest)| !rest.contains(['.', '['])).map(|(array, _)| array)
    }
}

impl Type {
    pub fn array(self, outer: &[Size]) -> Self {
        match self {
            _ if outer.is_empty() => self,
            Self::Array(element, inner) => Self::Array(element, [outer, &inner].concat()),
            Self::Tuple(members) => Self::Tuple(members.into_iter().map(|member| member.array(outer)).collect()),
            _ => Self::Array(Box::new(self), outer.into()),
        }
    }

    pub fn map_leaves(&self, change: &impl Fn(Leaf) -> Leaf) -> Self {
        let each = |members: &[Self]| members.iter().map(|member| member.map_leaves(change)).collect();
        match self {
            Self::Leaf(leaf) => Self::Leaf(change(*leaf)),
            Self::Tuple(members) => Self::Tuple(each(members)),
            Self::Struct(name, fields) => Self::Struct(name.clone(), each(fields)),
            Self::Array(element, sizes) => Self::Array(Box::new(element.map_leaves(change)), sizes.clone()),
        }
    }

    /// Every scalar of a variable of this type.
    pub fn sources(&self, path: &str, outer: &[Size], mutable: bool) -> Vec<Source> {
        let each = |members: &[Self], prefix: &str| {
            let member = |(k, of): (usize, &Self)| of.sources(&format!("{path}.{prefix}{k}"), outer, mutable);
            members.iter().enumerate().flat_map(member).collect()
        };
        match self {
            Self::Leaf(leaf) => vec![Source { path: path.into(), leaf: *leaf, sizes: outer.into(), mutable }],
            Self::Tuple(members) => each(members, ""),
            Self::Struct(_, fields) => each(fields, "m"),
            Self::Array(element, sizes) => {
                let path = format!("{path}[{}]", vec!["#"; sizes.len()].join(", "));
                element.sources(&path, &[outer, sizes].concat(), mutable)
            }
        }
    }

    /// As a program writes it. Sizes that are not `known` there become `_`.
    pub fn text(&self, known: &impl Fn(&Size) -> bool) -> String {
        match self {
            Self::Leaf(leaf) => leaf.of.to_string(),
            Self::Tuple(members) => format!("({},)", list(members.iter().map(|member| member.text(known)))),
            Self::Struct(name, _) => name.clone(),
            Self::Array(element, sizes) => {
                let size = |size: &Size| if known(size) { size.text.clone() } else { "_".into() };
                format!("{}[{}]", element.text(known), list(sizes.iter().map(size)))
            }
        }
    }
}

impl std::fmt::Display for Type {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.text(&|_| true))
    }
}

pub fn list(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().collect::<Vec<_>>().join(", ")
}
