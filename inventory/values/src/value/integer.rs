//! Integers of any size, such as `kernel.shmmax` and the serial numbers of certificates.

use std::sync::Arc;

use num_bigint::BigInt;

use super::Value;
use crate::limits;

impl From<BigInt> for Value {
    fn from(number: BigInt) -> Self {
        i64::try_from(&number).map_or_else(|_| Self::BigInt(Arc::new(number)), Self::Int)
    }
}

impl Value {
    /// Reads digits with an optional sign.
    pub fn parse_integer(digits: &str, radix: u32) -> Option<Self> {
        if let Ok(number) = i64::from_str_radix(digits, radix) {
            return Some(Self::Int(number));
        }
        let unsigned = digits.strip_prefix(['-', '+']).unwrap_or(digits);
        if unsigned.len() > limits::INTEGER_DIGITS || !unsigned.chars().all(|c| c.is_digit(radix)) {
            return None;
        }
        BigInt::parse_bytes(digits.as_bytes(), radix).map(Self::from)
    }

    /// Like `as_float`, but also for an integer beyond 64 bits.
    pub fn nearest_float(&self) -> Option<f64> {
        match self {
            Self::BigInt(number) => number.to_string().parse().ok(),
            other => other.as_float(),
        }
    }
}
