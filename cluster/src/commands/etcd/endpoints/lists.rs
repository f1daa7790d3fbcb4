//! Lists of URLs in a text, which are edited in place so that all else stays as it was written.
//!
//! A list may be joined by commas or semicolons, or be a YAML or JSON sequence.

use std::ops::Range;

/// The characters that may separate two URLs of one list.
const SEPARATORS: &str = "\"' \t\r\n,;-";

struct List {
    /// The byte range of each URL in the text. There is at least one.
    urls: Vec<Range<usize>>,
}

/// Every list in `text`, apart from those on comment lines.
pub fn lists_in(text: &str) -> Vec<Vec<String>> {
    find_lists(text).iter().map(|list| list.entries(text)).collect()
}

/// Returns `text` with each list replaced by what `edit` returns for it. If `edit` returns an empty
/// list, the old one is kept.
pub fn edit_lists(text: &str, edit: impl Fn(&[String]) -> Vec<String>) -> String {
    let mut edited = text.to_owned();
    for list in find_lists(text).iter().rev() {
        let old = list.entries(text);
        let new = edit(&old);
        if let (Some(first), Some(last)) = (list.urls.first(), list.urls.last())
            && new != old
            && !new.is_empty()
        {
            let separator = match list.urls.get(1) {
                Some(second) => text[first.end..second.start].to_owned(),
                None => separator_after(line_before(text, first.start)),
            };
            edited.replace_range(first.start..last.end, &new.join(&separator));
        }
    }
    edited
}

impl List {
    fn entries(&self, text: &str) -> Vec<String> {
        self.urls.iter().map(|url| text[url.clone()].to_owned()).collect()
    }
}

fn find_lists(text: &str) -> Vec<List> {
    let mut lists: Vec<List> = Vec::new();
    let mut previous_end = 0;
    for (start, _) in text.match_indices("http") {
        let Some(length) = url_length(&text[start..]).filter(|_| start >= previous_end) else {
            continue;
        };
        let url = start..start + length;
        let continues = text[previous_end..start].chars().all(|c| SEPARATORS.contains(c));
        match lists.last_mut() {
            Some(list) if continues => list.urls.push(url),
            _ if line_before(text, start).trim_start().starts_with('#') => continue,
            _ => lists.push(List { urls: vec![url] }),
        }
        previous_end = start + length;
    }
    lists
}

/// Returns the length of the URL that `text` starts with, or `None` if it starts with none.
fn url_length(text: &str) -> Option<usize> {
    let mut rest = text.strip_prefix("https://").or_else(|| text.strip_prefix("http://"))?;
    if let Some(address) = rest.strip_prefix('[') {
        let is_address = |c: char| c.is_ascii_hexdigit() || ":.".contains(c);
        rest = address.trim_start_matches(is_address).strip_prefix(']')?;
    }
    let rest = rest.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || ".-_:/".contains(c));
    Some(text.len() - rest.len())
}

fn line_before(text: &str, position: usize) -> &str {
    text[..position].rsplit('\n').next().unwrap_or_default()
}

/// Chooses the separator for a list that has only one URL, from the text before that URL on its
/// line.
fn separator_after(line: &str) -> String {
    let unquoted = line.trim_end_matches(['"', '\'']);
    let quote = &line[unquoted.len()..];
    if unquoted.trim() == "-" {
        format!("{quote}\n{line}")
    } else if unquoted.trim_end().ends_with('[') {
        format!("{quote}, {quote}")
    } else if line.ends_with('#') {
        // As in --etcd-servers-overrides=/events#URL;URL
        ";".into()
    } else {
        ",".into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Checks that adding a URL turns `one_url` into `two_urls`, and that removing it does the
    /// reverse. `one_url` lists the URL A, and `two_urls` also lists B.
    #[track_caller]
    fn check(one_url: &str, two_urls: &str) {
        let expand = |text: &str| {
            text.replace("@A", "https://10.0.0.1:2379").replace("@B", "https://[fd00::2]:2379")
        };
        let grown = edit_lists(&expand(one_url), |list| [list, &[expand("@B")]].concat());
        assert_eq!(grown, expand(two_urls));
        assert_eq!(lists_in(&grown), [[expand("@A"), expand("@B")]]);
        assert_eq!(edit_lists(&grown, |list| list[..1].to_vec()), expand(one_url));
    }

    #[test]
    fn the_forms_that_kubespray_and_kubeadm_write_grow_and_shrink() {
        // The API server's manifest.
        check("  - --etcd-servers=@A\n  - --x\n", "  - --etcd-servers=@A,@B\n  - --x\n");
        check(
            "- --etcd-servers-overrides=/events#@A\n",
            "- --etcd-servers-overrides=/events#@A;@B\n",
        );
        // kubeadm-config.yaml, and the ConfigMap made of it.
        check("  - \"@A\"\n  caFile: x", "  - \"@A\"\n  - \"@B\"\n  caFile: x");
        check("  value: \"/events#@A\"\n  - name: x", "  value: \"/events#@A;@B\"\n  - name: x");
        check("endpoints: ['@A']", "endpoints: ['@A', '@B']");
        // Calico's ConfigMap, its CNI configuration and calicoctl.sh.
        check("@A", "@A,@B");
        check(r#""etcd_endpoints": "@A","#, r#""etcd_endpoints": "@A,@B","#);
        check("#!/bin/bash\nETCD_ENDPOINTS=@A \\\n", "#!/bin/bash\nETCD_ENDPOINTS=@A,@B \\\n");
        // Cilium's etcd-config.
        check(
            "---\nendpoints:\n  - @A\n\n# see https://example.org/x\n",
            "---\nendpoints:\n  - @A\n  - @B\n\n# see https://example.org/x\n",
        );
    }

    #[test]
    fn each_override_is_a_list_of_its_own() {
        let lists = lists_in("/events#https://a:1;https://b:1,apps/deployments#http://c:2");
        assert_eq!(lists, [vec!["https://a:1", "https://b:1"], vec!["http://c:2"]]);
    }
}
