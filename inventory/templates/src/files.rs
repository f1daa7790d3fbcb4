//! Template files: where they are found, their syntax options and their own variables.

use std::cell::Cell;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use minijinja::Environment;
use minijinja::syntax::SyntaxConfig;
use muster_values::limits::NESTING;
use muster_values::paths::{absolute, expand_path};
use muster_values::{Map, Value, literal, map, text, text_from};

use crate::bridge::to_jinja_error;
use crate::evaluate::with_final_newlines;
use crate::render::Render;
use crate::{Scope, Vault, dates, finalize, rewrite, stack};

const HEADER: &str = "#jinja2:";
const DELIMITERS: [&str; 6] = [
    "block_start_string",
    "block_end_string",
    "variable_start_string",
    "variable_end_string",
    "comment_start_string",
    "comment_end_string",
];

#[derive(Clone)]
pub struct FileSyntax {
    delimiters: [String; 6],
    trim_blocks: bool,
    lstrip_blocks: bool,
    /// The line ending that replaces the template's own. Line endings inside values stay as they
    /// are.
    pub(crate) newline: String,
}

impl Default for FileSyntax {
    fn default() -> Self {
        let delimiters = ["{%", "%}", "{{", "}}", "{#", "#}"].map(String::from);
        Self { delimiters, trim_blocks: true, lstrip_blocks: false, newline: "\n".into() }
    }
}

impl FileSyntax {
    /// Sets an option by its Jinja name. Returns false if there is no such option.
    pub fn set(&mut self, name: &str, value: &Value) -> Result<bool> {
        let flag = || value.as_flag().with_context(|| format!("{name} must be true or false"));
        match name {
            "trim_blocks" => self.trim_blocks = flag()?,
            "lstrip_blocks" => self.lstrip_blocks = flag()?,
            "keep_trailing_newline" => drop(flag()?),
            "newline_sequence" => {
                self.newline = value.to_string().replace("\\n", "\n").replace("\\r", "\r");
                ensure!(
                    ["\n", "\r", "\r\n"].contains(&self.newline.as_str()),
                    r"newline_sequence must be \n, \r or \r\n"
                );
            }
            _ => match DELIMITERS
                .iter()
                .zip(&mut self.delimiters)
                .find(|(option, _)| **option == name)
            {
                Some((_, delimiter)) => *delimiter = value.to_string(),
                None => return Ok(false),
            },
        }
        Ok(true)
    }

    pub(crate) fn config(&self) -> Result<SyntaxConfig> {
        // The parser finds the start of a line only after `\n`.
        ensure!(
            !self.lstrip_blocks || self.newline != "\r",
            r"lstrip_blocks with the newline_sequence \r is not supported"
        );
        let [block, block_end, variable, variable_end, comment, comment_end] =
            self.delimiters.clone();
        Ok(SyntaxConfig::builder()
            .block_delimiters(block, block_end)
            .variable_delimiters(variable, variable_end)
            .comment_delimiters(comment, comment_end)
            .trim_blocks(self.trim_blocks)
            .lstrip_blocks(self.lstrip_blocks)
            .build()?)
    }

    /// Applies a `#jinja2:` header line, if there is one. Returns the source without that line, and
    /// the syntax with that line's options.
    pub(crate) fn with_header_of(&self, name: &str, source: String) -> Result<(String, Self)> {
        let mut syntax = self.clone();
        let Some(rest) = source.strip_prefix(HEADER) else { return Ok((source, syntax)) };
        let (header, body) = rest.split_once('\n').unwrap_or((rest, ""));
        syntax.read_header(header).with_context(|| format!("{name}:1"))?;
        // Replace the header with a Jinja comment, so that line numbers stay the same.
        let [.., open, close] = &syntax.delimiters;
        let placeholder = if syntax.trim_blocks {
            format!("{open}{close}\n")
        } else {
            format!("{open}\n{close}")
        };
        Ok((placeholder + body, syntax))
    }

