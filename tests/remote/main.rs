//! Devices on other machines, through PoCL-Remote. `make test-remote` runs these in a network namespace.

mod servers;

use std::ops::Range;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;
use std::{env, thread};

use cltailor::runtime::Error;
use cltailor::{Device, Entry, Options, Program, args};

use servers::Process;

const SERVER_IDS: &str = "CLTAILOR_TEST_SERVERS";
/// How long a caller waits for a server that is gone.
const DEADLINE: Duration = Duration::from_secs(5);
const SEEDS: u32 = 20_001;

const JOB: &str = "
    entry mix(seeds: u32[n], rounds: i64) -> (mixed: u32[n], total: u32) {
        let mixed = map i in 0..n {
            var x = seeds[i];
            for _ in 0..rounds { x = (x ^ (x >> 15)) * 747796405 + 1; }
            x
        };
        (mixed, reduce(+) i in 0..n { mixed[i] })
    }";

type Share = (Vec<u32>, u32);

fn load(device: &Device) -> Entry {
    device.load(&Program::parse(JOB).unwrap(), None, &Options::default()).unwrap()
}

fn run(entry: &Entry, seeds: Range<u32>, rounds: i64) -> Result<Share, Error> {
    let results = entry.call(args![&Vec::from_iter(seeds), rounds])?;
    Ok((results.to_vec("mixed")?, results.scalar("total")?))
}

fn expected(seeds: Range<u32>) -> Share {
    run(&load(&Device::host()), seeds, 3).unwrap()
}

/// Runs the calling test again as a client of two fresh servers, since the driver connects once in a process.
fn run_client() {
    let servers = servers::start();
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--ignored", "--nocapture", "--quiet", "--exact", thread::current().name().unwrap()]);
    command.env(SERVER_IDS, Vec::from_iter(servers.iter().map(|server| server.0.id().to_string())).join(" "));
    let mut client = Process(servers::as_client(&mut command).stdout(Stdio::null()).spawn().unwrap());
    servers::wait_until("the client to end", Duration::from_secs(120), || client.0.try_wait().unwrap().is_some());
    let status = client.0.wait().unwrap();
    assert!(status.success(), "the client ended with {status}");
}

/// In a client, the process IDs of its servers.
fn server_ids() -> Option<Vec<String>> {
    Some(env::var(SERVER_IDS).ok()?.split(' ').map(String::from).collect())
}

#[test]
#[ignore = "run `make test-remote`"]
fn two_threads_split_a_job_over_two_servers() {
    if server_ids().is_none() {
        return run_client();
    }
    let halves = [(0, 0..SEEDS / 2), (1, SEEDS / 2..SEEDS)].map(|(server, seeds)| {
        thread::spawn(move || {
            let entry = load(&servers::open_device(server));
            [(); 3].map(|()| run(&entry, seeds.clone(), 3).unwrap())
        })
    });
    let [firsts, seconds] = halves.map(|thread| thread.join().unwrap());
    for (first, second) in firsts.into_iter().zip(seconds) {
        assert!(([first.0, second.0].concat(), first.1.wrapping_add(second.1)) == expected(0..SEEDS));
    }
}

/// Starts the whole job on a thread that can be abandoned.
fn begin(entry: Entry, rounds: i64) -> Receiver<Result<Share, Error>> {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || _ = sender.send(run(&entry, 0..SEEDS, rounds)));
    receiver
}

/// The outcome, unless the deadline passes first.
fn outcome(call: &Receiver<Result<Share, Error>>) -> Option<Result<Share, Error>> {
    let outcome = call.recv_timeout(DEADLINE);
    assert!(!matches!(outcome, Err(RecvTimeoutError::Disconnected)), "the call panicked");
    outcome.ok()
}

/// Sends the second server a signal, before or during a call that would take hours.
fn lose_a_server(signal: &str, during_the_call: bool) {
    let Some(ids) = server_ids() else { return run_client() };
    let [kept, lost] = [0, 1].map(|server| load(&servers::open_device(server)));
    for entry in [&kept, &lost] {
        assert!(run(entry, 0..SEEDS, 3).unwrap() == expected(0..SEEDS));
    }

    let running = during_the_call.then(|| begin(lost.clone(), 1 << 30));
    if let Some(call) = &running {
        assert!(call.recv_timeout(Duration::from_secs(1)).is_err(), "the call should still be running");
    }
    assert!(Command::new("sh").args(["-c", "kill $0 $1", signal, &ids[1]]).status().unwrap().success());
    match outcome(&running.unwrap_or_else(|| begin(lost, 1 << 30))) {
        Some(Err(error @ Error::DeviceLost { .. })) => eprintln!("  the lost server: {error}"),
        // A driver that misses the loss goes on waiting.
        None => eprintln!("  the lost server: no answer in {DEADLINE:?}"),
        Some(other) => panic!("a call with no server gave {:?}", other.map(|_| "results")),
    }
    match outcome(&begin(kept, 3)) {
        Some(Ok(share)) if share == expected(0..SEEDS) => eprintln!("  the other server: the right result"),
        Some(Err(error @ Error::DeviceLost { .. })) => eprintln!("  the other server: {error}"),
        None => eprintln!("  the other server: no answer in {DEADLINE:?}"),
        Some(other) => panic!("the other server gave {:?}", other.map(|_| "a wrong result")),
    }
}

#[test]
#[ignore = "run `make test-remote`"]
fn a_server_killed_between_calls() {
    lose_a_server("-KILL", false);
}

#[test]
#[ignore = "run `make test-remote`"]
fn a_server_killed_during_a_call() {
    lose_a_server("-KILL", true);
}

#[test]
#[ignore = "run `make test-remote`"]
fn a_server_that_stops_answering() {
    lose_a_server("-STOP", true);
}
