//! Advice on the habits of other languages, for text that does not parse.

use super::Parser;

impl Parser<'_> {
    /// How to mend the text, if the tokens around the error tell. `wanted` is what was expected.
    pub(super) fn advice(&self, wanted: &str) -> Option<&'static str> {
        let before = &self.text[..self.last.start as usize];
        let last = &self.text[self.last.start as usize..self.last.end as usize];
        let after = self.lexer.rest();
        let follows_a_dot = before.ends_with('.') && !before.ends_with("..");
        Some(match (last, self.next.text) {
            ("mut", _) => "a variable that changes is declared with `var`, as in `var x = 0;`",
            ("*", "*") => "a power is `pow(x, y)`",
            ("+", "+") => "write `x += 1`",
            ("..", "=") => "a range leaves out its end, so write `a..b + 1`",
            ("not", _) | (_, "and" | "or") => "the logical operators are `&&`, `||` and `!`",
            ("elif", _) => "write `else if`",
            (_, "as") => "a conversion is written like `f32(x)`",
            (_, "=") if wanted == "`{`" => "equality is `==`",
            (_, "/") if after.starts_with('*') => "comments start with `//`",
            (_, ".") if after.starts_with(|c: char| c.is_ascii_digit()) => "write a digit before the point, like `0.5`",
            (_, "(") if follows_a_dot => "there are no methods, so write `len(a)` for `a.len()`",
            _ if wanted == "`..`" => "a loop counts indices, as in `i in 0..len(a)`",
            _ => return None,
        })
    }
}
