//! Hiding secrets in text that people will read.

use std::ops::Range;
use std::sync::LazyLock;

use fancy_regex::Regex;

pub const MASK: &str = "********";

/// What newer releases of ansible-core print in place of a secret.
pub const REDACTED: &str = "$REDACTED$";

/// A secret shorter than this is masked only as a whole word, because it would match inside too
/// many other words.
const MIN_LENGTH_INSIDE_WORDS: usize = 4;

/// The endings of names that usually hold a secret.
const SECRET_ENDINGS: &str = "pass passwd password passphrase pw pwd pin secret token \
    signature sig apikey api_key access_key secret_key private_key credential credentials";

/// Whether a variable, an argument or a URL's parameter of that name usually holds a secret.
pub fn is_secret_name(name: &str) -> bool {
    let name = name.to_lowercase().replace('-', "_");
    SECRET_ENDINGS.split_whitespace().any(|ending| {
        // These also end ordinary words, such as "bypass".
        let needs_separator = ["pass", "pin", "sig"].contains(&ending);
        name.strip_suffix(ending)
            .is_some_and(|start| !needs_separator || start.is_empty() || start.ends_with('_'))
    })
}

/// Masks each of `secrets`, and the credentials in every URL.
pub fn mask<'a>(text: &mut String, secrets: impl IntoIterator<Item = &'a str>) {
    let mut spans: Vec<_> =
        secrets.into_iter().flat_map(|secret| spans_of(secret.trim(), text)).collect();
    spans.extend(url_credentials(text));
    replace_spans(text, spans, MASK);
}

/// Replaces each of `secrets`, and nothing else, with [`REDACTED`].
pub fn redact<'a>(text: &str, secrets: impl IntoIterator<Item = &'a str>) -> String {
    let spans = secrets.into_iter().flat_map(|secret| spans_of(secret.trim(), text)).collect();
    let mut redacted = text.to_owned();
    replace_spans(&mut redacted, spans, REDACTED);
    redacted
}

/// Masks the values of assignments such as `password=...` and `token: ...` in a line of the
/// operator's own file.
pub fn mask_assignments(line: &mut String) {
    static ASSIGNMENT: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r#"([\w-]+)["']?(?:(=)|: +)(?=("[^"]*"?|'[^']*'?|\S+))"#).ok());
    let mut spans = url_credentials(line);
    for found in
        ASSIGNMENT.iter().flat_map(|pattern| pattern.captures_iter(line.as_str())).flatten()
    {
        let (Some(name), Some(value)) = (found.get(1), found.get(3)) else { continue };
        let is_template = value.as_str().trim_start_matches(['"', '\'']).starts_with("{{");
        if is_secret_name(name.as_str()) && !is_template {
            // A plain YAML value may have spaces in it.
            let is_one_word = found.get(2).is_some() || value.as_str().starts_with(['"', '\'']);
            spans.push(value.start()..if is_one_word { value.end() } else { line.len() });
        }
    }
    replace_spans(line, spans, MASK);
}

fn spans_of(secret: &str, text: &str) -> Vec<Range<usize>> {
    let is_short = secret.chars().nth(MIN_LENGTH_INSIDE_WORDS - 1).is_none();
    // Password values such as `!` and `*` only lock an account, so they are not masked.
    if is_short && !secret.contains(char::is_alphanumeric) || !text.contains(secret) {
        return Vec::new();
    }
    let is_whole_word = |span: &Range<usize>| {
        !text[..span.start].ends_with(char::is_alphanumeric)
            && !text[span.end..].starts_with(char::is_alphanumeric)
    };
    let spans = text.match_indices(secret).map(|(start, _)| start..start + secret.len());
    spans.filter(|span| !is_short || is_whole_word(span)).collect()
}

/// Finds the user and password of each URL in `text`, and the values of its secret parameters.
fn url_credentials(text: &str) -> Vec<Range<usize>> {
    let mut spans = Vec::new();
    let mut starts = text.match_indices("://").map(|(at, _)| at + "://".len()).peekable();
    while let Some(start) = starts.next() {
        let rest = &text[start..starts.peek().copied().unwrap_or(text.len())];
        let url = rest.split(|c: char| c.is_whitespace() || c == '"').next().unwrap_or_default();
        let is_http = text[..start].ends_with("http://") || text[..start].ends_with("https://");
        spans.extend(end_of_login(url, is_http).map(|end| start..start + end));
        let Some((before_query, query)) = url.split_once('?') else { continue };
        let mut at = start + before_query.len() + 1;
        for parameter in query.split('&') {
            if let Some((name, value)) = parameter.split_once('=')
                && (is_secret_name(name) || name == "key")
            {
                let value_start = at + name.len() + 1;
                let value = value.trim_end_matches(['\'', ')', ',', ':', '>', '\\']);
                spans.push(value_start..value_start + value.len());
            }
            at += parameter.len() + 1;
        }
    }
    spans
}

