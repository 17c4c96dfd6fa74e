//! Runs a test's cases in child processes, so that a crash, a hang or a lost device costs one case and not the run.
//!
//! A child is the same test of the same binary, which finds its cases in a variable.

use std::collections::VecDeque;
use std::fmt::Debug;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The variable that holds a child's cases, as JSON.
const CASES: &str = "CLTAILOR_TEST_CASES";
/// Starts each event, to tell it from what the driver and the test runner print.
const MARK: &str = "event: ";
/// Drivers keep memory for each build, so a process runs at most this many cases.
const LARGEST_BATCH: usize = 16;
/// Each job gets several batches, so that the jobs end at about the same time.
const BATCHES_PER_JOB: usize = 8;
/// A long run says how far it is, once in this many cases.
const PROGRESS_EVERY: usize = 50;
const DEFAULT_LIMIT_SECONDS: u64 = 300;

/// What a child tells its parent.
#[derive(Serialize, Deserialize)]
enum Event<T> {
    Doing(String),
    Ended(Result<T, String>),
}

impl<T: Serialize> Event<T> {
    fn send(&self) {
        println!("{MARK}{}", serde_json::to_string(self).unwrap());
    }
}

/// A number from the environment.
pub fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|value| value.parse().expect(name))
}

/// Says what the case is doing now. The parent shows the last such text if the case fails, crashes or hangs.
pub fn doing(what: String) {
    Event::<()>::Doing(what).send();
}

/// Runs `check` on each case, and gives what it returns. It prints each failure, and panics at the end if any failed.
///
/// The parent calls `list` and never `check`. In a child it is the other way round, and this does not return.
pub fn check_each<C, T>(list: impl FnOnce() -> Vec<C>, check: impl Fn(&C) -> Result<T, String>) -> Vec<T>
where
    C: Serialize + DeserializeOwned + Debug + Send,
    T: Serialize + DeserializeOwned + Send + 'static,
{
    if let Ok(cases) = std::env::var(CASES) {
        serve(&serde_json::from_str::<Vec<C>>(&cases).unwrap(), check);
        std::process::exit(0);
    }
    // The test runner names each thread after its test.
    let test = std::thread::current().name().expect("this is a test's own thread").to_owned();
    let cases = list();
    let count = cases.len();
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let jobs = setting("CLTAILOR_TEST_JOBS").map_or(cores, |jobs| jobs as usize);
    let parent = Parent {
        test,
        batch: (count / (jobs * BATCHES_PER_JOB)).clamp(1, LARGEST_BATCH),
        waiting: Mutex::new(cases.into()),
        passed: Mutex::default(),
        failed: Mutex::default(),
    };
    std::thread::scope(|scope| {
        for _ in 0..jobs {
            scope.spawn(|| parent.work());
        }
    });
    let passed = parent.passed.into_inner().unwrap();
    println!("{}: {} of {count} cases agree", parent.test, passed.len());
    assert!(count > 0 && passed.len() == count, "these failed: {:?}", parent.failed.lock().unwrap());
    passed
}

/// A child's work. It stops after a failure, which may have lost the device.
fn serve<C, T: Serialize>(cases: &[C], check: impl Fn(&C) -> Result<T, String>) {
    for case in cases {
        let outcome = check(case);
        let has_failed = outcome.is_err();
        Event::Ended(outcome).send();
        if has_failed {
            return;
        }
    }
}

struct Parent<C, T> {
    test: String,
    batch: usize,
    waiting: Mutex<VecDeque<C>>,
    passed: Mutex<Vec<T>>,
    failed: Mutex<Vec<C>>,
}

impl<C: Serialize + Debug, T: DeserializeOwned + Send + 'static> Parent<C, T> {
    fn next_batch(&self) -> VecDeque<C> {
        let mut waiting = self.waiting.lock().unwrap();
        let count = self.batch.min(waiting.len());
        if waiting.len() / PROGRESS_EVERY > (waiting.len() - count) / PROGRESS_EVERY {
            println!("{}: {} cases have yet to start", self.test, waiting.len());
        }
        waiting.drain(..count).collect()
    }

    fn work(&self) {
        let mut cases = self.next_batch();
        while !cases.is_empty() {
            self.run_child(&mut cases);
            if cases.is_empty() {
                cases = self.next_batch();
            }
        }
    }

    /// Runs cases in one child until one fails, and leaves those that it did not come to.
    fn run_child(&self, cases: &mut VecDeque<C>) {
        let mut child = Command::new(std::env::current_exe().unwrap())
            .args(["--exact", &self.test, "--include-ignored", "--nocapture"])
            .env(CASES, serde_json::to_string(cases).unwrap())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        let (sender, events) = mpsc::channel::<Event<T>>();
        std::thread::spawn(move || {
            let parse = |line: String| serde_json::from_str(line.split_once(MARK)?.1).ok();
            output.lines().map_while(Result::ok).filter_map(parse).try_for_each(|event| sender.send(event))
        });
        let limit = Duration::from_secs(setting("CLTAILOR_TEST_LIMIT").unwrap_or(DEFAULT_LIMIT_SECONDS));
        let mut doing = String::new();
        while !cases.is_empty() {
            let failure = match events.recv_timeout(limit) {
                Ok(Event::Doing(what)) => {
                    doing = what;
                    continue;
                }
                Ok(Event::Ended(Ok(report))) => {
                    self.passed.lock().unwrap().push(report);
                    cases.pop_front();
                    doing.clear();
                    continue;
                }
                Ok(Event::Ended(Err(failure))) => failure,
                Err(RecvTimeoutError::Timeout) => "it hung".into(),
                Err(RecvTimeoutError::Disconnected) => format!("it crashed with {}", child.wait().unwrap()),
            };
            let case = cases.pop_front().unwrap();
            println!("FAILED {case:?}: {failure}\n{doing}");
            self.failed.lock().unwrap().push(case);
            child.kill().unwrap();
            break;
        }
        child.wait().unwrap();
    }
}
