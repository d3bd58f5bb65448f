//! How one call runs: its instruction set, its threads, and when it must stop.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::thread::{self, ThreadId};
use std::time::Instant;

use crate::{Error, Path, Result, pool};

const POLL_MILLISECONDS: u64 = 50;
/// Waking a thread pays only if it then has about this many cycles of work.
const CYCLES_PER_THREAD: usize = 70_000;

/// The settings of a call.
pub struct Context<'a> {
    pub(crate) path: Path,
    threads: usize,
    interrupt: Option<Interrupt<'a>>,
}

struct Interrupt<'a> {
    asked: &'a (dyn Fn() -> bool + Sync),
    caller: ThreadId,
    start: Instant,
    next_poll: AtomicU64,
    stopped: AtomicBool,
}

impl<'a> Context<'a> {
    /// Runs on `path`, with up to `threads` threads, the caller's included.
    pub fn new(path: Path, threads: usize) -> Self {
        Self { path, threads: threads.max(1), interrupt: None }
    }

    /// Calls `asked` on this thread every 50 ms, and stops the work once it returns true.
    pub fn interruptible(self, asked: &'a (dyn Fn() -> bool + Sync)) -> Self {
        let interrupt = Interrupt {
            asked,
            caller: thread::current().id(),
            start: Instant::now(),
            next_poll: AtomicU64::new(POLL_MILLISECONDS),
            stopped: AtomicBool::new(false),
        };
        Self { interrupt: Some(interrupt), ..self }
    }

    pub(crate) fn check_interrupt(&self) -> Result<()> {
        let Some(interrupt) = &self.interrupt else { return Ok(()) };
        if !interrupt.stopped.load(Relaxed) && thread::current().id() == interrupt.caller {
            let now = interrupt.start.elapsed().as_millis() as u64;
            if now >= interrupt.next_poll.load(Relaxed) {
                interrupt.next_poll.store(now + POLL_MILLISECONDS, Relaxed);
                interrupt.stopped.store((interrupt.asked)(), Relaxed);
            }
        }
        if interrupt.stopped.load(Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
    }

    /// The threads worth using for `items` of about `cycles` each.
    pub(crate) fn threads_for(&self, items: usize, cycles: usize) -> usize {
        (items.saturating_mul(cycles) / CYCLES_PER_THREAD).clamp(1, self.threads)
    }

    /// Hands out `tasks` in order to `threads` threads, each with its own `State`, until one fails.
    pub(crate) fn for_each<State: Default, Task>(
        &self,
        threads: usize,
        tasks: impl ExactSizeIterator<Item = Task> + Send,
        run: impl Fn(&mut State, Task) -> Result<()> + Sync,
    ) -> Result<()> {
        let helpers = threads.min(tasks.len()).saturating_sub(1);
        let tasks = Mutex::new(tasks);
        let next = || tasks.lock().unwrap_or_else(PoisonError::into_inner).next();
        let failure = OnceLock::new();
        let work = || {
            let mut state = State::default();
            while failure.get().is_none()
                && let Some(task) = next()
            {
                if let Err(error) = self.check_interrupt().and_then(|()| run(&mut state, task)) {
                    let _ = failure.set(error);
                }
            }
        };
        if helpers == 0 {
            work()
        } else {
            pool::share(self.threads - 1, helpers, &work)
        }
        failure.into_inner().map_or(Ok(()), Err)
    }
}
