mod addons;
mod browser;
mod control_plane;
mod guarded;
mod lab;
mod outcome;
mod random;
mod site;
mod terminal;
mod workloads;

use std::time::{Duration, Instant};

pub use browser::Browser;
pub use lab::{BRIDGE, Lab};
pub use outcome::{Outcome, Running};
pub use random::{Rng, setting};
pub use site::Site;

/// Makes every worker need an etcd certificate.
pub const WITH_CERTIFICATES: &str = "--extra-vars=muster_etcd_client_certs=always";

#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < Duration::from_secs(180), "never happened: {what}");
        std::thread::sleep(Duration::from_millis(200));
    }
}

/// Waits until muster reports N - 1 whole days left for a certificate just made for N days. That is
/// true only after the certificate's first second, and muster knows the API server's clock only to
/// within a second.
pub fn wait_for_days_left_to_drop() {
    std::thread::sleep(Duration::from_secs(2));
}
