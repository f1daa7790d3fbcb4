//! What one template has used of its limits on time and memory.

use std::any::Any;
use std::sync::{Arc, Weak};

use anyhow::{Result, ensure};

use crate::limits::{COMPUTED_BYTES, HELD_BYTES, VALUE_BYTES};
use crate::value::Value;

/// A template has too few variables for smaller values than this to fill the memory.
const WORTH_WATCHING: usize = 64 << 10;

#[derive(Default)]
pub(super) struct Budget {
    printed_bytes: usize,
    computed_bytes: u64,
    /// The large values that it computed and may still hold, with their sizes.
    held: Vec<(Watched, usize)>,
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
        let bytes = value.own_bytes();
        self.computed_bytes += bytes as u64;
        ensure!(
            self.computed_bytes <= COMPUTED_BYTES,
            "the template computes more than the limit of {} GB of values",
            COMPUTED_BYTES >> 30
        );
        if bytes >= WORTH_WATCHING {
            self.held.retain(|(watched, _)| watched.exists());
            self.held.extend(Watched::of(value).map(|watched| (watched, bytes)));
            ensure!(
                self.held.iter().map(|(_, bytes)| bytes).sum::<usize>() <= HELD_BYTES,
                "the template holds more than the limit of {} GB of values at once",
                HELD_BYTES >> 30
            );
        }
        Ok(())
    }
}

/// Tells whether a value still exists, without keeping it.
enum Watched {
    Text(Weak<str>),
    Container(Weak<dyn Any + Send + Sync>),
}

impl Watched {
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
