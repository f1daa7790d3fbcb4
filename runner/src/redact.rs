//! Keeping secrets out of events.

const MASK: &str = "********";

/// Masking anything shorter would garble ordinary words, and so give the secret away.
const SHORTEST_SECRET: usize = 6;

/// Masks each of `secrets`, and the user and password of every URL.
pub fn redact<'a>(text: &mut String, secrets: impl IntoIterator<Item = &'a String>) {
    let mut secrets: Vec<_> = secrets.into_iter().map(|secret| secret.trim()).collect();
    // One secret may contain another.
    secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    for secret in secrets {
        if secret.len() >= SHORTEST_SECRET && text.contains(secret) {
            *text = text.replace(secret, MASK);
        }
    }
    if text.contains('@') {
        *text = without_url_credentials(text);
    }
}

fn without_url_credentials(text: &str) -> String {
    let mut parts = text.split("://");
    let mut result = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let end = part.find(|c: char| c.is_whitespace() || matches!(c, '/' | '"'));
        let (authority, rest) = part.split_at(end.unwrap_or(part.len()));
        result += &match authority.rsplit_once('@') {
            Some((_, host)) => format!("://{MASK}@{host}{rest}"),
            None => format!("://{part}"),
        };
    }
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    fn redacted(text: &str, secrets: &[&str]) -> String {
        let mut text = text.to_owned();
        redact(&mut text, &secrets.iter().map(|secret| secret.to_string()).collect::<Vec<_>>());
        text
    }

    #[test]
    fn masks_known_secrets_whole() {
        let secrets = ["abcdef", "abcdef.0123456789\n", "on"];
        assert_eq!(redacted("token abcdef.0123456789 on w1", &secrets), "token ******** on w1");
    }

    #[test]
    fn masks_credentials_in_urls_and_nothing_else() {
        assert_eq!(
            redacted("via http://me:p@ss@proxy:3128 to https://host/a@b as ops@w1", &[]),
            "via http://********@proxy:3128 to https://host/a@b as ops@w1"
        );
    }
}
