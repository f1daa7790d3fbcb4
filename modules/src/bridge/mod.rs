//! Modules that are not muster's own: Python, scripts and binaries.

mod imports;
mod interpreter;
mod payload;
pub(crate) mod result;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use muster_inventory::{Map, Value, bytes_of, map, read_bytes, text_from};
use muster_tasks::{Gate, Script, Supervision, quote};

pub(crate) use self::interpreter::Interpreter;
pub(crate) use self::payload::PayloadCache;
use crate::{Call, Library, Reply};

const ARGUMENTS_PLACEHOLDER: &str = "<<INCLUDE_ANSIBLE_MODULE_JSON_ARGS>>";
const OLD_IMPORT: &str = "#<<INCLUDE_ANSIBLE_MODULE_COMMON>>";

pub struct BridgedModule {
    /// The module's name, with its collection if it has one.
    pub(crate) name: String,
    pub(crate) path: PathBuf,
    style: Style,
    content: Vec<u8>,
}

/// How a module takes its arguments.
#[derive(Clone, Copy, PartialEq)]
enum Style {
    /// A Python module, which reads its arguments through `ansible.module_utils`.
    Python,
    Binary,
    JsonFile,
    JsonInSource,
    KeyValueFile,
}

impl BridgedModule {
    pub(crate) fn read(name: &str, path: &Path) -> Result<Self> {
        let content = read_bytes(path)?;
        let mut module =
            Self { name: name.into(), path: path.into(), style: Style::Binary, content };
        let is_text =
            |byte: &u8| !byte.is_ascii_control() || b"\x07\x08\t\n\x0c\r\x1b".contains(byte);
        if !module.content.iter().take(1024).all(is_text) {
            return Ok(module);
        }
        let text = text_from(&module.content)
            .replace(OLD_IMPORT, "from ansible.module_utils.basic import *");
        // A script with Windows line ends would not run, so they are converted.
        let is_from_windows = text.split('\n').next().is_some_and(|line| line.ends_with('\r'));
        let text = if is_from_windows { text.replace("\r\n", "\n") } else { text };
        let imported = imports::in_source(&text, &module.import_name(), false);
        module.style = if imported.iter().any(|name| is_module_utils(name)) {
            Style::Python
        } else if path.extension().is_some_and(|end| end == "ps1") {
            bail!("{name} is a module for Windows")
        } else if text.contains(ARGUMENTS_PLACEHOLDER) {
            Style::JsonInSource
        } else if text.contains("WANT_JSON") {
            Style::JsonFile
        } else {
            Style::KeyValueFile
        };
        ensure!(
            module.needs_core() || text.starts_with("#!"),
            "the module {name} ({}) is missing its interpreter line, such as #!/bin/sh",
            path.display()
        );
        module.content = bytes_of(&text);
        Ok(module)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn needs_core(&self) -> bool {
        self.style == Style::Python
    }

    /// Whether the module's documentation lists `parameter` among its options.
    pub(crate) fn documents(&self, parameter: &str) -> bool {
        let text = text_from(&self.content);
        let below = text.lines().skip_while(|line| line.trim_end() != "options:").skip(1);
        let lines: Vec<_> = below
            .filter(|line| !line.is_empty())
            .take_while(|line| line.starts_with(' '))
            .collect();
        let indent = lines.first().map_or(0, |line| line.len() - line.trim_start().len());
        lines.contains(&format!("{:indent$}{parameter}:", "").as_str())
    }

    /// Fails if `module_utils` code that the module imports unconditionally is not installed.
    pub fn check_imports(&self, library: &Library) -> Result<()> {
        let text = text_from(&self.content);
        let is_optional = |line: &&str| line.starts_with([' ', '\t']) && line.contains("import ");
        let unconditional =
            text.lines().filter(|line| !is_optional(line)).collect::<Vec<_>>().join("\n");
        let imported = imports::in_source(&unconditional, &self.import_name(), false);
        for name in imported.iter().filter(|name| is_module_utils(name)) {
            let ends = name.match_indices('.').map(|(end, _)| end).chain([name.len()]);
            let found = ends
                .map(|end| library.payloads.has(&name[..end], library))
                .collect::<Result<Vec<_>>>()?;
            ensure!(
                found.contains(&true),
                "the module {} imports {name}, which is not installed",
                self.name
            );
        }
        Ok(())
    }

    fn import_name(&self) -> String {
        match self.name.splitn(3, '.').collect::<Vec<_>>()[..] {
            [namespace, collection, name] if (namespace, collection) != ("ansible", "builtin") => {
                format!("ansible_collections.{namespace}.{collection}.plugins.modules.{name}")
            }
            ref parts => format!("ansible.modules.{}", parts.last().unwrap_or(&"")),
        }
    }

    /// Whether the module's code handles check mode. `AnsibleModule` handles it for any module that
    /// uses that class.
    fn supports_check_mode(&self) -> bool {
        let markers: &[&str] = match self.style {
            Style::Python => &["AnsibleModule", "check_mode"],
            _ => &["_ansible_check_mode"],
        };
        let text = String::from_utf8_lossy(&self.content);
        let is_comment =
            |line: &str| self.style != Style::Binary && line.trim_start().starts_with('#');
        text.lines()
            .any(|line| !is_comment(line) && markers.iter().any(|marker| line.contains(marker)))
    }

    pub(crate) async fn execute(&self, call: &Call<'_>, mut arguments: Map) -> Result<Reply> {
        for (name, value) in &arguments {
            if is_secret_argument(&name.to_string(), value) {
                call.task.run.keep_secret(&value.to_string());
            }
        }
        if call.is_check() && !self.supports_check_mode() {
            let reason = format!(
                "the module {} is skipped in check mode, since it does not read \
                 _ansible_check_mode",
                self.name
            );
            call.warn(reason.clone());
            return Ok(Reply::skipped(reason));
        }
        arguments.extend(self.internal_arguments(call));
        let json = Value::from(arguments.clone()).to_python_json()?;
        let interpreter = match self.style {
            Style::Binary => Interpreter::default(),
            _ => Interpreter::for_module(&self.content, call)?,
        };
        let (script, input) = match self.style {
            Style::Python => {
                let script = call.bare_script(include_str!("python.sh"));
                let script = script
                    .var("_m_start", include_str!("start.py"))
                    .var("_m_name", self.import_name())
                    .flag("_m_reports", call.release().reports_module_exception_as_message());
                (
                    script.with_payloads(
                        &call.task.library.payloads.for_module(self, call.task.library)?,
                    ),
                    json.into_bytes(),
                )
            }
            Style::JsonInSource => {
                let source = text_from(&self.content).replace(ARGUMENTS_PLACEHOLDER, &json);
                self.executable_script(call, "", bytes_of(&source))
            }
            Style::Binary | Style::JsonFile => {
                self.executable_script(call, &json, self.content.clone())
            }
            Style::KeyValueFile => {
                self.executable_script(call, &key_values(&arguments), self.content.clone())
            }
        };
        let script = Call::with_work_folder(interpreter.into_script(script, &self.name));
        // The module runs in check mode too, because it is told of check mode and its code handles
        // it.
        let permit = Gate::Open.pass().context("the gate is closed")?;
        let output = call
            .target()?
            .run(permit, Call::command(script, Supervision::Foreign).stdin(input))
            .await?;
        Ok(result::read(call, output.into()))
    }

    fn executable_script(
        &self,
        call: &Call<'_>,
        arguments: &str,
        content: Vec<u8>,
    ) -> (Script, Vec<u8>) {
        let script = call.bare_script(include_str!("program.sh")).var("_m_arguments", arguments);
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        (script.var("_m_name", name).var("_m_size", content.len()), content)
    }

    /// The internal `_ansible_*` arguments that Ansible passes to every module. Only those that all
    /// its current releases know are included.
    fn internal_arguments(&self, call: &Call<'_>) -> Map {
        let task = call.task;
        let configured_no_syslog = task.library.config().flag(
            "defaults",
            "no_target_syslog",
            &["ANSIBLE_NO_TARGET_SYSLOG"],
        );
        let host_no_syslog = task.host_vars.get::<bool>("ansible_no_target_syslog").ok().flatten();
        let no_syslog = host_no_syslog.or(configured_no_syslog.ok().flatten()) == Some(true);
        let config = task.library.config();
        let facility = config.text("defaults", "syslog_facility", &["ANSIBLE_SYSLOG_FACILITY"]);
        let special_filesystems = config
            .list("selinux", "special_context_filesystems", &["ANSIBLE_SELINUX_SPECIAL_FS"])
            .unwrap_or_else(|| {
                ["fuse", "nfs", "vboxsf", "ramfs", "9p", "vfat"].map(String::from).into()
            });
        map! {
            "_ansible_check_mode" => call.is_check(),
            "_ansible_no_log" => task.is_secret || no_syslog,
            "_ansible_debug" => false,
            "_ansible_diff" => task.diff,
            "_ansible_verbosity" => u32::from(task.verbosity),
            "_ansible_version" => call.release().full(),
            "_ansible_module_name" => &self.name,
            "_ansible_syslog_facility" => facility.unwrap_or_else(|| "LOG_USER".into()),
            "_ansible_selinux_special_fs" => Value::from_iter(&special_filesystems),
            "_ansible_shell_executable" => task.shell().ok(),
            "_ansible_keep_remote_files" => false,
            "_ansible_remote_tmp" => "~/.ansible/tmp",
        }
    }
}

/// Whether an argument's value must be masked. A name that suggests a secret is not enough, because
/// such an argument may also be a boolean, a choice or the path of a file.
fn is_secret_argument(name: &str, value: &Value) -> bool {
    let Some(text) = value.as_str() else { return false };
    let is_choice = ["always", "never", "on_create", "present", "absent"].contains(&text);
    let is_path = text.starts_with(['/', '~']) && !name.contains("pass");
    muster_inventory::is_secret_name(name) && !is_choice && !is_path && value.as_flag().is_none()
}

fn is_module_utils(name: &str) -> bool {
    name.starts_with("ansible") && name.split('.').any(|part| part == "module_utils")
}

/// The arguments as one line of `key=value` words that a shell can source.
fn key_values(arguments: &Map) -> String {
    let is_plain = |text: &str| {
        !text.is_empty()
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "@%+=:,./-_".contains(c))
    };
    let word = |value: &Value| {
        let text = value.to_string();
        if is_plain(&text) { text } else { quote(&text) }
    };
    arguments.iter().map(|(name, value)| format!("{}={} ", word(name), word(value))).collect()
}

#[cfg(fuzzing)]
pub(crate) fn fuzz(text: &str) {
    std::hint::black_box((imports::in_source(text, "a.b", false), result::object_in(text)));
}
