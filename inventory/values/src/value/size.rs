//! How large a value is, and what kinds of value are in it.
//!
//! Values share their parts, so a value written out in full can be far larger than the memory that
//! it takes. The size of a large value is cached, so it is walked only once however often it is
//! read.

use std::any::Any;
use std::sync::{Arc, LazyLock};

use anyhow::{Result, ensure};

use super::by_address::ByAddress;
use super::{OMIT_PREFIX, Value};
use crate::limits::{self, NESTING};
use crate::text::has_tags;

/// A list or dictionary with fewer parts than this is measured again each time instead of being
/// cached.
const MIN_PARTS_TO_CACHE: usize = 64;

static SIZE_CACHE: LazyLock<ByAddress<Size>> = LazyLock::new(ByAddress::default);

/// A kind of value that a list or dictionary may contain at any depth. Keys do not count.
#[derive(Clone, Copy)]
pub enum Content {
    /// Text that is not marked unsafe.
    PlainText = 1,
    /// Plain text that has template tags, or an encrypted value.
    Template = 2,
    Unsafe = 4,
    Omit = 8,
    /// Something lazy or undefined.
    Unresolved = 16,
    Tuple = 32,
}

#[derive(Clone, Copy)]
struct Size {
    bytes: usize,
    depth: usize,
    /// A bit for each [`Content`].
    contents: u8,
}

impl Size {
    fn add(&mut self, part: Self) {
        self.bytes += part.bytes;
        self.depth = self.depth.max(part.depth + 1);
        self.contents |= part.contents;
    }
}

fn contents_of(leaf: &Value) -> u8 {
    let bits = match leaf {
        Value::Str(text) if has_tags(text) => Content::PlainText as u8 | Content::Template as u8,
        Value::Str(_) => Content::PlainText as u8,
        Value::Vault(_) => Content::Template as u8,
        Value::Unsafe(_) | Value::Verbatim(_) => Content::Unsafe as u8,
        Value::Lazy(_) | Value::Undefined(_) => Content::Unresolved as u8,
        _ => 0,
    };
    let is_omit = leaf.as_str().is_some_and(|text| text.starts_with(OMIT_PREFIX));
    bits | if is_omit { Content::Omit as u8 } else { 0 }
}

fn ensure_depth_allowed(depth: usize) -> Result<()> {
    ensure!(depth <= NESTING, "a value is nested more than {NESTING} levels deep");
    Ok(())
}

/// The state of one traversal that measures a value.
#[derive(Default)]
struct Walk {
    visited: usize,
}

impl Walk {
    fn value(&mut self, value: &Value, level: usize) -> Result<Size> {
        ensure_depth_allowed(level)?;
        self.visited += 1;
        let text: &str = match value {
            Value::List(items) => return self.list(items, level),
            Value::Tuple(items) => {
                let size = self.list(items, level)?;
                return Ok(Size { contents: size.contents | Content::Tuple as u8, ..size });
            }
            Value::Map(map) => {
                return self.parts(map, map.iter().map(|(key, value)| (Some(key), value)), level);
            }
            Value::Vault(text) => text,
            other => other.as_str().unwrap_or_default(),
        };
        limits::ensure_fits(text.len(), 1)?;
        Ok(Size { bytes: size_of::<Value>() + text.len(), depth: 0, contents: contents_of(value) })
    }

    fn list(&mut self, items: &Arc<Vec<Value>>, level: usize) -> Result<Size> {
        self.parts(items, items.iter().map(|item| (None, item)), level)
    }

    /// Measures a list or dictionary, or returns its cached size. `parts` yields each item with its
    /// key, if it has one.
    fn parts<'a, T: Any + Send + Sync>(
        &mut self,
        container: &Arc<T>,
        parts: impl Iterator<Item = (Option<&'a Value>, &'a Value)>,
        level: usize,
    ) -> Result<Size> {
        if let Some(size) = SIZE_CACHE.get(container) {
            ensure_depth_allowed(level + size.depth)?;
            return Ok(size);
        }
        let visited_before = self.visited;
        let mut size = Size { bytes: size_of::<Value>(), depth: 0, contents: 0 };
        for (key, part) in parts {
            if let Some(key) = key {
                size.add(Size { contents: 0, ..self.value(key, level + 1)? });
            }
            size.add(self.value(part, level + 1)?);
            limits::ensure_expanded_fits(size.bytes)?;
        }
        if self.visited - visited_before >= MIN_PARTS_TO_CACHE {
            SIZE_CACHE.insert(container, size);
        }
        Ok(size)
    }
}

