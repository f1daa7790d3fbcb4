//! `modprobe`.

use anyhow::Result;
use muster_inventory::map;

use crate::catalogue::{Spec, module};
use crate::files::{Writing, base_name};
use crate::program::words;
use crate::{Call, Reply};

pub const MODPROBE: Spec = module(
    "modprobe",
    "name! state:absent,present=present params persistent:disabled,absent,present=disabled",
    |call| Box::pin(modprobe(call)),
)
.of("community.general")
.untried("loading and unloading");

async fn is_loaded(call: &Call<'_>, name: &str) -> Result<bool> {
    const PROBE: &str = r#"field modules; cut -d' ' -f1 /proc/modules "/lib/modules/$(uname -r)/modules.builtin"; :"#;
    let is_it = |own: &String| {
        base_name(own).trim_end_matches(".ko").replace('-', "_") == name.replace('-', "_")
    };
    Ok(call.probe(call.script(PROBE)).await?.words("modules").iter().any(is_it))
}

async fn modprobe(call: &Call<'_>) -> Result<Reply> {
    call.single_lines(&["name", "params"])?;
    let name = call.operand("name")?;
    let parameters = call.word("params");
    let mut reply = Reply::new(false)
        .with_all(map! { "name" => name, "params" => parameters, "state" => call.word("state") });
    if is_loaded(call, name).await? != call.is_wanted() {
        let arguments =
            if call.is_wanted() { words![name].split(parameters)? } else { words!["-r", name] };
        if call.is_check() {
            // The dry run fails for a module that the host does not have.
            call.read(&words!["modprobe", "-n"].all(&arguments.words)).await?;
        }
        call.change(&words!["modprobe"].all(&arguments.words)).await?;
        // modprobe also succeeds for an alias, and for a module that an `install` line turns off.
        let has_effect = call.is_check() || !call.is_wanted() || is_loaded(call, name).await?;
        reply.changed_if(has_effect);
    }
    if call.word("persistent") != "disabled" {
        let stays = call.word("persistent") == "present";
        let options =
            parameters.split_whitespace().map(|parameter| format!("options {name} {parameter}"));
        reply.absorb(
            persist(
                call,
                "/etc/modules-load.d",
                &[name],
                stays.then(|| name.to_owned()).into_iter().collect(),
            )
            .await?,
        );
        reply.absorb(
            persist(
                call,
                "/etc/modprobe.d",
                &["options", name],
                options.filter(|_| stays).collect(),
            )
            .await?,
        );
    }
    Ok(reply)
}

fn words_before_comment(line: &str) -> Vec<&str> {
    line.split_whitespace().take_while(|word| !word.starts_with(['#', ';'])).collect()
}

/// Makes `wanted` the only lines in force that have the words `start` and at most one more.
/// As in Ansible, a line with several options is the host's own, and is left alone.
async fn persist(
    call: &Call<'_>,
    folder: &str,
    start: &[&str],
    wanted: Vec<String>,
) -> Result<Reply> {
    let is_about = |line: &str| {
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
            .filter(|line| is_about(line))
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
            .map(|line| if is_about(&line) { format!("#{line}") } else { line })
            .collect();
        if new != text.or_empty() {
            reply.absorb(text.save(call, &new, &Writing::default()).await?);
        }
    }
    if !wanted.is_empty() {
        let own = call.open(&format!("{folder}/{}.conf", call.word("name"))).await?;
        let kept: String = own
            .lines()
            .into_iter()
            .filter(|line| !is_about(line.trim_start_matches('#')))
            .collect();
        reply.absorb(
            own.save(
                call,
                &(crate::files::ended(&kept) + &wanted.join("\n") + "\n"),
                &Writing::default(),
            )
            .await?,
        );
    }
    Ok(reply)
}
