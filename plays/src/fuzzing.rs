//! The fuzz target of playbooks, which reads, audits and lists them.

use std::pin::Pin;
use std::sync::Arc;

use anyhow::Result;
use muster_inventory::Config;
use muster_inventory::fuzzing::{variables, write_file};
use muster_modules::Operator;

use crate::{Listing, Options, Playbook, Tags};

struct NoOperator;

impl Operator for NoOperator {
    fn ask(&self, _: String, _: bool) -> Pin<Box<dyn Future<Output = Result<Option<String>>>>> {
        Box::pin(async { Ok(None) })
    }

    fn ask_without_terminal(&self, _: String) -> Pin<Box<dyn Future<Output = Result<String>>>> {
        Box::pin(async { Ok(String::new()) })
    }
}

pub fn playbook(bytes: &[u8]) -> Result<()> {
    let options = Options {
        connection: Default::default(),
        limit: None,
        only_hosts: None,
        tags: Tags::new(&[], &[], &Config::default()),
        start_at_task: None,
        step: false,
        force_handlers: false,
        resume_handlers: false,
        flush_cache: false,
        follow: false,
        check: true,
        diff: false,
        forks: 1,
        verbosity: 0,
        all_results: false,
        reports_arguments: false,
        operator: Arc::new(NoOperator),
        library: Arc::default(),
        role_files: Arc::default(),
        play_observer: None,
        audit: true,
    };
    let playbook =
        Playbook::read(&write_file("site.yml", bytes)?.to_string_lossy(), variables()?, &options)?;
    crate::audit(std::slice::from_ref(&playbook), variables()?, &options, None);
    crate::list(&playbook, variables()?, &options, Listing { hosts: true, tasks: true, tags: true })
        .map(drop)
}
