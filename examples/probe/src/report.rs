//! What a run shows in the terminal.

use std::io::{self, IsTerminal, Write, stdout};

use cltailor::codegen::plan::{Plan, Variant};
use cltailor::runtime::Results;

const COLUMNS: usize = 64;
const SHADES: &[u8] = b" .:-=+*#%@";

/// Prints each launch that ran, with the reasons for its shape.
pub fn choices(plan: &Plan, results: &Results) -> io::Result<()> {
    for (launch, variant) in results.variants() {
        let launch = plan.launch(launch).expect("the results are this plan's");
        let Variant { name, table, reason, .. } = launch.variant(variant).expect("it ran");
        writeln!(stdout(), "  {} {}: variant `{name}`: {table}\n    because {reason}", launch.origin, launch.name)?;
    }
    Ok(())
}

/// Prints a thumbnail: in colour on a terminal, with two pixels to a character, else in shades of text.
pub fn picture(rgb: &[f32], height: usize, width: usize) -> io::Result<()> {
    let in_colour = stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let side = width.max(height).div_ceil(COLUMNS);
    let mean = |row: usize, column: usize| {
        [0, 1, 2].map(|channel| {
            let pixels = (0..side * side).map(|at| (row * side + at / side) * width + column * side + at % side);
            (pixels.map(|at| rgb[3 * at + channel].clamp(0.0, 1.0)).sum::<f32>() * 255.0 / (side * side) as f32) as u8
        })
    };
    for row in 0..height / side / 2 {
        let cell = |column| match (mean(2 * row, column), mean(2 * row + 1, column)) {
            ([r, g, b], [r2, g2, b2]) if in_colour => format!("\x1b[38;2;{r};{g};{b};48;2;{r2};{g2};{b2}m▀\x1b[0m"),
            (upper, lower) => {
                let light: usize = upper.into_iter().chain(lower).map(usize::from).sum();
                char::from(SHADES[light * SHADES.len() / (6 * 256)]).into()
            }
        };
        writeln!(stdout(), "{}", (0..width / side).map(cell).collect::<String>())?;
    }
    Ok(())
}
