//! Blocks inside macros, which Jinja allows and minijinja's parser does not.
//!
//! Such a block is disguised as a `with` for the parser. The rewritten template defines it outside
//! the macro, and calls it there as `self.name()`.

use std::borrow::Cow;

use anyhow::Result;
use minijinja::machinery::ast::{Expr, Stmt, WithBlock};
use minijinja::machinery::{Token, tokenize};
use minijinja::syntax::SyntaxConfig;

const PREFIX: &str = "_block_";

/// A macro sees a template's own variables only if they are set after some macro is defined, or if
/// its text names them. With this at the start, a block or a file that a macro includes sees them
/// all.
pub(crate) const SHARE_VARIABLES: &str = "{% macro _share() %}{{ _share }}{% endmacro %}";

pub(crate) fn disguise<'a>(source: &'a str, syntax: &SyntaxConfig) -> Result<Cow<'a, str>> {
    if !source.contains("endblock") {
        return Ok(source.into());
    }
    let tokens: Vec<_> = tokenize(source, false, syntax.clone()).collect::<Result<_, _>>()?;
    let mut out = String::new();
    let mut copied = 0;
    let mut open_macros = 0_usize;
    for tag in tokens.split_inclusive(|(token, _)| matches!(token, Token::BlockEnd)) {
        let Some(start) = tag.iter().position(|(token, _)| matches!(token, Token::BlockStart))
        else {
            continue;
        };
        let words = tag.get(start + 1..tag.len() - 1).unwrap_or_default();
        let disguised = match words {
            [(Token::Ident("macro" | "call"), _), ..] => {
                open_macros += 1;
                continue;
            }
            [(Token::Ident("endmacro" | "endcall"), _)] => {
                open_macros = open_macros.saturating_sub(1);
                continue;
            }
            _ if open_macros == 0 => continue,
            [(Token::Ident("block"), _), (Token::Ident(name), _), ..] => {
                format!("with {PREFIX}{name} = 0")
            }
            [(Token::Ident("endblock"), _), ..] => "endwith".into(),
            _ => continue,
        };
        if let Some(((_, first), (_, last))) = words.first().zip(words.last()) {
            out.extend([
                source.get(copied..first.start_offset as usize).unwrap_or_default(),
                &disguised,
            ]);
            copied = last.end_offset as usize;
        }
    }
    Ok((out + source.get(copied..).unwrap_or_default()).into())
}

/// The block's name, if `with` is a disguised block.
pub(crate) fn name_of<'a>(with: &WithBlock<'a>) -> Option<&'a str> {
    match with.assignments.first()? {
        (Expr::Var(variable), _) => variable.id.strip_prefix(PREFIX),
        _ => None,
    }
}

/// The name and body of each disguised block, at any depth.
pub(crate) fn all_in<'a, 's>(statements: &'a [Stmt<'s>]) -> Vec<(&'s str, &'a [Stmt<'s>])> {
    let mut found = Vec::new();
    let mut bodies = vec![statements];
    while let Some(body) = bodies.pop() {
        for statement in body {
            match statement {
                Stmt::WithBlock(with) => {
                    found.extend(name_of(with).map(|name| (name, &with.body[..])));
                    bodies.push(&with.body);
                }
                Stmt::IfCond(branch) => bodies.extend([&branch.true_body[..], &branch.false_body]),
                Stmt::ForLoop(each) => bodies.extend([&each.body[..], &each.else_body]),
                Stmt::SetBlock(set) => bodies.push(&set.body),
                Stmt::FilterBlock(block) => bodies.push(&block.body),
                Stmt::Block(block) => bodies.push(&block.body),
                Stmt::Macro(declared) => bodies.push(&declared.body),
                Stmt::CallBlock(block) => bodies.push(&block.macro_decl.body),
                _ => {}
            }
        }
    }
    found
}
