//! The entry point of all fuzz targets. `MUSTER_FUZZ` selects one. Each target is defined in its
//! parser's crate, under `cfg(fuzzing)`.

#![no_main]

use std::sync::LazyLock;

static TARGET: LazyLock<String> =
    LazyLock::new(|| std::env::var("MUSTER_FUZZ").unwrap_or_default());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = &String::from_utf8_lossy(bytes);
    // Returning an error is acceptable. Only a panic, a hang or excessive memory use is a failure.
    let _result = match TARGET.as_str() {
        "ini" => muster_inventory::fuzzing::inventory("hosts.ini", bytes),
        "yaml" => muster_inventory::fuzzing::yaml(bytes),
        "pattern" => muster_inventory::fuzzing::pattern(text),
        "settings" => muster_inventory::fuzzing::settings(bytes),
        "template" => muster_inventory::fuzzing::template(text),
        "regex" => muster_inventory::fuzzing::regex(text),
        "playbook" => muster_plays::fuzzing::playbook(bytes),
        "replies" => {
            muster_plugins::fuzz(bytes);
            muster_modules::fuzzing::replies(bytes)
        }
        "host_files" => {
            muster_cluster_spread::fuzz(text);
            muster_modules::fuzzing::host_files(text).and(muster_cluster::fuzzing::host_files(text))
        }
        "galaxy" => muster_galaxy::fuzzing::galaxy(bytes),
        "jobs" => muster_jobs::fuzzing::jobs(text),
        "ssh_config" => muster_runner::fuzzing::ssh_config(text),
        "wire" => muster_runner::fuzzing::wire(bytes),
        _ => std::process::abort(),
    };
});
