//! Fuzz targets.

use anyhow::Result;

use super::{Asked, Options, known_hosts};

/// Its first line is `ssh`'s flags, and the rest is ssh_config.
pub fn ssh_config(text: &str) -> Result<()> {
    let (args, config) = text.split_once('\n').unwrap_or((text, ""));
    let mut asked = Asked::default();
    asked.read_args(args).ok();
    // Whatever else this machine has is not to be included.
    asked.file = Some(
        muster_inventory::fuzzing::saved("config", config.replace(['/', '$'], "_").as_bytes())?
            .display()
            .to_string(),
    );
    Options::of_hop("w1", &asked, 0).map(|options| {
        drop((options.hop(), options.arguments(), options.path(), options.patience()))
    })
}

/// known_hosts, and the frames of the shell's replies.
pub fn wire(bytes: &[u8]) -> Result<()> {
    known_hosts::records(&String::from_utf8_lossy(bytes), "it", "w1");
    crate::connection::fuzz(bytes);
    Ok(())
}
