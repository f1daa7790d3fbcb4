//! Where a binary comes from, and how it is verified.

use muster_cluster_api::Version;
use muster_cluster_node::binaries::Binary;
use muster_runner::Host;
use muster_tasks::transfer::Checksum;

use crate::observe::Digests;

pub struct Source {
    pub binary: Binary,
    pub version: Version,
    pub origin: Origin,
}

pub enum Origin {
    Download(Download),
    Peer(PeerBinaries),
}

pub struct Download {
    pub url: String,
    pub verification: Verification,
    pub upstream: ChecksumList,
}

pub struct PeerBinaries {
    pub peer: Host,
    /// Each file's path on the peer, and the digest that its copy must have.
    pub files: Vec<(String, Checksum)>,
    /// Where the main file's checksum comes from, for messages.
    pub checksum_source: String,
    /// `None` if the binary does not report a version.
    pub version: Option<Version>,
}

pub enum Verification {
    /// The whole download must have `checksum`. `checksum_source` says where that comes from.
    Checksum { checksum: Checksum, checksum_source: String },
    /// Each file in the download must match its copy on the existing node `name`.
    ExistingNode { name: String, digests: Digests },
}

pub struct ChecksumList {
    pub url: String,
    pub file_name: String,
}

impl Source {
    pub fn is_download(&self) -> bool {
        matches!(self.origin, Origin::Download(_))
    }

    /// Where the binary comes from: a URL, or a host's name.
    pub fn location(&self) -> &str {
        match &self.origin {
            Origin::Download(download) => &download.url,
            Origin::Peer(peer_binaries) => &peer_binaries.peer.name,
        }
    }

    /// `verb` says what is done with the binary, such as `install`.
    pub fn summary(&self, verb: &str) -> String {
        let checksum_source = match &self.origin {
            Origin::Peer(PeerBinaries { checksum_source, .. })
            | Origin::Download(Download {
                verification: Verification::Checksum { checksum_source, .. },
                ..
            }) => checksum_source.clone(),
            Origin::Download(Download {
                verification: Verification::ExistingNode { name, .. },
                ..
            }) => {
                format!("the copy on {name}")
            }
        };
        let version = match &self.origin {
            Origin::Peer(PeerBinaries { version: None, .. }) => String::new(),
            _ => format!(" {}", self.version),
        };
        format!(
            "{verb} {}{version} from {}, checked against {checksum_source}",
            self.binary.name(),
            self.location()
        )
    }
}
