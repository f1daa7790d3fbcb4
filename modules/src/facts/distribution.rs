//! Facts about the distribution.

use muster_inventory::{Map, Value, map, upper_first};

use super::raw::{RawFacts, values_in};
use super::release::Release;

const OS_RELEASE: &str = "/etc/os-release";

/// Ansible's families, each with the distributions that do not have its name.
const FAMILIES: [(&str, &str); 7] = [
    (
        "RedHat",
        "Alibaba,AlmaLinux,Amazon,Amzn,Ascendos,CentOS,CloudLinux,EulerOS,EuroLinux,Fedora,\
         Kylin Linux Advanced Server,MIRACLE,OEL,openEuler,OracleLinux,OVS,PSBM,RHEL,Rocky,\
         Scientific,SLC,TencentOS,Virtuozzo,XenServer",
    ),
    (
        "Debian",
        "Cumulus Linux,Deepin,Devuan,Kali,KDE neon,Linux Mint,Neon,OSMC,Pardus GNU/Linux,Parrot,\
         Pop!_OS,Raspbian,SteamOS,Ubuntu,Uos",
    ),
    (
        "Suse",
        "ALP-Dolomite,openSUSE,openSUSE Leap,openSUSE Tumbleweed,SL-Micro,SLED,SLES,SLES_SAP,SuSE,\
         SUSE_LINUX",
    ),
    ("Archlinux", "Antergos,Manjaro"),
    ("Gentoo", "Funtoo"),
    ("Mandrake", "Mandriva"),
    ("ClearLinux", "Clear Linux Mix,Clear Linux OS"),
];

/// A file that may identify the distribution.
struct ReleaseFile<'a> {
    raw: &'a RawFacts,
    release: &'a Release,
    text: &'a str,
}

/// A rule for one variety of release file. It returns `None` if the file is not of that variety.
/// Otherwise it returns the facts that the file decides, without `distribution_` in their names.
type Recognize = fn(&ReleaseFile<'_>) -> Option<Map>;

/// Each row has a path, Ansible's name for that variety of file, and its rule. The first row whose
/// rule recognizes its file is used.
const VARIETIES: &[(&str, &str, Recognize)] = &[
    ("/etc/altlinux-release", "Altlinux", |file| file.or_first_word("ALT")),
    ("/etc/oracle-release", "OracleLinux", |file| file.or_first_word("Oracle Linux")),
    ("/etc/slackware-version", "Slackware", slackware),
    ("/etc/centos-release", "CentOS", centos),
    ("/etc/redhat-release", "RedHat", |file| file.or_first_word("Red Hat")),
    ("/etc/vmware-release", "VMwareESX", |_| Some(Map::new())),
    ("/etc/openwrt_release", "OpenWrt", |file| file.in_lsb_format("OpenWrt")),
    (OS_RELEASE, "Amazon", amazon),
    ("/etc/system-release", "Amazon", amazon_without_os_release),
    ("/etc/alpine-release", "Alpine", |file| Some(map! { "version" => file.text })),
    ("/etc/arch-release", "Archlinux", |_| Some(Map::new())),
    (OS_RELEASE, "Archlinux", |file| file.text.contains("Arch Linux").then(Map::new)),
    (OS_RELEASE, "SUSE", suse),
    (OS_RELEASE, "Debian", debian),
    ("/etc/lsb-release", "Debian", debian),
    ("/etc/lsb-release", "Mandriva", |file| file.in_lsb_format("Mandriva")),
    ("/etc/sourcemage-release", "SMGL", |file| file.or_first_word("Source Mage GNU/Linux")),
    ("/usr/lib/os-release", "ClearLinux", clear_linux),
    ("/etc/coreos/update.conf", "Coreos", coreos),
    (OS_RELEASE, "Flatcar", flatcar),
    (OS_RELEASE, "NA", any_other),
];

pub(super) fn distribution(raw: &RawFacts) -> Map {
    let release = Release::read(raw);
    let version = if release.version.is_empty() { "NA" } else { &release.version };
    let mut facts = map! {
        "name" => if release.id.is_empty() { "OtherLinux".into() } else { upper_first(&release.id) },
        "version" => version,
        "major_version" => major(version),
        "release" => release.codename.as_deref().unwrap_or("NA"),
    };
    facts.extend(from_release_file(raw, &release).unwrap_or_default());
    let name = facts.shift_remove("name").unwrap_or(Value::Null).to_string();
    let family =
        FAMILIES.iter().find(|(_, members)| members.split(',').any(|member| member == name));
    let family = family.map_or(name.as_str(), |(family, _)| family);
    let details =
        facts.into_iter().map(|(key, value)| (format!("distribution_{key}").into(), value));
    map! { "distribution" => &name, "os_family" => family }.into_iter().chain(details).collect()
}

fn from_release_file(raw: &RawFacts, release: &Release) -> Option<Map> {
    VARIETIES.iter().find_map(|(path, variety, recognize)| {
        // These two files identify the distribution even when they are empty.
        let is_marker = ["/etc/arch-release", "/etc/vmware-release"].contains(path);
        let text = if is_marker { raw.exists(path).then_some("") } else { raw.content(path) }?;
        let recognized = recognize(&ReleaseFile { raw, release, text })?;
        let mut facts =
            map! { "name" => *variety, "file_path" => *path, "file_variety" => *variety };
        if !is_marker {
            facts.insert("file_parsed".into(), true.into());
        }
        facts.extend(recognized);
        Some(facts)
    })
}

impl ReleaseFile<'_> {
    fn setting(&self, key: &'static str) -> Option<&str> {
        values_in(self.text, key).next()
    }

    /// Recognizes the file of the distribution `original`. If the file does not name it, its first
    /// word is the name, because rebuilds of a distribution keep its file and put their own name
    /// first.
    fn or_first_word(&self, original: &str) -> Option<Map> {
        Some(if self.text.contains(original) {
            map! { "file_search_string" => original }
        } else {
            map! { "name" => self.text.split_whitespace().next() }
        })
    }

    fn in_lsb_format(&self, name: &str) -> Option<Map> {
        // Ansible takes only a value in double quotes.
        let quoted = |key| self.setting(key).filter(|_| self.text.contains(&format!("{key}=\"")));
        self.text.contains(name).then(|| {
            present_facts([
                ("version", quoted("DISTRIB_RELEASE")),
                ("release", quoted("DISTRIB_CODENAME")),
            ])
        })
    }
}

