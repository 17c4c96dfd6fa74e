//! The life of a process: threads, forks, exits and long runs.

use cltailor_runtime::args;

use crate::support::{self, plans, ramp};

#[test]
fn sixteen_threads_open_the_default_device_at_once() {
    if support::role().is_none() {
        return support::assert_passes(&mut support::child("fresh"));
    }
    let threads = [(); 16].map(|()| std::thread::spawn(support::device));
    let devices = threads.map(|thread| thread.join().unwrap());
    assert!(devices.iter().all(|device| device.array(&[7u8]).unwrap().to_vec().unwrap() == [7]));
}

#[test]
fn an_exit_or_a_panic_with_work_queued_keeps_its_status() {
    let Some(role) = support::role() else {
        for (role, status) in [("exit", 7), ("panic", 101)] {
            assert_eq!(support::child(role).output().unwrap().status.code(), Some(status), "{role}");
        }
        return;
    };
    let device = support::device();
    // No driver has this kernel in its cache, so it is compiled at its first launch.
    let body = format!("y[i] = sin(x[i]) + {};", std::process::id());
    let entry = plans::load(&device, plans::of_kernel(plans::kernel("fresh", 32, &body)));
    let x = device.array(&ramp(100_000)).unwrap();
    let _queued = [(); 20].map(|()| entry.enqueue(args![&x]).unwrap());
    assert_eq!(role, "exit");
    std::process::exit(7);
}

#[cfg(unix)]
#[test]
fn use_after_fork_is_an_error() {
    use cltailor_runtime::Error::Forked;
    if support::role().is_none() {
        return support::assert_passes(&mut support::child("alone"));
    }
    let device = support::device();
    let (entry, x) = (plans::load(&device, plans::gather()), device.array(&[0f32]).unwrap());
    let pending = entry.enqueue(args![&x]).unwrap();
    let child = unsafe { libc::fork() };
    if child == 0 {
        let errors = [
            entry.call(args![&x]).err(),
            x.to_vec().err(),
            pending.wait().err(),
            device.finish().err(),
            device.zeros::<u8>(&[1]).err(),
            support::try_open(&support::options()).err(),
        ];
        drop((entry, x, device));
        unsafe { libc::_exit(i32::from(!errors.iter().all(|error| matches!(error, Some(Forked))))) };
    }
    let mut status = -1;
    assert_eq!((unsafe { libc::waitpid(child, &mut status, 0) }, status), (child, 0));
    pending.wait().unwrap();
}

#[cfg(target_os = "linux")]
#[test]
fn memory_is_flat_over_many_calls() {
    let Some(role) = support::role() else {
        return ["plain", "profiled"].into_iter().for_each(|role| support::assert_passes(&mut support::child(role)));
    };
    // The benchmark goes on to a million.
    let warm_up = if role == "profiled" { cltailor_runtime::Profile::MAX_COMMANDS + 5000 } else { 5000 };
    let [early, late] = support::resident_bytes_after([warm_up, 50_000], role == "profiled");
    assert!(late < early + (1 << 20), "{early} bytes grew to {late}");
}
