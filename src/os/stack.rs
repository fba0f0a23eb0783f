//! Keeping a worker's stack small. Each page that it has ever touched stays in its memory.

use std::pin::Pin;

/// Makes a large future in a box.
///
/// With `Box::pin` alone, the caller's frame would have room for the future at each of its polls,
/// even where the future is never made.
#[inline(never)]
pub fn boxed<F: Future>(make: impl FnOnce() -> F) -> Pin<Box<F>> {
    Box::pin(make())
}
