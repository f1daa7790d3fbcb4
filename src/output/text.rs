//! Events as lines of text.

use console::{Style, measure_text_width, style};
use muster_events::{Diff, HostRecap, Kind, MirrorItem, Share, Status, TaskResult};
use similar::TextDiff;

use super::diagnostics;

pub const CHECK_MODE: &str = "Check mode: nothing will be changed.\n";

/// An event as complete lines of text. The text is empty for an event that only a live display
/// shows.
pub fn describe(event: &Kind, verbose: bool) -> String {
    match event {
        Kind::RunStarted { check: true, .. } => CHECK_MODE.into(),
        Kind::PhaseStarted { phase } => heading(&format!("PHASE [{phase}]")),
        Kind::ClusterFound { kubernetes, endpoint, through } => {
            printable(&format!("Kubernetes {kubernetes} at {endpoint}, read through {through}\n"))
        }
        Kind::HostJudged { host, state, detail } => {
            printable(&format!("{state}: [{host}] {detail}\n"))
        }
        Kind::Waiting { host, reason } => printable(&format!("waiting: [{host}] for {reason}\n")),
        Kind::DriftFound { host, differences, diffs } => drift(host, differences, diffs),
        Kind::NodeIsolated { host, key, value, effect, remaining_pods, .. } => {
            let remaining: String =
                remaining_pods.iter().map(|pod| format!("  - the pod {pod} remains\n")).collect();
            printable(&format!(
                "isolated: [{host}]\n{remaining}\nPods that are meant to run there need:\n\n\
                 tolerations:\n  - {{key: {key:?}, operator: Equal, value: {value:?}, effect: {effect}}}\n\
                 nodeSelector:\n  {key:?}: {value:?}\n"
            ))
        }
        Kind::PoolJudged { pool, size, ready, joining, not_ready } => {
            let others = [("joining", joining), ("not Ready", not_ready)]
                .into_iter()
                .filter(|(_, names)| !names.is_empty());
            let others: String = others
                .map(|(state, names)| format!("; {state}: {}", abbreviated_list(names)))
                .collect();
            printable(&format!("pool: [{pool}] {} of {size} Ready{others}\n", ready.len()))
        }
        Kind::ShareFound(found) => printable(&share(found)),
        Kind::NamePublished { name, addresses } if addresses.is_empty() => {
            printable(&format!("name: {name} has no ready address\n"))
        }
        Kind::NamePublished { name, addresses } => {
            printable(&format!("name: {name} is {}\n", abbreviated_list(addresses)))
        }
        Kind::LockAwaited { holder, timeout_seconds } => printable(&format!(
            "waiting for up to {timeout_seconds} s: the lock is held by {holder}\n"
        )),
        Kind::KubeconfigMade { path, user, expires, .. } => {
            let name = path
                .as_ref()
                .map_or("this kubeconfig".into(), |path| format!("wrote {path}, which"));
            printable(&format!(
                "{name} gives administrator access as the Kubernetes user {user}, until {expires}\n"
            ))
        }
        Kind::MirrorListed { items, variables, folder } => {
            printable(&mirror(items, variables, folder.as_deref()))
        }
        Kind::TaskFinished(result) => task(result, verbose),
        Kind::Note { message } => printable(&format!("{message}\n")),
        Kind::Warning { host, message } => {
            let host = host.as_ref().map(|host| format!("{host}: ")).unwrap_or_default();
            let warning = diagnostics::warning(&format!("{host}{message}"));
            format!("{}\n", style(warning).magenta().for_stderr())
        }
        Kind::Error { message } => {
            format!("{}\n", style(diagnostics::error(message)).red().for_stderr())
        }
        Kind::RunFinished { recap, .. } => {
            heading("PLAY RECAP") + &recap.iter().map(recap_line).collect::<String>()
        }
        Kind::HostsAwaited { hosts, seconds, .. } if !hosts.is_empty() => {
            printable(&format!("waiting: [{}] for {seconds} s so far\n", abbreviated_list(hosts)))
        }
        Kind::Output { host, line } => printable(&format!("{host} | {line}\n")),
        Kind::RunStarted { .. }
        | Kind::PlaybookStarted { .. }
        | Kind::PlaybookFinished { .. }
        | Kind::PlayStarted { .. }
        | Kind::Included { .. }
        | Kind::TaskRetried(_)
        | Kind::MetaFinished(_)
        | Kind::HandlerNotified { .. }
        | Kind::NoHostsLeft
        | Kind::StepStarted { .. }
        | Kind::HostsAwaited { .. }
        | Kind::ItemFinished(_)
        | Kind::StatsCollected { .. }
        | Kind::UserDataMade { .. }
        | Kind::HostDescribed(_)
        | Kind::EtcdMemberFound(_)
        | Kind::TaskStarted { .. }
        | Kind::Transfer { .. } => String::new(),
    }
}

fn mirror(items: &[MirrorItem], variables: &str, folder: Option<&str>) -> String {
    let line = |MirrorItem { kind, name, checksum }: &MirrorItem| {
        format!("{kind:<7} {name} {}\n", checksum.as_deref().unwrap_or("-"))
    };
    let items: String = items.iter().map(line).collect();
    match folder {
        None => format!("{items}\n# These variables point workers at a copy:\n{variables}"),
        Some(folder) => format!(
            "{items}\nServe the copy with `nginx -p {folder} -c nginx.conf`, and join with \
             `muster scale -e @{folder}variables.yml`\n"
        ),
    }
}

