//! The few lines of the kubelet's and containerd's logs that say what went wrong.

const MAX_LINES: usize = 5;
const MAX_LINE_LENGTH: usize = 800;

/// Errors that every kubelet logs for a while as it starts.
const ROUTINE_ERRORS: [&str; 7] = [
    "Error updating node status, will retry",
    "Failed to get node when trying to set owner ref",
    "Eviction manager",
    "Error getting the current node from lister",
    "Skipping pod synchronization",
    "Image garbage collection failed once",
    "Unable to read config path",
];

/// Selects the errors that made the kubelet exit, if it did, and otherwise its latest errors. Each
/// kind of error appears once.
pub fn kubelet_errors(log: &str) -> Vec<String> {
    let errors: Vec<_> = log.lines().filter_map(error_text).collect();
    let any_fatal = errors.iter().any(|line| is_fatal(line));
    latest_of_each_kind(
        errors.into_iter().filter(|line| is_fatal(line) == any_fatal && !is_routine(line)),
    )
}

fn is_routine(line: &str) -> bool {
    // A kubelet is anonymous until it has its certificate, but must be allowed to ask for one.
    let is_before_certificate =
        line.contains("system:anonymous") && !line.contains("certificatesigningrequests");
    is_before_certificate || ROUTINE_ERRORS.iter().any(|routine| line.contains(routine))
}

/// Whether the line says why the kubelet, or systemd on its behalf, gave up.
pub(super) fn is_fatal(line: &str) -> bool {
    [
        "command failed",
        "Failed to start",
        "Error: ",
        "panic: ",
        ": Failed at step ",
        "Control process exited",
    ]
    .iter()
    .any(|marker| line.contains(marker))
}

/// Selects containerd's latest errors. Each kind of error appears once.
pub(super) fn containerd_errors(log: &str) -> Vec<String> {
    let errors = log.lines().filter_map(|line| {
        let logged = line.split_once(" level=error ").or(line.split_once(" level=fatal "));
        logged.map(|(_, text)| text).or(line.starts_with("containerd: ").then_some(line))
    });
    latest_of_each_kind(errors)
}

fn latest_of_each_kind<'a>(lines: impl DoubleEndedIterator<Item = &'a str>) -> Vec<String> {
    let kind =
        |line: &str| line.chars().filter(|c| !c.is_ascii_digit()).take(60).collect::<String>();
    let mut selected: Vec<String> = Vec::new();
    for line in lines.rev() {
        if selected.len() < MAX_LINES && !selected.iter().any(|shown| kind(shown) == kind(line)) {
            selected.push(line.chars().take(MAX_LINE_LENGTH).collect());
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
        || line.contains(": Control process exited")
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
        assert_eq!(kubelet_errors(log), [r#""command failed" err="swap is on""#]);
    }

    #[test]
    fn a_running_kubelet_shows_each_kind_of_error_once() {
        let log = "E1225 07:00:01.0 9 a.go:1] \"Eviction manager: failed to get summary stats\"\n\
                   E1225 07:00:02.0 9 b.go:1] \"Container runtime network not ready\" try=1\n\
                   E1225 07:00:07.0 9 b.go:1] \"Container runtime network not ready\" try=2\n";
        assert_eq!(kubelet_errors(log), [r#""Container runtime network not ready" try=2"#]);
    }
}
