//! The short benchmark that ranks devices.

use std::time::{Duration, Instant};

use cltailor_codegen_target::{Options, Program};

use crate::error::require;
use crate::{Device, Error, Result, args};

const PROGRAM: &str = "
entry stream(x: f32[n]) -> (y: f32[n]) { map i in 0..n { x[i] + 1.0 } }

entry arithmetic(x: f32[n]) -> (y: f32[n]) {
    map i in 0..n {
        var a = x[i];
        var b = a + 1.0;
        var c = a + 2.0;
        var d = a + 3.0;
        for turn in 0..128 {
            a = a * 0.5 + 0.25;
            b = b * 0.5 + 0.25;
            c = c * 0.5 + 0.25;
            d = d * 0.5 + 0.25;
        }
        a + b + c + d
    }
}";

/// The work of `stream` and of `arithmetic` for one element.
const BYTES: f64 = 8.0;
const OPERATIONS: f64 = 128.0 * 8.0;
/// A size is large enough once a call takes this long.
const LONG_ENOUGH: Duration = Duration::from_millis(20);

/// How fast a device runs generated code.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Score {
    /// The rate at which a plain `map` reads and writes memory.
    pub gigabytes_per_second: f64,
    /// The rate of `f32` multiplications and additions.
    pub gigaflops: f64,
}

impl Score {
    /// The number that devices are ranked by: the geometric mean of the two rates.
    pub fn value(&self) -> f64 {
        (self.gigabytes_per_second * self.gigaflops).sqrt()
    }
}

impl Device {
    /// Runs a benchmark of a second or so, besides two builds. It is an error if the device's results are wrong.
    pub fn score(&self) -> Result<Score> {
        let program = Program::parse(PROGRAM).map_err(|error| Error::Invalid(error.to_string()))?;
        Ok(Score {
            gigabytes_per_second: BYTES * self.elements_per_nanosecond(&program, "stream")?,
            gigaflops: OPERATIONS * self.elements_per_nanosecond(&program, "arithmetic")?,
        })
    }

    /// Times an entry that takes ones to twos, at growing sizes so that a slow device is not kept long.
    fn elements_per_nanosecond(&self, program: &Program, name: &str) -> Result<f64> {
        let entry = self.load(program, Some(name), &Options::default())?;
        let room = self.stream.as_ref().map(|stream| &stream.context.traits);
        let most =
            room.map_or(usize::MAX, |traits| traits.max_allocation.min(traits.memory_bytes / 8) / 4).min(1 << 26);
        let mut count = 1 << 8;
        loop {
            let ones = self.filled(&[count], 1.0f32)?;
            let last = entry.call(args![&ones])?.array::<f32>(0)?.slice(count - 1..)?.to_vec()?;
            require!(last == [2.0], "{} computed {last:?} in the benchmark `{name}`, not 2", self.name());
            let mut best = Duration::MAX;
            for _ in 0..3 {
                let start = Instant::now();
                entry.call(args![&ones])?;
                best = best.min(start.elapsed());
            }
            if best >= LONG_ENOUGH || count * 4 > most {
                return Ok(count as f64 / best.as_nanos().max(1) as f64);
            }
            count *= 4;
        }
    }
}
