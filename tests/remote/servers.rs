//! Two `pocld` servers, and the devices through which a client sees them.

use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use cltailor::clinfo::Requirements;
use cltailor::runtime::{Device, OpenOptions};

/// A server takes its port and the next two.
const PORTS: [u16; 2] = [7100, 7110];

fn prefix() -> PathBuf {
    env::var_os("POCL_REMOTE_PREFIX").expect("run this through `make test-remote`").into()
}

fn with_pocl<'a>(command: &'a mut Command, devices: &str) -> &'a mut Command {
    command
        .env("OCL_ICD_VENDORS", prefix().join("etc/OpenCL/vendors"))
        .env_remove("OCL_ICD_FILENAMES")
        .env("POCL_DEVICES", devices)
}

/// Makes a process see the two servers' devices, and no others.
pub fn as_client(command: &mut Command) -> &mut Command {
    for (index, port) in PORTS.iter().enumerate() {
        command.env(format!("POCL_REMOTE{index}_PARAMETERS"), format!("127.0.0.1:{port}/0"));
    }
    // The driver takes anything on standard input, even its end, as a signal to reconnect, and then hangs.
    with_pocl(command, "remote remote").stdin(Stdio::piped())
}

pub fn open_device(index: usize) -> Device {
    let options = OpenOptions { cache: None, strict: true, ..OpenOptions::default() };
    options.open(Some(&format!("0:{index}").as_str().into()), &Requirements::default()).unwrap()
}

/// A process that is killed when this is dropped.
pub struct Process(pub Child);

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

pub fn wait_until(what: &str, limit: Duration, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < limit, "waited {limit:?} for {what}");
        thread::sleep(Duration::from_millis(20));
    }
}

pub fn start() -> [Process; 2] {
    let interfaces = fs::read_to_string("/proc/self/net/dev").unwrap();
    let names: Vec<&str> = interfaces.lines().filter_map(|line| Some(line.split_once(':')?.0.trim())).collect();
    // The kernel puts an unconfigured device of each tunnel kind that it knows in every namespace.
    let is_harmless = |name: &&str| ["lo", "tunl0", "sit0", "ip6tnl0"].contains(name);
    assert!(names.iter().all(is_harmless), "pocld would be open to {names:?}: run `make test-remote`");
    PORTS.map(|port| {
        let mut command = Command::new(prefix().join("bin/pocld"));
        let server =
            Process(with_pocl(&mut command, "cpu").args(["-a", "127.0.0.1", "-p", &port.to_string()]).spawn().unwrap());
        let listening = format!(":{:04X} 00000000:0000 0A", port + 1);
        wait_until("a server to listen", Duration::from_secs(60), || {
            fs::read_to_string("/proc/self/net/tcp").unwrap().contains(&listening)
        });
        server
    })
}
