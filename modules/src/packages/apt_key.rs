//! `apt_key`.

use anyhow::{Context, Result, ensure};
use muster_inventory::{Value, bytes_of, map};

use crate::arguments::{HostPath, Presence, TextField, arguments, at_most_one_of};
use crate::catalogue::{Spec, module};
use crate::files::Extra;
use crate::network::{HttpOptions, read_url};
use crate::program::{CommandLine, command_line};
use crate::{Call, Reply};

pub const APT_KEY: Spec = module!("apt_key", AptKeyArgs, apt_key);

arguments! {
    struct AptKeyArgs {
        id: Option<String>,
        data: Option<String>,
        file: Option<HostPath>,
        url: Option<String>,
        keyserver: Option<String>,
        keyring: Option<HostPath>,
        state: Presence = Presence::Present,
        validate_certs: Option<bool>,
    }
}

/// The IDs of the keys and subkeys that gpg lists with `--with-colons`. Expired ones are left out
/// unless `with_expired` is set.
fn ids(listed: &str, with_expired: bool) -> Vec<String> {
    let keys = listed
        .lines()
        .map(|line| line.split(':').collect::<Vec<_>>())
        .filter(|columns| matches!(columns.first(), Some(&("pub" | "sub"))));
    keys.filter(|columns| with_expired || columns.get(1) != Some(&"e"))
        .filter_map(|columns| Some((*columns.get(4)?).to_owned()))
        .collect()
}

async fn apt_key(call: &Call<'_>, args: &AptKeyArgs) -> Result<Reply> {
    at_most_one_of!(args.data, args.file, args.keyserver, args.url)?;
    let program = command_line!["apt-key"].option("--keyring", args.keyring.non_empty());
    let mut key = None;
    let given = match args.id.non_empty() {
        Some(id) => id.to_owned(),
        None => {
            ensure!(args.keyserver.is_none(), "Missing key_id, required with keyserver.");
            first_id(call, key.insert(key_data(call, args).await?)).await?
        }
    };
    let id = given.to_uppercase().trim_start_matches("0X").replace(' ', "");
    let is_id = id.chars().all(|c| c.is_ascii_hexdigit()) && (id.len() == 8 || id.len() >= 16);
    ensure!(is_id, "Invalid key_id");
    let long_id = last_digits(&id, 16).to_owned();
    let installed = async || {
        let list = program.clone().args(["adv", "--list-public-keys", "--with-colons"]);
        let all = ids(&call.read(&list).await?, !args.state.is_present());
        anyhow::Ok(
            all.iter()
                .map(|key_id| last_digits(key_id, long_id.len()).to_owned())
                .collect::<Vec<_>>(),
        )
    };
    let before = installed().await?;
    let changed = before.contains(&long_id) != args.state.is_present();
    let mut reply = Reply::new(changed).with_all(map! {
        "id" => &given,
        "key_id" => &id,
        "fp" => &long_id,
        "short_id" => last_digits(&id, 8),
        "before" => Value::from_iter(&before),
    });
    if !changed || call.is_check() {
        return Ok(reply);
    }
    if !args.state.is_present() {
        call.change(&program.clone().args(["del", &long_id])).await?;
    } else if let Some(server) = args.keyserver.non_empty() {
        fetch_from_keyserver(call, program.clone(), server, &id).await?;
    } else {
        let key = match key {
            Some(key) => key,
            None => key_data(call, args).await?,
        };
        call.change(&program.clone().args(["add", "-"]).input(key)).await?;
    }
    let after = installed().await?;
    ensure!(
        after.contains(&long_id) == args.state.is_present(),
        "apt-key did not fail, but the key {id} is not as asked; check that the id is right"
    );
    reply.set("after", Value::from_iter(after));
    Ok(reply)
}

fn last_digits(id: &str, digits: usize) -> &str {
    id.get(id.len().saturating_sub(digits)..).unwrap_or(id)
}

async fn first_id(call: &Call<'_>, key: &[u8]) -> Result<String> {
    let shown = call.with_temporary_folder(async |home| {
        let show_keys =
            command_line!["gpg", "--homedir", home, "--with-colons", "--show-keys"].input(key);
        call.read(&show_keys).await
    });
    ids(&shown.await?, true).into_iter().next().context("Invalid key_id")
}

async fn fetch_from_keyserver(
    call: &Call<'_>,
    program: CommandLine,
    server: &str,
    id: &str,
) -> Result<()> {
    const TRIES: usize = 5;
    // gpg does not read the proxy variables by itself, so the proxy is passed as an option.
    const PROXY: &str = r#"field proxy
        printf %s "${HTTPS_PROXY:-${https_proxy:-${HTTP_PROXY:-${http_proxy:-}}}}""#;
    let proxy = call.probe(call.script(PROXY)).await?.filled("proxy");
    let program = program
        .args(["adv", "--no-tty", "--keyserver", server])
        .option("--keyserver-options", proxy.map(|proxy| format!("http-proxy={proxy}")))
        .args(["--recv", id]);
    let mut result = call.try_change(&program).await?;
    for _ in 1..TRIES {
        if result.is_ok() {
            break;
        }
        result = call.try_change(&program).await?;
    }
    if result.is_ok() {
        return Ok(());
    }
    Err(result.failure(format!("Error fetching key {id} from keyserver: {server}")).into_error())
}

async fn key_data(call: &Call<'_>, args: &AptKeyArgs) -> Result<Vec<u8>> {
    match (args.file.non_empty(), args.url.non_empty()) {
        (Some(path), _) => call
            .inspect(path, Extra::Content)
            .await?
            .content
            .with_context(|| format!("there is no file {path}")),
        (_, Some(url)) => {
            let options = HttpOptions::with_validate_certs(args.validate_certs);
            Ok(bytes_of(&read_url(call, options, url).await?))
        }
        _ => args
            .data
            .non_empty()
            .map(bytes_of)
            .context("one of data, file, keyserver and url is needed"),
    }
}
