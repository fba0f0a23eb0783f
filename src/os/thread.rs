//! Starting threads, which fails at the limit on processes, and taking the locks that they share.

use std::io;
use std::panic::resume_unwind;
use std::sync::{Mutex, MutexGuard, PoisonError, mpsc};
use std::thread::{Builder, JoinHandle};

use tokio::sync::oneshot;
use tracing::error;

/// The stack of a main thread. It is for work whose depth is limited to fit that.
const LARGE_STACK_BYTES: usize = 8 << 20;

/// A thread that works off a queue. To drop this closes the queue, and waits for the thread.
pub struct QueueThread<T> {
    /// Fields are dropped in order, so the queue is closed before the wait begins.
    queue: mpsc::Sender<T>,
    _thread: JoinOnDrop,
}

/// The handle is `None` only once the thread has been waited for.
struct JoinOnDrop(Option<JoinHandle<()>>);

impl<T: Send + 'static> QueueThread<T> {
    /// Starts the thread. `work` must return once the queue is closed.
    pub fn start(
        name: &str,
        work: impl FnOnce(mpsc::Receiver<T>) + Send + 'static,
    ) -> io::Result<Self> {
        let (queue, items) = mpsc::channel();
        let thread = start(name, move || work(items))?;
        Ok(Self {
            queue,
            _thread: JoinOnDrop(Some(thread)),
        })
    }

    /// Adds to the queue, and never blocks. It fails if the thread has ended.
    pub fn send(&self, item: T) -> Result<(), mpsc::SendError<T>> {
        self.queue.send(item)
    }
}

impl Drop for JoinOnDrop {
    fn drop(&mut self) {
        let Some(handle) = self.0.take() else {
            return;
        };
        let thread = handle.thread().clone();
        if handle.join().is_err() {
            error!(name = thread.name(), "a thread has panicked");
        }
    }
}

/// Starts a thread. The error says which limits to raise.
pub fn start<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    spawn(Builder::new(), name, work)
}

/// Does blocking work on a new thread, which goes on if the future is dropped.
///
/// It stands in for tokio's `spawn_blocking`, which panics where no thread can be started.
pub async fn offload<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<T> {
    let (finished, result) = oneshot::channel();
    start("offload", move || {
        // Nobody listens any more if the future has been dropped.
        let _ = finished.send(work());
    })?;
    result
        .await
        .map_err(|_| io::Error::other("a thread has panicked"))
}

/// Does work on a new thread or, if none can be started, on this one.
pub fn start_or_run<W: FnOnce() + Send + 'static>(name: &str, work: W) {
    let (hand_over, handed_over) = mpsc::channel::<W>();
    // A thread that does not start drops its end of the channel, so the work comes back.
    drop(start(name, move || handed_over.recv().map(|work| work())));
    if let Err(mpsc::SendError(work)) = hand_over.send(work) {
        work();
    }
}

/// Does two pieces of work at once or, if no thread can be started, one after the other.
pub fn side_by_side<A: Send, B>(aside: impl Fn() -> A + Sync, here: impl FnOnce() -> B) -> (A, B) {
    std::thread::scope(|scope| {
        let started = Builder::new().spawn_scoped(scope, &aside);
        let done_here = here();
        let done_aside = match started {
            Ok(thread) => thread.join().unwrap_or_else(|panic| resume_unwind(panic)),
            Err(_) => aside(),
        };
        (done_aside, done_here)
    })
}

/// As [`start`], with as much stack as a main thread has.
pub fn start_with_large_stack<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    spawn(Builder::new().stack_size(LARGE_STACK_BYTES), name, work)
}

/// Makes a runtime in which the calling thread can await things. It starts no thread itself.
pub fn runtime() -> io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
}

/// Takes a lock, even if a thread has panicked with it. It is for a value such as a list or a map,
/// which a panic cannot leave half changed.
pub fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

fn spawn<T: Send + 'static>(
    builder: Builder,
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    builder.name(name.into()).spawn(work).map_err(explain)
}

fn explain(error: io::Error) -> io::Error {
    let message = format!(
        "cannot start a thread: {error}; raise the limit on processes or on memory (`ulimit -u`, \
         `ulimit -v`, or the container's), or lower --max-workers"
    );
    io::Error::new(error.kind(), message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn to_drop_a_queue_thread_waits_for_what_it_does_after_its_last_item() {
        let (report, reported) = mpsc::channel();
        let add_up = move |numbers: mpsc::Receiver<u32>| {
            report.send(numbers.iter().sum::<u32>()).unwrap();
        };
        let thread = QueueThread::start("adder", add_up).unwrap();
        for number in [1, 2, 3] {
            thread.send(number).unwrap();
        }

        drop(thread);

        assert_eq!(reported.try_recv(), Ok(6));
    }
}
