//! The filters, tests and lookups that a template names, found without running it.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Result, ensure};
use minijinja::machinery::{Token, tokenize};
use muster_values::lock;

use crate::prepare::with_plain_spaces;
use crate::registry::{self, Kind};
use crate::{FileSyntax, Vault, files, rewrite, stack};

pub struct Use {
    /// `filter`, `test` or `lookup`.
    pub kind: &'static str,
    pub name: String,
    pub line: usize,
}

impl Use {
    pub fn is_native(&self) -> bool {
        let kind = match self.kind {
            "filter" => Kind::Filter,
            "test" => Kind::Test,
            _ => Kind::Lookup,
        };
        registry::find(kind, &self.name).is_some()
    }
}

/// Lists the filters, tests and lookups in a template that is written as a YAML or INI string.
pub fn uses_in_text(source: &str) -> Result<Vec<Use>> {
    stack::sized_for(source, || rewrite::rewrite(source))?;
    uses(source, &FileSyntax::default())
}

pub fn uses_in_file(vault: &dyn Vault, path: &Path, syntax: &FileSyntax) -> Result<Vec<Use>> {
    let name = &path.display().to_string();
    let (source, syntax) = syntax.with_header_of(name, files::read(vault, path)?)?;
    stack::large(|| rewrite::rewrite_file(name, &source, &syntax))?;
    uses(&source, &syntax)
}

/// A project's own filter, test or lookup that has the same name as a built-in one.
#[derive(Clone)]
pub struct Replacement {
    pub kind: &'static str,
    pub name: String,
    pub file: PathBuf,
}

/// The replacements that a run knows of. A template that uses one fails, instead of getting the
/// built-in filter, test or lookup.
#[derive(Default)]
pub struct Replacements(Mutex<Vec<Replacement>>);

impl Replacements {
    pub fn add(&self, replacements: impl IntoIterator<Item = Replacement>) {
        lock(&self.0).extend(replacements);
    }

    pub(crate) fn refuse_uses_in(&self, source: &str, syntax: &FileSyntax) -> Result<()> {
        let replacements = lock(&self.0);
        for Replacement { kind, name, file } in replacements.iter() {
            let is_replaced = |used: &Use| used.kind == *kind && used.name == *name;
            // A syntax error is ignored here, because the parser gives a better message for it
            // later.
            ensure!(
                !source.contains(name)
                    || !uses(source, syntax).unwrap_or_default().iter().any(is_replaced),
                "Ansible would use the {kind} plugin {name} ({}), \
                 and muster runs no Python plugins",
                file.display()
            );
        }
        Ok(())
    }
}

fn uses(source: &str, syntax: &FileSyntax) -> Result<Vec<Use>> {
    let source = with_plain_spaces(source, &syntax.config()?)?;
    let (tokens, spans): (Vec<_>, Vec<_>) =
        tokenize(&source, false, syntax.config()?).collect::<Result<_, _>>()?;
    let mut found = Vec::new();
    for (index, span) in spans.iter().enumerate() {
        let named = match tokens.get(index..).unwrap_or_default() {
            [Token::Pipe, rest @ ..] | [Token::BlockStart, Token::Ident("filter"), rest @ ..] => {
                dotted(rest).map(|name| ("filter", name))
            }
            [Token::Ident("is"), Token::Ident("not"), rest @ ..]
            | [Token::Ident("is"), rest @ ..] => dotted(rest).map(|name| ("test", name)),
            [Token::Ident(callee), Token::ParenOpen, arguments @ ..] => {
                match (*callee, arguments) {
                    ("lookup" | "query" | "q", rest) => literal(rest).map(|name| ("lookup", name)),
                    ("map", rest) => literal(rest).map(|name| ("filter", name)),
                    ("select" | "reject", rest)
                    | ("selectattr" | "rejectattr", [_, Token::Comma, rest @ ..]) => {
                        literal(rest).map(|name| ("test", name))
                    }
                    _ => None,
                }
            }
            _ => None,
        };
        found.extend(named.map(|(kind, name)| Use { kind, name, line: span.start_line.into() }));
    }
    Ok(found)
}

fn dotted(tokens: &[Token<'_>]) -> Option<String> {
    match tokens {
        [Token::Ident(first), Token::Dot, rest @ ..] => Some(format!("{first}.{}", dotted(rest)?)),
        [Token::Ident(only), ..] => Some((*only).into()),
        _ => None,
    }
}

/// Returns the first argument if it is a string literal and nothing more.
fn literal(tokens: &[Token<'_>]) -> Option<String> {
    match tokens {
        [Token::Str(text), Token::Comma | Token::ParenClose, ..] => Some((*text).into()),
        _ => None,
    }
}
