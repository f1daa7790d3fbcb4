//! `iptables`.

use anyhow::{Result, ensure};
use muster_inventory::{Map, Release, Value, map};

use crate::arguments::{Presence, TextField, arguments, at_most_one_of, choices, texts_of};
use crate::catalogue::{Spec, module};
use crate::prefetch::prefetch;
use crate::program::{CommandLine, command_line};
use crate::{Call, Reply};

pub const IPTABLES: Spec = module!("iptables", IptablesArgs, iptables);

arguments! {
    struct IptablesArgs {
        table: Table = Table::Filter,
        chain: Option<String>,
        state: Presence = Presence::Present,
        action: Action = Action::Append,
        rule_num: Option<String>,
        ip_version: IpVersion = IpVersion::Ipv4,
        protocol: Option<String>,
        source: Option<String>,
        destination: Option<String>,
        tcp_flags: Option<Map>,
        r#match: Vec<String>,
        jump: Option<String>,
        gateway: Option<String>,
        log_prefix: Option<String>,
        log_level: Option<String>,
        goto: Option<String>,
        in_interface: Option<String>,
        out_interface: Option<String>,
        fragment: Option<String>,
        set_counters: Option<String>,
        source_port: Option<String>,
        destination_port: Option<String>,
        destination_ports: Vec<String>,
        to_ports: Option<String>,
        to_destination: Option<String>,
        to_source: Option<String>,
        syn: Syn = Syn::Ignore,
        set_dscp_mark: Option<String>,
        set_dscp_mark_class: Option<String>,
        comment: Option<String>,
        ctstate: Vec<String>,
        src_range: Option<String>,
        dst_range: Option<String>,
        match_set: Option<String>,
        match_set_flags: Option<String>,
        limit: Option<String>,
        limit_burst: Option<String>,
        uid_owner: Option<String>,
        gid_owner: Option<String>,
        reject_with: Option<String>,
        icmp_type: Option<String>,
        flush: bool,
        policy: Option<Policy>,
        wait: Option<String>,
        chain_management: bool,
        #[expect(dead_code, reason = "rules are listed with -S, which looks up no names")]
        numeric: bool,
    }
}

choices! {
    enum Table {
        Filter = "filter",
        Nat = "nat",
        Mangle = "mangle",
        Raw = "raw",
        Security = "security",
    }
}

choices! {
    enum Action {
        Append = "append",
        Insert = "insert",
    }
}

choices! {
    enum IpVersion {
        Ipv4 = "ipv4",
        Ipv6 = "ipv6",
        Both = "both",
    }
}

choices! {
    enum Syn {
        Ignore = "ignore",
        Match = "match",
        Negate = "negate",
    }
}

choices! {
    enum Policy {
        Accept = "ACCEPT",
        Drop = "DROP",
        Queue = "QUEUE",
        Return = "RETURN",
    }
}

fn check_arguments(args: &IptablesArgs) -> Result<()> {
    at_most_one_of!(args.set_dscp_mark, args.set_dscp_mark_class)?;
    ensure!(
        !args.flush || args.policy.is_none(),
        "parameters are mutually exclusive: flush|policy"
    );
    ensure!(
        args.flush || args.chain.is_some(),
        "Either chain or flush parameter must be specified."
    );
    ensure!(
        args.log_prefix.non_empty().or(args.log_level.non_empty()).is_none()
            || args.jump.as_deref().is_none_or(|jump| jump == "LOG"),
        "Logging options can only be used with the LOG jump target."
    );
    ensure!(
        Value::from(args.fragment.as_deref()).as_flag() != Some(false),
        "fragment cannot be false: leave it out, or give \"!\" for packets that are not later \
         fragments"
    );
    if let Some(flags) = tcp_flags(args) {
        ensure!(
            flags.len() == 2 && flags.contains_key("flags") && flags.contains_key("flags_set"),
            "tcp_flags takes flags and flags_set, and needs both"
        );
    }
    Ok(())
}

fn tcp_flags(args: &IptablesArgs) -> Option<&Map> {
    args.tcp_flags.as_ref().filter(|flags| !flags.is_empty())
}

async fn iptables(call: &Call<'_>, args: &IptablesArgs) -> Result<Reply> {
    check_arguments(args)?;
    let versions = match args.ip_version {
        IpVersion::Both => {
            call.release().require(Release::V2_19, "ip_version: both")?;
            vec![IpVersion::Ipv4, IpVersion::Ipv6]
        }
        one => vec![one],
    };
    let _lock = call.lock("iptables").await?;
    let mut changed = false;
    for version in versions {
        changed |= converge(call, args, version).await?;
    }
    Ok(Reply::new(changed).with_all(map! {
        "ip_version" => args.ip_version,
        "table" => args.table,
        "chain" => args.chain.as_deref(),
        "state" => args.state,
        "flush" => args.flush,
        "chain_management" => args.chain_management,
        "rule" => rule(args, args.ip_version, call.release()).words.join(" "),
    }))
}

