//! Taking out of an event what must not be shown.

use std::collections::{BTreeSet, HashSet};

use crate::{Diff, Kind, TaskResult};

impl Kind {
    /// Replaces the diff of each private file with a note that the file changed.
    pub fn hide_private_diffs(&mut self) {
        if let Kind::TaskFinished(result) | Kind::ItemFinished(result) = self
            && let Some(values) = result.play.as_mut().and_then(|play| play.result.as_object_mut())
        {
            // A bridged module's result repeats its diff.
            values.shift_remove("diff");
        }
        let (Kind::TaskFinished(TaskResult { diffs, .. })
        | Kind::ItemFinished(TaskResult { diffs, .. })
        | Kind::DriftFound { diffs, .. }) = self
        else {
            return;
        };
        for diff in diffs.iter_mut().filter(|diff| diff.is_private) {
            diff.before = diff.before.as_ref().map(|_| String::new());
            diff.after = "(changed; not shown, since it may be private)\n".into();
        }
    }

    /// A line that gets a secret may have held the one before it, which is not known as a secret.
    /// So each old line that starts as such a new one does gets `note` in place of its rest.
    /// `start_of` returns what a text has before its first secret.
    pub fn hide_replaced_secrets(&mut self, note: &str, start_of: impl Fn(&str) -> Option<String>) {
        let (Kind::TaskFinished(TaskResult { diffs, .. })
        | Kind::ItemFinished(TaskResult { diffs, .. })) = self
        else {
            return;
        };
        for Diff { before, after, .. } in diffs {
            let Some(before) = before.as_mut().filter(|_| start_of(after).is_some()) else {
                continue;
            };
            let old_lines: HashSet<_> = before.lines().collect();
            let new_lines: HashSet<_> = after.lines().collect();
            let added = after.lines().filter(|line| !old_lines.contains(line));
            let starts: BTreeSet<_> = added.filter_map(&start_of).collect();
            let shown = |line: &str| match starts.iter().find(|start| line.starts_with(*start)) {
                Some(start) if !new_lines.contains(line.trim_end_matches(['\r', '\n'])) => {
                    format!("{start}{note}\n")
                }
                _ => line.to_owned(),
            };
            *before = before.split_inclusive('\n').map(shown).collect();
        }
    }

    /// Passes every text that a host or an inventory may have supplied through `rewrite`.
    pub fn rewrite_text(&mut self, mut rewrite: impl FnMut(&mut String)) {
        if let Kind::TaskFinished(result) | Kind::ItemFinished(result) | Kind::MetaFinished(result) =
            self
            && let Some(play) = &mut result.play
        {
            let texts =
                [&mut play.item, &mut play.included, &mut play.excerpt, &mut play.delegate_address];
            texts.into_iter().flatten().chain([&mut result.task]).for_each(&mut rewrite);
            play.notified.iter_mut().chain(&mut play.finished_job).for_each(&mut rewrite);
            // The result's top-level keys are not rewritten: the module defines them, and readers
            // look values up by them.
            let values = play.result.as_object_mut().into_iter().flat_map(|map| map.values_mut());
            values.for_each(|value| rewrite_json(value, &mut rewrite));
        }
        match self {
            Kind::StatsCollected { stats } => rewrite_json(stats, &mut rewrite),
            Kind::StepStarted { task, details, .. } => {
                details.arguments.iter_mut().chain([task]).for_each(rewrite)
            }
            Kind::Included { included, item, .. } => {
                item.iter_mut().chain([included]).for_each(rewrite)
            }
            Kind::TaskRetried(retry) => {
                retry.delegate_address.iter_mut().chain([&mut retry.task]).for_each(rewrite)
            }
            Kind::PlayStarted { play: text, .. }
            | Kind::HandlerNotified { handler: text, .. }
            | Kind::TaskStarted { task: text, .. }
            | Kind::HostsAwaited { task: text, .. }
            | Kind::Output { line: text, .. }
            | Kind::HostJudged { detail: text, .. }
            | Kind::Transfer { file: text, .. }
            | Kind::ClusterFound { endpoint: text, .. }
            | Kind::Waiting { reason: text, .. }
            | Kind::Note { message: text }
            | Kind::Warning { message: text, .. }
            | Kind::Error { message: text } => rewrite(text),
            Kind::MirrorListed { items, .. } => {
                items.iter_mut().for_each(|item| rewrite(&mut item.name))
            }
            Kind::EtcdMemberFound(member) => member.detail.iter_mut().for_each(rewrite),
            Kind::TaskFinished(TaskResult { messages, diffs, .. })
            | Kind::ItemFinished(TaskResult { messages, diffs, .. })
            | Kind::DriftFound { differences: messages, diffs, .. } => {
                messages.iter_mut().for_each(&mut rewrite);
                for diff in diffs {
                    diff.before.iter_mut().for_each(&mut rewrite);
                    diff.after_name.iter_mut().for_each(&mut rewrite);
                    rewrite(&mut diff.after);
                    rewrite(&mut diff.path);
                }
            }
            Kind::RunStarted { .. }
            | Kind::PhaseStarted { .. }
            | Kind::PlaybookStarted { .. }
            | Kind::PlaybookFinished { .. }
            | Kind::MetaFinished(_)
            | Kind::NoHostsLeft
            | Kind::HostDescribed(_)
            | Kind::NodeIsolated { .. }
            | Kind::PoolJudged { .. }
            | Kind::ShareFound(_)
            | Kind::NamePublished { .. }
            | Kind::UserDataMade { .. }
            | Kind::KubeconfigMade { .. }
            | Kind::LockAwaited { .. }
            | Kind::RunFinished { .. } => {}
        }
    }
}

fn rewrite_json(value: &mut serde_json::Value, rewrite: &mut impl FnMut(&mut String)) {
    match value {
        serde_json::Value::String(text) => rewrite(text),
        serde_json::Value::Array(items) => {
            items.iter_mut().for_each(|item| rewrite_json(item, rewrite))
        }
        serde_json::Value::Object(map) => {
            for (mut key, mut item) in std::mem::take(map) {
                rewrite(&mut key);
                rewrite_json(&mut item, rewrite);
                // Rewriting may have made two keys equal.
                if map.contains_key(&key) {
                    key += &format!(" ({})", map.len());
                }
                map.insert(key, item);
            }
        }
        _ => {}
    }
}
