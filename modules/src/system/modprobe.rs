//! `modprobe`.

use anyhow::Result;
use muster_inventory::map;

use crate::arguments::{Presence, TextField, arguments, choices, named, require_single_line};
use crate::catalogue::{Spec, module};
use crate::files::{FileWriter, base_name};
use crate::program::command_line;
use crate::{Call, Reply};

pub const MODPROBE: Spec = module!("modprobe", ModprobeArgs, modprobe)
    .in_collection("community.general")
    .untested("loading and unloading");

arguments! {
    struct ModprobeArgs {
        name: String,
        state: Presence = Presence::Present,
        params: Option<String>,
        persistent: Persistence = Persistence::Disabled,
    }
}

choices! {
    enum Persistence {
        Disabled = "disabled",
        Absent = "absent",
        Present = "present",
    }
}

async fn is_loaded(call: &Call<'_>, name: &str) -> Result<bool> {
    const PROBE: &str = r#"field modules
        cut -d' ' -f1 /proc/modules "/lib/modules/$(uname -r)/modules.builtin"; :"#;
    let is_this_module = |listed: &String| {
        base_name(listed).trim_end_matches(".ko").replace('-', "_") == name.replace('-', "_")
    };
    Ok(call.probe(call.script(PROBE)).await?.words("modules").iter().any(is_this_module))
}

async fn modprobe(call: &Call<'_>, args: &ModprobeArgs) -> Result<Reply> {
    require_single_line!(args.name, args.params)?;
    let name = named!(args.name).operand()?;
    let parameters = args.params.or_empty();
    let mut reply = Reply::new(false)
        .with_all(map! { "name" => name, "params" => parameters, "state" => args.state });
    if is_loaded(call, name).await? != args.state.is_present() {
        let arguments = if args.state.is_present() {
            command_line![name].split(parameters)?
        } else {
            command_line!["-r", name]
        };
        if call.is_check() {
            // The dry run fails for a module that the host does not have.
            call.read(&command_line!["modprobe", "-n"].args(&arguments.words)).await?;
        }
        call.change(&command_line!["modprobe"].args(&arguments.words)).await?;
        // modprobe also succeeds for an alias, and for a module that an `install` line turns off.
        let has_effect =
            call.is_check() || !args.state.is_present() || is_loaded(call, name).await?;
        reply.changed_if(has_effect);
    }
    if args.persistent != Persistence::Disabled {
        let is_persistent = args.persistent == Persistence::Present;
        let options =
            parameters.split_whitespace().map(|parameter| format!("options {name} {parameter}"));
        let load_lines: Vec<String> = is_persistent.then(|| name.to_owned()).into_iter().collect();
        let option_lines: Vec<String> = options.filter(|_| is_persistent).collect();
        reply.merge_changes(persist(call, args, "/etc/modules-load.d", &[name], load_lines).await?);
        reply.merge_changes(
            persist(call, args, "/etc/modprobe.d", &["options", name], option_lines).await?,
        );
    }
    Ok(reply)
}

fn words_before_comment(line: &str) -> Vec<&str> {
    line.split_whitespace().take_while(|word| !word.starts_with(['#', ';'])).collect()
}

/// Among the files in `folder`, makes `wanted` the only enabled lines that consist of the words
/// `start` and at most one more. As in Ansible, a line with several options is left alone.
async fn persist(
    call: &Call<'_>,
    args: &ModprobeArgs,
    folder: &str,
    start: &[&str],
    wanted: Vec<String>,
) -> Result<Reply> {
    let is_managed = |line: &str| {
        let words = words_before_comment(line);
        words.starts_with(start) && words.len() <= start.len() + 1
    };
    let mut texts = Vec::new();
    let mut reply = Reply::new(false);
    let mut entries = call.walk(&[folder, "-maxdepth", "1", "-name", "*.conf"], false).await?;
    entries.sort_by(|left, right| left.path.cmp(&right.path));
    for entry in entries {
        texts.push(call.open(&entry.path).await?);
    }
    let words_of = |lines: Vec<String>| {
        lines
            .iter()
            .filter(|line| is_managed(line))
            .flat_map(|line| words_before_comment(line).into_iter().map(String::from))
            .collect::<std::collections::BTreeSet<_>>()
    };
    if words_of(texts.iter().flat_map(|text| text.lines()).collect()) == words_of(wanted.clone()) {
        return Ok(reply);
    }
    for text in texts {
        let new: String = text
            .lines()
            .into_iter()
            .map(|line| if is_managed(&line) { format!("#{line}") } else { line })
            .collect();
        if new != text.or_empty() {
            reply.merge_changes(text.save(call, &new, &FileWriter::default()).await?);
        }
    }
    if !wanted.is_empty() {
        let file = call.open(&format!("{folder}/{}.conf", args.name)).await?;
        let kept: String = file
            .lines()
            .into_iter()
            .filter(|line| !is_managed(line.trim_start_matches('#')))
            .collect();
        let new = crate::files::with_line_end(&kept) + &wanted.join("\n") + "\n";
        reply.merge_changes(file.save(call, &new, &FileWriter::default()).await?);
    }
    Ok(reply)
}
