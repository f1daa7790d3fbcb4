//! The `timer` callback: how long the run took.

use std::time::Instant;

use muster_events::Event;
use muster_inventory::Release;

use super::{Callback, Progress};
use crate::output::printout::Printout;

pub struct Timer {
    started: Instant,
    has_banner: bool,
}

impl Timer {
    pub fn new(release: Release) -> Self {
        Self { started: Instant::now(), has_banner: release.gives_timings_a_banner() }
    }
}

impl Callback for Timer {
    fn handle(&mut self, event: &Event, progress: &Progress, out: &mut Printout) {
        if progress.recap(&event.kind).is_none() {
            return;
        }
        let seconds = self.started.elapsed().as_secs();
        let line = format!(
            "Playbook run took {} days, {} hours, {} minutes, {} seconds",
            seconds / 86400,
            seconds / 3600 % 24,
            seconds / 60 % 60,
            seconds % 60
        );
        if self.has_banner {
            out.banner("PLAYBOOK RECAP");
            out.say(line + "\n\n");
        } else {
            out.say(line);
        }
    }
}