/// Finds where the `user:password` part ends in `url`, which is the text after `://`. A user
/// without a password counts as a secret only in HTTP, where it is often a token.
fn end_of_login(url: &str, is_http: bool) -> Option<usize> {
    let authority = url.split(['/', '?', '#']).next()?;
    if let Some(end) = authority.rfind('@') {
        return (is_http || authority[..end].contains(':')).then_some(end);
    }
    // What follows a colon is a port, or else the start of a password that was not escaped.
    let (host, port) = authority.split_once(':')?;
    let is_port = host.starts_with('[') || port.bytes().all(|byte| byte.is_ascii_digit());
    url.find('@').filter(|_| !is_port)
}

/// Replaces each span with `mask`. Spans that overlap get one mask.
fn replace_spans(text: &mut String, mut spans: Vec<Range<usize>>, mask: &str) {
    spans.retain(|span| !span.is_empty());
    if spans.is_empty() {
        return;
    }
    spans.sort_by_key(|span| span.start);
    let mut masked = String::new();
    let mut copied = 0;
    for span in spans {
        if span.start >= copied {
            masked.extend([&text[copied..span.start], mask]);
        }
        copied = copied.max(span.end);
    }
    *text = masked + &text[copied..];
}

#[cfg(test)]
mod tests {
    use super::*;

    fn masked(text: &str, secrets: &[&str]) -> String {
        let mut text = text.to_owned();
        mask(&mut text, secrets.iter().copied());
        text
    }

    #[test]
    fn secrets_that_overlap_are_masked_whole() {
        let secrets = ["abcdef", "abcdef.0123456789\n", "6789xyz"];
        assert_eq!(masked("token abcdef.0123456789xyz on w1", &secrets), "token ******** on w1");
    }

    #[test]
    fn a_short_secret_is_masked_and_words_stay_readable() {
        assert_eq!(masked("mysql -ps3cr on w1", &["s3cr"]), "mysql -p******** on w1");
        assert_eq!(masked("pin=on, one: on!", &["on", "!", ""]), "pin=********, one: ********!");
    }

    #[test]
    fn credentials_in_urls_are_masked_and_nothing_else() {
        assert_eq!(
            masked("via http://me:p@ss@proxy:3128 to https://host/a@b as ops@w1", &[]),
            "via http://********@proxy:3128 to https://host/a@b as ops@w1"
        );
        assert_eq!(
            masked("'https://h/é?ref=main&private_token=abc&X-Amz-Signature=f00': no", &[]),
            "'https://h/é?ref=main&private_token=********&X-Amz-Signature=********': no"
        );
    }

    #[test]
    fn only_a_real_login_in_a_url_is_masked() {
        assert_eq!(masked("https://me:ab/cd@h/x", &[]), "https://********@h/x");
        assert_eq!(masked("https://t0ken@h/x", &[]), "https://********@h/x");
        for plain in
            ["ssh://git@h/x", "docker://a@sha256:00", "https://h?to=a@b", "http://h:80/a@b"]
        {
            assert_eq!(masked(plain, &[]), plain);
        }
    }

    #[test]
    fn masking_a_url_never_splits_a_character() {
        let parts = ["://", "é", ":", "@", "/", "?", "token=", "&"];
        for number in 0..parts.len().pow(5) {
            let chosen = (0..5).map(|place| parts[number / parts.len().pow(place) % parts.len()]);
            let text = format!("https://{}.", chosen.collect::<String>());
            assert!(masked(&text, &[]).starts_with("https://"), "{text}");
        }
    }

    #[test]
    fn passwords_in_a_quoted_line_are_masked() {
        for (line, expected) in [
            ("w1 ansible_password=a1 port=22", "w1 ansible_password=******** port=22"),
            ("- db: name=x password='a b' bypass=1", "- db: name=x password=******** bypass=1"),
            ("  api_token: two words", "  api_token: ********"),
            ("  password: \"{{ from_vault }}\"", "  password: \"{{ from_vault }}\""),
        ] {
            let mut line = line.to_owned();
            mask_assignments(&mut line);
            assert_eq!(line, expected);
        }
    }
}