/// Does the task in the tables of one version of IP. Returns whether that is a change.
async fn converge(call: &Call<'_>, args: &IptablesArgs, version: IpVersion) -> Result<bool> {
    let rule = rule(args, version, call.release()).words;
    let name = if version == IpVersion::Ipv6 { "ip6tables" } else { "iptables" };
    let on_chain = |action: &str| {
        command_line![name, "-w"]
            .args(args.wait.non_empty())
            .args(["-t", args.table.as_str(), action])
            .args(args.chain.as_deref())
    };
    prefetch!(call, call.query(&on_chain("-S")), call.query(&on_chain("-C").args(&rule)));
    let listed = call.query(&on_chain("-S")).await?;
    // Exit code 1 means that there is no such chain or rule. A higher one is an error.
    let listed = if listed.rc > 1 { listed.checked(&on_chain("-S"))? } else { listed };
    let mut steps = Vec::new();
    let mut chain_differs = false;
    if args.flush {
        steps.push(on_chain("-F"));
    } else if let Some(policy) = args.policy {
        let current = listed
            .stdout
            .lines()
            .find(|line| line.starts_with("-P "))
            .and_then(|line| line.rsplit(' ').next());
        ensure!(current.is_some(), "Can't detect current policy");
        steps.extend((current != Some(policy.as_str())).then(|| on_chain("-P").arg(policy)));
    } else if rule.is_empty() {
        // Ansible reports a change here even without `chain_management`, when it does not make one.
        chain_differs = listed.is_ok() != args.state.is_present();
        let manages_chain = chain_differs && args.chain_management;
        steps.extend(
            manages_chain.then(|| on_chain(if args.state.is_present() { "-N" } else { "-X" })),
        );
    } else if call.query(&on_chain("-C").args(&rule)).await?.is_ok() != args.state.is_present() {
        if args.state.is_present() && !listed.is_ok() && args.chain_management {
            steps.push(on_chain("-N"));
        }
        steps.push(match (args.state.is_present(), args.action) {
            (false, _) => on_chain("-D").args(&rule),
            (_, Action::Insert) => on_chain("-I").args(args.rule_num.non_empty()).args(&rule),
            _ => on_chain("-A").args(&rule),
        });
    }
    for step in &steps {
        call.change(step).await?;
    }
    Ok(chain_differs || !steps.is_empty())
}

/// The arguments that describe the rule. Their order matters: an option must follow the match or
/// the target that it belongs to.
fn rule(args: &IptablesArgs, version: IpVersion, release: Release) -> CommandLine {
    let names_match = |extension: &str| args.r#match.iter().any(|given| given == extension);
    // Adds the match that some options need, unless the task names it in `match`.
    let with_match = |rule: CommandLine, extension: &str, is_needed: bool| {
        rule.option("-m", (is_needed && !names_match(extension)).then_some(extension))
    };
    let jump = jump_target(args);
    let is_ipv6 = version == IpVersion::Ipv6;

    let mut rule = with_options(
        command_line![],
        &[("-p", &args.protocol), ("-s", &args.source), ("-d", &args.destination)],
    );
    rule = args.r#match.iter().fold(rule, |rule, extension| rule.arg("-m").arg(extension));
    if let Some(flags) = tcp_flags(args) {
        let joined = |name: &str| flags.get(name).map(|all| texts_of(all.one_or_many()).join(","));
        rule = rule.arg("--tcp-flags").args(joined("flags")).args(joined("flags_set"));
    }
    rule = with_options(rule.option("-j", jump), &[("--gateway", &args.gateway)]);
    rule = rule.option("--log-prefix", args.log_prefix.as_ref());
    rule = with_options(
        rule,
        &[("--log-level", &args.log_level), ("--to-destination", &args.to_destination)],
    );
    rule = with_match(rule, "multiport", !args.destination_ports.is_empty());
    rule = with_options(
        rule,
        &[
            ("--dports", &comma_separated(&args.destination_ports)),
            ("--to-source", &args.to_source),
            ("-g", &args.goto),
            ("-i", &args.in_interface),
            ("-o", &args.out_interface),
        ],
    );
    rule = rule
        .flag("!", args.fragment.or_empty().starts_with('!'))
        .flag("-f", args.fragment.is_some());
    rule = with_options(
        rule,
        &[
            ("-c", &args.set_counters),
            ("--source-port", &args.source_port),
            ("--destination-port", &args.destination_port),
            ("--to-ports", &args.to_ports),
            ("--set-dscp", &args.set_dscp_mark),
            ("--set-dscp-class", &args.set_dscp_mark_class),
        ],
    );
    rule = rule.flag("!", args.syn == Syn::Negate).flag("--syn", args.syn != Syn::Ignore);
    let states = comma_separated(&args.ctstate);
    if names_match("state") && !names_match("conntrack") {
        rule = with_options(rule, &[("--state", &states)]);
    } else {
        rule = with_match(rule, "conntrack", states.is_some());
        rule = with_options(rule, &[("--ctstate", &states)]);
    }
    rule = with_match(rule, "iprange", args.src_range.is_some() || args.dst_range.is_some());
    rule =
        with_options(rule, &[("--src-range", &args.src_range), ("--dst-range", &args.dst_range)]);
    rule = with_match(rule, "set", args.match_set.is_some());
    rule = with_options(rule, &[("--match-set", &args.match_set)]);
    rule = rule.args(args.match_set_flags.non_empty());
    // These matches are repeated where Ansible repeats them, or its rules would not be found again.
    let loads_once = release.iptables_loads_match_once();
    let has_limit = args.limit.is_some() || args.limit_burst.is_some();
    rule = match loads_once {
        true => with_match(rule, "limit", has_limit),
        false => rule.option("-m", has_limit.then_some("limit")),
    };
    rule = with_options(rule, &[("--limit", &args.limit), ("--limit-burst", &args.limit_burst)]);
    rule = with_match(rule, "owner", args.uid_owner.is_some());
    rule = with_options(rule, &[("--uid-owner", &args.uid_owner)]);
    let shares_owner = loads_once && args.uid_owner.is_some();
    rule = with_match(rule, "owner", args.gid_owner.is_some() && !shares_owner);
    rule = with_options(rule, &[("--gid-owner", &args.gid_owner)]);
    rule = rule.option("-j", (jump.is_none() && args.reject_with.is_some()).then_some("REJECT"));
    let icmp_option = if is_ipv6 { "--icmpv6-type" } else { "--icmp-type" };
    rule =
        with_options(rule, &[("--reject-with", &args.reject_with), (icmp_option, &args.icmp_type)]);
    with_match(rule, "comment", args.comment.is_some()).option("--comment", args.comment.as_ref())
}

