//! Edits to a template's text, so that minijinja's parser reads what Jinja's does and stays within
//! its stack.

use std::borrow::Cow;
use std::ops::Range;

use anyhow::{Result, ensure};
use minijinja::machinery::{Token, tokenize};
use minijinja::syntax::SyntaxConfig;

use crate::limits::CHAIN_LENGTH;
use crate::macro_blocks;

/// Refuses a template whose syntax tree would be too deep, puts parentheses around the bare tuple
/// in `for x in a, b`, and writes a unary plus, which minijinja lacks, as two minus signs. If
/// `in_yaml` is true, it also doubles the backslashes in strings inside `{{ }}`: Ansible keeps
/// those backslashes, because YAML has already processed the escapes.
pub(crate) fn prepare(source: &str, syntax: &SyntaxConfig, in_yaml: bool) -> Result<String> {
    let source = with_plain_spaces(source, syntax)?;
    let source = macro_blocks::disguise(&source, syntax)?;
    let mut edits: Vec<(Range<usize>, String)> = Vec::new();
    let mut tag = Tag::default();
    let mut branches = 0;
    for token in tokenize(&source, false, syntax.clone()) {
        let (token, span) = token?;
        let range = span.start_offset as usize..span.end_offset as usize;
        tag.tokens += 1;
        tag.depth.count(&token);
        let is_outermost = tag.depth.outer.is_empty();
        let follows = tag.last;
        tag.last = follows.then(&token);
        match token {
            Token::Plus if follows != Last::Operand => edits.push((range, " - -".into())),
            Token::VariableStart => tag = Tag { is_output: true, ..Tag::default() },
            Token::BlockStart => tag = Tag::default(),
            Token::Ident("elif") => branches += 1,
            Token::Ident("for") if tag.tokens == 1 => tag.expects_in = true,
            Token::Ident("in") if tag.expects_in => {
                tag.expects_in = false;
                tag.iterable_at = Some(range.end);
            }
            Token::Comma if is_outermost => tag.is_tuple = tag.iterable_at.is_some(),
            Token::BlockEnd | Token::Ident("if" | "recursive") if is_outermost => {
                if let Some(at) = tag.iterable_at.take().filter(|_| tag.is_tuple) {
                    edits.extend([(at..at, " (".into()), (range.start..range.start, ") ".into())]);
                }
            }
            Token::String(_) if tag.is_output && in_yaml => {
                let inside = source.get(range.start + 1..range.end.saturating_sub(1));
                edits.push((range, quoted(inside.unwrap_or_default())));
            }
            _ => {}
        }
        ensure!(
            tag.depth.total() <= CHAIN_LENGTH,
            "an expression chains more than the limit of {CHAIN_LENGTH} operators"
        );
        ensure!(
            branches <= CHAIN_LENGTH,
            "the template has more than the limit of {CHAIN_LENGTH} `elif` branches"
        );
    }
    let mut out = String::new();
    let mut copied = 0;
    for (range, text) in edits {
        out.extend([source.get(copied..range.start).unwrap_or_default(), &text]);
        copied = range.end;
    }
    Ok(out + source.get(copied..).unwrap_or_default())
}

pub(crate) fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\""))
}

/// Replaces Unicode spaces inside tags, such as a no-break space, with ASCII spaces. Jinja accepts
/// any Unicode space there, but minijinja accepts only ASCII ones.
pub(crate) fn with_plain_spaces<'a>(
    source: &'a str,
    syntax: &SyntaxConfig,
) -> Result<Cow<'a, str>> {
    let is_unusual = |c: char| c.is_whitespace() && !c.is_ascii_whitespace();
    if !source.contains(is_unusual) {
        return Ok(source.into());
    }
    // Use one space for each byte, so that every token has the same offset in `source` and
    // `spaced`.
    let mut spaced = String::new();
    for c in source.chars() {
        if is_unusual(c) {
            spaced.extend(std::iter::repeat_n(' ', c.len_utf8()));
        } else {
            spaced.push(c);
        }
    }
    let mut out = spaced.clone().into_bytes();
    for token in tokenize(&spaced, false, syntax.clone()) {
        if let (Token::TemplateData(_) | Token::Str(_) | Token::String(_), span) = token? {
            let range = span.start_offset as usize..span.end_offset as usize;
            if let Some((text, written)) =
                out.get_mut(range.clone()).zip(source.as_bytes().get(range))
            {
                text.copy_from_slice(written);
            }
        }
    }
    Ok(String::from_utf8(out)?.into())
}

/// What is known of the tag that is being read.
#[derive(Default)]
struct Tag {
    tokens: usize,
    depth: Depth,
    is_output: bool,
    /// The tag is a `for`, and its `in` has not been read yet.
    expects_in: bool,
    /// Where the text after that `in` starts.
    iterable_at: Option<usize>,
    is_tuple: bool,
    last: Last,
}

/// What the last token was, as far as it decides how the next one is read.
#[derive(Clone, Copy, Default, PartialEq)]
enum Last {
    Operand,
    /// A keyword after a dot is the name of an attribute.
    Dot,
    #[default]
    Other,
}

impl Last {
    fn then(self, token: &Token<'_>) -> Self {
        match token {
            Token::Dot => Self::Dot,
            Token::Ident("and" | "or" | "not" | "in" | "if" | "elif" | "else")
                if self != Self::Dot =>
            {
                Self::Other
            }
            Token::Ident(_)
            | Token::Str(_)
            | Token::String(_)
            | Token::Int(_)
            | Token::Int128(_)
            | Token::Float(_)
            | Token::ParenClose
            | Token::BracketClose
            | Token::BraceClose => Self::Operand,
            _ => Self::Other,
        }
    }
}

/// An upper bound on the depth of an expression's tree. The items of a list, and operands in
/// brackets, are siblings in the tree, so only the deepest counts.
#[derive(Default)]
struct Depth {
    current: Level,
    outer: Vec<Level>,
    /// The total number of operators in the levels of `outer`.
    outer_operators: usize,
}

/// The counts for the inside of one pair of brackets.
#[derive(Default)]
struct Level {
    /// The number of operators since the last comma.
    operators: usize,
    deepest_operand: usize,
    /// The depth of the deepest item before the last comma.
    deepest_item: usize,
}

impl Level {
    fn depth(&self) -> usize {
        self.deepest_item.max(self.operators + self.deepest_operand)
    }
}

impl Depth {
    fn count(&mut self, token: &Token<'_>) {
        match token {
            Token::ParenOpen | Token::BracketOpen | Token::BraceOpen => {
                self.current.operators += 1;
                self.outer_operators += self.current.operators;
                self.outer.push(std::mem::take(&mut self.current));
            }
            Token::ParenClose | Token::BracketClose | Token::BraceClose => {
                let Some(outer) = self.outer.pop() else { return };
                let inner = std::mem::replace(&mut self.current, outer);
                self.outer_operators -= self.current.operators;
                self.current.deepest_operand = self.current.deepest_operand.max(inner.depth());
            }
            Token::Comma => {
                self.current = Level { deepest_item: self.current.depth(), ..Level::default() }
            }
            Token::Ident("if" | "and" | "or" | "not" | "in" | "is") => self.current.operators += 1,
            Token::Ident(_)
            | Token::Str(_)
            | Token::String(_)
            | Token::Int(_)
            | Token::Float(_)
            | Token::TemplateData(_)
            | Token::VariableStart
            | Token::VariableEnd
            | Token::BlockStart
            | Token::BlockEnd => {}
            _ => self.current.operators += 1,
        }
    }

    fn total(&self) -> usize {
        self.outer_operators + self.current.depth()
    }
}
