//! The gRPC request that names an image to containerd, for a script to send with curl.
//!
//! crictl is often absent, and `ctr` ignores the mirrors and logins in containerd's configuration.

/// The body of the CRI's `ImageStatus` and `PullImage` calls, as octal escapes for `printf`. Both
/// have an `ImageSpec` as their first field, and that has the image's name as its first.
pub fn image_request(image: &str) -> String {
    const UNCOMPRESSED: u8 = 0;
    let image_spec = as_first_field(image.as_bytes());
    let message = as_first_field(&image_spec);
    let length = u32::try_from(message.len()).unwrap_or(u32::MAX);
    let frame = [&[UNCOMPRESSED][..], &length.to_be_bytes(), &message].concat();
    frame.iter().map(|byte| format!("\\{byte:03o}")).collect()
}

/// Encodes `value` as field 1 of a Protocol Buffers message: a tag, its length, and its bytes.
fn as_first_field(value: &[u8]) -> Vec<u8> {
    const TAG: u8 = 0x0a;
    const MORE_FOLLOWS: u8 = 0x80;
    let mut encoded = vec![TAG];
    // The length is written seven bits at a time, the lowest first.
    let mut length = value.len();
    while length > 0x7f {
        encoded.push((length & 0x7f) as u8 | MORE_FOLLOWS);
        length >>= 7;
    }
    encoded.push(length as u8);
    encoded.extend(value);
    encoded
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_of_any_length_is_encoded() {
        assert_eq!(image_request("%"), r"\000\000\000\000\005\012\003\012\001\045");
        assert_eq!(as_first_field(&[0; 127])[..3], [0x0a, 0x7f, 0]);
        assert_eq!(as_first_field(&[0; 300])[..4], [0x0a, 0xac, 0x02, 0]);
    }
}
