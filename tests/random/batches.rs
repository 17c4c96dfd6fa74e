//! Runs seeds in child processes, so that a driver's crash or a hang costs one seed and not the run.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{device, seeds, setting};

/// Drivers keep memory for each build, so a process runs only this many seeds.
const BATCH: usize = 16;
/// Starts each event, to tell it from what the driver and the test runner print.
const MARK: &str = "event: ";

/// What a child tells its parent.
#[derive(Serialize, Deserialize)]
pub enum Event {
    Alive,
    /// The program and the target.
    Subject(String),
    Agreed {
        variants: Vec<String>,
        by_failing: bool,
    },
    Failed {
        kind: String,
        details: String,
    },
}

impl Event {
    pub fn send(&self) {
        println!("{MARK}{}", serde_json::to_string(self).unwrap());
    }
}

#[derive(Default)]
struct Tally {
    agreed: u64,
    by_failing: u64,
    launches: BTreeMap<String, usize>,
    failed: BTreeMap<String, Vec<u64>>,
}

impl Tally {
    fn fail(&mut self, seed: u64, kind: &str, details: &str, subject: &str) {
        println!("FAILED seed {seed}, {kind}: {details}\n{subject}");
        self.failed.entry(kind.into()).or_default().push(seed);
    }
}

/// Runs seeds in one child, and gives the first that it did not come to.
fn run_child<'a>(seeds: Range<u64>, tally: impl Fn() -> MutexGuard<'a, Tally>) -> u64 {
    let mut child = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "batches::devices_agree_with_the_evaluator", "--nocapture"])
        .env("CLTAILOR_RANDOM_CHILD", "1")
        .env("CLTAILOR_RANDOM_SEED", seeds.start.to_string())
        .env("CLTAILOR_RANDOM_COUNT", (seeds.end - seeds.start).to_string())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let ((sender, events), output) = (mpsc::channel::<Event>(), BufReader::new(child.stdout.take().unwrap()));
    std::thread::spawn(move || {
        let parse = |line: String| serde_json::from_str(line.split_once(MARK)?.1).ok();
        output.lines().map_while(Result::ok).filter_map(parse).try_for_each(|event| sender.send(event))
    });
    let limit = Duration::from_secs(setting("LIMIT").unwrap_or(300));
    let (mut next, mut subject) = (seeds.start, String::new());
    let end = loop {
        match events.recv_timeout(limit) {
            Ok(Event::Alive) => continue,
            Ok(Event::Subject(text)) => {
                subject = text;
                continue;
            }
            Ok(Event::Agreed { variants, by_failing }) => {
                let tally = &mut *tally();
                variants.into_iter().for_each(|variant| *tally.launches.entry(variant).or_default() += 1);
                tally.agreed += 1;
                tally.by_failing += u64::from(by_failing);
            }
            Ok(Event::Failed { kind, details }) => tally().fail(next, &kind, &details, &subject),
            Err(end) => break end,
        }
        next += 1;
        subject.clear();
    };
    let hung = end == RecvTimeoutError::Timeout;
    if hung {
        child.kill().unwrap();
    }
    let status = child.wait().unwrap();
    if next < seeds.end {
        tally().fail(next, if hung { "hung" } else { "crashed" }, &status.to_string(), &subject);
    }
    next + 1
}

#[test]
fn devices_agree_with_the_evaluator() {
    let seeds = seeds(16);
    if setting("CHILD").is_some() {
        return device::run(seeds);
    }
    let (starts, tally) = (Mutex::new(seeds.clone().step_by(BATCH)), Mutex::new(Tally::default()));
    let next_start = || starts.lock().unwrap().next();
    let work = || {
        while let Some(mut start) = next_start() {
            let end = seeds.end.min(start + BATCH as u64);
            while start < end {
                start = run_child(start..end, || tally.lock().unwrap());
            }
            let Tally { agreed, failed, .. } = &*tally.lock().unwrap();
            println!("so far {agreed} agree and {} do not", failed.values().map(Vec::len).sum::<usize>());
        }
    };
    std::thread::scope(|scope| (0..setting("JOBS").unwrap_or(1)).for_each(|_| drop(scope.spawn(work))));
    let (Tally { agreed, by_failing, launches, failed }, count) =
        (tally.into_inner().unwrap(), seeds.end - seeds.start);
    println!("{agreed} of {count} programs agree, {by_failing} of them by failing as they should");
    println!("launches by variant: {launches:?}");
    assert_eq!(agreed, count, "the seeds that failed: {failed:?}");
}
