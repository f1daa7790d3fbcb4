//! What rpm knows, and how it names and orders packages.

use std::cmp::Ordering;
use std::fmt;

use anyhow::{Context, Result};

use super::DnfArgs;
use crate::Call;
use crate::arguments::TextField;
use crate::packages::pattern::Pattern;
use crate::program::{CommandLine, command_line};

#[derive(Clone, PartialEq)]
pub(super) struct Package {
    pub name: String,
    pub epoch: String,
    pub version: String,
    pub release: String,
    pub arch: String,
    pub repository: String,
}

impl fmt::Display for Package {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, epoch, version, release, arch, .. } = self;
        let epoch = if epoch == "0" { String::new() } else { format!("{epoch}:") };
        write!(f, "{name}-{epoch}{version}-{release}.{arch}")
    }
}

impl Package {
    /// Whether `pattern` names it, in any of the forms from `name` to
    /// `name-epoch:version-release.arch`.
    pub fn is_named_by(&self, pattern: &Pattern) -> bool {
        let Self { name, epoch, version, release, arch, .. } = self;
        if pattern.matches(name) || pattern.matches(&format!("{name}.{arch}")) {
            return true;
        }
        [format!("{name}-{version}"), format!("{name}-{epoch}:{version}")].iter().any(|start| {
            pattern.matches(start)
                || pattern.matches(&format!("{start}-{release}"))
                || pattern.matches(&format!("{start}-{release}.{arch}"))
        })
    }

    /// Compares by epoch, then version, then release.
    pub fn compare(&self, other: &Self) -> Ordering {
        compare_versions(&self.epoch, &other.epoch)
            .then_with(|| compare_versions(&self.version, &other.version))
            .then_with(|| compare_versions(&self.release, &other.release))
    }
}

/// The parts of a version, in the order in which rpm sorts their kinds.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Segment<'a> {
    Tilde,
    End,
    Caret,
    Letters(&'a str),
    /// The count of digits, and then the digits, with no leading zeros.
    Number(usize, &'a str),
}

fn segments(version: &str) -> Vec<Segment<'_>> {
    let mut all = Vec::new();
    let mut rest = version;
    while let Some(first) = rest.chars().next() {
        let length = if first.is_ascii_digit() {
            rest.bytes().take_while(u8::is_ascii_digit).count()
        } else {
            rest.bytes().take_while(u8::is_ascii_alphabetic).count().max(first.len_utf8())
        };
        let (text, after) = rest.split_at(length);
        let digits = text.trim_start_matches('0');
        match first {
            '~' => all.push(Segment::Tilde),
            '^' => all.push(Segment::Caret),
            '0'..='9' => all.push(Segment::Number(digits.len(), digits)),
            'a'..='z' | 'A'..='Z' => all.push(Segment::Letters(text)),
            _ => {}
        }
        rest = after;
    }
    all.push(Segment::End);
    all
}

fn compare_versions(left: &str, right: &str) -> Ordering {
    segments(left).cmp(&segments(right))
}

/// Parses lines that each have a name, an epoch, a version, a release, an architecture and a
/// repository.
pub(super) fn parse(listed: &str) -> Vec<Package> {
    let read = |line: &str| {
        let [name, epoch, version, release, arch, repository] =
            line.split(' ').map(String::from).collect::<Vec<_>>().try_into().ok()?;
        Some(Package { name, epoch, version, release, arch, repository })
    };
    // rpm lists the keys that it trusts as packages.
    listed.lines().filter_map(read).filter(|package| package.name != "gpg-pubkey").collect()
}

const FORMAT: &str = r"%{NAME} %{EPOCHNUM} %{VERSION} %{RELEASE} %{ARCH} @System\n";

fn query(args: &DnfArgs) -> CommandLine {
    command_line!["rpm", "-q", "--qf", FORMAT].option("--root", args.installroot.non_empty())
}

pub(super) async fn installed(call: &Call<'_>, args: &DnfArgs) -> Result<Vec<Package>> {
    let program = query(args).arg("--all");
    let result = call.query(&program).await?;
    // A new root has no database yet.
    let is_new_root = args.installroot.is_some() && result.stdout.is_empty();
    Ok(if is_new_root { Vec::new() } else { parse(&result.checked(&program)?.stdout) })
}

/// The installed packages that provide a capability, or own a file.
pub(super) async fn providers(
    call: &Call<'_>,
    args: &DnfArgs,
    capability: &str,
) -> Result<Vec<Package>> {
    let result = call.query(&query(args).args(["--whatprovides", capability])).await?;
    Ok(if result.is_ok() { parse(&result.stdout) } else { Vec::new() })
}

pub(super) async fn in_file(call: &Call<'_>, path: &str) -> Result<Package> {
    let shown =
        call.read(&command_line!["rpm", "-qp", "--nosignature", "--qf", FORMAT, path]).await?;
    parse(&shown).pop().with_context(|| format!("{path} is not an rpm file"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_sort_as_in_rpm() {
        let ascending = ["1.0~rc1", "1.0", "1.0^git1", "1.0a", "1.0.1", "1.9", "1.10", "2"];
        for pair in ascending.windows(2) {
            assert_eq!(compare_versions(pair[0], pair[1]), Ordering::Less, "{pair:?}");
        }
        assert_eq!(compare_versions("1.01_é", "1.1"), Ordering::Equal);
    }

    #[test]
    fn a_package_has_several_names() {
        let package = parse("web-server 2 1.0 3.el9 x86_64 lab").remove(0);
        let names = |text| package.is_named_by(&Pattern::new(text).unwrap());
        for text in [
            "web-server",
            "web-server.x86_64",
            "web-server-1.0",
            "web-server-2:1.0-3.el9",
            "web-*-1.*",
        ] {
            assert!(names(text), "{text}");
        }
        for text in ["web", "web-server-1", "web-server.i686", "web-server-0:1.0", "Web-server"] {
            assert!(!names(text), "{text}");
        }
    }
}
