//! A spread's names in CoreDNS's configuration.
//!
//! CoreDNS keeps running when it is given an invalid file, and then fails at its next start. So
//! muster does not edit a file that it cannot parse completely.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use anyhow::{Context, Result, bail, ensure};

pub type Names = BTreeMap<String, BTreeSet<IpAddr>>;

#[derive(Default)]
struct Server {
    /// Each zone, with a scheme and a port if it has them.
    keys: Vec<String>,
    /// The first line of each of its plugins.
    plugins: Vec<Vec<String>>,
}

impl Server {
    fn plugins<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Vec<String>> {
        self.plugins.iter().filter(move |words| words.first().is_some_and(|first| first == name))
    }

    /// Returns the zones that this block serves as plain DNS, with their ports.
    fn zones(&self) -> impl Iterator<Item = (String, &str)> {
        let plain =
            self.keys.iter().map(|key| key.trim_end_matches(',').trim_start_matches("dns://"));
        plain.filter(|key| !key.contains("://")).map(|key| {
            let (zone, port) = key.split_once(':').unwrap_or((key, "53"));
            (zone.trim_end_matches('.').to_lowercase(), port)
        })
    }
}

/// Returns the words of each line. A quoted word keeps its quotes, so that it is never mistaken for
/// a brace.
fn lines_of(text: &str) -> Result<Vec<Vec<String>>> {
    let mut lines = Vec::new();
    let mut line = Vec::new();
    let mut rest = text.chars().peekable();
    while let Some(first) = rest.next() {
        let mut word = String::from(first);
        match first {
            '\n' => lines.push(std::mem::take(&mut line)),
            '#' => while rest.next_if(|next| *next != '\n').is_some() {},
            '"' => {
                while let Some(next) = rest.next_if(|next| *next != '"') {
                    word.push(next);
                    word.extend(rest.next_if(|_| next == '\\'));
                }
                word.push(rest.next().context("a quote is not closed")?);
                line.push(word);
            }
            space if space.is_whitespace() => {}
            _ => {
                word.extend(std::iter::from_fn(|| {
                    rest.next_if(|next| !next.is_whitespace() && *next != '#')
                }));
                line.push(word);
            }
        }
    }
    lines.push(line);
    Ok(lines)
}

fn servers_in(text: &str) -> Result<Vec<Server>> {
    let mut servers = Vec::new();
    let mut open = Server::default();
    let mut depth = 0_usize;
    for line in lines_of(text)? {
        match depth {
            0 if line.first().is_some_and(|first| first == "import") => continue,
            1 => open.plugins.push(line.clone()),
            _ => {}
        }
        for word in line {
            match (word.as_str(), depth) {
                ("{", _) => depth += 1,
                ("}", 0) => bail!("it closes a brace that is not open"),
                ("}", 1) => {
                    depth = 0;
                    servers.push(std::mem::take(&mut open));
                }
                ("}", _) => depth -= 1,
                (_, 0) => open.keys.push(word),
                _ => {}
            }
        }
    }
    ensure!(depth == 0, "a brace is not closed");
    ensure!(open.keys.is_empty(), "it ends with words that are in no block");
    Ok(servers)
}

/// Whether a running CoreDNS notices a change.
pub fn is_reloaded(corefile: &str) -> bool {
    servers_in(corefile)
        .is_ok_and(|servers| servers.iter().any(|server| server.plugins("reload").next().is_some()))
}

