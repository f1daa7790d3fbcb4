//! The man pages and the shells' completions, for a package.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap_complete::Shell;

#[derive(clap::Args)]
pub struct Args {
    /// The package's /usr/share
    share: PathBuf,
}

pub fn run(args: Args, mut command: clap::Command) -> Result<ExitCode> {
    let create_folder = |folder: &str| {
        let path = args.share.join(folder);
        std::fs::create_dir_all(&path).map(|()| path)
    };
    clap_mangen::generate_to(command.clone(), create_folder("man/man1")?)?;
    for (shell, folder, name) in [
        (Shell::Bash, "bash-completion/completions", "muster"),
        (Shell::Zsh, "zsh/vendor-completions", "_muster"),
        (Shell::Fish, "fish/vendor_completions.d", "muster.fish"),
    ] {
        let mut text = Vec::new();
        clap_complete::generate(shell, &mut command, "muster", &mut text);
        std::fs::write(create_folder(folder)?.join(name), text)?;
    }
    Ok(ExitCode::SUCCESS)
}
