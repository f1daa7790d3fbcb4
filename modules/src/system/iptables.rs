//! `iptables`.

use anyhow::{Result, ensure};
use muster_inventory::{Map, Value, map};

use crate::catalogue::{Spec, module};
use crate::prefetch::prefetch;
use crate::program::{CommandLine, command_line};
use crate::{Call, Reply};

pub const IPTABLES: Spec = module(
    "iptables",
    "table:filter,nat,mangle,raw,security=filter chain state:absent,present=present \
     action:append,insert=append rule_num ip_version:ipv4,ipv6=ipv4 protocol source destination \
     tcp_flags:dict match:list jump gateway log_prefix log_level goto in_interface out_interface \
     fragment set_counters source_port destination_port destination_ports:list to_ports \
     to_destination to_source syn:ignore,match,negate=ignore set_dscp_mark set_dscp_mark_class \
     comment ctstate:list src_range dst_range match_set match_set_flags limit limit_burst \
     uid_owner gid_owner reject_with icmp_type flush:bool policy:ACCEPT,DROP,QUEUE,RETURN wait \
     chain_management:bool numeric:bool",
    |call| Box::pin(iptables(call)),
);

fn check_arguments(call: &Call<'_>) -> Result<()> {
    call.at_most_one_of(&["set_dscp_mark", "set_dscp_mark_class"])?;
    ensure!(
        !call.flag("flush") || !call.has("policy"),
        "parameters are mutually exclusive: flush|policy"
    );
    ensure!(
        call.flag("flush") || call.has("chain"),
        "Either chain or flush parameter must be specified."
    );
    ensure!(
        call.non_empty("log_prefix").or(call.non_empty("log_level")).is_none()
            || call.text("jump").is_none_or(|jump| jump == "LOG"),
        "Logging options can only be used with the LOG jump target."
    );
    ensure!(
        call.value("fragment").and_then(Value::as_flag) != Some(false),
        "fragment cannot be false: leave it out, or give \"!\" for packets that are not later \
         fragments"
    );
    if let Some(flags) = tcp_flags(call) {
        ensure!(
            flags.len() == 2 && flags.contains_key("flags") && flags.contains_key("flags_set"),
            "tcp_flags takes flags and flags_set, and needs both"
        );
    }
    Ok(())
}

fn tcp_flags<'a>(call: &'a Call<'_>) -> Option<&'a Map> {
    call.value("tcp_flags")?.as_map().filter(|flags| !flags.is_empty())
}

async fn iptables(call: &Call<'_>) -> Result<Reply> {
    check_arguments(call)?;
    let rule = rule(call).words;
    let name = if call.text_or_empty("ip_version") == "ipv6" { "ip6tables" } else { "iptables" };
    let on_chain = |action: &str| {
        command_line![name, "-w"]
            .args(call.non_empty("wait"))
            .args(["-t", call.text_or_empty("table"), action])
            .args(call.text("chain"))
    };
    let _lock = call.lock("iptables").await?;
    prefetch!(call, call.query(&on_chain("-S")), call.query(&on_chain("-C").args(&rule)));
    let listed = call.query(&on_chain("-S")).await?;
    // Exit code 1 means that there is no such chain or rule. A higher one is an error.
    let listed = if listed.rc > 1 { listed.checked(&on_chain("-S"))? } else { listed };
    let mut steps = Vec::new();
    let mut chain_differs = false;
    if call.flag("flush") {
        steps.push(on_chain("-F"));
    } else if let Some(policy) = call.text("policy") {
        let current = listed
            .stdout
            .lines()
            .find(|line| line.starts_with("-P "))
            .and_then(|line| line.rsplit(' ').next());
        ensure!(current.is_some(), "Can't detect current policy");
        steps.extend((current != Some(policy)).then(|| on_chain("-P").arg(policy)));
    } else if rule.is_empty() {
        // Ansible reports a change here even without `chain_management`, when it does not make one.
        chain_differs = listed.is_ok() != call.wants_present();
        let manages_chain = chain_differs && call.flag("chain_management");
        steps.extend(
            manages_chain.then(|| on_chain(if call.wants_present() { "-N" } else { "-X" })),
        );
    } else if call.query(&on_chain("-C").args(&rule)).await?.is_ok() != call.wants_present() {
        if call.wants_present() && !listed.is_ok() && call.flag("chain_management") {
            steps.push(on_chain("-N"));
        }
        steps.push(match (call.wants_present(), call.text_or_empty("action")) {
            (false, _) => on_chain("-D").args(&rule),
            (_, "insert") => on_chain("-I").args(call.non_empty("rule_num")).args(&rule),
            _ => on_chain("-A").args(&rule),
        });
    }
    for step in &steps {
        call.change(step).await?;
    }
    let echoed = ["ip_version", "table", "chain", "state"]
        .map(|name| (name.into(), call.value(name).into()));
    Ok(Reply::new(chain_differs || !steps.is_empty()).with_all(echoed.into()).with_all(map! {
        "flush" => call.flag("flush"),
        "chain_management" => call.flag("chain_management"),
        "rule" => rule.join(" "),
    }))
}

