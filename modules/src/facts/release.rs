//! What `os-release`, `lsb_release` and files such as `/etc/redhat-release` say about the
//! distribution.

use muster_inventory::{Map, map};

use super::raw::{RawFacts, values_in};

/// The distribution's identity, before the rules for specific distributions apply.
pub(super) struct Release {
    /// The distribution's ID in lower case. It is empty if no source names it.
    pub id: String,
    pub version: String,
    pub codename: Option<String>,
}

/// A line such as `Rocky Linux release 9.4 (Blue Onyx)`.
#[derive(Default)]
struct ReleaseLine<'a> {
    version: &'a str,
    codename: &'a str,
}

impl<'a> ReleaseLine<'a> {
    fn parse(text: &'a str) -> Self {
        let line = text.lines().next().unwrap_or_default();
        let bracketed = line.rsplit_once(')').and_then(|(before, _)| before.split_once('('));
        let (head, codename) = bracketed.unwrap_or((line, ""));
        let last_word = head
            .trim_end()
            .trim_end_matches(" LTS")
            .rsplit(|c: char| !matches!(c, '0'..='9' | 'a'..='z' | '.' | '+' | '-'))
            .next()
            .unwrap_or_default();
        match last_word.trim_start_matches(|c: char| !c.is_ascii_digit()) {
            "" => Self::default(),
            version => Self { version, codename },
        }
    }
}

/// The first file such as `/etc/centos-release`, as the name before the dash and the content.
fn release_file(raw: &RawFacts) -> Option<(&str, &str)> {
    const NOT_DISTRIBUTIONS: [&str; 9] =
        ["debian", "lsb", "oem", "os", "system", "plesk", "iredmail", "board", "ec2"];
    raw.names("/etc/", "").find_map(|file| {
        let (name, suffix) = file.rsplit_once(['-', '_'])?;
        let is_release = ["release", "version"].contains(&suffix)
            && !name.contains(['-', '.'])
            && !NOT_DISTRIBUTIONS.contains(&name);
        Some((name, raw.content(&format!("/etc/{file}"))?)).filter(|_| is_release)
    })
}

impl Release {
    pub fn read(raw: &RawFacts) -> Self {
        let os_release =
            raw.content("/etc/os-release").unwrap_or_else(|| raw.file("/usr/lib/os-release"));
        let setting = |key| values_in(os_release, key).last();
        let os = |key| setting(key).unwrap_or_default();
        let lsb_output = raw.text("lsb");
        let lsb = |key| values_in(&lsb_output, key).next().unwrap_or_default();
        let (file_id, file_text) = release_file(raw).unwrap_or_default();
        let line = ReleaseLine::parse(file_text);

        let id = first_non_empty([os("ID"), lsb("Distributor ID"), file_id]).to_lowercase();
        let is_debian_like = id == "debian" || os("ID_LIKE").split(' ').any(|id| id == "debian");
        let versions = [
            os("VERSION_ID"),
            lsb("Release"),
            line.version,
            ReleaseLine::parse(os("PRETTY_NAME")).version,
            ReleaseLine::parse(lsb("Description")).version,
            if is_debian_like { raw.file("/etc/debian_version") } else { "" },
        ];
        // The os-release of Debian and CentOS has only the major version.
        let version = match id.as_str() {
            "debian" => most_precise(&versions).to_owned(),
            "centos" => most_precise(&versions).split('.').take(2).collect::<Vec<_>>().join("."),
            _ => first_non_empty(versions).to_owned(),
        };
        let described =
            first_non_empty([codename_in(os("VERSION")), lsb("Codename"), line.codename]);
        let codename = setting("VERSION_CODENAME")
            .or(setting("UBUNTU_CODENAME"))
            .or(Some(described).filter(|name| !name.is_empty()));
        Self { id: id.replace(' ', "_"), version, codename: codename.map(String::from) }
    }
}

fn first_non_empty<const N: usize>(texts: [&str; N]) -> &str {
    texts.into_iter().find(|text| !text.is_empty()).unwrap_or_default()
}

/// The first of the `versions` that have the most dot-separated parts.
fn most_precise<'a>(versions: &[&'a str]) -> &'a str {
    let non_empty = versions.iter().copied().filter(|version| !version.is_empty());
    non_empty.rev().max_by_key(|version| version.matches('.').count()).unwrap_or_default()
}

/// The codename in a `VERSION` such as `9.4 (Blue Onyx)` or `14.04, Trusty Tahr`.
fn codename_in(version: &str) -> &str {
    let bracketed = version.split_once('(').and_then(|(_, rest)| rest.rsplit_once(')'));
    let name = bracketed.map(|(name, _)| name).or(version.split_once(',').map(|(_, name)| name));
    name.filter(|name| !name.contains(|c: char| c.is_ascii_digit())).unwrap_or_default().trim()
}

/// The `lsb` fact. It is empty on a host that has neither `lsb_release` nor `/etc/lsb-release`.
pub(super) fn lsb(raw: &RawFacts) -> Map {
    const KEYS: [(&str, &str, &str); 4] = [
        ("id", "Distributor ID", "DISTRIB_ID"),
        ("description", "Description", "DISTRIB_DESCRIPTION"),
        ("release", "Release", "DISTRIB_RELEASE"),
        ("codename", "Codename", "DISTRIB_CODENAME"),
    ];
    let output = raw.text("lsb");
    let mut lsb = Map::new();
    for (name, in_output, in_file) in KEYS {
        let value = if output.is_empty() {
            raw.values("/etc/lsb-release", in_file).last()
        } else {
            values_in(&output, in_output).last()
        };
        let Some(value) = value else { continue };
        lsb.insert(name.into(), value.into());
        if name == "release" {
            lsb.insert("major_release".into(), value.split('.').next().into());
        }
    }
    map! { "lsb" => lsb }
}