impl Value {
    /// Roughly the bytes that the value would take if nothing in it were shared.
    ///
    /// # Errors
    /// If that size, or the value's nesting, is over the limit.
    pub fn measure(&self) -> Result<usize> {
        Ok(Walk::default().value(self, 0)?.bytes)
    }

    /// Whether the value is or contains such content. A value that is over the limits is assumed to
    /// contain every kind.
    pub fn may_have(&self, content: Content) -> bool {
        Walk::default().value(self, 0).map_or(true, |size| size.contents & content as u8 != 0)
    }

    /// Roughly the bytes that no other value shares, which is what it took to compute this one.
    pub fn unshared_bytes(&self) -> usize {
        let part_bytes = |part: &Self| size_of::<Self>() + part.unshared_bytes();
        match self {
            Self::List(items) | Self::Tuple(items) if Arc::strong_count(items) == 1 => {
                items.iter().map(part_bytes).sum()
            }
            Self::Map(map) if Arc::strong_count(map) == 1 => {
                map.iter().map(|(key, value)| part_bytes(key) + part_bytes(value)).sum()
            }
            Self::Str(text) | Self::Unsafe(text) | Self::Verbatim(text)
                if Arc::strong_count(text) == 1 =>
            {
                text.len()
            }
            _ => 0,
        }
    }

    /// Concatenates two lists. The result's size is the sum of theirs, so it need not be measured.
    pub fn concatenate(left: &Arc<Vec<Self>>, right: &Arc<Vec<Self>>) -> Result<Arc<Vec<Self>>> {
        limits::ensure_fits(left.len() + right.len(), size_of::<Self>())?;
        let first = Walk::default().list(left, 0)?;
        let second = Walk::default().list(right, 0)?;
        let bytes = first.bytes + second.bytes - size_of::<Self>();
        limits::ensure_expanded_fits(bytes)?;
        let both = Arc::new([left.as_slice(), right.as_slice()].concat());
        if both.len() >= MIN_PARTS_TO_CACHE {
            let depth = first.depth.max(second.depth);
            SIZE_CACHE
                .insert(&both, Size { bytes, depth, contents: first.contents | second.contents });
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
        assert_eq!(doubled.unshared_bytes(), 2 * size_of::<Value>());
    }

    #[test]
    fn a_list_that_is_changed_in_place_is_measured_again() {
        let mut items = Arc::new(vec![Value::Null; 100]);
        let before = Value::List(items.clone()).measure().unwrap();
        Arc::make_mut(&mut items).push(Value::Null);
        assert_eq!(Value::List(items).measure().unwrap(), before + size_of::<Value>());
    }

    #[test]
    fn contents_are_found_at_any_depth_but_not_in_keys() {
        let mut items = vec![Value::Int(1); 100];
        items.push(crate::map! { Value::Unsafe("key".into()) => "{{ a }}" }.into());
        let list = Value::from(items);
        // The second pass reads the cached result.
        for _ in 0..2 {
            assert!(list.may_have(Content::Template) && !list.has_unsafe());
        }
        let marked = list.into_unsafe();
        assert!(marked.has_unsafe() && !marked.may_have(Content::Template));
    }

    #[test]
    fn joined_lists_have_the_size_of_a_list_of_all_their_items() {
        let items = Arc::new(vec![Value::from("text"); 100]);
        let joined = Value::List(Value::concatenate(&items, &items).unwrap());
        let written = Value::from(vec![Value::from("text"); 200]);
        assert_eq!(joined.measure().unwrap(), written.measure().unwrap());
    }
}
