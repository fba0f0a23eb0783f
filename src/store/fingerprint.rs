//! Short names for content.
//!
//! They are stored in keys and in ids, so they must stay the same from one release to the next.

use sha2::{Digest, Sha256};

/// How much of the hash a fingerprint keeps.
pub(super) const FINGERPRINT_BYTES: usize = 12;

/// The fingerprint of some bytes, in hexadecimal.
pub fn fingerprint(bytes: &[u8]) -> String {
    fingerprint_of_hash(Sha256::new_with_prefix(bytes))
}

/// The fingerprint of the bytes that a hash has been fed, for content too large to hold at once.
pub fn fingerprint_of_hash(hash: Sha256) -> String {
    hex::encode(&hash.finalize()[..FINGERPRINT_BYTES])
}

/// The fingerprint of some bytes, as bytes.
pub(super) fn raw_fingerprint(bytes: &[u8]) -> [u8; FINGERPRINT_BYTES] {
    let digest = Sha256::digest(bytes);
    std::array::from_fn(|index| digest[index])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fingerprint_is_the_start_of_the_sha_256() {
        assert_eq!(fingerprint(b"abc"), "ba7816bf8f01cfea414140de");
    }
}
