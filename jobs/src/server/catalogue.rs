//! The jobs that are in use, each with its id and its next scheduled time.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use muster_values::lock;
use serde_json::Value;

use crate::file::{Job, JobsFile, Retention};
use crate::launch::Launch;
use crate::secret_key::SecretKey;
use crate::store::{Declared, NewRun, Registration, Store};

/// How long the place that an inventory's links lead to is taken to stay the same.
const LINKS_MAX_AGE: Duration = Duration::from_secs(2);

pub struct Catalogue {
    pub jobs: Vec<Arc<RegisteredJob>>,
    by_id: HashMap<i64, Arc<RegisteredJob>>,
    by_name: HashMap<String, Arc<RegisteredJob>>,
    pub retention: Retention,
    pub max_running: usize,
    pub loaded: i64,
}

pub struct RegisteredJob {
    pub id: i64,
    pub created: i64,
    pub job: Job,
    pub definition: Value,
    pub definition_id: i64,
    next_run: Mutex<Option<i64>>,
    inventory_keys: Mutex<Option<(Instant, Arc<[PathBuf]>)>>,
}

impl Catalogue {
    pub(super) fn register(file: JobsFile, store: &Store, key: &SecretKey) -> Result<Self> {
        let definitions = Vec::from_iter(file.jobs.iter().map(|job| job.definition(key)));
        let declared = file.jobs.iter().zip(&definitions).map(|(job, definition)| {
            let schedule =
                job.schedule.as_ref().map(|one| format!("{} {}", one.zone_name, one.text));
            Declared { name: &job.name, schedule: schedule.unwrap_or_default(), definition }
        });
        let registrations = store.register(&Vec::from_iter(declared))?;
        let mut jobs = Vec::new();
        for ((job, definition), stored) in file.jobs.into_iter().zip(definitions).zip(registrations)
        {
            let Registration { id, created, served_until, definition_id } = stored;
            let registered = RegisteredJob {
                id,
                created,
                job,
                definition,
                definition_id,
                next_run: Mutex::default(),
                inventory_keys: Mutex::default(),
            };
            registered.advance_past(served_until);
            jobs.push(Arc::new(registered));
        }
        Ok(Self {
            by_id: jobs.iter().map(|one| (one.id, one.clone())).collect(),
            by_name: jobs.iter().map(|one| (one.job.name.clone(), one.clone())).collect(),
            jobs,
            retention: file.retention,
            max_running: file.max_running,
            loaded: crate::now(),
        })
    }

    pub fn by_id(&self, id: i64) -> Option<&Arc<RegisteredJob>> {
        self.by_id.get(&id)
    }

    pub fn by_name(&self, name: &str) -> Option<&Arc<RegisteredJob>> {
        self.by_name.get(name)
    }

    /// The earliest time of any schedule.
    pub(super) fn next_run(&self) -> Option<i64> {
        self.jobs.iter().filter_map(|registered| registered.next_run()).min()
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

    /// [`Job::inventory_keys`], without system calls for each run that waits.
    pub(super) fn inventory_keys(&self) -> Arc<[PathBuf]> {
        let mut known = lock(&self.inventory_keys);
        known.take_if(|(time, _)| time.elapsed() > LINKS_MAX_AGE);
        known.get_or_insert_with(|| (Instant::now(), self.job.inventory_keys().into())).1.clone()
    }

    /// Every run of the job is made here, whatever starts it, so that none goes without approval.
    pub fn new_run(&self, launch_type: &'static str, by: &str, mut launch: Launch) -> NewRun {
        launch.check |= self.job.check;
        NewRun {
            job_id: self.id,
            definition_id: self.definition_id,
            launch_type,
            by: by.into(),
            requester: String::new(),
            needs_approval: self.job.approval.is_some() && !launch.check,
            launch,
        }
    }
}
