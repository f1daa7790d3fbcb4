//! `ufw`.

use anyhow::{Result, ensure};
use muster_inventory::Value;

use crate::arguments::{TextField, arguments, at_least_one_of, at_most_one_of, choices};
use crate::catalogue::{Spec, module};
use crate::program::{CommandLine, command_line};
use crate::{Call, Reply};

pub const UFW: Spec = module!("ufw", UfwArgs, ufw).in_collection("community.general");

/// ufw keeps each rule in its files as a comment that starts with this.
const RULE_MARK: &str = "### tuple";

arguments! {
    struct UfwArgs {
        state: Option<State>,
        #[aliases("policy")]
        default: Option<Policy>,
        logging: Option<Logging>,
        direction: Option<Direction>,
        delete: bool,
        route: bool,
        insert: Option<i64>,
        insert_relative_to: Anchor = Anchor::Zero,
        rule: Option<Verdict>,
        #[aliases("if")]
        interface: Option<String>,
        #[aliases("if_in")]
        interface_in: Option<String>,
        #[aliases("if_out")]
        interface_out: Option<String>,
        log: bool,
        #[aliases("from", "src")]
        from_ip: String = "any",
        from_port: Option<String>,
        #[aliases("dest", "to")]
        to_ip: String = "any",
        #[aliases("port")]
        to_port: Option<String>,
        #[aliases("protocol")]
        proto: Option<String>,
        #[aliases("app")]
        name: Option<String>,
        comment: Option<String>,
    }
}

choices! {
    enum State {
        Enabled = "enabled",
        Disabled = "disabled",
        Reloaded = "reloaded",
        Reset = "reset",
    }
}

choices! {
    enum Policy {
        Allow = "allow",
        Deny = "deny",
        Reject = "reject",
    }
}

choices! {
    enum Logging {
        Full = "full",
        High = "high",
        Low = "low",
        Medium = "medium",
        Off = "off",
        On = "on",
    }
}

choices! {
    enum Direction {
        In = "in",
        Incoming = "incoming",
        Out = "out",
        Outgoing = "outgoing",
        Routed = "routed",
    }
}

choices! {
    enum Anchor {
        Zero = "zero",
        FirstIpv4 = "first-ipv4",
        LastIpv4 = "last-ipv4",
        FirstIpv6 = "first-ipv6",
        LastIpv6 = "last-ipv6",
    }
}

choices! {
    enum Verdict {
        Allow = "allow",
        Deny = "deny",
        Limit = "limit",
        Reject = "reject",
    }
}

/// ufw's messages are read here, so they must be in English.
fn program() -> CommandLine {
    command_line!["ufw"].env("LANG", "C").env("LANGUAGE", "C")
}

#[derive(PartialEq)]
struct Firewall {
    status: String,
    rules: Vec<String>,
}

impl Firewall {
    async fn read(call: &Call<'_>) -> Result<Self> {
        const RULES: &str = "field rules
            for folder in /lib/ufw /etc/ufw /var/lib/ufw; do
                cat $folder/user.rules $folder/user6.rules 2>/dev/null || :
            done";
        let status = call.read(&program().args(["status", "verbose"])).await?;
        let files = call.probe(call.script(RULES)).await?;
        Ok(Self { status, rules: rules_in(&files.filled("rules").unwrap_or_default()) })
    }

    /// The rest of the status's line that starts with `label`. An inactive firewall has only one.
    fn line(&self, label: &str) -> Option<&str> {
        self.status.lines().find_map(|line| line.strip_prefix(label))
    }

    fn has_policy(&self, policy: Policy, direction: Direction) -> bool {
        let is_wanted = |part: &str| {
            [policy.as_str(), "disabled"].iter().any(|it| part == format!("{it} ({direction})"))
        };
        self.line("Default: ").is_some_and(|line| line.split(", ").any(is_wanted))
    }

    fn has_logging(&self, level: Logging) -> bool {
        self.line("Logging: ").is_some_and(|line| match level {
            Logging::On | Logging::Off => line.starts_with(level.as_str()),
            _ => line == format!("on ({level})"),
        })
    }

    /// `output` is that of a dry run, which prints the files that it would write.
    fn would_change(&self, output: &str, args: &UfwArgs) -> bool {
        if !output.is_empty() && output.lines().all(|line| line.contains("Skipping")) {
            return false;
        }
        let addresses = [&args.from_ip, &args.to_ip];
        let is_for_ipv4 = addresses.iter().any(|address| address.contains('.'));
        let is_for_ipv6 = addresses.iter().any(|address| address.contains(':'));
        // A rule's fields are its action, protocol, port and address, and then those of the source.
        let is_printed = |rule: &&String| match rule.split(' ').nth(6) {
            Some(address) if address.contains(':') => is_for_ipv6 || !is_for_ipv4,
            _ => !is_for_ipv6,
        };
        self.rules.iter().filter(is_printed).ne(rules_in(output).iter().filter(is_printed))
    }
}

fn rules_in(text: &str) -> Vec<String> {
    text.lines().filter(|line| line.starts_with(RULE_MARK)).map(String::from).collect()
}

