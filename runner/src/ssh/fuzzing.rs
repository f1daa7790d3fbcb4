//! Fuzz targets.

use anyhow::Result;

use super::{Options, RawOptions, known_hosts};

/// The first line of `text` is `ssh`'s flags, and the rest is ssh_config.
pub fn ssh_config(text: &str) -> Result<()> {
    let (args, config) = text.split_once('\n').unwrap_or((text, ""));
    let mut raw_options = RawOptions::default();
    raw_options.read_args(args).ok();
    // Slashes and dollar signs are replaced, so that no other file of this machine is included.
    raw_options.file = Some(
        muster_inventory::fuzzing::write_file(
            "config",
            config.replace(['/', '$'], "_").as_bytes(),
        )?
        .display()
        .to_string(),
    );
    Options::of_hop("w1", &raw_options, 0).map(|options| {
        drop((options.hop(), options.arguments(), options.route_key(), options.max_silence()))
    })
}

/// Fuzzes known_hosts, and the frames of the shell's replies.
pub fn wire(bytes: &[u8]) -> Result<()> {
    known_hosts::records(&String::from_utf8_lossy(bytes), "it", "w1");
    crate::connection::fuzz(bytes);
    Ok(())
}
