//! A profile as a timeline.

use std::collections::BTreeSet;
use std::io;

use serde_json::json;

use super::Profile;

impl Profile {
    /// Writes the timed commands in Chrome's JSON trace format, which Perfetto opens. Each queue is a track.
    pub fn write_trace(&self, writer: impl io::Write) -> io::Result<()> {
        let timed = || self.commands.iter().filter_map(|command| Some((command, command.times?)));
        let first = timed().map(|(_, times)| times.queued).min().unwrap_or(0);
        let microseconds = |time: u64| time.saturating_sub(first) as f64 / 1e3;
        let name = |what, track, name| json!({"ph": "M", "name": what, "pid": 1, "tid": track, "args": {"name": name}});

        let queues: BTreeSet<_> = timed().map(|(command, _)| command.queue).collect();
        let mut events = vec![name("process_name", 0, self.device.clone())];
        events.extend(queues.into_iter().map(|queue| name("thread_name", queue + 1, format!("queue {queue}"))));
        events.extend(timed().map(|(command, times)| {
            let subject = &command.subject;
            json!({
                "ph": "X", "name": subject.name, "cat": subject.kind.name(), "pid": 1, "tid": command.queue + 1,
                "ts": microseconds(times.started), "dur": times.duration().as_nanos() as f64 / 1e3,
                "args": {
                    "source": subject.origin, "kernel": subject.kernel, "bytes": command.bytes,
                    "queued_us": microseconds(times.queued), "submitted_us": microseconds(times.submitted),
                },
            })
        }));
        let mut writer = io::BufWriter::new(writer);
        serde_json::to_writer(&mut writer, &json!({"displayTimeUnit": "ns", "traceEvents": events}))?;
        io::Write::flush(&mut writer)
    }
}
