//! `acl`.

use anyhow::{Context, Result, bail, ensure};
use muster_inventory::Value;

use super::Extra;
use crate::arguments::{HostPath, TextField, arguments, choices};
use crate::catalogue::{Spec, module};
use crate::program::{CommandLine, command_line};
use crate::{Call, Reply};

pub const ACL: Spec = module!("acl", AclArgs, acl)
    .in_collection("ansible.posix")
    .with_unsupported(&["use_nfsv4_acls"]);

/// `setfacl --test` ends a file's line with this if neither of its two lists would change.
const UNCHANGED: &str = "*,*";

arguments! {
    struct AclArgs {
        #[aliases("name")]
        path: HostPath,
        entry: Option<String>,
        entity: Option<String>,
        etype: Option<EntryType>,
        permissions: Option<String>,
        state: State = State::Query,
        follow: bool = true,
        default: bool,
        #[aliases("recurse")]
        recursive: bool,
        recalculate_mask: Mask = Mask::Default,
    }
}

choices! {
    enum EntryType {
        Group = "group",
        Mask = "mask",
        Other = "other",
        User = "user",
    }
}

choices! {
    enum State {
        Absent = "absent",
        Present = "present",
        Query = "query",
    }
}

choices! {
    enum Mask {
        Default = "default",
        Recalculate = "mask",
        Keep = "no_mask",
    }
}

struct Entry {
    /// Whether it is in a folder's list for the files that are made in it.
    is_default: bool,
    text: String,
}

impl Entry {
    fn of(args: &AclArgs) -> Result<Self> {
        let mut is_default = args.default;
        let parts = match args.entry.non_empty() {
            Some(entry) => {
                let has_parts = args.entity.non_empty().or(args.permissions.non_empty()).is_some();
                ensure!(
                    args.etype.is_none() && !has_parts,
                    "entry excludes entity, etype and permissions"
                );
                let mut parts = Vec::from_iter(entry.split(':'));
                if entry.starts_with(['d', 'D']) {
                    is_default = true;
                    parts.remove(0);
                }
                parts
            }
            None => {
                let kind =
                    args.etype.with_context(|| format!("state {} needs etype", args.state))?;
                let start = [kind.as_str(), args.entity.or_empty()];
                start.into_iter().chain(args.permissions.non_empty()).collect()
            }
        };
        let text = match (args.state, &parts[..]) {
            (State::Absent, [_, "", ..]) if args.entry.is_none() => {
                bail!("state absent needs entity")
            }
            (State::Absent, [_, _, _]) if args.entry.is_none() => {
                bail!("state absent takes no permissions")
            }
            (State::Absent, [kind, entity] | [kind, entity, _]) => format!("{kind}:{entity}"),
            (_, [_, _] | [_, _, _]) => parts.join(":"),
            _ => bail!("entry must have the form [default:]TYPE:ENTITY[:PERMISSIONS]"),
        };
        Ok(Self { is_default, text })
    }
}

async fn acl(call: &Call<'_>, args: &AclArgs) -> Result<Reply> {
    let info = call.inspect(&args.path, Extra::Nothing).await?;
    ensure!(info.entry.is_some(), "Path not found or not accessible.");
    let on_path = |program: CommandLine, is_default: bool| {
        let program = program.flag("--default", is_default).flag("--recursive", args.recursive);
        program.flag("--physical", !args.follow)
    };
    let mut is_default = args.default;
    let mut reply = Reply::new(false).with("msg", "current acl");
    if args.state == State::Query {
        let is_plain =
            !args.recursive && args.entry.is_none() && args.recalculate_mask == Mask::Default;
        ensure!(is_plain, "state query takes neither recursive, entry nor recalculate_mask");
    } else {
        let entry = Entry::of(args)?;
        is_default = entry.is_default;
        let edit = |program: CommandLine| {
            on_path(program, is_default)
                .flag("--mask", args.recalculate_mask == Mask::Recalculate)
                .flag("--no-mask", args.recalculate_mask == Mask::Keep)
                .arg(if args.state == State::Present { "-m" } else { "-x" })
                .args([&entry.text, "--", args.path.as_str()])
        };
        let planned = call.read(&edit(command_line!["setfacl", "--test"])).await?;
        if planned.lines().any(|line| !line.ends_with(UNCHANGED)) {
            call.change(&edit(command_line!["setfacl"])).await?;
            reply.changed_if(true);
        }
        reply.set("msg", format!("{} is {}", entry.text, args.state));
    }
    let list = on_path(command_line!["getfacl", "--absolute-names", "--omit-header"], is_default);
    let listed = call.read(&list.args(["--", args.path.as_str()])).await?;
    let lines = listed.trim_end().lines().filter(|line| !line.starts_with('#'));
    Ok(reply.with("acl", Value::from_iter(lines.map(str::trim))))
}
