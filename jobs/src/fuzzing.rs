//! The fuzz target for the jobs file, schedules and launches.

use std::path::Path;

use anyhow::Result;

use crate::launch::Launch;
use crate::schedule::Schedule;
use crate::{JobsFile, NamedFiles, cron_jobs};

pub fn jobs(text: &str) -> Result<()> {
    Schedule::parse(text, "Europe/Berlin")
        .map(|schedule| schedule.next_after(1_800_000_000_000))
        .ok();
    let (text, launch) = text.split_once("\n---\n").unwrap_or((text, "{}"));
    let path = Path::new("jobs.yml");
    std::fs::write(path, text)?;
    let file = JobsFile::read(path, |_| Ok(()), NamedFiles::None)?;
    cron_jobs(&file).ok();
    let fields = serde_json::from_str(launch)?;
    file.jobs.iter().for_each(|job| {
        drop(Launch::from_fields(job, &fields).map(|launch| launch.variables_as_data()))
    });
    Ok(())
}
