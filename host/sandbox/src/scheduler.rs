//! The threads that guests run on, and the epoch that makes them take turns.

use std::{
    io,
    num::NonZero,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    task::{Context, Poll},
    thread::{self, Thread},
    time::Duration,
};

use tokio::{
    runtime::{self, Handle, Runtime},
    sync::{OwnedSemaphorePermit, Semaphore},
    task::{JoinError, JoinHandle},
};
use wasmtime::Engine;

use crate::settings;

/// How long a guest runs before others get a turn.
const TICK: Duration = Duration::from_millis(5);

pub struct Scheduler {
    /// Taken only on drop.
    runtime: Option<Runtime>,
    handle: Handle,
    slots: Arc<Semaphore>,
    running: Arc<AtomicUsize>,
    ticker: Thread,
    threads: usize,
}

impl Scheduler {
    pub fn new(engine: &Engine) -> io::Result<Self> {
        let threads = thread::available_parallelism().map_or(1, NonZero::get);
        let running = Arc::new(AtomicUsize::new(0));
        let (engine, watched) = (engine.clone(), Arc::downgrade(&running));
        let ticker = thread::Builder::new().name("sandbox-epoch".into()).spawn(move || {
            while let Some(running) = watched.upgrade().map(|running| running.load(Ordering::SeqCst)) {
                if running == 0 {
                    thread::park();
                }
                thread::sleep(TICK);
                engine.increment_epoch();
            }
        })?;
        let runtime = runtime::Builder::new_multi_thread().worker_threads(threads).thread_name("sandbox").build()?;
        Ok(Self {
            handle: runtime.handle().clone(),
            runtime: Some(runtime),
            slots: Arc::new(Semaphore::new(settings::SLOTS as usize)),
            running,
            ticker: ticker.thread().clone(),
            threads,
        })
    }

    pub fn threads(&self) -> usize {
        self.threads
    }

    pub fn spawn<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> Task<T> {
        Task(self.handle.spawn(work))
    }

    /// Waits for room in the instance pool.
    pub async fn reserve(&self, slots: u32) -> OwnedSemaphorePermit {
        self.slots.clone().acquire_many_owned(slots).await.expect("the semaphore is never closed")
    }

    /// Runs guest code. The epoch advances only meanwhile, so an idle host never wakes.
    pub fn ticking<T>(&self, run: impl FnOnce() -> T) -> T {
        struct Running<'a>(&'a AtomicUsize);
        impl Drop for Running<'_> {
            fn drop(&mut self) {
                self.0.fetch_sub(1, Ordering::SeqCst);
            }
        }

        if self.running.fetch_add(1, Ordering::SeqCst) == 0 {
            self.ticker.unpark();
        }
        let _running = Running(&self.running);
        run()
    }
}

impl Drop for Scheduler {
    fn drop(&mut self) {
        // The ticker ends when it finds the counter gone.
        self.running = Arc::default();
        self.ticker.unpark();
        // A plain drop would block, which panics inside another runtime.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

/// Work on the sandbox's threads, which ends when this is dropped.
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
