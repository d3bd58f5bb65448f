//! The helper threads of this process.

use std::cell::Cell;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use rayon_core::{ThreadPool, ThreadPoolBuilder, Yield};

const LINGER: Duration = Duration::from_micros(200);

struct Process {
    id: u32,
    pool: Mutex<Option<Arc<ThreadPool>>>,
    busy: AtomicUsize,
}

/// A child of `fork` inherits neither threads nor usable locks, so it starts afresh.
fn this_process() -> &'static Process {
    static CURRENT: AtomicPtr<Process> = AtomicPtr::new(std::ptr::null_mut());
    let id = std::process::id();
    // SAFETY: the pointer is null or comes from `Box::leak` below, so it is never freed.
    match unsafe { CURRENT.load(Ordering::Acquire).as_ref() } {
        Some(process) if process.id == id => process,
        _ => {
            let fresh = Process { id, pool: Mutex::default(), busy: AtomicUsize::new(0) };
            let fresh: &'static Process = Box::leak(Box::new(fresh));
            CURRENT.store(std::ptr::from_ref(fresh).cast_mut(), Ordering::Release);
            fresh
        }
    }
}

impl Process {
    /// `None` if the system refuses to start threads.
    fn pool(&self, size: usize) -> Option<Arc<ThreadPool>> {
        let mut pool = self.pool.lock().unwrap_or_else(PoisonError::into_inner);
        if pool.as_ref().is_none_or(|pool| pool.current_num_threads() != size) {
            let builder = ThreadPoolBuilder::new().thread_name(|i| format!("dualcse-{i}"));
            *pool = builder.num_threads(size).build().ok().map(Arc::new);
        }
        pool.clone()
    }
}

/// Lowers a counter when dropped, so also after a panic.
struct Release<'a>(&'a AtomicUsize, usize);

impl Drop for Release<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Ordering::Release);
    }
}

/// Keeps a helper awake for a moment, ready for the next of a series of calls.
fn linger() {
    thread_local!(static LINGERING: Cell<bool> = const { Cell::new(false) });
    if LINGERING.replace(true) {
        return;
    }
    let mut since = Instant::now();
    while since.elapsed() < LINGER {
        match rayon_core::yield_now() {
            Some(Yield::Executed) => since = Instant::now(),
            _ => std::thread::yield_now(),
        }
    }
    LINGERING.set(false);
}

/// The CPU that a call was made on.
///
/// In some virtual machines, Linux wakes a helper on its caller's CPU and leaves the two there for
/// seconds, while another CPU idles. That halves the speed of short calls.
#[derive(Clone, Copy)]
struct CallersCpu(#[cfg(target_os = "linux")] usize);

#[cfg(target_os = "linux")]
impl CallersCpu {
    fn now() -> Self {
        Self(rustix::thread::sched_getcpu())
    }

    /// Moves this thread to another of its CPUs, if it is on that one. It may come back later.
    fn leave(self) {
        use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
        if sched_getcpu() == self.0
            && self.0 < CpuSet::MAX_CPU
            && let Ok(allowed) = sched_getaffinity(None)
        {
            let mut others = allowed;
            others.unset(self.0);
            if others.count() > 0 && sched_setaffinity(None, &others).is_ok() {
                let _ = sched_setaffinity(None, &allowed);
            }
        }
    }
}

#[cfg(not(target_os = "linux"))]
impl CallersCpu {
    fn now() -> Self {
        Self()
    }

    fn leave(self) {}
}

/// Runs `work` on the calling thread and on up to `helpers` of a pool of `size` threads.
///
/// Only idle helpers are taken, so a short call never queues behind another thread's long one.
pub fn share(size: usize, helpers: usize, work: &(dyn Fn() + Sync)) {
    let process = this_process();
    let Some(pool) = process.pool(size) else { return work() };
    let mut taken = 0;
    let _ = process.busy.fetch_update(Ordering::Acquire, Ordering::Relaxed, |busy| {
        taken = helpers.min(size.saturating_sub(busy));
        Some(busy + taken)
    });
    let _reserved = Release(&process.busy, taken);
    let (running, caller) = (AtomicUsize::new(taken), CallersCpu::now());
    pool.in_place_scope(|scope| {
        for _ in 0..taken {
            scope.spawn(|_| {
                let _running = Release(&running, 1);
                caller.leave();
                work();
                rayon_core::spawn(linger);
            });
        }
        work();
        // Helpers are on their last task. Sleeping would add a wake-up to every short call.
        for _ in 0..1000 {
            if running.load(Ordering::Acquire) == 0 {
                break;
            }
            std::thread::yield_now();
        }
    });
}
