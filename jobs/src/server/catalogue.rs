//! The jobs that are in use, each with its id and its next scheduled time.

use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use muster_values::lock;

use super::Options;
use crate::file::{Job, JobsFile, Retention};
use crate::store::Store;

pub struct Catalogue {
    pub jobs: Vec<Arc<RegisteredJob>>,
    pub retention: Retention,
    pub max_running: usize,
    pub loaded: i64,
}

pub struct RegisteredJob {
    pub id: i64,
    pub created: i64,
    pub job: Job,
    next_run: Mutex<Option<i64>>,
}

impl Catalogue {
    pub(super) fn read(options: &Options) -> Result<JobsFile> {
        let file = JobsFile::read(&options.jobs, options.check_arguments)?;
        file.check_files().with_context(|| options.jobs.display().to_string()).map(|()| file)
    }

    pub(super) fn register(file: JobsFile, store: &Store) -> Result<Self> {
        let register = |job: Job| {
            let schedule = job
                .schedule
                .as_ref()
                .map(|schedule| format!("{} {}", schedule.zone_name, schedule.text));
            let (id, created, served_until) =
                store.register(&job.name, &schedule.unwrap_or_default())?;
            let registered = RegisteredJob { id, created, job, next_run: Mutex::default() };
            registered.advance_past(served_until);
            Ok(Arc::new(registered))
        };
        let jobs: Vec<_> = file.jobs.into_iter().map(register).collect::<Result<_>>()?;
        store.unschedule_all_but(&Vec::from_iter(jobs.iter().map(|registered| registered.id)))?;
        Ok(Self {
            jobs,
            retention: file.retention,
            max_running: file.max_running,
            loaded: crate::now(),
        })
    }

    pub fn by_id(&self, id: i64) -> Option<&Arc<RegisteredJob>> {
        self.jobs.iter().find(|registered| registered.id == id)
    }

    pub fn by_name(&self, name: &str) -> Option<&Arc<RegisteredJob>> {
        self.jobs.iter().find(|registered| registered.job.name == name)
    }
}

impl RegisteredJob {
    pub fn next_run(&self) -> Option<i64> {
        *lock(&self.next_run)
    }

    pub(super) fn advance_past(&self, time: i64) {
        let next = self.job.schedule.as_ref().and_then(|schedule| schedule.next_after(time));
        *lock(&self.next_run) = next;
    }
}
