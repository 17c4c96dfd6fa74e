//! Timing two entries in turns, so that what else the machine does slows both alike.

use std::time::{Duration, Instant};

use crate::Result;

/// How long to race: at least this many rounds, for at least this long.
#[derive(Clone, Copy)]
pub(super) struct Length(usize, Duration);

impl Length {
    pub const SHORT: Self = Self(5, Duration::from_millis(30));
    pub const LONG: Self = Self(15, Duration::from_millis(250));

    /// About how long it takes with calls this long.
    pub fn with_calls_of(self, call: Duration) -> Duration {
        self.1.max(call * 2 * self.0 as u32)
    }
}

/// The times of the holder and of the challenger, in each round.
pub(super) struct Race(Vec<[Duration; 2]>);

fn median<T: Copy + PartialOrd>(values: impl Iterator<Item = T>) -> T {
    let mut values = Vec::from_iter(values);
    values.sort_by(|a, b| a.partial_cmp(b).unwrap_or(std::cmp::Ordering::Equal));
    values[values.len() / 2]
}

impl Race {
    /// `time` times a call of the holder, 0, or of the challenger, 1.
    pub fn run(Length(rounds, length): Length, mut time: impl FnMut(usize) -> Result<Duration>) -> Result<Self> {
        let (mut race, start) = (Self(Vec::new()), Instant::now());
        while (race.0.len() < rounds || start.elapsed() < length) && !race.is_hopeless() {
            let (first, mut round) = (race.0.len() % 2, [Duration::ZERO; 2]);
            for side in [first, 1 - first] {
                round[side] = time(side)?.max(Duration::from_nanos(1));
            }
            race.0.push(round);
        }
        Ok(race)
    }

    fn ratios(&self) -> impl Iterator<Item = f64> {
        self.0.iter().map(|[holder, challenger]| challenger.div_duration_f64(*holder))
    }

    fn is_hopeless(&self) -> bool {
        self.0.len() >= 3 && self.ratios().all(|ratio| ratio > 1.25)
    }

    /// The challenger's time, as a multiple of the holder's.
    pub fn ratio(&self) -> f64 {
        median(self.ratios())
    }

    /// The median time of each.
    pub fn times(&self) -> [Duration; 2] {
        [0, 1].map(|side| median(self.0.iter().map(|round| round[side])))
    }

    /// Whether the challenger is 2% faster, and won more rounds than chance explains by `deviations`.
    pub fn is_won(&self, deviations: f64) -> bool {
        let (rounds, wins) = (self.0.len() as f64, self.ratios().filter(|&ratio| ratio < 1.0).count() as f64);
        let [holder, challenger] = self.times();
        self.ratio() < 0.98 && challenger < holder && 2.0 * wins - rounds >= deviations * rounds.sqrt()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn race(challenger: impl Fn(u64) -> u64) -> Race {
        Race((0..15).map(|round| [100, challenger(round)].map(Duration::from_micros)).collect())
    }

    #[test]
    fn only_a_clear_gain_wins() {
        assert!(race(|round| if round == 3 { 5000 } else { 90 }).is_won(2.5));
        assert!(!race(|_| 99).is_won(2.5));
        assert!(!race(|_| 110).is_won(2.5));
        assert!(!race(|round| if round < 9 { 50 } else { 150 }).is_won(2.5));
    }
}
