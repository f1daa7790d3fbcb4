//! `muster vault`, the equivalent of `ansible-vault`.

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
use super::{print_lines, print_stderr};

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
    /// The files; with none, or with -, standard input is read
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Write here and leave the input as it is; - is standard output
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    keys: Keys,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let config = &crate::commands::load_ansible_config()?;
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

fn decrypt_file(path: &Path, keyring: &Keyring) -> Result<Decrypted> {
    let text = vault_text(&files::read(path)?)
        .with_context(|| format!("{} is not encrypted", path.display()))?;
    keyring.decrypt(&text).with_context(|| path.display().to_string())
}

fn report_success(message: &str) {
    if std::io::stdout().is_terminal() {
        print_stderr(message);
    }
}

impl Conversion {
    /// Each input and where its result goes.
    fn inputs_and_outputs(&self) -> Result<Vec<(&Path, &Path)>> {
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

// `encrypt`, `decrypt` and `rekey` read every file before they write any, so that one bad file
// leaves all of them unchanged.

fn encrypt(conversion: &Conversion, config: &Config) -> Result<()> {
    let inputs_and_outputs = conversion.inputs_and_outputs()?;
    let key = conversion.keys.for_encrypting(config)?;
    let encrypted = inputs_and_outputs.iter().map(|(input, _)| {
        let plaintext = files::read(input)?;
        ensure!(vault_text(&plaintext).is_none(), "{} is already encrypted", input.display());
        keys::encrypt(&key, &plaintext, config)
    });
    for (text, (input, output)) in
        encrypted.collect::<Result<Vec<_>>>()?.iter().zip(inputs_and_outputs)
    {
        if input == output {
            files::replace_plaintext(output, text.as_bytes())?;
        } else {
            files::write(output, text.as_bytes(), Mode::Private)?;
        }
    }
    report_success("Encryption successful");
    Ok(())
}

fn decrypt(conversion: &Conversion, config: &Config) -> Result<()> {
    let inputs_and_outputs = conversion.inputs_and_outputs()?;
    let keyring = conversion.keys.for_decrypting(config)?;
    let decrypted = inputs_and_outputs
        .iter()
        .map(|(input, _)| decrypt_file(input, &keyring))
        .collect::<Result<Vec<_>>>()?;
    for (decrypted, (_, output)) in decrypted.iter().zip(inputs_and_outputs) {
        files::write(output, &decrypted.plaintext, Mode::Private)?;
    }
    report_success("Decryption successful");
    Ok(())
}

fn rekey(existing: &Existing, new_key: &NewKey, config: &Config) -> Result<()> {
    let keyring = existing.keys.for_decrypting(config)?;
    let decrypted = existing
        .files
        .iter()
        .map(|path| decrypt_file(path, &keyring))
        .collect::<Result<Vec<_>>>()?;
    let key = existing.keys.for_rekeying(new_key, config)?;
    for (decrypted, path) in decrypted.iter().zip(&existing.files) {
        let ciphertext = keys::encrypt(&key, &decrypted.plaintext, config)?;
        files::write(path, ciphertext.as_bytes(), Mode::Unchanged)?;
    }
    print_stderr("Rekey successful");
    Ok(())
}

fn view(existing: &Existing, config: &Config) -> Result<()> {
    let keyring = existing.keys.for_decrypting(config)?;
    existing.files.iter().try_for_each(|path| print_lines(&decrypt_file(path, &keyring)?.plaintext))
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
    files::save_edit(path, &keys::encrypt(&key, &plaintext, config)?)
}

fn edit(existing: &Existing, config: &Config) -> Result<()> {
    let keyring = existing.keys.for_decrypting(config)?;
    for path in &existing.files {
        let decrypted = decrypt_file(path, &keyring)?;
        let key = existing.keys.chosen_from(&keyring)?.unwrap_or(&decrypted.key);
        let plaintext = editor::edit(&decrypted.plaintext, path, config)?;
        if plaintext != decrypted.plaintext || key.id != decrypted.key.id {
            files::save_edit(path, &keys::encrypt(key, &plaintext, config)?)?;
        }
    }
    Ok(())
}