fn check_arguments(args: &UfwArgs) -> Result<()> {
    at_least_one_of!(args.state, args.default, args.rule, args.logging)?;
    at_most_one_of!(args.name, args.proto, args.logging)?;
    at_most_one_of!(args.direction, args.interface_in)?;
    at_most_one_of!(args.direction, args.interface_out)?;
    ensure!(args.interface.is_none() || args.direction.is_some(), "interface needs a direction");
    let is_for_rule = args.direction.map(|it| matches!(it, Direction::In | Direction::Out));
    ensure!(
        args.default.is_none() || is_for_rule != Some(true),
        "the direction of a default must be incoming, outgoing or routed"
    );
    ensure!(
        args.rule.is_none() || is_for_rule != Some(false),
        "the direction of a rule must be in or out"
    );
    ensure!(
        args.route || args.interface_in.non_empty().and(args.interface_out.non_empty()).is_none(),
        "Only route rules can combine interface_in and interface_out"
    );
    Ok(())
}

async fn ufw(call: &Call<'_>, args: &UfwArgs) -> Result<Reply> {
    check_arguments(args)?;
    let _lock = call.lock("ufw").await?;
    let before = Firewall::read(call).await?;
    let is_active = before.line("Status: ") == Some("active");
    // Each command, and whether it changes something as far as the status tells.
    let mut steps = Vec::new();
    if let Some(state) = args.state {
        let (word, changes) = match state {
            State::Enabled => ("enable", !is_active),
            State::Disabled => ("disable", is_active),
            State::Reloaded => ("reload", true),
            State::Reset => ("reset", true),
        };
        steps.push((program().args(["-f", word]), changes));
    }
    if let Some(policy) = args.default {
        let changes = !before.has_policy(policy, args.direction.unwrap_or(Direction::Incoming));
        steps.push((program().arg("default").arg(policy).args(args.direction), changes));
    }
    if let Some(verdict) = args.rule {
        let words = rule_words(verdict, position(call, args).await?, args).words;
        let mut changes = false;
        if call.is_check() {
            let output = call.read(&program().arg("--dry-run").args(&words)).await?;
            changes = before.would_change(&output, args);
        }
        steps.push((program().args(words), changes));
    }
    let changes_logging = args.logging.is_some_and(|level| !before.has_logging(level));
    steps.extend(args.logging.map(|level| (program().arg("logging").arg(level), changes_logging)));
    for (command, _) in &steps {
        call.change(command).await?;
    }
    let commands = Value::from_iter(steps.iter().map(|(command, _)| command.words.join(" ")));
    if call.is_check() {
        return Ok(Reply::new(steps.iter().any(|(_, changes)| *changes)).with("commands", commands));
    }
    let after = Firewall::read(call).await?;
    let is_restarted = matches!(args.state, Some(State::Reloaded | State::Reset));
    let reply = Reply::new(is_restarted || changes_logging || after != before);
    Ok(reply.with("commands", commands).with("msg", after.status.trim_end()))
}

/// The number that a new rule gets, or `None` if it goes at the end.
async fn position(call: &Call<'_>, args: &UfwArgs) -> Result<Option<i64>> {
    let Some(offset) = args.insert.filter(|_| !args.delete) else { return Ok(None) };
    if args.insert_relative_to == Anchor::Zero {
        return Ok(Some(offset));
    }
    let listed = call.read(&program().args(["status", "numbered"])).await?;
    let rules = || listed.lines().filter(|line| line.starts_with('['));
    let all = i64::try_from(rules().count())?;
    // ufw lists the rules for IPv4 first.
    let ipv4 = i64::try_from(rules().filter(|line| !line.contains("(v6)")).count())?;
    let anchor = match args.insert_relative_to {
        Anchor::Zero | Anchor::FirstIpv4 => 1,
        Anchor::LastIpv4 => ipv4.max(1),
        Anchor::FirstIpv6 => ipv4 + 1,
        Anchor::LastIpv6 => all.max(ipv4 + 1),
    };
    Ok(Some(anchor.saturating_add(offset)).filter(|number| *number <= all))
}

fn rule_words(verdict: Verdict, position: Option<i64>, args: &UfwArgs) -> CommandLine {
    let interface_in = args.interface_in.non_empty();
    let interface_out = args.interface_out.non_empty();
    command_line![]
        .flag("route", args.route)
        .flag("delete", args.delete)
        .option("insert", position)
        .arg(verdict)
        .args(args.direction)
        .option("on", args.interface.non_empty())
        .flag("in", interface_in.is_some())
        .option("on", interface_in)
        .flag("out", interface_out.is_some())
        .option("on", interface_out)
        .flag("log", args.log)
        .option("from", args.from_ip.non_empty())
        .option("port", args.from_port.non_empty())
        .option("to", args.to_ip.non_empty())
        .option("port", args.to_port.non_empty())
        .option("proto", args.proto.non_empty())
        .option("app", args.name.non_empty())
        .option("comment", args.comment.non_empty())
}
