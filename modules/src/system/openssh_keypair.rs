//! `openssh_keypair`. The private key never leaves the host.

use anyhow::{Result, bail, ensure};
use muster_inventory::map;

use crate::arguments::{HostPath, Presence, TextField, arguments, choices, require_single_line};
use crate::catalogue::{Spec, module};
use crate::files::{AttributeArgs, Attributes, Extra, FileWriter};
use crate::program::command_line;
use crate::{Call, Reply};

pub const OPENSSH_KEYPAIR: Spec = module!("openssh_keypair", KeypairArgs, openssh_keypair)
    .in_collection("community.crypto")
    .with_unsupported(&["passphrase", "private_key_format", "backend"]);

arguments! {
    struct KeypairArgs {
        path: HostPath,
        state: Presence = Presence::Present,
        r#type: KeyType = KeyType::Rsa,
        size: Option<i64>,
        comment: Option<String>,
        force: bool,
        regenerate: Regenerate = Regenerate::IfDifferent,
        file_attributes: AttributeArgs,
    }
}

choices! {
    enum KeyType {
        Rsa = "rsa",
        Dsa = "dsa",
        Ecdsa = "ecdsa",
        Ed25519 = "ed25519",
    }
}

choices! {
    enum Regenerate {
        Never = "never",
        Fail = "fail",
        IfDifferent = "partial_idempotence",
        IfDifferentOrUnreadable = "full_idempotence",
        Always = "always",
    }
}

/// What `ssh-keygen` tells of a private key.
#[derive(Default)]
struct Key {
    /// The algorithm and the key, without a comment.
    public: String,
    size: String,
    fingerprint: String,
    kind: String,
}

impl Key {
    /// Returns `None` for a key that is missing, broken, or locked with a passphrase.
    async fn read(call: &Call<'_>, path: &str) -> Result<Option<Self>> {
        let derived = call.query(&command_line!["ssh-keygen", "-y", "-P", "", "-f", path]).await?;
        if !derived.is_ok() {
            return Ok(None);
        }
        let (public, _) = split_comment(&derived.stdout);
        let describe = command_line!["ssh-keygen", "-l", "-f", "-"].input(format!("{public}\n"));
        // For example: 256 SHA256:… no comment (ED25519)
        let description = call.read(&describe).await?;
        let mut words = description.split_whitespace().map(String::from);
        let size = words.next().unwrap_or_default();
        let fingerprint = words.next().unwrap_or_default();
        let kind = words.next_back().unwrap_or_default().replace(['(', ')'], "").to_lowercase();
        Ok(Some(Self { public, size, fingerprint, kind }))
    }
}

fn split_comment(line: &str) -> (String, &str) {
    let mut parts = line.trim().splitn(3, ' ');
    (Vec::from_iter(parts.by_ref().take(2)).join(" "), parts.next().unwrap_or_default())
}

fn size_of(args: &KeypairArgs) -> Result<i64> {
    Ok(match (args.r#type, args.size) {
        (KeyType::Ed25519, _) | (KeyType::Ecdsa, None) => 256,
        (KeyType::Rsa, None) => 4096,
        (KeyType::Dsa, None) => 1024,
        (KeyType::Rsa, Some(size @ 1024..))
        | (KeyType::Dsa, Some(size @ 1024))
        | (KeyType::Ecdsa, Some(size @ (256 | 384 | 521))) => size,
        (kind, Some(size)) => bail!("a key of the type {kind} cannot have {size} bits"),
    })
}

fn needs_new_key(args: &KeypairArgs, key: Option<&Key>) -> Result<bool> {
    let size = size_of(args)?.to_string();
    let is_different = key.map(|key| key.kind != args.r#type.as_str() || key.size != size);
    Ok(match (args.regenerate, is_different) {
        _ if args.force => true,
        (Regenerate::Always, _) | (Regenerate::IfDifferentOrUnreadable, None) => true,
        (_, None) => bail!(
            "Unable to read the key: it has a passphrase, is broken, or can be read by others. \
             force, or regenerate: full_idempotence, replaces it"
        ),
        (Regenerate::Never, _) => false,
        (Regenerate::Fail, Some(true)) => {
            bail!("Key has wrong type and/or size. Will not proceed.")
        }
        (_, Some(is_different)) => is_different,
    })
}

async fn openssh_keypair(call: &Call<'_>, args: &KeypairArgs) -> Result<Reply> {
    require_single_line!(args.comment)?;
    let path = args.path.as_str();
    let public_path = format!("{path}.pub");
    let size = size_of(args)?;
    let _lock = call.lock(path).await?;
    let private = call.inspect(path, Extra::Nothing).await?;
    ensure!(!private.is_folder(), "{path} is a directory. Please specify a path to a file.");
    ensure!(private.missing_folders().is_empty(), "the folder of {path} does not exist");
    let mut key = Key::read(call, path).await?;
    let public = call.open(&public_path).await?;
    let (listed, old_comment) = split_comment(public.or_empty());
    let mut comment = args.comment.as_deref().unwrap_or(old_comment);
    let mut reply = Reply::new(false);
    if !args.state.is_present() {
        if private.entry.is_some() || public.content.is_some() {
            call.change(&command_line!["rm", "-f", "--", path, &public_path]).await?;
            reply.changed_if(true);
        }
    } else if private.entry.is_none() || needs_new_key(args, key.as_ref())? {
        comment = args.comment.or_empty();
        let words = [path, args.r#type.as_str(), &size.to_string(), comment];
        let script = call.script(include_str!("openssh_keypair.sh")).args(words);
        call.run_script(script, Vec::new()).await?.checked(&command_line!["ssh-keygen"])?;
        key = Key::read(call, path).await?;
        reply.changed_if(true);
    } else if let Some(key) =
        key.as_ref().filter(|key| key.public != listed || comment != old_comment)
    {
        comment = args.comment.or_empty();
        public.save(call, &format!("{}\n", key.public), &FileWriter::default()).await?;
        if !comment.is_empty() {
            call.change(&command_line!["ssh-keygen", "-q", "-c", "-C", comment, "-f", path])
                .await?;
        }
        reply.changed_if(true);
    }
    let attributes = Attributes::from_args(&args.file_attributes)?;
    for path in [path, &public_path].into_iter().filter(|_| args.state.is_present()) {
        let info = call.inspect(path, Extra::Nothing).await?;
        reply.merge_changes(attributes.apply(call, &info, true).await?);
    }
    let key = key.unwrap_or_default();
    Ok(reply.with_all(map! {
        "size" => size,
        "type" => args.r#type,
        "filename" => path,
        "fingerprint" => key.fingerprint,
        "public_key" => key.public,
        "comment" => comment,
    }))
}
