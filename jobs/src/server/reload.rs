//! Reads the jobs file again when it has changed, but not while it is being written.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use muster_values::lock;
use muster_values::text::read_text;

use super::{Catalogue, SETTLING_TIME, Server, log_line};
use crate::file::{JobsFile, NamedFiles, is_shortened};

/// How often the file is looked at. A new text must be there twice in a row.
pub const INTERVAL: Duration = Duration::from_millis(300);
/// A rejected file is tried again although it has not changed, because the error may be in another
/// file that it names.
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

pub struct Reloader {
    in_use: String,
    /// What the file last held, or why it could not be read, and since when.
    seen: (Result<String, String>, Instant),
    tried: Option<Instant>,
}

impl Reloader {
    pub fn new(in_use: String) -> Self {
        Self { seen: (Ok(in_use.clone()), Instant::now()), in_use, tried: None }
    }

    pub fn reload(&mut self, server: &Server) {
        let content = read_text(&server.options.jobs).map_err(|error| format!("{error:#}"));
        if content != self.seen.0 {
            self.seen = (content, Instant::now());
            self.tried = None;
            return;
        }
        let outcome = match content {
            Ok(text) if text == self.in_use => Ok(()),
            // The first part of a file is often valid, but may lack a job's limit or approval.
            Ok(text) if self.in_use.starts_with(&text) && self.seen.1.elapsed() < SETTLING_TIME => {
                return;
            }
            _ if self.tried.is_some_and(|time| time.elapsed() < RETRY_INTERVAL) => return,
            Ok(text) => self.adopt(text, server).map_err(|error| format!("{error:#}")),
            Err(error) => Err(error),
        };
        let error = outcome.err();
        let earlier = std::mem::replace(&mut *lock(&server.jobs_file_error), error.clone());
        if let Some(error) = error.filter(|error| Some(error) != earlier.as_ref()) {
            log_line(format_args!("ERROR! the previous jobs remain in use: {error}"));
        }
    }

    fn adopt(&mut self, text: String, server: &Server) -> Result<()> {
        self.tried = Some(Instant::now());
        let path = &server.options.jobs;
        let file =
            JobsFile::from_text(&text, path, server.options.check_arguments, NamedFiles::All)?;
        if self.seen.1.elapsed() < SETTLING_TIME && may_be_cut_short(&file, server) {
            return Ok(());
        }
        let catalogue = Catalogue::register(file, &server.store, &server.key)?;
        *lock(&server.catalogue) = Arc::new(catalogue);
        self.in_use = text;
        log_line(format_args!("{} was read again", path.display()));
        Ok(())
    }
}

/// A file that is being written ends in a job that lacks its last lines, such as its approval.
fn may_be_cut_short(file: &JobsFile, server: &Server) -> bool {
    let catalogue = server.catalogue();
    file.jobs.last().is_some_and(|last| {
        let old = catalogue.by_name(&last.name);
        old.is_some_and(|old| is_shortened(&old.definition, &last.definition(&server.key)))
    })
}
