//! Text from users and drivers, made safe to show on a terminal.

use std::fmt::{self, Write};

/// Shows a text as one line in which no character commands the terminal or reorders what follows it.
///
/// Such a character is spelled as in JSON and TOML:
///
/// ```
/// assert_eq!(cltailor_clinfo::Printable("größe\u{1b}[2J\n").to_string(), r"größe\u001b[2J\u000a");
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Printable<'a>(pub &'a str);

impl Printable<'_> {
    /// Whether it is shown just as it is.
    pub fn is_plain(self) -> bool {
        !self.0.contains(needs_escape)
    }
}

fn needs_escape(character: char) -> bool {
    let sets_direction = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    sets_direction || (character.is_control() && character != '\t')
}

impl fmt::Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_plain() {
            return f.write_str(self.0);
        }
        for character in self.0.chars() {
            if needs_escape(character) {
                write!(f, "\\u{:04x}", u32::from(character))?;
            } else {
                f.write_char(character)?;
            }
        }
        Ok(())
    }
}
