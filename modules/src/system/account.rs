//! What the host's databases say of users and groups.

use anyhow::Result;

use crate::Call;

/// A guess, to ask about before the account is known.
pub(super) fn usual_home(user: &str) -> String {
    if user == "root" { "/root".into() } else { format!("/home/{user}") }
}

/// One line of `passwd`, `shadow` or `group`.
pub(super) struct Record(Vec<String>);

impl Record {
    pub fn column(&self, index: usize) -> &str {
        self.0.get(index).map_or("", String::as_str)
    }

    pub fn number(&self, index: usize) -> Option<i64> {
        self.column(index).parse().ok()
    }

    /// By name or number. With the task's `local`, only the host's own file counts.
    pub async fn find(call: &Call<'_>, database: &str, key: &str) -> Result<Option<Self>> {
        const FIND: &str = r#"field line; if [ -z "$LOCAL" ] && has getent; then getent "$1" -- "$2"; [ $? = 0 ] || [ $? = 1 ]
            elif [ -r "/etc/$1" ]; then KEY=$2 awk -F: '$1 == ENVIRON["KEY"] || FILENAME != "/etc/shadow" && $3 == ENVIRON["KEY"]' "/etc/$1"; fi"#;
        let found = call
            .probe(call.script(FIND).flag("LOCAL", call.flag("local")).args([database, key]))
            .await?;
        Ok(found
            .text("line")
            .lines()
            .next()
            .map(|line| Self(line.split(':').map(String::from).collect())))
    }
}
