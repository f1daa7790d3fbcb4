//! What the host's databases say of users and groups.

use anyhow::Result;
use muster_tasks::Script;

use crate::Call;

/// A guess at the user's home folder, for prefetching before the account has been read.
pub(super) fn default_home(user: &str) -> String {
    if user == "root" { "/root".into() } else { format!("/home/{user}") }
}

/// One line of `passwd`, `shadow` or `group`.
#[derive(Clone)]
pub(crate) struct Record(Vec<String>);

impl Record {
    pub fn parse(line: &str) -> Self {
        Self(line.split(':').map(String::from).collect())
    }

    pub fn column(&self, index: usize) -> &str {
        self.0.get(index).map_or("", String::as_str)
    }

    pub fn number(&self, index: usize) -> Option<i64> {
        self.column(index).parse().ok()
    }

    /// Looks up a record by name. Digits are taken as a name too, never as an ID. With `local`,
    /// only the host's own file is searched.
    pub async fn named(
        call: &Call<'_>,
        database: &str,
        name: &str,
        local: bool,
    ) -> Result<Option<Self>> {
        let script = Self::script(call).flag("BY_NAME", true).flag("LOCAL", local);
        Self::read(call, script.args([database, name])).await
    }

    /// A group that a user is to be in, by name or ID, wherever it is defined.
    pub async fn group(call: &Call<'_>, key: &str) -> Result<Option<Self>> {
        Self::by_name_or_id(call, "group", key).await
    }

    pub async fn by_name_or_id(call: &Call<'_>, database: &str, key: &str) -> Result<Option<Self>> {
        let script = Self::script(call).flag("BY_NAME", false).flag("LOCAL", false);
        Self::read(call, script.args([database, key])).await
    }

    fn script(call: &Call<'_>) -> Script {
        call.script(include_str!("account.sh"))
    }

    async fn read(call: &Call<'_>, script: Script) -> Result<Option<Self>> {
        let text = call.probe(script).await?.text("line");
        Ok(text.lines().next().map(Self::parse))
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    /// What the script finds for a group, on a host whose getent is this shell function.
    fn group_line(getent: &str, name: &str) -> String {
        let functions = format!("field() {{ :; }}; has() {{ :; }}; getent() {{ {getent}; }}");
        let script = format!("LOCAL= BY_NAME=yes; {functions}\n{}", include_str!("account.sh"));
        let output =
            Command::new("sh").args(["-c", &script, "sh", "group", name]).output().unwrap();
        assert!(output.status.success());
        String::from_utf8(output.stdout).unwrap()
    }

    #[test]
    fn a_getent_that_has_no_options_is_given_only_the_key() {
        let alpine = r#"[ "$2" = staff ] || return 2; echo staff:x:50"#;
        assert_eq!(group_line(alpine, "staff"), "staff:x:50\n");
        assert_eq!(group_line(alpine, "root"), "");
        assert_eq!(group_line("echo usage", "--help"), "");
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn the_file_is_read_where_getent_lacks_the_database() {
        assert!(group_line("return 1", "root").starts_with("root:"));
    }
}
