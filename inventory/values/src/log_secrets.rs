//! Keeping secrets out of the debug log.
//!
//! The log has whole commands and their output, so it masks more than events do: every secret that
//! the process has read, and any text that has the form of one.

use std::collections::BTreeSet;
use std::sync::{LazyLock, Mutex, OnceLock};

use fancy_regex::Regex;

use crate::secrets::{MASK, is_secret_name, mask, mask_assignments};
use crate::{Value, lock};

/// Set only if there is a log, so that other runs spend nothing on it.
static KNOWN: OnceLock<Mutex<BTreeSet<String>>> = OnceLock::new();

/// The forms of secrets. The first group of each is what stays readable before the mask.
const FORMS: [&str; 8] = [
    // A private key in PEM, which may have been cut short.
    r"(-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----)(?s:.*?)(?:-----END [A-Z0-9 ]*-----|\z)",
    // Any PEM text in Base64, as a kubeconfig holds its key.
    r"()LS0tLS1CRUdJTi[A-Za-z0-9+/=]*",
    // A bootstrap token, whose id is public.
    r"(\b[a-z0-9]{6}\.)[a-z0-9]{16}\b",
    // A JSON Web Token, such as a service account's.
    r"()eyJ[A-Za-z0-9_-]+\.[A-Za-z0-9_-]+\.[A-Za-z0-9_-]+",
    // A password's hash, as in /etc/shadow.
    r"()\$(?:1|2[abxy]?|5|6|7|g?y)\$[./A-Za-z0-9$=]{12,}",
    r#"(?i)((?:authorization|cookie|\bauth|api-key)["']?\s*[:=]\s*)\S.*"#,
    // A quoted value in TOML or JSON.
    r#"(?i)((?:password|passwd|secret|token)"?\s*[:=]\s*)"(?:[^"\\\n]|\\.)*""#,
    r"(?i)(--[a-z-]*(?:password|passphrase|token|secret|-key)'?[ =])(?:'[^'\n]*'|\S+)",
];

/// Starts remembering secrets. Call it before any is read.
pub fn enable() {
    KNOWN.get_or_init(Mutex::default);
}

/// Remembers `secret`, whole and line by line, and as JSON and shells quote it.
pub fn remember(secret: &str) {
    /// A shorter line of a longer text is likely to be syntax.
    const SHORTEST_LINE: usize = 8;
    let Some(known) = KNOWN.get() else { return };
    let lines = secret.lines().map(str::trim).filter(|line| line.len() >= SHORTEST_LINE);
    for part in lines.chain([secret]) {
        let in_json = part.replace('\\', r"\\").replace('"', r#"\""#);
        let in_shell = |quote| part.replace('\'', quote);
        let quoted_twice = in_shell(r#"'"'"'"#).replace('\'', r"'\''");
        let forms = [in_json, in_shell(r"'\''"), in_shell(r#"'"'"'"#), quoted_twice];
        lock(known).extend(forms.into_iter().chain([part.to_owned()]));
    }
}

/// Remembers a variable's value if its name is that of a secret, and likewise the values inside it.
pub fn remember_by_name(name: &str, value: &Value) {
    /// Deeper or larger values, such as `hostvars`, would cost too much on each read.
    const MAX_DEPTH: usize = 3;
    if KNOWN.get().is_some() {
        remember_within(name, value, MAX_DEPTH);
    }
}

fn remember_within(name: &str, value: &Value, depth: usize) {
    const MAX_ITEMS: usize = 200;
    if let Some(text) = value.as_str() {
        if is_secret_name(name) && value.as_flag().is_none() {
            remember(text);
        }
        return;
    }
    let Some(depth) = depth.checked_sub(1) else { return };
    for item in value.as_list().into_iter().flatten().take(MAX_ITEMS) {
        remember_within(name, item, depth);
    }
    for (key, item) in value.as_map().into_iter().flat_map(|map| map.iter()).take(MAX_ITEMS) {
        remember_within(&key.to_string(), item, depth);
    }
}

/// Returns `text` as the log may hold it.
pub fn masked(text: &str) -> String {
    static PATTERNS: LazyLock<Vec<Regex>> =
        LazyLock::new(|| FORMS.iter().filter_map(|form| Regex::new(form).ok()).collect());
    let mut text = text.to_owned();
    if let Some(known) = KNOWN.get() {
        mask(&mut text, lock(known).iter().map(String::as_str));
    }
    let replacement = format!("${{1}}{MASK}");
    for pattern in PATTERNS.iter() {
        // Text that a pattern cannot search is left out whole.
        let replaced = pattern.try_replacen(&text, 0, replacement.as_str());
        text = replaced.map_or_else(|_| MASK.into(), |replaced| replaced.into_owned());
    }
    let mask_line = |line: &str| {
        let mut line = line.to_owned();
        mask_assignments(&mut line);
        line + "\n"
    };
    text.lines().map(mask_line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_in_the_form_of_a_secret_is_masked() {
        let key = "-----BEGIN EC PRIVATE KEY-----";
        for (text, expected) in [
            (
                &*format!("{key}\nAAAA\n-----END EC PRIVATE KEY-----\nnext"),
                &*format!("{key}@\nnext"),
            ),
            (&format!("{key}\nAAAA\nBB"), &format!("{key}@")),
            ("data LS0tLS1CRUdJTiBSU0E= end", "data @ end"),
            ("join abcdef.0123456789abcdef now", "join abcdef.@ now"),
            ("use eyJhbGc.eyJzdWI.c2ln-_ here", "use @ here"),
            ("ops:$6$salt$0123456789abc:19000", "ops:@:19000"),
            ("-H 'Authorization: Basic dTpw'", "-H 'Authorization: @"),
            ("  auth = \"dTpw\"", "  auth = @"),
            ("'mysql' '--password' 'x y' 'db'", "'mysql' '--password' @ 'db'"),
            (r#"identitytoken = "a\"b" # c"#, "identitytoken = @ # c"),
            (r#"{"password":"a","user":"b"}"#, r#"{"password":@,"user":"b"}"#),
            ("DB_PASSWORD=hunter2 run", "DB_PASSWORD=@ run"),
            ("kubeadm join --config /run/join.yaml", "kubeadm join --config /run/join.yaml"),
        ] {
            assert_eq!(masked(text), expected.replace('@', MASK) + "\n");
        }
    }

    #[test]
    fn a_remembered_secret_is_masked_however_it_is_quoted() {
        enable();
        let database = serde_json::json!({ "host": "db.example", "password": "it's \"mine\"" });
        remember_by_name("database", &Value::from_json(database));
        for form in [r#"it's "mine""#, r#"it'\''s "mine""#, r#"it's \"mine\""#] {
            assert_eq!(masked(&format!("db.example {form}")), format!("db.example {MASK}\n"));
        }
    }
}
