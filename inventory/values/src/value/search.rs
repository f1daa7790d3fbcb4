//! The `in` operator for lists. A long list that is searched repeatedly, as a group is for each of
//! its hosts, gets an index.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};

use super::Value;
use super::by_address::ByAddress;

const MIN_INDEXED_LENGTH: usize = 256;
/// Building an index costs about as much as this many searches without one.
const SEARCHES_BEFORE_INDEX: usize = 16;

static SEARCH_STATES: LazyLock<ByAddress<Arc<SearchState>>> = LazyLock::new(ByAddress::default);

#[derive(Default)]
struct SearchState {
    count: AtomicUsize,
    texts: OnceLock<HashSet<Value>>,
}

pub fn list_contains(items: &Arc<Vec<Value>>, wanted: &Value) -> bool {
    if items.len() < MIN_INDEXED_LENGTH || wanted.as_str().is_none() {
        return items.contains(wanted);
    }
    let state = SEARCH_STATES.get(items).unwrap_or_else(|| {
        let new = Arc::<SearchState>::default();
        SEARCH_STATES.insert(items, new.clone());
        new
    });
    if state.count.fetch_add(1, Ordering::Relaxed) < SEARCHES_BEFORE_INDEX {
        return items.contains(wanted);
    }
    let texts = || items.iter().filter(|item| item.as_str().is_some()).cloned().collect();
    state.texts.get_or_init(texts).contains(wanted)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_index_agrees_with_a_search_and_is_not_used_for_a_changed_list() {
        let name = |number: usize| Value::from(format!("host{number}"));
        let mut items = Arc::new((0..300).map(name).collect::<Vec<_>>());
        for number in 280..320 {
            assert_eq!(list_contains(&items, &name(number).into_unsafe()), number < 300);
        }
        Arc::make_mut(&mut items).push(name(310));
        assert!(list_contains(&items, &name(310)));
    }
}
