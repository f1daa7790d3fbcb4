//! What `apt-cache policy` says of packages and their sources.

use std::collections::HashMap;

use anyhow::Result;

use crate::Call;
use crate::program::command_line;

/// apt's policy for one package. A virtual package has no versions.
#[derive(Default)]
pub(in crate::packages) struct Policy {
    /// The version that apt would install.
    pub candidate: Option<String>,
    /// The known versions, newest first.
    pub versions: Vec<Version>,
}

pub(in crate::packages) struct Version {
    pub number: String,
    pub priority: i64,
    pub is_installed: bool,
    /// The first package index that lists this version.
    pub index: Option<String>,
}

/// The policies of `names`, by name. A name has its architecture if that is a foreign one. A name
/// that apt does not know is left out.
pub(in crate::packages) async fn query(
    call: &Call<'_>,
    names: &[String],
    default_release: Option<&str>,
) -> Result<HashMap<String, Policy>> {
    if names.is_empty() {
        return Ok(HashMap::new());
    }
    let release = default_release.map(|name| format!("APT::Default-Release={name}"));
    let program =
        command_line!["apt-cache", "-o", "APT::Cmd::Pattern-Only=true"].option("-o", release);
    Ok(parse(&call.read(&program.arg("policy").args(names)).await?))
}

pub(in crate::packages) fn parse(text: &str) -> HashMap<String, Policy> {
    let mut all: Vec<(String, Policy)> = Vec::new();
    for line in text.lines() {
        if let Some(name) = line.strip_suffix(':').filter(|_| !line.starts_with(' ')) {
            all.push((name.into(), Policy::default()));
        } else if let Some((_, policy)) = all.last_mut() {
            policy.read_line(line);
        }
    }
    all.into_iter().collect()
}

impl Policy {
    fn read_line(&mut self, line: &str) {
        if let Some(candidate) = line.strip_prefix("  Candidate: ") {
            self.candidate = (candidate != "(none)").then(|| candidate.into());
        } else if line.starts_with("      ") {
            if let Some(version) = self.versions.last_mut().filter(|last| last.index.is_none()) {
                version.index = index_of(line);
            }
        } else if let Some(rest) = line.strip_prefix(" *** ").or(line.strip_prefix("     ")) {
            let mut words = rest.split(' ');
            self.versions.push(Version {
                number: words.next().unwrap_or_default().into(),
                priority: words.next().and_then(|word| word.parse().ok()).unwrap_or(0),
                is_installed: line.starts_with(" *** "),
                index: None,
            });
        }
    }
}

/// What follows the priority in a line such as
/// ` 500 http://deb.debian.org/debian bookworm/main amd64 Packages`.
fn index_of(line: &str) -> Option<String> {
    let (priority, index) = line.trim().split_once(' ')?;
    priority.parse::<i64>().ok().map(|_| index.into())
}

/// The `Origin` of each index, from `apt-cache policy` with no package.
pub(in crate::packages) fn parse_origins(text: &str) -> HashMap<String, String> {
    let origin_of = |release: &str| {
        let release = release.trim_start().strip_prefix("release ")?;
        let mut parts = release.split(',').skip_while(|part| !part.starts_with("o="));
        let first = parts.next()?.strip_prefix("o=")?;
        // An origin may hold commas. The next field starts with a letter and `=`.
        let rest = parts.take_while(|part| part.get(1..2) != Some("="));
        Some([first].into_iter().chain(rest).collect::<Vec<_>>().join(","))
    };
    let pairs = text.lines().zip(text.lines().skip(1));
    pairs.filter_map(|(index, release)| index_of(index).zip(origin_of(release))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_policy_has_its_versions_and_their_first_indexes() {
        let text = "web:i386:\n  Installed: 1.0\n  Candidate: 1.0\n  Version table:\n     \
            2.0 -1\n        500 file:/new ./ Packages\n *** 1.0 500 (phased 10%)\n        \
            500 file:/old ./ Packages\n        100 /var/lib/dpkg/status\n\
            mta:\n  Installed: (none)\n  Candidate: (none)\n  Version table:\n";
        let all = parse(text);
        let versions = all["web:i386"].versions.iter().map(|version| {
            (&*version.number, version.priority, version.is_installed, version.index.as_deref())
        });
        assert_eq!(
            versions.collect::<Vec<_>>(),
            [
                ("2.0", -1, false, Some("file:/new ./ Packages")),
                ("1.0", 500, true, Some("file:/old ./ Packages"))
            ]
        );
        assert_eq!(all["web:i386"].candidate.as_deref(), Some("1.0"));
        assert!(all["mta"].candidate.is_none() && all["mta"].versions.is_empty());
    }

    #[test]
    fn an_origin_may_hold_a_comma() {
        let text = "Package files:\n 100 /var/lib/dpkg/status\n     release a=now\n \
            500 file:/old ./ Packages\n     release v=1,o=Samples, Inc.,a=old,c=\n";
        let wanted = [("file:/old ./ Packages".to_owned(), "Samples, Inc.".to_owned())];
        assert_eq!(parse_origins(text), wanted.into());
    }
}
