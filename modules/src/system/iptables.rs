//! `iptables`.

use anyhow::{Result, ensure};
use muster_inventory::{Map, Value, map};

use crate::catalogue::{Spec, module};
use crate::foresight::foresee;
use crate::program::{Words, words};
use crate::{Call, Reply};

pub const IPTABLES: Spec = module(
    "iptables",
    "table:filter,nat,mangle,raw,security=filter chain state:absent,present=present action:append,insert=append \
     rule_num ip_version:ipv4,ipv6=ipv4 protocol source destination tcp_flags:dict match:list jump gateway log_prefix \
     log_level goto in_interface out_interface fragment set_counters source_port destination_port \
     destination_ports:list to_ports to_destination to_source syn:ignore,match,negate=ignore set_dscp_mark \
     set_dscp_mark_class comment ctstate:list src_range dst_range match_set match_set_flags limit limit_burst \
     uid_owner gid_owner reject_with icmp_type flush:bool policy:ACCEPT,DROP,QUEUE,RETURN wait chain_management:bool \
     numeric:bool",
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
        call.filled("log_prefix").or(call.filled("log_level")).is_none()
            || call.text("jump").is_none_or(|jump| jump == "LOG"),
        "Logging options can only be used with the LOG jump target."
    );
    ensure!(
        call.value("fragment").and_then(Value::as_flag) != Some(false),
        "fragment cannot be false: leave it out, or give \"!\" for packets that are not later fragments"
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
    let name = if call.word("ip_version") == "ipv6" { "ip6tables" } else { "iptables" };
    let on_chain = |action: &str| {
        words![name, "-w"]
            .all(call.filled("wait"))
            .all(["-t", call.word("table"), action])
            .all(call.text("chain"))
    };
    let _turn = call.take_turn("iptables").await?;
    foresee!(call, call.ask(&on_chain("-S")), call.ask(&on_chain("-C").all(&rule)));
    let listed = call.ask(&on_chain("-S")).await?;
    // 1 says that there is no such chain or rule; more is a fault.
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
        steps.extend((current != Some(policy)).then(|| on_chain("-P").word(policy)));
    } else if rule.is_empty() {
        // Ansible reports this as a change even where it may not make it.
        chain_differs = listed.is_ok() != call.is_wanted();
        let is_due = chain_differs && call.flag("chain_management");
        steps.extend(is_due.then(|| on_chain(if call.is_wanted() { "-N" } else { "-X" })));
    } else if call.ask(&on_chain("-C").all(&rule)).await?.is_ok() != call.is_wanted() {
        steps.extend(
            (call.is_wanted() && !listed.is_ok() && call.flag("chain_management"))
                .then(|| on_chain("-N")),
        );
        steps.push(match (call.is_wanted(), call.word("action")) {
            (false, _) => on_chain("-D").all(&rule),
            (_, "insert") => on_chain("-I").all(call.filled("rule_num")).all(&rule),
            _ => on_chain("-A").all(&rule),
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

/// The order matters: an option must follow the match or the target that has it.
fn rule(call: &Call<'_>) -> Words {
    let has = |name: &&str| !call.list(name).is_empty();
    let with = |rule: Words, options: &[(&str, &str)]| {
        options.iter().filter(|(name, _)| has(name)).fold(rule, |rule, (name, option)| {
            let value = call.list(name).join(",");
            let negated =
                value.strip_prefix('!').filter(|_| !["comment", "log_prefix"].contains(name));
            rule.flag("!", negated.is_some())
                .word(option)
                .word(negated.map_or(value.as_str(), str::trim))
        })
    };
    let matches = call.list("match");
    let matching = |rule: Words, extension: &str, options: &[(&str, &str)]| {
        let is_needed = options.iter().any(|(name, _)| has(name))
            && !matches.iter().any(|own| own == extension);
        with(rule.option("-m", is_needed.then_some(extension)), options)
    };
    let implied = [
        ("log_prefix", "LOG"),
        ("log_level", "LOG"),
        ("set_dscp_mark", "DSCP"),
        ("set_dscp_mark_class", "DSCP"),
    ];
    let jump = call
        .filled("jump")
        .or(implied.iter().find(|(name, _)| has(name)).map(|(_, target)| *target));
    let mut rule = with(words![], &[("protocol", "-p"), ("source", "-s"), ("destination", "-d")]);
    rule = matches.iter().fold(rule, |rule, extension| rule.word("-m").word(extension));
    if let Some(flags) = tcp_flags(call) {
        let joined = |name: &str| {
            flags.get(name).map(|all| {
                all.one_or_many().iter().map(ToString::to_string).collect::<Vec<_>>().join(",")
            })
        };
        rule = rule.word("--tcp-flags").all(joined("flags")).all(joined("flags_set"));
    }
    rule = with(
        rule.option("-j", jump),
        &[
            ("gateway", "--gateway"),
            ("log_prefix", "--log-prefix"),
            ("log_level", "--log-level"),
            ("to_destination", "--to-destination"),
        ],
    );
    rule = matching(rule, "multiport", &[("destination_ports", "--dports")]);
    rule = with(
        rule,
        &[
            ("to_source", "--to-source"),
            ("goto", "-g"),
            ("in_interface", "-i"),
            ("out_interface", "-o"),
        ],
    );
    rule = rule.flag("!", call.word("fragment").starts_with('!')).flag("-f", call.has("fragment"));
    rule = with(
        rule,
        &[
            ("set_counters", "-c"),
            ("source_port", "--source-port"),
            ("destination_port", "--destination-port"),
            ("to_ports", "--to-ports"),
        ],
    );
    rule =
        with(rule, &[("set_dscp_mark", "--set-dscp"), ("set_dscp_mark_class", "--set-dscp-class")]);
    rule = rule.flag("!", call.word("syn") == "negate").flag("--syn", call.word("syn") != "ignore");
    rule = match matches.iter().any(|own| own == "state")
        && !matches.iter().any(|own| own == "conntrack")
    {
        true => with(rule, &[("ctstate", "--state")]),
        false => matching(rule, "conntrack", &[("ctstate", "--ctstate")]),
    };
    rule = matching(rule, "iprange", &[("src_range", "--src-range"), ("dst_range", "--dst-range")]);
    rule =
        matching(rule, "set", &[("match_set", "--match-set")]).all(call.filled("match_set_flags"));
    // Each of these is a match of its own, as in Ansible's rules, which would otherwise not be found again.
    rule = rule.option("-m", (has(&"limit") || has(&"limit_burst")).then_some("limit"));
    rule = with(rule, &[("limit", "--limit"), ("limit_burst", "--limit-burst")]);
    rule = matching(rule, "owner", &[("uid_owner", "--uid-owner")]);
    rule = matching(rule, "owner", &[("gid_owner", "--gid-owner")]);
    rule = rule.option("-j", (jump.is_none() && has(&"reject_with")).then_some("REJECT"));
    rule = with(
        rule,
        &[
            ("reject_with", "--reject-with"),
            (
                "icmp_type",
                if call.word("ip_version") == "ipv6" { "--icmpv6-type" } else { "--icmp-type" },
            ),
        ],
    );
    matching(rule, "comment", &[("comment", "--comment")])
}
