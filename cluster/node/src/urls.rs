//! URLs as text.

use url::Url;

/// The URL as kubeadm, etcd and operators write it. [`Url`] adds a slash to one that has no path.
pub fn without_last_slash(url: &Url) -> &str {
    url.as_str().trim_end_matches('/')
}