    fn read_header(&mut self, header: &str) -> Result<()> {
        for pair in header.split(',').filter(|pair| !pair.trim().is_empty()) {
            let (name, value) = pair
                .split_once(':')
                .context("failed to parse jinja2 override: expected name:value")?;
            let value = literal::python(value.trim())
                .context("a value must be True, False or quoted text")?;
            ensure!(self.set(name.trim(), &value)?, "the option {} is not supported", name.trim());
        }
        Ok(())
    }
}

/// The folders to search for files: the role's and the task file's, then the playbook's.
pub(crate) fn search_path(scope: &Arc<dyn Scope>) -> Vec<PathBuf> {
    let listed = scope.variable("ansible_search_path").ok().flatten().unwrap_or(Value::Null);
    let mut folders: Vec<PathBuf> =
        listed.one_or_many().iter().map(|path| path.to_string().into()).collect();
    let playbook_dir = scope.controller().playbook_dir();
    if !folders.contains(&playbook_dir) {
        folders.push(playbook_dir);
    }
    folders
}

pub(crate) fn candidates(scope: &Arc<dyn Scope>, folder: &str, name: &Path) -> Vec<PathBuf> {
    if name.is_absolute() {
        return vec![name.to_owned()];
    }
    search_path(scope)
        .iter()
        .flat_map(|base| [base.join(folder).join(name), base.join(name)])
        .collect()
}

pub fn find_file(scope: &Arc<dyn Scope>, folder: &str, name: &str) -> Result<PathBuf> {
    ensure!(!name.is_empty(), "the name of a file is empty");
    let candidates = candidates(scope, folder, &expand_path(name));
    let cleaned = candidates.iter().filter_map(|path| absolute(path).ok());
    if let Some(found) = cleaned.chain(candidates.iter().cloned()).find(|path| path.exists()) {
        return Ok(found);
    }
    let places: Vec<_> = candidates.iter().map(|path| path.display().to_string()).collect();
    bail!("Could not find or access '{name}' on the controller; looked for {}", places.join(", "))
}

/// Reads a template file and converts its line endings to `\n`, as Jinja does.
///
/// As in Ansible, bytes that are not UTF-8 pass through unchanged. The tags of a UTF-16 file would
/// be missed that way, so such a file is decoded, or refused if it has no byte order mark.
pub(crate) fn read(vault: &dyn Vault, path: &Path) -> Result<String> {
    let name = path.display().to_string();
    let contents = text::read_bytes(path)?;
    let decrypted = vault.open(&contents).with_context(|| format!("cannot read {name}"))?;
    let bytes = decrypted.unwrap_or(contents);
    if text::is_utf16(&bytes) || bytes.contains(&0) {
        return text::decode(&bytes, &name);
    }
    Ok(text_from(&bytes).replace("\r\n", "\n").replace('\r', "\n"))
}

/// Lets the template at `path` include others.
pub(crate) fn with_includes(
    mut environment: Environment<'static>,
    path: &str,
    syntax: &FileSyntax,
    scope: &Arc<dyn Scope>,
) -> Environment<'static> {
    let bases = search_path(scope).into_iter().chain(Path::new(path).parent().map(PathBuf::from));
    let folders: Vec<_> = bases.flat_map(|base| [base.join("templates"), base]).collect();
    let syntax = syntax.clone();
    let scope = scope.clone();
    environment.set_loader(move |name| {
        scope.mark_volatile();
        let found = folders.iter().map(|folder| folder.join(name)).find(|path| path.is_file());
        let text = found.map(|path| {
            let source = read(scope.controller().vault(), &path)?;
            rewrite::rewrite_file(name, &source, &syntax)
        });
        text.transpose().map_err(|error| to_jinja_error(&error))
    });
    environment
}

/// The text that a template file gives.
pub fn render_file(
    path: &Path,
    syntax: &FileSyntax,
    overrides: Map,
    scope: &Arc<dyn Scope>,
) -> Result<String> {
    let value = evaluate_file(path, syntax, overrides, scope)?;
    let value = finalize(&value, scope.omit()).with_context(|| path.display().to_string())?;
    ensure!(value != *scope.omit(), "{}: the whole file cannot be `omit`", path.display());
    if value.is_null() { Ok(String::new()) } else { value.to_text() }
}

