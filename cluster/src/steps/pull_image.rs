//! Having containerd pull an image, with its own mirrors and logins.

use std::time::Duration;

use anyhow::{Result, bail};
use muster_cluster_node::containerd::{CRI_FUNCTIONS, SOCKET, image_request};
use muster_runner::Host;
use muster_tasks::{Command, Permit, Script};
use percent_encoding::percent_decode_str;

fn script_for(image: &str, body: &'static str) -> Script {
    Script::new(body)
        .using(CRI_FUNCTIONS)
        .var("SOCKET", SOCKET)
        .var("REQUEST", image_request(image))
}

pub async fn lacks_image(host: &Host, image: &str) -> Result<bool> {
    let script = script_for(image, r#"! lacks_image "$REQUEST" || field lacks"#);
    Ok(host.target.read(script).await?.has("lacks"))
}

/// Does nothing if the host has the image. `title` is what an error calls it.
pub async fn pull_image(
    host: &Host,
    permit: Permit,
    (title, image): (&str, &str),
    time_for_each_try: Duration,
) -> Result<()> {
    let script = script_for(image, include_str!("pull_image.sh"))
        .var("SECONDS_EACH", time_for_each_try.as_secs());
    let command = Command::from(script).deadline(time_for_each_try * 3);
    let found = host.target.write(permit, command).await?;
    if found.has("error") {
        let error = found.filled("error").unwrap_or_else(|| "no answer".into());
        bail!("pulling {title} {image} failed: {}", percent_decode_str(&error).decode_utf8_lossy());
    }
    Ok(())
}
