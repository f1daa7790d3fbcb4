//! The parts of the manual that come from the code.

use muster_templates::registry::{self, Kind};

const DOCS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs");

#[test]
fn the_page_of_modules_is_up_to_date() {
    assert_up_to_date("modules.md", muster_modules::reference());
}

#[test]
fn the_page_of_settings_is_up_to_date() {
    assert_up_to_date("settings.md", muster_inventory::support::page());
}

fn assert_up_to_date(name: &str, page: String) {
    let path = format!("{DOCS}/{name}");
    if std::env::var_os("MUSTER_UPDATE_DOCS").is_some() {
        std::fs::write(&path, &page).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).unwrap() == page,
        "run: MUSTER_UPDATE_DOCS=1 cargo test --workspace --test suite manual"
    );
}

#[test]
fn every_filter_and_lookup_is_listed() {
    let page = std::fs::read_to_string(format!("{DOCS}/templates.md")).unwrap();
    let filters = registry::names(Kind::Filter);
    let lookups = registry::names(Kind::Lookup);
    let missing: Vec<_> = filters
        .iter()
        .chain(&lookups)
        .filter(|name| !page.contains(&format!("`{name}`")))
        .collect();
    assert!(missing.is_empty(), "{missing:?}");
}
