mod addons;
mod browser;
mod guarded;
mod lab;
mod outcome;
mod site;
mod terminal;
mod workloads;

use std::time::{Duration, Instant};

pub use browser::Browser;
pub use lab::{BRIDGE, Lab};
pub use outcome::{Outcome, Running};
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

/// A certificate just made for N days has N - 1 whole days left only once its first second is over,
/// and muster knows the API server's clock to a second.
pub fn let_the_first_day_begin() {
    std::thread::sleep(Duration::from_secs(2));
}