/// The task's `jump`, or else the target that its other parameters imply.
fn jump_target(args: &IptablesArgs) -> Option<&str> {
    let logs = args.log_prefix.is_some() || args.log_level.is_some();
    let sets_dscp = args.set_dscp_mark.is_some() || args.set_dscp_mark_class.is_some();
    args.jump.non_empty().or(logs.then_some("LOG")).or(sets_dscp.then_some("DSCP"))
}

/// Adds each option whose value is given. A `!` before the value negates the option.
fn with_options(mut rule: CommandLine, options: &[(&str, &Option<String>)]) -> CommandLine {
    for (option, value) in options {
        let Some(value) = value else { continue };
        rule = match value.strip_prefix('!') {
            Some(negated) => rule.args(["!", option, negated.trim()]),
            None => rule.arg(option).arg(value),
        };
    }
    rule
}

fn comma_separated(items: &[String]) -> Option<String> {
    (!items.is_empty()).then(|| items.join(","))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::arguments::Field;

    fn rule_of(given: Map) -> String {
        rule_under(Release::V2_18, given)
    }

    fn rule_under(release: Release, given: Map) -> String {
        let args = IptablesArgs::read(&IPTABLES.validate_arguments(given).unwrap(), "");
        rule(&args, args.ip_version, release).words.join(" ")
    }

    #[test]
    fn later_releases_name_the_owner_match_once() {
        let given = map! { "uid_owner" => 1, "gid_owner" => 2 };
        let twice = "-m owner --uid-owner 1 -m owner --gid-owner 2";
        assert_eq!(rule_under(Release::V2_20, given.clone()), twice);
        assert_eq!(rule_under(Release::V2_21, given), "-m owner --uid-owner 1 --gid-owner 2");
    }

    #[test]
    fn an_option_follows_the_match_or_the_target_that_it_needs() {
        let given = map! {
            "comment" => "!web",
            "ctstate" => "NEW,RELATED",
            "destination_ports" => "80,443",
            "log_prefix" => "!in",
            "source" => "! 10.0.0.0/8",
        };
        let wanted = "! -s 10.0.0.0/8 -j LOG --log-prefix !in -m multiport --dports 80,443 \
            -m conntrack --ctstate NEW,RELATED -m comment --comment !web";
        assert_eq!(rule_of(given), wanted);
    }

    #[test]
    fn a_match_that_the_task_names_is_not_added_again() {
        let given = map! { "match" => "state,owner", "ctstate" => "NEW", "uid_owner" => 0 };
        assert_eq!(rule_of(given), "-m state -m owner --state NEW --uid-owner 0");
    }
}