fn share(Share { cluster, deployment, up, share, asked, ready, room }: &Share) -> String {
    let state = if *up { format!("{ready} of {share} ready") } else { "down".into() };
    let asked =
        if asked == share { String::new() } else { format!("; its Deployment asks for {asked}") };
    let room = room.map(|room| format!("; it has room for {room}")).unwrap_or_default();
    format!("share: [{cluster}] {deployment}: {state}{asked}{room}\n")
}

/// Escapes control characters, so that a host's output cannot move the cursor or retitle the
/// window.
pub fn printable(text: &str) -> String {
    let escape = |c: char| {
        if c.is_control() && !matches!(c, '\n' | '\t') {
            c.escape_default().collect()
        } else {
            c.to_string()
        }
    };
    text.chars().map(escape).collect()
}

pub fn abbreviated_list(hosts: &[String]) -> String {
    match hosts.split_at_checked(8) {
        Some((first, rest)) if !rest.is_empty() => {
            format!("{} and {} more", first.join(", "), rest.len())
        }
        _ => hosts.join(", "),
    }
}

pub fn heading(title: &str) -> String {
    let title = printable(title);
    let width: usize = title.split(['\n', '\t']).map(measure_text_width).sum();
    let stars = diagnostics::columns().saturating_sub(width).max(3);
    format!("\n{title} {}\n", "*".repeat(stars))
}

pub fn status_word(status: Status) -> (&'static str, Style) {
    let plain = Style::new();
    match status {
        Status::Ok => ("ok", plain.green()),
        Status::Changed => ("changed", plain.yellow()),
        Status::Skipped => ("skipping", plain.cyan()),
        Status::Failed => ("failed", plain.red()),
        Status::Unreachable => ("unreachable", plain.red()),
        Status::Ignored => ("warning", plain.magenta()),
    }
}

fn task(result: &TaskResult, verbose: bool) -> String {
    let TaskResult { host, task, status, messages, diffs, duration_ms, .. } = result;
    if *status == Status::Ok && messages.is_empty() && !verbose {
        return String::new();
    }
    let (word, colour) = status_word(*status);
    let duration =
        if verbose { format!(" ({:.2} s)", *duration_ms as f64 / 1000.0) } else { String::new() };
    let title = colour.apply_to(printable(&format!("{word}: [{host}] {task}")));
    format!("{title}{duration}\n{}", details(messages, diffs))
}

pub fn drift(host: &str, differences: &[String], diffs: &[Diff]) -> String {
    let title = printable(&format!("drift: [{host}] to match the inventory, --fix-drift would"));
    format!("{}\n{}", style(title).magenta(), details(differences, diffs))
}

fn details(messages: &[String], diffs: &[Diff]) -> String {
    let item = |message: &String| format!("  - {}\n", printable(message).replace('\n', "\n    "));
    messages.iter().map(item).chain(diffs.iter().map(diff)).collect()
}

pub fn diff(Diff { path, before, after, after_name, is_prepared, .. }: &Diff) -> String {
    if *is_prepared {
        return printable(after).lines().map(|line| format!("{line}\n")).collect();
    }
    let old_name = if before.is_some() { format!("before: {path}") } else { "before".into() };
    let changes = TextDiff::from_lines(before.as_deref().unwrap_or_default(), after.as_str());
    let new_name = format!("after: {}", after_name.as_ref().unwrap_or(path));
    let unified = printable(&changes.unified_diff().header(&old_name, &new_name).to_string());
    let coloured = |line: &str| match line.chars().next() {
        Some('+') => format!("{}\n", style(line).green()),
        Some('-') => format!("{}\n", style(line).red()),
        Some('@') => format!("{}\n", style(line).cyan()),
        _ => format!("{line}\n"),
    };
    unified.lines().map(coloured).collect()
}

/// One host's line of the recap, with Ansible's spacing.
pub fn recap_line(recap: &HostRecap) -> String {
    let HostRecap { host, ok, changed, unreachable, failed, skipped, rescued, ignored } = recap;
    let worst = match (failed + unreachable, changed) {
        (1.., _) => Status::Failed,
        (_, 1..) => Status::Changed,
        _ => Status::Ok,
    };
    format!(
        "{} : ok={ok:<4} changed={changed:<4} unreachable={unreachable:<4} failed={failed:<4} \
         skipped={skipped:<4} rescued={rescued:<4} ignored={ignored:<4}\n",
        status_word(worst).1.apply_to(format!("{:<26}", printable(host)))
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_recap_line_matches_ansible() {
        let line = recap_line(&HostRecap {
            host: "w1".into(),
            ok: 12,
            changed: 3,
            ..HostRecap::default()
        });
        assert_eq!(
            console::strip_ansi_codes(&line),
            "w1                         : ok=12   changed=3    unreachable=0    failed=0    \
             skipped=0    rescued=0    ignored=0   \n"
        );
    }

    #[test]
    fn a_prepared_diff_is_printed_as_it_is() {
        let prepared = Diff {
            path: "packages".into(),
            before: None,
            after: "Inst jq\n- \x1b".into(),
            after_name: None,
            is_private: true,
            is_prepared: true,
        };
        assert_eq!(diff(&prepared), "Inst jq\n- \\u{1b}\n");
    }

    #[test]
    fn control_characters_from_a_host_are_escaped() {
        assert_eq!(printable("a\x1b[2J\r\n\té"), "a\\u{1b}[2J\\r\n\té");
    }
}
