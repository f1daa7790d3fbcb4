//! The few lines of a kubelet's log that say why it failed.

use anyhow::{Result, anyhow};
use muster_runner::Host;
use muster_tasks::{Script, Target, Unreachable};

const SHOWN: usize = 5;

/// Errors that every kubelet logs for a while as it starts.
const ROUTINE: [&str; 6] = [
    "Failed to get node when trying to set owner ref",
    "Eviction manager",
    "Error getting the current node from lister",
    "Skipping pod synchronization",
    "Image garbage collection failed once",
    "Unable to read config path",
];

/// Adds the kubelet's own account to the error of a wait for it.
pub async fn with_kubelet_log(host: &Host, waited: Result<()>) -> Result<()> {
    match waited {
        Err(error) if !error.is::<Unreachable>() => {
            let log = decisive_lines(&host.target, None).await;
            Err(anyhow!("{error:#}{log}"))
        }
        other => other,
    }
}

/// Text to append to an error: empty if the log has nothing to add, or cannot be read. `since` is
/// in seconds by the host's clock.
pub async fn decisive_lines(target: &Target, since: Option<i64>) -> String {
    let script = Script::new(
        r#"field log; journalctl -q --no-pager -o cat -n 2000 -u kubelet --since "$SINCE""#,
    );
    let since = since.map_or_else(|| "-15min".to_owned(), |seconds| format!("@{seconds}"));
    let log = target
        .read(script.var("SINCE", since))
        .await
        .map(|found| found.text("log"))
        .unwrap_or_default();
    match pick(&log).as_slice() {
        [] => String::new(),
        lines => format!("\nthe kubelet says (journalctl -u kubelet):\n  {}", lines.join("\n  ")),
    }
}

/// What made it exit, if it did; otherwise its latest errors, each kind once.
fn pick(log: &str) -> Vec<String> {
    let errors: Vec<_> = log.lines().filter_map(error_text).collect();
    let is_fatal = |line: &&str| {
        ["command failed", "Failed to start", "Error: ", "panic: "]
            .iter()
            .any(|sign| line.contains(sign))
    };
    let any_fatal = errors.iter().any(is_fatal);
    let kind =
        |line: &str| line.chars().filter(|c| !c.is_ascii_digit()).take(60).collect::<String>();
    let mut picked: Vec<String> = Vec::new();
    for line in errors.iter().rev().filter(|line| is_fatal(line) == any_fatal) {
        let is_routine = ROUTINE.iter().any(|routine| line.contains(routine));
        if picked.len() < SHOWN
            && !is_routine
            && !picked.iter().any(|shown| kind(shown) == kind(line))
        {
            picked.push(line.chars().take(500).collect());
        }
    }
    picked.reverse();
    picked
}

/// An error line without klog's header, such as `E1225 07:00:00.000000 123 run.go:72] `.
fn error_text(line: &str) -> Option<&str> {
    if line.starts_with("Error: ")
        || line.starts_with("panic: ")
        || line.contains(": Failed at step ")
    {
        return Some(line);
    }
    let dated = line
        .strip_prefix(['E', 'F'])
        .filter(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))?;
    Some(dated.split_once("] ")?.1)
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
        assert_eq!(pick(log), [r#""command failed" err="swap is on""#]);
    }

    #[test]
    fn a_running_kubelet_shows_each_kind_of_error_once() {
        let log = "E1225 07:00:01.0 9 a.go:1] \"Eviction manager: failed to get summary stats\"\n\
                   E1225 07:00:02.0 9 b.go:1] \"Container runtime network not ready\" try=1\n\
                   E1225 07:00:07.0 9 b.go:1] \"Container runtime network not ready\" try=2\n";
        assert_eq!(pick(log), [r#""Container runtime network not ready" try=2"#]);
    }
}
