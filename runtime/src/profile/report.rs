//! What a profile holds, and its table.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

/// What a command does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each does what its name says")]
pub enum CommandKind {
    Kernel,
    Read,
    Write,
    Fill,
    Copy,
    ReadImage,
    WriteImage,
    CopyImage,
    ArrayToImage,
    ImageToArray,
}

impl CommandKind {
    /// Its name in tables and timelines.
    pub fn name(self) -> &'static str {
        match self {
            Self::Kernel => "kernel",
            Self::Read => "read",
            Self::Write => "write",
            Self::Fill => "fill",
            Self::Copy => "copy",
            Self::ReadImage => "read image",
            Self::WriteImage => "write image",
            Self::CopyImage => "copy image",
            Self::ArrayToImage => "array to image",
            Self::ImageToArray => "image to array",
        }
    }
}

/// The times of one command, in nanoseconds of the device's clock. They are above zero and in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Times {
    /// When the host queued it.
    pub queued: u64,
    /// When the driver sent it to the device.
    pub submitted: u64,
    /// When it began to run.
    pub started: u64,
    /// When it had run.
    pub ended: u64,
}

impl Times {
    pub(super) fn checked(times: [u64; 4]) -> Option<Self> {
        let [queued, submitted, started, ended] = times;
        (queued > 0 && times.is_sorted()).then_some(Self { queued, submitted, started, ended })
    }

    /// How long it ran.
    pub fn duration(&self) -> Duration {
        Duration::from_nanos(self.ended.saturating_sub(self.started))
    }
}

/// What commands are counted together by.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Subject {
    /// What they do.
    pub kind: CommandKind,
    /// The name of the parallel operation or the hand-written kernel; for a transfer, that of its kind.
    pub name: Arc<str>,
    /// For a kernel, its place in the source.
    pub origin: Option<Arc<str>>,
    /// For a kernel, the name of its OpenCL C function. One operation may take several.
    pub kernel: Option<Arc<str>>,
}

/// One command.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CommandRecord {
    /// What it was.
    pub subject: Subject,
    /// Its queue, numbered from 0 in the order of their making.
    pub queue: usize,
    /// The bytes that it moved. An operation's are counted with its first kernel.
    pub bytes: u64,
    /// Its times, unless the driver gave none, or gave ones that are zero or out of order.
    pub times: Option<Times>,
}

/// The commands of one subject. Times and bytes cover those that were timed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CommandStats {
    /// What they were.
    pub subject: Subject,
    /// How many ran.
    pub count: u64,
    /// How many of them have times.
    pub timed: u64,
    /// The shortest.
    pub min: Option<Duration>,
    /// The longest.
    pub max: Option<Duration>,
    /// Their sum.
    pub total: Duration,
    /// The bytes that they moved.
    pub bytes: u64,
}

impl CommandStats {
    pub(super) fn new(subject: Subject) -> Self {
        Self { subject, count: 0, timed: 0, min: None, max: None, total: Duration::ZERO, bytes: 0 }
    }

    pub(super) fn add(&mut self, record: &CommandRecord) {
        self.count += 1;
        let Some(time) = record.times.map(|times| times.duration()) else { return };
        self.timed += 1;
        self.min = Some(self.min.map_or(time, |min| min.min(time)));
        self.max = self.max.max(Some(time));
        self.total += time;
        self.bytes = self.bytes.saturating_add(record.bytes);
    }
}

/// The commands that a device ran while profiling was on. It displays as a table.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Profile {
    /// The device's name.
    pub device: String,
    /// The last [`MAX_COMMANDS`](Self::MAX_COMMANDS) commands.
    pub commands: Vec<CommandRecord>,
    /// Totals over all commands, in the order of first appearance.
    pub stats: Vec<CommandStats>,
    /// The time during which any command ran.
    pub busy: Duration,
    /// The sum of all commands' times, less the busy time: what running queues side by side saved.
    pub overlap: Duration,
}

impl Profile {
    /// How many commands are kept one by one.
    pub const MAX_COMMANDS: usize = 1 << 16;

    /// The rate in GB/s of the operation that a row belongs to, over all of its kernels, if all were timed.
    pub fn gigabytes_per_second(&self, row: &CommandStats) -> Option<f64> {
        let (name, origin) = (&row.subject.name, &row.subject.origin);
        let rows = || self.stats.iter().filter(|row| row.subject.name == *name && row.subject.origin == *origin);
        let bytes: f64 = rows().map(|row| row.bytes as f64).sum();
        let time: Duration = rows().map(|row| row.total).sum();
        let is_known = bytes > 0.0 && !time.is_zero() && rows().all(|row| row.timed == row.count);
        is_known.then(|| bytes / time.as_nanos() as f64)
    }

    fn cells(&self, row: &CommandStats) -> [String; 8] {
        let time = |time: Option<Duration>| time.map_or("unavailable".into(), |time| format!("{time:.1?}"));
        let rate = self.gigabytes_per_second(row).filter(|_| row.bytes > 0);
        [
            row.subject.name.to_string(),
            row.subject.origin.as_deref().unwrap_or_default().into(),
            row.subject.kernel.as_deref().unwrap_or_default().into(),
            row.count.to_string(),
            time(row.min),
            time(row.max),
            time(Some(row.total).filter(|_| row.timed == row.count)),
            rate.map_or(String::new(), |rate| format!("{rate:.1}")),
        ]
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let heading = ["command", "source", "kernel", "count", "min", "max", "total", "GB/s"].map(String::from);
        let rows: Vec<_> = std::iter::once(heading).chain(self.stats.iter().map(|row| self.cells(row))).collect();
        let widths: [usize; 8] =
            std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(80));
        for row in &rows {
            let pad = |(column, (cell, width)): (usize, (&String, usize))| {
                let cell = cell.replace(char::is_control, " ");
                if column < 3 { format!("{cell:width$}") } else { format!("{cell:>width$}") }
            };
            writeln!(f, "{}", row.iter().zip(widths).enumerate().map(pad).collect::<Vec<_>>().join("  ").trim_end())?;
        }
        match self.stats.iter().map(|row| row.count - row.timed).sum() {
            0u64 => writeln!(f, "busy {:.1?}, overlap between queues {:.1?}", self.busy, self.overlap),
            untimed => {
                writeln!(f, "busy time unavailable: the driver gave no valid times for {untimed} of the commands")
            }
        }
    }
}
