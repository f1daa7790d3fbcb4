//! `in` for a long list that is searched again and again, as a group is for each of its hosts.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};

use super::Value;
use super::by_address::ByAddress;

const SHORTEST_INDEXED: usize = 256;
/// An index costs about as much as this many searches without one.
const SEARCHES_BEFORE_INDEX: usize = 16;

static SEARCHED: LazyLock<ByAddress<Arc<Searched>>> = LazyLock::new(ByAddress::default);

#[derive(Default)]
struct Searched {
    count: AtomicUsize,
    texts: OnceLock<HashSet<Value>>,
}

pub(crate) fn list_contains(items: &Arc<Vec<Value>>, wanted: &Value) -> bool {
    if items.len() < SHORTEST_INDEXED || wanted.as_str().is_none() {
        return items.contains(wanted);
    }
    let searched = SEARCHED.get(items).unwrap_or_else(|| {
        let new = Arc::<Searched>::default();
        SEARCHED.insert(items, new.clone());
        new
    });
    if searched.count.fetch_add(1, Ordering::Relaxed) < SEARCHES_BEFORE_INDEX {
        return items.contains(wanted);
    }
    let texts = || items.iter().filter(|item| item.as_str().is_some()).cloned().collect();
    searched.texts.get_or_init(texts).contains(wanted)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_index_answers_as_a_search_does_and_not_for_a_changed_list() {
        let name = |number: usize| Value::from(format!("host{number}"));
        let mut items = Arc::new((0..300).map(name).collect::<Vec<_>>());
        for number in 280..320 {
            assert_eq!(list_contains(&items, &name(number).into_unsafe()), number < 300);
        }
        Arc::make_mut(&mut items).push(name(310));
        assert!(list_contains(&items, &name(310)));
    }
}