/// The value of a template file. It is text, unless the release keeps the type of a single output.
pub(crate) fn evaluate_file(
    path: &Path,
    syntax: &FileSyntax,
    overrides: Map,
    scope: &Arc<dyn Scope>,
) -> Result<Value> {
    let name = path.display().to_string();
    let (source, syntax) = syntax.with_header_of(&name, read(scope.controller().vault(), path)?)?;
    let mut file_vars = template_variables(path)?;
    file_vars.extend(overrides);
    let scope = with_ansible_managed(path, scope)?.with(file_vars);
    let (text, sole_value) =
        with_nesting_limit(|| Render::run_file(&name, &source, &syntax, &scope))?;
    Ok(with_final_newlines(sole_value.unwrap_or_else(|| text.into()), &source, &syntax.newline))
}

fn with_ansible_managed(path: &Path, scope: &Arc<dyn Scope>) -> Result<Arc<dyn Scope>> {
    let release = scope.controller().settings().release();
    if release.prefers_ansible_managed_variable() && scope.variable("ansible_managed")?.is_some() {
        return Ok(scope.clone());
    }
    Ok(scope.with_unevaluated(map! { "ansible_managed" => ansible_managed(path, scope)? }))
}

/// Limits how deeply template files may render other files, because the stack would otherwise grow
/// until memory runs out.
fn with_nesting_limit<T>(run: impl FnOnce() -> Result<T>) -> Result<T> {
    thread_local! {
        static DEPTH: Cell<usize> = const { Cell::new(0) };
        /// Stays true until the outermost template ends, so that a template that ignores errors
        /// cannot go on to try every branch.
        static IS_TOO_DEEP: Cell<bool> = const { Cell::new(false) };
    }
    let depth = DEPTH.get();
    IS_TOO_DEEP.set(depth >= NESTING || depth > 0 && IS_TOO_DEEP.get());
    ensure!(
        !IS_TOO_DEEP.get(),
        "templates are nested more deeply than the limit of {NESTING} levels"
    );
    DEPTH.set(depth + 1);
    let result = stack::large(run);
    DEPTH.set(depth);
    result
}

/// Computes `ansible_managed`. The setting goes through Python's `format`, then through `strftime`,
/// and the result is a template.
fn ansible_managed(path: &Path, scope: &Arc<dyn Scope>) -> Result<String> {
    const FIELDS: [(&str, &str); 5] = [
        ("{{", "{"),
        ("}}", "}"),
        ("{host}", "{{ template_host }}"),
        ("{uid}", "{{ template_uid }}"),
        ("{file}", "{{ template_path }}"),
    ];
    let setting = scope.controller().settings().text("defaults", "ansible_managed", &[]);
    let Some(setting) = setting else { return Ok("Ansible managed".into()) };
    let mut text = String::new();
    let mut rest = setting.as_str();
    while let Some(start) = rest.find(['{', '}']) {
        let field = FIELDS.iter().find(|(field, _)| rest[start..].starts_with(field));
        let (field, replacement) = field.context(
            "ansible_managed has a brace that is not doubled, or {host}, {uid} or {file}",
        )?;
        text.extend([&rest[..start], *replacement]);
        rest = &rest[start + field.len()..];
    }
    dates::format(&(text + rest), &dates::local(path.metadata()?.mtime() as f64)?)
}

/// The `template_*` variables that describe the file at `path`.
fn template_variables(path: &Path) -> Result<Map> {
    let meta = path.metadata()?;
    let name = path.display().to_string();
    let host = nix::unistd::gethostname()?.to_string_lossy().into_owned();
    let owner = nix::unistd::User::from_uid(meta.uid().into()).ok().flatten();
    let owner = owner.map_or_else(|| meta.uid().to_string(), |user| user.name);
    let modified = dates::local(meta.mtime() as f64)?;
    Ok(map! {
        "template_host" => host,
        "template_uid" => owner,
        "template_path" => &name,
        "template_fullpath" => name,
        "template_mtime" => dates::value(modified.datetime()),
        "template_run_date" => dates::value(jiff::Zoned::now().datetime()),
    })
}
