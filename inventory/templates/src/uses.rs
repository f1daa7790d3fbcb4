//! The filters, tests and lookups that a template names, found without running it.

use std::path::Path;

use anyhow::Result;
use minijinja::machinery::{Token, tokenize};

use crate::prepare::with_plain_spaces;
use crate::registry::Kind;
use crate::{FileSyntax, Vault, files, rewrite, stack};

pub struct Use {
    pub kind: Kind,
    pub name: String,
    pub line: usize,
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

fn uses(source: &str, syntax: &FileSyntax) -> Result<Vec<Use>> {
    let source = with_plain_spaces(source, &syntax.config()?)?;
    let (tokens, spans): (Vec<_>, Vec<_>) =
        tokenize(&source, false, syntax.config()?).collect::<Result<_, _>>()?;
    let mut found = Vec::new();
    for (index, span) in spans.iter().enumerate() {
        let named = match tokens.get(index..).unwrap_or_default() {
            [Token::Pipe, rest @ ..] | [Token::BlockStart, Token::Ident("filter"), rest @ ..] => {
                dotted(rest).map(|name| (Kind::Filter, name))
            }
            [Token::Ident("is"), Token::Ident("not"), rest @ ..]
            | [Token::Ident("is"), rest @ ..] => dotted(rest).map(|name| (Kind::Test, name)),
            [Token::Ident(callee), Token::ParenOpen, arguments @ ..] => {
                match (*callee, arguments) {
                    ("lookup" | "query" | "q", rest) => {
                        literal(rest).map(|name| (Kind::Lookup, name))
                    }
                    ("map", rest) => literal(rest).map(|name| (Kind::Filter, name)),
                    ("select" | "reject", rest)
                    | ("selectattr" | "rejectattr", [_, Token::Comma, rest @ ..]) => {
                        literal(rest).map(|name| (Kind::Test, name))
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