fn present_facts<const N: usize>(facts: [(&str, Option<&str>); N]) -> Map {
    facts.into_iter().filter_map(|(name, value)| Some((name.into(), value?.into()))).collect()
}

fn major(version: &str) -> &str {
    version.split('.').next().unwrap_or_default()
}

fn minor(version: &str) -> Option<&str> {
    version.split('.').nth(1)
}

fn slackware(file: &ReleaseFile<'_>) -> Option<Map> {
    let version = file.text.split_whitespace().find(|word| word.contains('.'));
    file.text.contains("Slackware").then(|| present_facts([("version", version)]))
}

fn centos(file: &ReleaseFile<'_>) -> Option<Map> {
    if file.text.contains("CentOS Stream") {
        return Some(map! { "release" => "Stream" });
    }
    file.text.contains("TencentOS Server").then(|| map! { "name" => "TencentOS" })
}

fn amazon(file: &ReleaseFile<'_>) -> Option<Map> {
    let minor = file.setting("VERSION_ID").map(|version| minor(version).unwrap_or("NA"));
    file.text.contains("Amazon").then(|| present_facts([("minor_version", minor)]))
}

fn amazon_without_os_release(file: &ReleaseFile<'_>) -> Option<Map> {
    let number = file.text.split_whitespace().find(|word| word.parse::<u64>().is_ok());
    file.text.contains("Amazon").then(|| map! { "version" => number.unwrap_or("NA") })
}

/// On SUSE, the `release` fact is the service pack.
fn suse(file: &ReleaseFile<'_>) -> Option<Map> {
    let text = file.text.to_lowercase();
    let product = file.raw.link_target("/etc/products.d/baseproduct").unwrap_or_default();
    let is_for_sap = product.ends_with("SLES_SAP.prod");
    let name = if is_for_sap { Some("SLES_SAP") } else { file.setting("NAME") };
    let service_pack = file.setting("VERSION_ID").and_then(|version| {
        if text.contains("open") {
            Some(minor(version).unwrap_or_default())
        } else {
            text.contains("enterprise").then(|| minor(version).unwrap_or("0"))
        }
    });
    text.contains("suse").then(|| present_facts([("name", name), ("release", service_pack)]))
}

fn debian(file: &ReleaseFile<'_>) -> Option<Map> {
    const NAMES: [(&str, &[&str]); 10] = [
        ("Debian", &["Debian", "Raspbian"]),
        ("Ubuntu", &["Ubuntu"]),
        ("SteamOS", &["SteamOS"]),
        ("Kali", &["Kali"]),
        ("Parrot", &["Parrot"]),
        ("Devuan", &["Devuan"]),
        ("Cumulus Linux", &["Cumulus"]),
        ("Linux Mint", &["Mint"]),
        ("Uos", &["UOS", "Uos", "uos"]),
        ("Deepin", &["Deepin", "deepin"]),
    ];
    let (name, _) =
        NAMES.into_iter().find(|(_, words)| words.iter().any(|word| file.text.contains(word)))?;
    let pretty_name = file.setting("PRETTY_NAME").unwrap_or_default();
    let bracketed = pretty_name.split_once(" (").and_then(|(_, rest)| rest.split(')').next());
    let release = match name {
        "Debian" => bracketed,
        "Devuan" => bracketed.or(pretty_name.rsplit_once(' ').map(|(_, word)| word)),
        "Kali" | "Parrot" => file.setting("DISTRIB_RELEASE"),
        "Cumulus Linux" => file.setting("VERSION"),
        _ => None,
    };
    let minor = minor(file.raw.file("/etc/debian_version")).filter(|_| name == "Debian");
    Some(present_facts([("name", Some(name)), ("release", release), ("minor_version", minor)]))
}

fn clear_linux(file: &ReleaseFile<'_>) -> Option<Map> {
    let name = file.setting("NAME").filter(|name| name.contains("Clear Linux"))?;
    Some(present_facts([("name", Some(name)), ("release", file.setting("ID"))]))
}

fn coreos(file: &ReleaseFile<'_>) -> Option<Map> {
    (file.release.id == "coreos").then(|| present_facts([("release", file.setting("GROUP"))]))
}

fn flatcar(file: &ReleaseFile<'_>) -> Option<Map> {
    let version = file.setting("VERSION");
    let facts = present_facts([("version", version), ("major_version", version.map(major))]);
    (file.release.id == "flatcar").then_some(facts)
}

fn any_other(file: &ReleaseFile<'_>) -> Option<Map> {
    let version = file.setting("VERSION").filter(|_| file.release.version.is_empty());
    Some(present_facts([("name", file.setting("NAME")), ("version", version)]))
}
