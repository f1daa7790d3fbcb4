//! Tracks one template's use of its time and memory limits.

use std::any::Any;
use std::sync::{Arc, Weak};

use anyhow::{Result, ensure};
use muster_values::Value;
use muster_values::limits::{OverLimit, VALUE_BYTES};

use crate::limits::{COMPUTED_BYTES, HELD_BYTES};

/// Values smaller than this are not tracked, because a template has too few variables for them to
/// fill the memory.
const MIN_TRACKED_BYTES: usize = 64 << 10;

#[derive(Default)]
pub(crate) struct Budget {
    printed_bytes: usize,
    computed_bytes: u64,
    /// The large values that the template computed and may still hold, with their sizes.
    held: Vec<(WeakValue, usize)>,
}

impl Budget {
    pub fn print(&mut self, bytes: usize) -> Result<()> {
        self.printed_bytes += bytes;
        ensure!(
            self.printed_bytes <= VALUE_BYTES,
            "the template prints more than the limit of {} MB",
            VALUE_BYTES >> 20
        );
        Ok(())
    }

    /// Counts a new value. The parts that it shares with older ones cost nothing.
    pub fn compute(&mut self, value: &Value) -> Result<()> {
        value.measure()?;
        let bytes = value.unshared_bytes();
        self.computed_bytes += bytes as u64;
        ensure!(
            self.computed_bytes <= COMPUTED_BYTES,
            OverLimit(format!(
                "the template computes more than the limit of {} GB of values",
                COMPUTED_BYTES >> 30
            ))
        );
        if bytes >= MIN_TRACKED_BYTES {
            self.held.retain(|(weak, _)| weak.exists());
            self.held.extend(WeakValue::of(value).map(|weak| (weak, bytes)));
            ensure!(
                self.held.iter().map(|(_, bytes)| bytes).sum::<usize>() <= HELD_BYTES,
                OverLimit(format!(
                    "the template holds more than the limit of {} GB of values at once",
                    HELD_BYTES >> 30
                ))
            );
        }
        Ok(())
    }
}

/// A weak reference, which tells whether a value still exists without keeping it alive.
enum WeakValue {
    Text(Weak<str>),
    Container(Weak<dyn Any + Send + Sync>),
}

impl WeakValue {
    fn of(value: &Value) -> Option<Self> {
        match value {
            Value::Str(text) | Value::Unsafe(text) | Value::Verbatim(text) => {
                Some(Self::Text(Arc::downgrade(text)))
            }
            Value::List(items) | Value::Tuple(items) => Some(Self::container(items)),
            Value::Map(map) => Some(Self::container(map)),
            _ => None,
        }
    }

    fn container<T: Any + Send + Sync>(container: &Arc<T>) -> Self {
        Self::Container(Arc::<T>::downgrade(container))
    }

    fn exists(&self) -> bool {
        match self {
            Self::Text(text) => text.strong_count() > 0,
            Self::Container(container) => container.strong_count() > 0,
        }
    }
}
