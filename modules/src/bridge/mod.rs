//! Modules that are not muster's own: Python, scripts and binaries.

mod imports;
mod interpreter;
mod parcels;
mod result;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use muster_inventory::{Map, Value, bytes_of, map, read_bytes, text_from};
use muster_tasks::{Care, Gate, Script, quote};

pub(crate) use self::interpreter::Interpreter;
pub(crate) use self::parcels::Parcels;
use crate::{ANSIBLE_VERSION, Call, Library, Reply};

const ARGUMENTS_HERE: &str = "<<INCLUDE_ANSIBLE_MODULE_JSON_ARGS>>";
const OLD_IMPORT: &str = "#<<INCLUDE_ANSIBLE_MODULE_COMMON>>";

pub struct Foreign {
    /// With its collection, if it has one.
    pub(crate) name: String,
    pub(crate) path: PathBuf,
    style: Style,
    content: Vec<u8>,
}

/// How it takes its arguments.
#[derive(Clone, Copy, PartialEq)]
enum Style {
    /// Through `ansible.module_utils`.
    Python,
    Binary,
    JsonFile,
    JsonInside,
    KeyValueFile,
}

impl Foreign {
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
        // No shell runs a script that was saved on Windows.
        let is_from_windows = text.split('\n').next().is_some_and(|line| line.ends_with('\r'));
        let text = if is_from_windows { text.replace("\r\n", "\n") } else { text };
        module.style = match () {
            () if imports::in_source(&text, &module.import_name(), false)
                .iter()
                .any(|name| is_support(name)) =>
            {
                Style::Python
            }
            () if path.extension().is_some_and(|end| end == "ps1") => {
                bail!("{name} is a module for Windows")
            }
            () if text.contains(ARGUMENTS_HERE) => Style::JsonInside,
            () if text.contains("WANT_JSON") => Style::JsonFile,
            () => Style::KeyValueFile,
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

    /// Whether its manual lists that among its options.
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

    /// Fails if the support code that it imports in any case is not installed.
    pub fn check_imports(&self, library: &Library) -> Result<()> {
        let text = text_from(&self.content);
        let is_optional = |line: &&str| line.starts_with([' ', '\t']) && line.contains("import ");
        let certain = text.lines().filter(|line| !is_optional(line)).collect::<Vec<_>>().join("\n");
        for name in imports::in_source(&certain, &self.import_name(), false)
            .iter()
            .filter(|name| is_support(name))
        {
            let ends = name.match_indices('.').map(|(end, _)| end).chain([name.len()]);
            let found = ends
                .map(|end| library.parcels.has(&name[..end], library))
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

    /// Whether its code takes notice of check mode. `AnsibleModule` does so for a module that uses it.
    fn knows_check_mode(&self) -> bool {
        let signs: &[&str] = match self.style {
            Style::Python => &["AnsibleModule", "check_mode"],
            _ => &["_ansible_check_mode"],
        };
        let text = String::from_utf8_lossy(&self.content);
        let is_comment =
            |line: &str| self.style != Style::Binary && line.trim_start().starts_with('#');
        text.lines().any(|line| !is_comment(line) && signs.iter().any(|sign| line.contains(sign)))
    }

    pub(crate) async fn attempt(&self, call: &Call<'_>) -> Result<Reply> {
        for (name, value) in &call.0 {
            if is_secret_argument(&name.to_string(), value) {
                call.setting.run.keep_secret(&value.to_string());
            }
        }
        if call.is_check() && !self.knows_check_mode() {
            let reason = format!(
                "the module {} is skipped in check mode, since it does not read _ansible_check_mode",
                self.name
            );
            call.warn(reason.clone());
            return Ok(Reply::skipped(reason));
        }
        let mut arguments = call.0.clone();
        arguments.extend(self.circumstances(call));
        let json = Value::from(arguments.clone()).to_python_json()?;
        let interpreter = match self.style {
            Style::Binary => Interpreter::default(),
            _ => Interpreter::of(&self.content, call)?,
        };
        let (script, input) = match self.style {
            Style::Python => {
                let script = call.bare_script(include_str!("python.sh"));
                let script = script
                    .var("_m_start", include_str!("start.py"))
                    .var("_m_name", self.import_name());
                (
                    script.carrying(&call.setting.library.parcels.of(self, call.setting.library)?),
                    json.into_bytes(),
                )
            }
            Style::JsonInside => self.program(
                call,
                "",
                bytes_of(&text_from(&self.content).replace(ARGUMENTS_HERE, &json)),
            ),
            Style::Binary | Style::JsonFile => self.program(call, &json, self.content.clone()),
            Style::KeyValueFile => {
                self.program(call, &key_values(&arguments), self.content.clone())
            }
        };
        let script = Call::with_work_folder(interpreter.into_script(script, &self.name));
        // In check mode too: the module is told of it, and was seen to take notice.
        let permit = Gate::Open.pass().context("the gate is closed")?;
        let output =
            call.target()?.run(permit, Call::command(script, Care::Foreign).stdin(input)).await?;
        Ok(result::read(call, output.into()))
    }

    fn program(&self, call: &Call<'_>, arguments: &str, content: Vec<u8>) -> (Script, Vec<u8>) {
        let script = call.bare_script(include_str!("program.sh")).var("_m_arguments", arguments);
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        (script.var("_m_name", name).var("_m_size", content.len()), content)
    }

    /// What Ansible tells every module. These are the ones that all its current releases know.
    fn circumstances(&self, call: &Call<'_>) -> Map {
        let setting = call.setting;
        let spares_log = setting.library.config().flag(
            "defaults",
            "no_target_syslog",
            &["ANSIBLE_NO_TARGET_SYSLOG"],
        );
        let own_choice = setting.host_vars.get::<bool>("ansible_no_target_syslog").ok().flatten();
        let spares_log = own_choice.or(spares_log.ok().flatten()) == Some(true);
        let config = setting.library.config();
        let facility = config.text("defaults", "syslog_facility", &["ANSIBLE_SYSLOG_FACILITY"]);
        let special_filesystems = config
            .list("selinux", "special_context_filesystems", &["ANSIBLE_SELINUX_SPECIAL_FS"])
            .unwrap_or_else(|| {
                ["fuse", "nfs", "vboxsf", "ramfs", "9p", "vfat"].map(String::from).into()
            });
        map! {
            "_ansible_check_mode" => call.is_check(),
            "_ansible_no_log" => setting.is_secret || spares_log,
            "_ansible_debug" => false,
            "_ansible_diff" => setting.diff,
            "_ansible_verbosity" => u32::from(setting.verbosity),
            "_ansible_version" => ANSIBLE_VERSION,
            "_ansible_module_name" => &self.name,
            "_ansible_syslog_facility" => facility.unwrap_or_else(|| "LOG_USER".into()),
            "_ansible_selinux_special_fs" => Value::from_iter(&special_filesystems),
            "_ansible_shell_executable" => setting.shell().ok(),
            "_ansible_keep_remote_files" => false,
            "_ansible_remote_tmp" => "~/.ansible/tmp",
        }
    }
}

/// An argument with such a name may also be a switch, a choice or the path of a file.
fn is_secret_argument(name: &str, value: &Value) -> bool {
    let Some(text) = value.as_str() else { return false };
    let is_choice = ["always", "never", "on_create", "present", "absent"].contains(&text);
    let is_path = text.starts_with(['/', '~']) && !name.contains("pass");
    muster_inventory::is_secret_name(name) && !is_choice && !is_path && value.as_flag().is_none()
}

fn is_support(name: &str) -> bool {
    name.starts_with("ansible") && name.split('.').any(|part| part == "module_utils")
}

/// One line that a shell can source.
fn key_values(arguments: &Map) -> String {
    let is_plain = |text: &str| {
        !text.is_empty()
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "@%+=:,./-_".contains(c))
    };
    let word = |value: &Value| {
        Some(value.to_string())
            .map(|text| if is_plain(&text) { text } else { quote(&text) })
            .unwrap_or_default()
    };
    arguments.iter().map(|(name, value)| format!("{}={} ", word(name), word(value))).collect()
}

#[cfg(fuzzing)]
pub(crate) fn fuzz(text: &str) {
    std::hint::black_box((imports::in_source(text, "a.b", false), result::object_in(text)));
}
