//! Standard output and standard error. All that the command prints passes through here.

use std::io::{self, Write};

use cltailor::clinfo::Printable;

/// A stream of text, much of which comes from programs, file names and drivers. Control characters other than tabs and
/// line ends are shown and not obeyed.
///
/// Once the reader has left, the rest is dropped. The command still writes its files and gives its true exit status.
pub struct Terminal<W>(pub W);

impl<W: Write> Terminal<W> {
    fn show(&mut self, text: &str) -> io::Result<()> {
        for piece in text.split_inclusive('\n') {
            match piece.strip_suffix('\n') {
                Some(line) => writeln!(self.0, "{}", Printable(line.trim_end_matches('\r')))?,
                None => write!(self.0, "{}", Printable(piece))?,
            }
        }
        Ok(())
    }
}

fn unless_closed(result: io::Result<()>) -> io::Result<()> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other,
    }
}

impl<W: Write> Write for Terminal<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // Formatting writes whole strings, so no character is split between two calls.
        unless_closed(self.show(&String::from_utf8_lossy(bytes)))?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        unless_closed(self.0.flush())
    }
}

/// Writes a line to standard error. Unlike `eprintln!`, it does not panic if nobody is reading.
pub fn say(message: impl std::fmt::Display) {
    let _ = Terminal(io::stderr()).write_all(format!("{message}\n").as_bytes());
}