/// The arguments that describe the rule. Their order matters: an option must follow the match or
/// the target that it belongs to.
fn rule(call: &Call<'_>) -> CommandLine {
    let has = |name: &&str| !call.list(name).is_empty();
    let with_options = |rule: CommandLine, options: &[(&str, &str)]| {
        options.iter().filter(|(name, _)| has(name)).fold(rule, |rule, (name, option)| {
            let value = call.list(name).join(",");
            let negated =
                value.strip_prefix('!').filter(|_| !["comment", "log_prefix"].contains(name));
            rule.flag("!", negated.is_some())
                .arg(option)
                .arg(negated.map_or(value.as_str(), str::trim))
        })
    };
    let matches = call.list("match");
    let with_match = |rule: CommandLine, extension: &str, options: &[(&str, &str)]| {
        let is_needed = options.iter().any(|(name, _)| has(name))
            && !matches.iter().any(|given| given == extension);
        with_options(rule.option("-m", is_needed.then_some(extension)), options)
    };
    let implied = [
        ("log_prefix", "LOG"),
        ("log_level", "LOG"),
        ("set_dscp_mark", "DSCP"),
        ("set_dscp_mark_class", "DSCP"),
    ];
    let jump = call
        .non_empty("jump")
        .or(implied.iter().find(|(name, _)| has(name)).map(|(_, target)| *target));
    let mut rule = with_options(
        command_line![],
        &[("protocol", "-p"), ("source", "-s"), ("destination", "-d")],
    );
    rule = matches.iter().fold(rule, |rule, extension| rule.arg("-m").arg(extension));
    if let Some(flags) = tcp_flags(call) {
        let joined = |name: &str| {
            flags.get(name).map(|all| {
                all.one_or_many().iter().map(ToString::to_string).collect::<Vec<_>>().join(",")
            })
        };
        rule = rule.arg("--tcp-flags").args(joined("flags")).args(joined("flags_set"));
    }
    rule = with_options(
        rule.option("-j", jump),
        &[
            ("gateway", "--gateway"),
            ("log_prefix", "--log-prefix"),
            ("log_level", "--log-level"),
            ("to_destination", "--to-destination"),
        ],
    );
    rule = with_match(rule, "multiport", &[("destination_ports", "--dports")]);
    rule = with_options(
        rule,
        &[
            ("to_source", "--to-source"),
            ("goto", "-g"),
            ("in_interface", "-i"),
            ("out_interface", "-o"),
        ],
    );
    rule = rule
        .flag("!", call.text_or_empty("fragment").starts_with('!'))
        .flag("-f", call.has("fragment"));
    rule = with_options(
        rule,
        &[
            ("set_counters", "-c"),
            ("source_port", "--source-port"),
            ("destination_port", "--destination-port"),
            ("to_ports", "--to-ports"),
        ],
    );
    rule = with_options(
        rule,
        &[("set_dscp_mark", "--set-dscp"), ("set_dscp_mark_class", "--set-dscp-class")],
    );
    rule = rule
        .flag("!", call.text_or_empty("syn") == "negate")
        .flag("--syn", call.text_or_empty("syn") != "ignore");
    let uses_state_match = matches.iter().any(|given| given == "state")
        && !matches.iter().any(|given| given == "conntrack");
    rule = match uses_state_match {
        true => with_options(rule, &[("ctstate", "--state")]),
        false => with_match(rule, "conntrack", &[("ctstate", "--ctstate")]),
    };
    rule =
        with_match(rule, "iprange", &[("src_range", "--src-range"), ("dst_range", "--dst-range")]);
    rule = with_match(rule, "set", &[("match_set", "--match-set")])
        .args(call.non_empty("match_set_flags"));
    // Each of these is a match of its own, as in Ansible's rules, which would otherwise not be
    // found again.
    rule = rule.option("-m", (has(&"limit") || has(&"limit_burst")).then_some("limit"));
    rule = with_options(rule, &[("limit", "--limit"), ("limit_burst", "--limit-burst")]);
    rule = with_match(rule, "owner", &[("uid_owner", "--uid-owner")]);
    rule = with_match(rule, "owner", &[("gid_owner", "--gid-owner")]);
    rule = rule.option("-j", (jump.is_none() && has(&"reject_with")).then_some("REJECT"));
    let icmp_option =
        if call.text_or_empty("ip_version") == "ipv6" { "--icmpv6-type" } else { "--icmp-type" };
    rule = with_options(rule, &[("reject_with", "--reject-with"), ("icmp_type", icmp_option)]);
    with_match(rule, "comment", &[("comment", "--comment")])
}
