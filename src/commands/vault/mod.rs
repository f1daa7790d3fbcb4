//! `muster vault`, which is `ansible-vault`.

mod editor;
mod files;
mod keys;
mod strings;

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use muster_inventory::{Config, Decrypted, Keyring, UsageError, vault_text};

use self::files::Mode;
use self::keys::{Keys, NewKey};
use super::{note, print_lines};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,

    #[arg(short, long, action = clap::ArgAction::Count, global = true, hide = true)]
    verbose: u8,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Write a new encrypted file in $EDITOR
    Create {
        #[arg(value_name = "FILE")]
        files: Vec<PathBuf>,
        /// Open the editor even without a terminal
        #[arg(long)]
        skip_tty_check: bool,
        #[command(flatten)]
        keys: Keys,
    },
    /// Decrypt files in place
    Decrypt(Conversion),
    /// Change encrypted files in $EDITOR
    Edit(Existing),
    /// Print encrypted files
    View(Existing),
    /// Encrypt files in place
    Encrypt(Conversion),
    /// Encrypt text as a `!vault` value for a YAML file
    #[command(name = "encrypt_string")]
    EncryptString(strings::Args),
    /// Encrypt files again with a new password
    Rekey {
        #[command(flatten)]
        existing: Existing,
        #[command(flatten)]
        new_key: NewKey,
    },
}

#[derive(clap::Args)]
struct Existing {
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    keys: Keys,
}

#[derive(clap::Args)]
struct Conversion {
    /// With none, or with -, standard input
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Write here and leave the input as it is; - is standard output
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    keys: Keys,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let config = &Config::load()?;
    match args.action {
        Action::Create { files, skip_tty_check, keys } => {
            create(&files, skip_tty_check, &keys, config)
        }
        Action::Decrypt(conversion) => decrypt(&conversion, config),
        Action::Edit(existing) => edit(&existing, config),
        Action::View(existing) => view(&existing, config),
        Action::Encrypt(conversion) => encrypt(&conversion, config),
        Action::EncryptString(args) => strings::run(&args, config),
        Action::Rekey { existing, new_key } => rekey(&existing, &new_key, config),
    }?;
    Ok(ExitCode::SUCCESS)
}

fn open(path: &Path, keyring: &Keyring) -> Result<Decrypted> {
    let text = vault_text(&files::read(path)?)
        .with_context(|| format!("{} is not encrypted", path.display()))?;
    keyring.decrypt(&text).with_context(|| path.display().to_string())
}

fn announce(success: &str) {
    if std::io::stdout().is_terminal() {
        note(success);
    }
}

impl Conversion {
    /// Each input and where its result goes.
    fn routes(&self) -> Result<Vec<(&Path, &Path)>> {
        if self.output.is_some() && self.files.len() > 1 {
            bail!(UsageError("--output takes at most one input file".into()));
        }
        let inputs = self
            .files
            .iter()
            .map(PathBuf::as_path)
            .chain(self.files.is_empty().then_some(Path::new("-")));
        Ok(inputs.map(|input| (input, self.output.as_deref().unwrap_or(input))).collect())
    }
}

// Each of these works out every result before it writes any, so that one bad file changes none.

fn encrypt(conversion: &Conversion, config: &Config) -> Result<()> {
    let routes = conversion.routes()?;
    let key = conversion.keys.for_encrypting(config)?;
    let sealed = routes.iter().map(|(input, _)| {
        let plaintext = files::read(input)?;
        ensure!(vault_text(&plaintext).is_none(), "{} is already encrypted", input.display());
        keys::seal(&key, &plaintext, config)
    });
    for (text, (input, output)) in sealed.collect::<Result<Vec<_>>>()?.iter().zip(routes) {
        if input == output {
            files::replace_plaintext(output, text.as_bytes())?;
        } else {
            files::write(output, text.as_bytes(), Mode::Private)?;
        }
    }
    announce("Encryption successful");
    Ok(())
}

fn decrypt(conversion: &Conversion, config: &Config) -> Result<()> {
    let routes = conversion.routes()?;
    let keyring = conversion.keys.for_decrypting(config)?;
    let opened =
        routes.iter().map(|(input, _)| open(input, &keyring)).collect::<Result<Vec<_>>>()?;
    for (opened, (_, output)) in opened.iter().zip(routes) {
        files::write(output, &opened.plaintext, Mode::Private)?;
    }
    announce("Decryption successful");
    Ok(())
}

fn rekey(existing: &Existing, new_key: &NewKey, config: &Config) -> Result<()> {
    let keyring = existing.keys.for_decrypting(config)?;
    let opened =
        existing.files.iter().map(|path| open(path, &keyring)).collect::<Result<Vec<_>>>()?;
    let key = existing.keys.for_rekeying(new_key, config)?;
    for (opened, path) in opened.iter().zip(&existing.files) {
        files::write(
            path,
            keys::seal(&key, &opened.plaintext, config)?.as_bytes(),
            Mode::Unchanged,
        )?;
    }
    note("Rekey successful");
    Ok(())
}

fn view(existing: &Existing, config: &Config) -> Result<()> {
    let keyring = existing.keys.for_decrypting(config)?;
    existing.files.iter().try_for_each(|path| print_lines(&open(path, &keyring)?.plaintext))
}

fn create(paths: &[PathBuf], skip_tty_check: bool, keys: &Keys, config: &Config) -> Result<()> {
    let [path] = paths else { bail!(UsageError("create takes exactly one file".into())) };
    if !skip_tty_check && !std::io::stdout().is_terminal() {
        bail!(UsageError(
            "there is no terminal for the editor; use --skip-tty-check if it needs none".into()
        ));
    }
    ensure!(!path.exists(), "{} exists; use `muster vault edit`", path.display());
    let key = keys.for_encrypting(config)?;
    if let Some(folder) = path.parent() {
        files::create_private_folders(folder)?;
    }
    let plaintext = editor::edit(b"", path, config)?;
    files::save_edit(path, &keys::seal(&key, &plaintext, config)?)
}

fn edit(existing: &Existing, config: &Config) -> Result<()> {
    let keyring = existing.keys.for_decrypting(config)?;
    for path in &existing.files {
        let opened = open(path, &keyring)?;
        let key = existing.keys.chosen_from(&keyring)?.unwrap_or(&opened.key);
        let plaintext = editor::edit(&opened.plaintext, path, config)?;
        if plaintext != opened.plaintext || key.id != opened.key.id {
            files::save_edit(path, &keys::seal(key, &plaintext, config)?)?;
        }
    }
    Ok(())
}
