//! Interns the strings in YAML files, so that `type_debug` can tell them by address from equal
//! strings that were computed.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock, Mutex};

use crate::lock;

static TEXTS: LazyLock<Mutex<HashSet<Arc<str>>>> = LazyLock::new(Mutex::default);

pub(super) fn intern(text: Arc<str>) -> Arc<str> {
    let mut texts = lock(&TEXTS);
    if let Some(interned) = texts.get(&text) {
        return interned.clone();
    }
    texts.insert(text.clone());
    text
}

/// Whether `text` is from a YAML file itself, and not a copy.
pub fn is_from_file(text: &Arc<str>) -> bool {
    lock(&TEXTS).get(text).is_some_and(|interned| Arc::ptr_eq(interned, text))
}
