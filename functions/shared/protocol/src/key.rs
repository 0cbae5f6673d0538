//! API keys. They are 256 random bits, so one round of SHA-256 is enough to store them by.

use data_encoding::HEXLOWER;

use crate::id::BASE32;

pub fn from_random(random: [u8; 32]) -> String {
    format!("lw_{}", BASE32.encode(&random))
}

/// The only form in which a relay holds a key: 64 hex digits.
pub fn hash(key: &str) -> String {
    HEXLOWER.encode(ring::digest::digest(&ring::digest::SHA256, key.trim().as_bytes()).as_ref())
}

/// The key in the value of an `Authorization` header.
pub fn from_header(value: &str) -> Option<&str> {
    value.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, key)| key)
}
