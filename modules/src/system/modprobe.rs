//! `modprobe`.

use anyhow::Result;
use muster_inventory::map;

use crate::catalogue::{Spec, module};
use crate::files::Writing;
use crate::program::words;
use crate::{Call, Reply};

pub const MODPROBE: Spec = module(
    "modprobe",
    "name! state:absent,present=present params persistent:disabled,absent,present=disabled",
    |call| Box::pin(modprobe(call)),
)
.of("community.general")
.untried("loading and unloading");

async fn modprobe(call: &Call<'_>) -> Result<Reply> {
    const PROBE: &str = r#"field loaded; cut -d' ' -f1 /proc/modules; field built; cat "/lib/modules/$(uname -r)/modules.builtin"; :"#;
    call.single_lines(&["name", "params"])?;
    let (name, parameters) = (call.operand("name")?, call.word("params"));
    let found = call.probe(call.script(PROBE)).await?;
    let is_it = |own: &String| {
        own.rsplit('/').next().unwrap_or_default().trim_end_matches(".ko").replace('-', "_")
            == name.replace('-', "_")
    };
    let is_loaded = found.words("loaded").iter().chain(&found.words("built")).any(is_it);
    let mut reply = Reply::new(is_loaded != call.is_wanted())
        .with_all(map! { "name" => name, "params" => parameters, "state" => call.word("state") });
    if reply.is("changed") {
        call.change(&if is_loaded {
            words!["modprobe", "-r", name]
        } else {
            words!["modprobe", name].split(parameters)?
        })
        .await?;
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

/// Makes `wanted` the only lines in force that begin with the words `start`.
async fn persist(
    call: &Call<'_>,
    folder: &str,
    start: &[&str],
    wanted: Vec<String>,
) -> Result<Reply> {
    let is_about = |line: &str| line.split_whitespace().take(start.len()).eq(start.iter().copied());
    let (mut texts, mut reply) = (Vec::new(), Reply::new(false));
    let mut entries = call.walk(&[folder, "-maxdepth", "1", "-name", "*.conf"], false).await?;
    entries.sort_by(|left, right| left.path.cmp(&right.path));
    for entry in entries {
        texts.push(call.open(&entry.path).await?);
    }
    let words_of = |lines: Vec<String>| {
        lines
            .iter()
            .filter(|line| is_about(line))
            .flat_map(|line| line.split_whitespace().map(String::from))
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
