//! The text in YAML files, each piece kept once. `type_debug` must tell it from equal text that was computed.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock, Mutex};

use crate::loader::lock;

static TEXTS: LazyLock<Mutex<HashSet<Arc<str>>>> = LazyLock::new(Mutex::default);

pub(super) fn intern(text: Arc<str>) -> Arc<str> {
    let mut texts = lock(&TEXTS);
    if let Some(known) = texts.get(&text) {
        return known.clone();
    }
    texts.insert(text.clone());
    text
}

/// Whether `text` is from a YAML file itself, and not a copy.
pub(crate) fn is_from_file(text: &Arc<str>) -> bool {
    lock(&TEXTS).get(text).is_some_and(|known| Arc::ptr_eq(known, text))
}
