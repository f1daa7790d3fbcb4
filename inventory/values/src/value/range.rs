//! The result of `range()` where templates keep their types. It is a tuple that is remembered by
//! its address, since all that sets it apart is that it cannot be a template's final result.

use std::sync::{Arc, LazyLock};

use super::Value;
use super::by_address::ByAddress;

static RANGES: LazyLock<ByAddress<()>> = LazyLock::new(ByAddress::default);

impl Value {
    pub fn range(numbers: impl Iterator<Item = i64>) -> Self {
        let items = Arc::new(numbers.map(Self::Int).collect::<Vec<_>>());
        RANGES.insert(&items, ());
        Self::Tuple(items)
    }

    pub fn is_range(&self) -> bool {
        matches!(self, Self::Tuple(items) if RANGES.get(items).is_some())
    }
}
