//! The part of Python's literal syntax that a `.npy` header uses.

/// NumPy itself fails on types that nest far less deeply.
const MAX_DEPTH: usize = 600;

/// A Python literal.
#[derive(Debug, PartialEq)]
pub(super) enum Literal {
    Text(String),
    /// A number or a constant such as `True`.
    Word(String),
    /// A list, a tuple, or a dictionary's keys and values in turn.
    Items(Vec<Literal>),
}

impl Literal {
    pub(super) fn parse(mut text: &str) -> Option<Self> {
        literal(&mut text, 0).filter(|_| text.trim().is_empty())
    }

    pub(super) fn items(&self) -> Option<&[Self]> {
        if let Self::Items(items) = self { Some(items) } else { None }
    }

    /// The value of a dictionary's key.
    pub(super) fn get(&self, key: &str) -> Option<&Self> {
        self.items()?
            .chunks_exact(2)
            .find(|pair| matches!(&pair[0], Self::Text(text) if text == key))
            .map(|pair| &pair[1])
    }

    /// A tuple of sizes. Python 2 wrote an `L` after each.
    pub(super) fn shape(&self) -> Option<Vec<usize>> {
        let size =
            |item: &Self| if let Self::Word(word) = item { word.trim_end_matches('L').parse().ok() } else { None };
        self.items()?.iter().map(size).collect()
    }
}

fn literal(rest: &mut &str, depth: usize) -> Option<Literal> {
    *rest = rest.trim_start();
    if let Some(inside) = rest.strip_prefix(['(', '[', '{']).filter(|_| depth < MAX_DEPTH) {
        *rest = inside;
        let mut items = Vec::new();
        loop {
            *rest = rest.trim_start_matches([' ', ',', ':']);
            if let Some(after) = rest.strip_prefix([')', ']', '}']) {
                *rest = after;
                return Some(Literal::Items(items));
            }
            items.push(literal(rest, depth + 1)?);
        }
    }
    if rest.starts_with(['\'', '"']) {
        return string(rest).map(Literal::Text);
    }
    let (word, after) = rest.split_at(rest.find(|c: char| !c.is_ascii_alphanumeric())?);
    *rest = after;
    (!word.is_empty()).then(|| Literal::Word(word.into()))
}

fn string(rest: &mut &str) -> Option<String> {
    let mut chars = rest.chars();
    let quote = chars.next()?;
    let mut text = String::new();
    loop {
        match chars.next()? {
            '\\' => {
                let escape = chars.next()?;
                text.push(match [('x', 2), ('u', 4), ('U', 8)].into_iter().find(|&(letter, _)| letter == escape) {
                    Some((_, digits)) => {
                        let code: String = chars.by_ref().take(digits).collect();
                        char::from_u32(u32::from_str_radix(&code, 16).ok()?)?
                    }
                    None => escape,
                });
            }
            c if c == quote => break,
            c => text.push(c),
        }
    }
    *rest = chars.as_str();
    Some(text)
}
