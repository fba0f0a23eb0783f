//! Making an image fit to show to a model, or saying why it cannot be.

use imagesize::{ImageSize, ImageType};

use crate::protocol::{Content, Image};
use crate::store::{self, TeamDir};

/// Services refuse an image with a longer side.
const MAX_SIDE_PIXELS: usize = 8000;

/// The media type of content that is an image of a kind that services take.
pub fn media_type(content: &[u8]) -> Option<&'static str> {
    match imagesize::image_type(content) {
        Ok(ImageType::Png) => Some("image/png"),
        Ok(ImageType::Jpeg) => Some("image/jpeg"),
        Ok(ImageType::Gif) => Some("image/gif"),
        Ok(ImageType::Webp) => Some("image/webp"),
        Ok(_) | Err(_) => None,
    }
}

/// Stores an image, and returns it after a line that describes it.
///
/// The error completes "The image cannot be shown: …".
pub fn attach(content: &[u8], team: &TeamDir) -> Result<Content, String> {
    let media_type = media_type(content).ok_or("it is no PNG, JPEG, GIF or WebP")?;
    let size = imagesize::blob_size(content).map_err(|error| format!("it is damaged ({error})"))?;
    let ImageSize { width, height } = size;
    if content.len() > Image::MAX_BYTES || width.max(height) > MAX_SIDE_PIXELS {
        return Err(format!(
            "it is too large, at {width} by {height} pixels. The limits are {} bytes \
             and {MAX_SIDE_PIXELS} pixels a side, so make a smaller copy",
            Image::MAX_BYTES
        ));
    }

    let image = Image {
        path: store::images::save(team, content).map_err(|error| error.to_string())?,
        media_type: media_type.into(),
        bytes: content.len() as u64,
        base64: String::new(),
    };
    let description = format!("An image of {width} by {height} pixels ({media_type}).");
    Ok(Content::join([description.into(), image.into()]))
}
