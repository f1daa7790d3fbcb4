//! What has been worked out about a list or dictionary, kept for as long as it exists unchanged.

use std::any::Any;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use crate::loader::lock;

/// While the weak reference exists the address is not used again, and `Arc::make_mut` moves the value elsewhere
/// before it is changed. So an entry is never out of date.
pub(super) struct ByAddress<V>(Mutex<Entries<V>>);

struct Entries<V> {
    all: HashMap<usize, (Weak<dyn Any + Send + Sync>, V)>,
    next_cleaning: usize,
}

impl<V> Default for ByAddress<V> {
    fn default() -> Self {
        Self(Mutex::new(Entries { all: HashMap::new(), next_cleaning: 0 }))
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
        if entries.all.len() >= entries.next_cleaning {
            entries.all.retain(|_, (container, _)| container.strong_count() > 0);
            entries.next_cleaning = 2 * entries.all.len() + 16;
        }
        let weak: Weak<dyn Any + Send + Sync> = Arc::<T>::downgrade(container);
        entries.all.insert(Arc::as_ptr(container).addr(), (weak, value));
    }
}
