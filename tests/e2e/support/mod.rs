mod lab;
mod outcome;
mod site;
mod workloads;

use std::time::{Duration, Instant};

pub use lab::{BRIDGE, Lab};
pub use outcome::Running;
pub use site::Site;

/// Makes every worker need an etcd certificate.
pub const WITH_CERTIFICATES: &str = "--extra-vars=muster_etcd_client_certs=always";

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(180), "never happened: {what}");
        std::thread::sleep(Duration::from_millis(200));
    }
}
