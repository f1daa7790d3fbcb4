//! How large a value is. Values share their parts, so one can stand for far more than the memory that it takes.

use std::any::Any;
use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::{Arc, Weak};

use anyhow::{Result, ensure};

use super::Value;
use crate::limits::{self, NESTING};

/// A list or dictionary with fewer parts than this is measured again in place of being remembered.
const WORTH_REMEMBERING: usize = 64;

thread_local! {
    static KNOWN: RefCell<KnownSizes> = RefCell::default();
}

#[derive(Clone, Copy)]
struct Size {
    bytes: usize,
    depth: usize,
}

/// Sizes of lists and dictionaries by address, so that a loop that adds to one does not measure all of it each time.
///
/// While the weak reference exists the address is not used again, and `Arc::make_mut` moves the value elsewhere
/// before it is changed. So an entry is never out of date.
#[derive(Default)]
struct KnownSizes {
    by_address: HashMap<usize, (Weak<dyn Any>, Size)>,
    next_cleaning: usize,
}

fn recall<T>(container: &Arc<T>) -> Option<Size> {
    if Arc::weak_count(container) == 0 {
        return None;
    }
    KNOWN.with_borrow(|known| Some(known.by_address.get(&Arc::as_ptr(container).addr())?.1))
}

fn remember<T: Any>(container: &Arc<T>, size: Size) {
    KNOWN.with_borrow_mut(|known| {
        if known.by_address.len() >= known.next_cleaning {
            known.by_address.retain(|_, (container, _)| container.strong_count() > 0);
            known.next_cleaning = 2 * known.by_address.len() + 256;
        }
        let weak: Weak<dyn Any> = Arc::<T>::downgrade(container);
        known.by_address.insert(Arc::as_ptr(container).addr(), (weak, size));
    });
}

fn ensure_shallow(depth: usize) -> Result<()> {
    ensure!(depth <= NESTING, "a value is nested more than {NESTING} levels deep");
    Ok(())
}

/// One measurement.
#[derive(Default)]
struct Walk {
    visited: usize,
}

impl Walk {
    fn value(&mut self, value: &Value, level: usize) -> Result<Size> {
        ensure_shallow(level)?;
        self.visited += 1;
        let text: &str = match value {
            Value::List(items) | Value::Tuple(items) => {
                return self.parts(items, items.iter(), level);
            }
            Value::Map(map) => {
                return self.parts(map, map.iter().flat_map(<[&Value; 2]>::from), level);
            }
            Value::Vault(text) => text,
            other => other.as_str().unwrap_or_default(),
        };
        limits::ensure_fits(text.len(), 1)?;
        Ok(Size { bytes: size_of::<Value>() + text.len(), depth: 0 })
    }

    fn parts<'a, T: Any>(
        &mut self,
        container: &Arc<T>,
        parts: impl Iterator<Item = &'a Value>,
        level: usize,
    ) -> Result<Size> {
        if let Some(size) = recall(container) {
            ensure_shallow(level + size.depth)?;
            return Ok(size);
        }
        let visited_before = self.visited;
        let mut size = Size { bytes: size_of::<Value>(), depth: 0 };
        for part in parts {
            let inner = self.value(part, level + 1)?;
            size = Size { bytes: size.bytes + inner.bytes, depth: size.depth.max(inner.depth + 1) };
            limits::ensure_expands(size.bytes)?;
        }
        if self.visited - visited_before >= WORTH_REMEMBERING {
            remember(container, size);
        }
        Ok(size)
    }
}

impl Value {
    /// Roughly the bytes that the value would take if nothing in it were shared.
    ///
    /// # Errors
    /// If that, or its nesting, is over the limit.
    pub(crate) fn measure(&self) -> Result<usize> {
        Ok(Walk::default().value(self, 0)?.bytes)
    }

    /// Roughly the bytes that no other value shares, which is what it took to compute this one.
    pub(crate) fn own_bytes(&self) -> usize {
        let of_part = |part: &Self| size_of::<Self>() + part.own_bytes();
        match self {
            Self::List(items) | Self::Tuple(items) if Arc::strong_count(items) == 1 => {
                items.iter().map(of_part).sum()
            }
            Self::Map(map) if Arc::strong_count(map) == 1 => {
                map.iter().map(|(key, value)| of_part(key) + of_part(value)).sum()
            }
            Self::Str(text) | Self::Unsafe(text) | Self::Verbatim(text)
                if Arc::strong_count(text) == 1 =>
            {
                text.len()
            }
            _ => 0,
        }
    }

    /// The items of two lists. Their size is the sum of the two, so they need not be measured.
    pub(crate) fn concatenate(
        left: &Arc<Vec<Self>>,
        right: &Arc<Vec<Self>>,
    ) -> Result<Arc<Vec<Self>>> {
        limits::ensure_fits(left.len() + right.len(), size_of::<Self>())?;
        let first = Walk::default().parts(left, left.iter(), 0)?;
        let second = Walk::default().parts(right, right.iter(), 0)?;
        let bytes = first.bytes + second.bytes - size_of::<Self>();
        limits::ensure_expands(bytes)?;
        let both = Arc::new([left.as_slice(), right.as_slice()].concat());
        if both.len() >= WORTH_REMEMBERING {
            remember(&both, Size { bytes, depth: first.depth.max(second.depth) });
        }
        Ok(both)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shared_parts_count_each_time_they_appear() {
        let doubled = (0..40).fold(Value::Null, |value, _| vec![value.clone(), value].into());
        assert!(doubled.measure().unwrap_err().to_string().contains("limit"));
        assert_eq!(doubled.own_bytes(), 2 * size_of::<Value>());
    }

    #[test]
    fn a_list_that_is_changed_in_place_is_measured_again() {
        let mut items = Arc::new(vec![Value::Null; 100]);
        let before = Value::List(items.clone()).measure().unwrap();
        Arc::make_mut(&mut items).push(Value::Null);
        assert_eq!(Value::List(items).measure().unwrap(), before + size_of::<Value>());
    }

    #[test]
    fn joined_lists_have_the_size_of_a_list_of_all_their_items() {
        let items = Arc::new(vec![Value::from("text"); 100]);
        let joined = Value::List(Value::concatenate(&items, &items).unwrap());
        let written = Value::from(vec![Value::from("text"); 200]);
        assert_eq!(joined.measure().unwrap(), written.measure().unwrap());
    }
}
