//! A cache of results about lists and dictionaries, keyed by their address. An entry is valid for
//! as long as its container exists unchanged.

use std::any::Any;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use crate::lock;

/// An entry is never out of date, because it holds a weak reference to its container. While that
/// exists, the address is not reused, and `Arc::make_mut` moves the container to a new address
/// before changing it.
pub(super) struct ByAddress<V>(Mutex<Entries<V>>);

struct Entries<V> {
    all: HashMap<usize, (Weak<dyn Any + Send + Sync>, V)>,
    prune_at_len: usize,
}

impl<V> Default for ByAddress<V> {
    fn default() -> Self {
        Self(Mutex::new(Entries { all: HashMap::new(), prune_at_len: 0 }))
    }
}

impl<V: Clone> ByAddress<V> {
    pub fn get<T>(&self, container: &Arc<T>) -> Option<V> {
        if Arc::weak_count(container) == 0 {
            return None;
        }
        Some(lock(&self.0).all.get(&Arc::as_ptr(container).addr())?.1.clone())
    }

    pub fn insert<T: Any + Send + Sync>(&self, container: &Arc<T>, value: V) {
        let mut entries = lock(&self.0);
        if entries.all.len() >= entries.prune_at_len {
            entries.all.retain(|_, (container, _)| container.strong_count() > 0);
            entries.prune_at_len = 2 * entries.all.len() + 16;
        }
        let weak: Weak<dyn Any + Send + Sync> = Arc::<T>::downgrade(container);
        entries.all.insert(Arc::as_ptr(container).addr(), (weak, value));
    }
}
