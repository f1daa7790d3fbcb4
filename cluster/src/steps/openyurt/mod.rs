//! Converting a node to an OpenYurt node, and back.

mod conversion;
mod converter;
mod hub;

pub use self::conversion::{Conversion, roll_back, unlabel_node};
pub use self::converter::{Converter, Progress};
