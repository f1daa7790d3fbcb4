//! The few lines of a kubelet's log that say why it failed.

use anyhow::{Result, anyhow};
use muster_runner::Host;
use muster_tasks::{Script, Target, Unreachable};

const MAX_LINES: usize = 5;

/// Errors that every kubelet logs for a while as it starts.
const ROUTINE_ERRORS: [&str; 6] = [
    "Failed to get node when trying to set owner ref",
    "Eviction manager",
    "Error getting the current node from lister",
    "Skipping pod synchronization",
    "Image garbage collection failed once",
    "Unable to read config path",
];

/// If a wait for the kubelet failed, appends the errors from the kubelet's log to the error.
pub async fn with_kubelet_log(host: &Host, waited: Result<()>) -> Result<()> {
    match waited {
        Err(error) if !error.is::<Unreachable>() => {
            let log = error_excerpt(&host.target, None).await;
            Err(anyhow!("{error:#}{log}"))
        }
        other => other,
    }
}

/// Returns the kubelet's logged errors as text to append to an error. It is empty if the log has
/// none, or cannot be read. `since` is in seconds by the host's clock.
pub async fn error_excerpt(target: &Target, since: Option<i64>) -> String {
    let script = Script::new(
        r#"field log; journalctl -q --no-pager -o cat -n 2000 -u kubelet --since "$SINCE""#,
    );
    let since = since.map_or_else(|| "-15min".to_owned(), |seconds| format!("@{seconds}"));
    let log = target
        .read(script.var("SINCE", since))
        .await
        .map(|found| found.text("log"))
        .unwrap_or_default();
    match select_errors(&log).as_slice() {
        [] => String::new(),
        lines => format!("\nthe kubelet says (journalctl -u kubelet):\n  {}", lines.join("\n  ")),
    }
}

/// Selects the errors that made the kubelet exit, if it did, and otherwise its latest errors. Each
/// kind of error appears once.
fn select_errors(log: &str) -> Vec<String> {
    let errors: Vec<_> = log.lines().filter_map(error_text).collect();
    let is_fatal = |line: &&str| {
        ["command failed", "Failed to start", "Error: ", "panic: "]
            .iter()
            .any(|marker| line.contains(marker))
    };
    let any_fatal = errors.iter().any(is_fatal);
    let kind =
        |line: &str| line.chars().filter(|c| !c.is_ascii_digit()).take(60).collect::<String>();
    let mut selected: Vec<String> = Vec::new();
    for line in errors.iter().rev().filter(|line| is_fatal(line) == any_fatal) {
        let is_routine = ROUTINE_ERRORS.iter().any(|routine| line.contains(routine));
        if selected.len() < MAX_LINES
            && !is_routine
            && !selected.iter().any(|shown| kind(shown) == kind(line))
        {
            selected.push(line.chars().take(500).collect());
        }
    }
    selected.reverse();
    selected
}

/// An error line without klog's header, such as `E1225 07:00:00.000000 123 run.go:72] `.
fn error_text(line: &str) -> Option<&str> {
    if line.starts_with("Error: ")
        || line.starts_with("panic: ")
        || line.contains(": Failed at step ")
    {
        return Some(line);
    }
    let after_severity = line
        .strip_prefix(['E', 'F'])
        .filter(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))?;
    Some(after_severity.split_once("] ")?.1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cause_of_an_exit_hides_all_else() {
        let log = "I1225 07:00:00.1 9 server.go:1] \"Kubelet version\"\n\
                   E1225 07:00:00.2 9 log.go:32] \"RuntimeConfig from runtime service failed\"\n\
                   E1225 07:00:00.3 9 run.go:72] \"command failed\" err=\"swap is on\"\n\
                   kubelet.service: Main process exited\n\
                   E1225 07:00:05.3 11 run.go:72] \"command failed\" err=\"swap is on\"\n";
        assert_eq!(select_errors(log), [r#""command failed" err="swap is on""#]);
    }

    #[test]
    fn a_running_kubelet_shows_each_kind_of_error_once() {
        let log = "E1225 07:00:01.0 9 a.go:1] \"Eviction manager: failed to get summary stats\"\n\
                   E1225 07:00:02.0 9 b.go:1] \"Container runtime network not ready\" try=1\n\
                   E1225 07:00:07.0 9 b.go:1] \"Container runtime network not ready\" try=2\n";
        assert_eq!(select_errors(log), [r#""Container runtime network not ready" try=2"#]);
    }
}
