//! `muster vault encrypt_string`.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use muster_inventory::{Config, UsageError};
use secrecy::ExposeSecret;
use secrecy::zeroize::Zeroizing;

use super::files::{self, Mode};
use super::keys::{self, Keys};
use crate::commands::print_stderr;
use crate::prompt;

const INDENT: &str = "          ";

#[derive(clap::Args)]
pub struct Args {
    /// The texts; with none, or with -, standard input is read, which keeps the secret out of the
    /// process list
    #[arg(value_name = "TEXT", allow_negative_numbers = true)]
    texts: Vec<String>,

    /// The variable's name; once for each TEXT
    #[arg(short, long)]
    name: Vec<String>,

    /// The variable's name for the text from standard input
    #[arg(long, value_name = "NAME")]
    stdin_name: Option<String>,

    /// Ask for the name and the text
    #[arg(short, long)]
    prompt: bool,

    /// Show the text while it is typed
    #[arg(long)]
    show_input: bool,

    /// Write to this file instead of standard output
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,

    #[command(flatten)]
    keys: Keys,
}

/// A variable's name, which may be empty, and its plaintext.
type NamedPlaintext = (String, Zeroizing<Vec<u8>>);

pub fn run(args: &Args, config: &Config) -> Result<()> {
    let reads_input = args.stdin_name.is_some()
        || args.texts.iter().any(|text| text == "-")
        || (args.texts.is_empty() && !args.prompt);
    if args.prompt && reads_input {
        bail!(UsageError("--prompt cannot be used while reading standard input".into()));
    }
    if args.output.is_some() && args.texts.len() > 1 {
        bail!(UsageError("--output takes at most one text".into()));
    }
    let key = args.keys.for_encrypting(config)?;
    let mut out = String::new();
    for (name, plaintext) in plaintexts(args, reads_input)? {
        if plaintext.is_empty() {
            bail!(UsageError("the text to encrypt is empty".into()));
        }
        out += &if name.is_empty() { "!vault |\n".into() } else { format!("{name}: !vault |\n") };
        let ciphertext = keys::encrypt(&key, &plaintext, config)?;
        out.extend(ciphertext.lines().flat_map(|line| [INDENT, line, "\n"]));
    }
    files::write(args.output.as_deref().unwrap_or(Path::new("-")), out.as_bytes(), Mode::Private)?;
    super::report_success("Encryption successful");
    Ok(())
}

fn plaintexts(args: &Args, reads_input: bool) -> Result<Vec<NamedPlaintext>> {
    let mut entries = Vec::new();
    if args.prompt {
        let name = prompt::line("Variable name (enter for no name): ")?;
        let text = if args.show_input {
            prompt::line("String to encrypt: ")?.into()
        } else {
            prompt::password("String to encrypt (hidden): ")?
        };
        entries.push((name, Zeroizing::new(text.expose_secret().into())));
    }
    let texts: Vec<_> = args.texts.iter().filter(|text| *text != "-").collect();
    if reads_input {
        if std::io::stdin().is_terminal() {
            print_stderr(
                "Reading the text from standard input; end it with Ctrl-D, twice if it has no \
                 final newline",
            );
        }
        entries.push((args.stdin_name.clone().unwrap_or_default(), files::read(Path::new("-"))?));
    }
    let names = args.name.iter().cloned().chain(std::iter::repeat(String::new()));
    entries
        .extend(names.zip(texts.into_iter().map(|text| Zeroizing::new(text.clone().into_bytes()))));
    Ok(entries)
}
