//! Running the operator's playbook as a part of a cluster command.

use std::sync::Arc;

use anyhow::{Result, ensure};
use muster_cluster::Hook;
use muster_inventory::Variables;
use muster_plays::{Options, Playbook};
use muster_runner::Run;

use super::with_ansible_exit_code;

/// Reads a playbook, and refuses it if muster cannot run all of it.
pub fn read_playbook(name: &str, variables: &Variables, options: &Options) -> Result<Playbook> {
    let playbook = Playbook::read(name, variables, options).map_err(with_ansible_exit_code)?;
    muster_plays::refuse_unsupported(std::slice::from_ref(&playbook), variables, options)?;
    Ok(playbook)
}

pub fn hook(run: &Run, playbook: Playbook, options: &Options) -> Hook {
    let run = run.clone();
    let options = options.clone();
    let playbooks: Arc<[Playbook]> = Arc::new([playbook]);
    Box::new(move |hosts| {
        let options = Options { only_hosts: Some(hosts), ..options.clone() };
        let running = muster_plays::run(run.clone(), playbooks.clone(), options);
        Box::pin(async move {
            let ending = running.await;
            ensure!(
                !ending.is_error,
                "the playbook did not run to its end, so its hosts go no further"
            );
            Ok(ending.lost)
        })
    })
}