/// Returns `corefile` with `names` between the marker lines of the spread `owner`. With no names,
/// the marker lines are removed too.
pub fn with_names(corefile: &str, owner: &str, names: &Names) -> Result<String> {
    let begin = format!("# BEGIN muster spread {owner} (format 1)");
    let end = format!("# END muster spread {owner}");
    let lines: Vec<_> = corefile.split_inclusive('\n').collect();
    let positions =
        |mark: &str| Vec::from_iter((0..lines.len()).filter(|at| lines[*at].trim() == mark));
    let (before, after) = match (&positions(&begin)[..], &positions(&end)[..]) {
        ([], []) if names.is_empty() => return Ok(corefile.into()),
        ([], []) => (muster_tasks::modules::with_final_newline(corefile), String::new()),
        ([first], [last]) if first < last => (lines[..*first].concat(), lines[last + 1..].concat()),
        _ => bail!("its lines '{begin}' and '{end}' are not one pair"),
    };
    // The text before and after the markers must each parse alone. Otherwise the markers are inside
    // a block.
    let servers: Vec<_> = servers_in(&before)?.into_iter().chain(servers_in(&after)?).collect();
    if names.is_empty() {
        return Ok(before + &after);
    }
    let is_main = |server: &&Server| server.plugins("kubernetes").next().is_some();
    let main =
        servers.iter().filter(is_main).find_map(|server| Some((server, server.zones().next()?.1)));
    let (main, port) = main.context("no block of it has the kubernetes plugin")?;
    // Copy the main block's `bind` lines, because a second listener on that port with other
    // addresses could not start.
    let binds: Vec<_> = main.plugins("bind").collect();
    ensure!(
        !binds.iter().copied().flatten().any(|word| word == "{" || word == "}"),
        "its bind has a block"
    );
    let binds: String = binds.iter().map(|words| format!("    {}\n", words.join(" "))).collect();
    let mut blocks = String::new();
    for (name, addresses) in names {
        let is_served = servers.iter().flat_map(Server::zones).any(|(zone, _)| zone == *name);
        ensure!(!is_served, "it already has a block for {name}");
        let records: String =
            addresses.iter().map(|address| format!("        {address} {name}\n")).collect();
        let plugin = match addresses.is_empty() {
            true => "template ANY ANY {\n        rcode NXDOMAIN\n".to_owned(),
            false => {
                format!("loadbalance\n    hosts {{\n{records}        ttl 5\n        no_reverse\n")
            }
        };
        blocks += &format!("{name}:{port} {{\n{binds}    {plugin}    }}\n}}\n");
    }
    Ok(format!("{before}{begin}\n{blocks}{end}\n{after}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const STOCK: &str = "import custom/*.server\n.:1053 { # a } in a comment\n  bind 192.0.2.9\n  \
        log . \"{ \\\" }\"\n  kubernetes cluster.local {\n    ttl 30\n  }\n  reload\n}\n";

    fn names(name: &str, addresses: &[&str]) -> Names {
        [(name.into(), addresses.iter().map(|address| address.parse().unwrap()).collect())].into()
    }

    #[test]
    fn each_spread_edits_its_own_part_in_place() {
        let web = names("web.a.svc.clusterset.local", &["192.0.2.2", "192.0.2.1"]);
        let with_first = with_names(STOCK, "a/web", &web).unwrap();
        assert_eq!(
            with_first.strip_prefix(STOCK).unwrap(),
            "# BEGIN muster spread a/web (format 1)
web.a.svc.clusterset.local:1053 {
    bind 192.0.2.9
    loadbalance
    hosts {
        192.0.2.1 web.a.svc.clusterset.local
        192.0.2.2 web.a.svc.clusterset.local
        ttl 5
        no_reverse
    }
}
# END muster spread a/web
"
        );
        let with_both =
            with_names(&with_first, "a/web2", &names("web2.a.svc.clusterset.local", &[])).unwrap();
        assert!(with_both.contains("rcode NXDOMAIN") && is_reloaded(&with_both));
        assert_eq!(with_names(&with_both, "a/web", &web).unwrap(), with_both);
        assert_eq!(with_names(&with_both, "a/web2", &Names::new()).unwrap(), with_first);
        assert_eq!(with_names(&with_first, "a/web", &Names::new()).unwrap(), STOCK);
    }

    #[test]
    fn a_corefile_that_coredns_would_reject_is_refused() {
        for (suffix, reason) in [
            ("dns://WEB.:53, other {\n}", "already has a block"),
            ("other {", "not closed"),
            ("}", "not open"),
            ("other\nerrors", "in no block"),
            ("other {\n log \"a\n}", "quote"),
            ("# END muster spread a/b", "not one pair"),
            ("x {\n# BEGIN muster spread a/b (format 1)\n# END muster spread a/b\n}", "not closed"),
        ] {
            let error =
                with_names(&format!("{STOCK}{suffix}"), "a/b", &names("web", &[])).unwrap_err();
            assert!(error.to_string().contains(reason), "{suffix}: {error}");
        }
    }
}
