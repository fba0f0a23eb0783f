//! Keeping the images of a conversation to what a service takes.

use std::sync::Arc;

use super::History;
use crate::agent::prompts;
use crate::protocol::Image;

/// The most that one request holds. Services refuse many more, or larger requests.
const MAX_IMAGES: usize = 20;
const MAX_TOTAL_BYTES: u64 = 12 << 20;

impl History {
    /// Drops the oldest images if there are too many. Half of the room is freed at once, since each
    /// such change loses the service's cache.
    pub(super) fn limit_images(&mut self) {
        let images: Vec<&Image> = self.conversation.images().collect();
        if count_latest_within(&images, MAX_IMAGES, MAX_TOTAL_BYTES) == images.len() {
            return;
        }
        let kept = count_latest_within(&images, MAX_IMAGES / 2, MAX_TOTAL_BYTES / 2);
        self.drop_oldest_images(images.len() - kept, prompts::IMAGE_DROPPED);
    }

    pub(super) fn drop_refused_images(&mut self, error: &str) {
        self.drop_oldest_images(usize::MAX, &prompts::image_refused(error));
    }

    fn drop_oldest_images(&mut self, mut count: usize, note: &str) {
        let conversation = Arc::make_mut(&mut self.conversation);
        conversation.change_images(|_| {
            if count == 0 {
                return Ok(());
            }
            count -= 1;
            Err(note.to_owned())
        });
        conversation.void_signatures();
    }
}

fn count_latest_within(images: &[&Image], max_count: usize, max_bytes: u64) -> usize {
    let mut bytes = 0;
    let fits = |image: &&&Image| {
        bytes += image.bytes;
        bytes <= max_bytes
    };
    images.iter().rev().take(max_count).take_while(fits).count()
}
