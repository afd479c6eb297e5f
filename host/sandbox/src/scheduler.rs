//! The threads that guests run on, and the timer that divides those threads into time slices.
//!
//! The timer increments wasmtime's *epoch*, a counter that compiled code checks in every loop and function. When it
//! changes, a running guest yields: see `Deadline::end_time_slice`.

use std::{
    io,
    pin::Pin,
    sync::{
        Arc, Weak,
        atomic::{AtomicUsize, Ordering},
    },
    task::{Context, Poll},
    thread::{self, Thread},
    time::Duration,
};

use tokio::{
    runtime::{self, Handle, Runtime},
    sync::{Semaphore, SemaphorePermit},
    task::{JoinError, JoinHandle},
};
use wasmtime::Engine;

use crate::{
    background::{BackgroundThreads, cores},
    wasmtime_config::{SYNC_POOL_SLOTS, WEBHOOK_POOL_SLOTS},
};

/// How long a guest runs before it yields its thread.
const TIME_SLICE: Duration = Duration::from_millis(5);

/// Calls in one lane share no thread, pool slot or permit with those in the other.
#[derive(Clone, Copy)]
pub enum Lane {
    /// Syncs, and the run that lists a module's hooks.
    Sync,
    /// The hooks that the API server waits for.
    Webhook,
}

pub struct Scheduler {
    /// Every call but a webhook's runs here, unless it is short enough to stay in its caller's task.
    pub calls: Threads,
    /// A call moves here once it is heavy, so that short calls do not take turns with it.
    pub heavy_calls: BackgroundThreads,
    /// Loading mostly waits for child processes and files.
    pub loading: Threads,
    sync_pool_slots: Semaphore,
    webhook_pool_slots: Semaphore,
    /// How many guests are on a thread at this moment.
    running_guests: Arc<AtomicUsize>,
    epoch_thread: Thread,
}

impl Scheduler {
    pub fn new(engine: &Engine) -> io::Result<Self> {
        let running_guests = Arc::new(AtomicUsize::new(0));
        let epoch_thread = thread::Builder::new().name("sandbox-epoch".into()).spawn({
            let (engine, running_guests) = (engine.clone(), Arc::downgrade(&running_guests));
            move || advance_epoch(&engine, &running_guests)
        })?;
        let builder = runtime::Builder::new_multi_thread;
        Ok(Self {
            calls: Threads::start(builder().worker_threads(cores()).thread_name("sandbox"))?,
            heavy_calls: BackgroundThreads::start("sandbox-heavy")?,
            loading: Threads::start(builder().worker_threads(1).thread_name("sandbox-load").enable_all())?,
            sync_pool_slots: Semaphore::new(SYNC_POOL_SLOTS as usize),
            webhook_pool_slots: Semaphore::new(WEBHOOK_POOL_SLOTS as usize),
            running_guests,
            epoch_thread: epoch_thread.thread().clone(),
        })
    }

    /// Waits until that many of the lane's pool slots are free, and takes them until the permit is dropped.
    pub async fn reserve(&self, lane: Lane, slots: u32) -> SemaphorePermit<'_> {
        let free_slots = match lane {
            Lane::Sync => &self.sync_pool_slots,
            Lane::Webhook => &self.webhook_pool_slots,
        };
        free_slots.acquire_many(slots).await.expect("the semaphore is never closed")
    }

    /// Keeps the epoch advancing while `run_guest` runs. The timer sleeps at other times, so an idle host uses no CPU.
    pub fn with_time_slices<T>(&self, run_guest: impl FnOnce() -> T) -> T {
        let was_idle = self.running_guests.fetch_add(1, Ordering::SeqCst) == 0;
        if was_idle {
            self.epoch_thread.unpark();
        }
        let _decrement = DecrementOnDrop(&self.running_guests);
        run_guest()
    }
}

impl Drop for Scheduler {
    fn drop(&mut self) {
        // Dropping the counter tells the epoch thread to exit.
        self.running_guests = Arc::default();
        self.epoch_thread.unpark();
    }
}

/// A tokio runtime that may be dropped inside another.
pub struct Threads {
    /// This is `None` only while it is being dropped.
    runtime: Option<Runtime>,
    handle: Handle,
}

impl Threads {
    pub fn start(builder: &mut runtime::Builder) -> io::Result<Self> {
        let runtime = builder.build()?;
        Ok(Self { handle: runtime.handle().clone(), runtime: Some(runtime) })
    }

    pub fn spawn<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> Task<T> {
        Task(self.handle.spawn(work))
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        // Dropping a runtime blocks, and tokio panics if that happens inside another runtime.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

/// Increments the epoch once in each time slice while any guest runs. Returns once the scheduler has been dropped.
fn advance_epoch(engine: &Engine, running_guests: &Weak<AtomicUsize>) {
    loop {
        let Some(count) = running_guests.upgrade().map(|count| count.load(Ordering::SeqCst)) else { return };
        if count == 0 {
            thread::park();
        }
        thread::sleep(TIME_SLICE);
        engine.increment_epoch();
    }
}

/// Keeps a count right even if the code that it counts panics.
struct DecrementOnDrop<'a>(&'a AtomicUsize);

impl Drop for DecrementOnDrop<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::SeqCst);
    }
}

/// A task on the sandbox's threads. Dropping this cancels it.
pub struct Task<T>(JoinHandle<T>);

impl<T> Future for Task<T> {
    type Output = Result<T, JoinError>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.0).poll(context)
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}
