//! The unit in which a driver gives its times.

/// The length of one tick of a device's clock, as a fraction of nanoseconds.
#[derive(Clone, Copy)]
pub(crate) struct Tick {
    numerator: u64,
    denominator: u64,
}

impl Tick {
    /// What OpenCL specifies.
    pub const NANOSECOND: Self = Self { numerator: 1, denominator: 1 };
    /// The Mach time base of Apple silicon, which runs at 24 MHz.
    const MACH: Self = Self { numerator: 125, denominator: 3 };
    /// Every unit that a driver is known to use.
    pub const KNOWN: [Self; 2] = [Self::NANOSECOND, Self::MACH];

    pub fn to_nanoseconds(self, ticks: u64) -> u64 {
        let nanoseconds = u128::from(ticks) * u128::from(self.numerator) / u128::from(self.denominator);
        nanoseconds.try_into().unwrap_or(u64::MAX)
    }
}
