//! The fuzz target for the parsers of a node's files and command output.

use anyhow::Result;
use muster_cluster_api::Version;
use muster_cluster_node::containerd::ImageName;
use muster_cluster_node::diagnosis::Evidence;
use muster_cluster_node::host::{Installation, Membership, embedded_certificates};
use muster_tasks::Fields;
use muster_tasks::transfer::Checksum;

pub fn host_files(text: &str) -> Result<()> {
    muster_cluster_api::fuzz(text);
    muster_cluster_node::layout::fuzz(text);
    muster_cluster_node::containerd::fuzz(text);
    muster_cluster_node::direct::fuzz(text);
    muster_cluster_node::upgrade::fuzz(text);
    muster_cluster_node::control_plane::fuzz(text);
    crate::archive::fuzz(text);
    crate::commands::fuzz(text);
    crate::observe::token_url(text, &ImageName::parse(text));
    let evidence =
        Evidence { failure: text.into(), ..Evidence::parse(&Fields::parse(text.as_bytes())) };
    drop(muster_inventory::log_secrets::masked(&evidence.report()));
    Membership::parse(&Fields::parse(text.as_bytes()));
    let installation = Installation::parse(Fields::parse(text.as_bytes()));
    drop((
        installation.server(),
        installation.runc_version(),
        installation.containerd_config(),
        installation.files().count(),
        Version::find(text),
    ));
    drop((
        embedded_certificates(text, "certificate-authority-data"),
        muster_cluster_node::settings::flags_in(text),
        text.parse::<Checksum>(),
    ));
    muster_cluster_api::Taint::parse(text).map(drop)
}
