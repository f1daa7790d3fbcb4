//! Edits to a static pod's manifest. They work on its lines, so that all else stays as it was written.

use std::net::IpAddr;

/// The lines that hold the host's own address. Elsewhere, as in a token's issuer or an external
/// etcd's endpoints, the same address must be alike on all hosts.
const OWN_ADDRESS_MARKS: [&str; 9] = [
    "--advertise-address=",
    "--bind-address=",
    "--advertise-client-urls=",
    "--initial-advertise-peer-urls=",
    "--listen-client-urls=",
    "--listen-peer-urls=",
    "--listen-metrics-urls=",
    "kubeadm.kubernetes.io/",
    " host: ",
];

/// The manifest of the host at `old`, for the host at `new`.
pub fn with_address(manifest: &str, old: IpAddr, new: IpAddr) -> String {
    let mut is_no_proxy_value = false;
    let edit = |line: &str| {
        let edited = if OWN_ADDRESS_MARKS.iter().any(|mark| line.contains(mark)) {
            replace_address(line, old, &new.to_string())
        } else if is_no_proxy_value && replace_address(line, new, "") == line {
            replace_address(line, old, &format!("{old},{new}"))
        } else {
            line.to_owned()
        };
        is_no_proxy_value = line.to_lowercase().contains("name: no_proxy");
        edited
    };
    manifest.split_inclusive('\n').map(edit).collect()
}

/// Replaces `old` where it is a whole address, and not a part of a longer one.
fn replace_address(text: &str, old: IpAddr, new: &str) -> String {
    let continues = |c: char| c.is_ascii_alphanumeric() || c == '.' || old.is_ipv6() && c == ':';
    let old = old.to_string();
    let mut replaced = String::new();
    let mut copied = 0;
    for (start, _) in text.match_indices(&old) {
        let end = start + old.len();
        if !text[..start].ends_with(continues) && !text[end..].starts_with(continues) {
            replaced.extend([&text[copied..start], new]);
            copied = end;
        }
    }
    replaced + &text[copied..]
}

fn flag_name(line: &str) -> Option<&str> {
    let word = line.trim().strip_prefix('-')?.trim_start().trim_matches(['"', '\'']);
    word.strip_prefix("--")?.split('=').next()
}

pub fn without_flag(manifest: &str, name: &str) -> String {
    manifest.split_inclusive('\n').filter(|line| flag_name(line) != Some(name)).collect()
}

/// Sets a flag in its place, or else adds it before the first flag.
pub fn with_flag(manifest: &str, name: &str, value: &str) -> String {
    let flag_like = |line: &str| {
        format!("{}- --{name}={value}\n", &line[..line.len() - line.trim_start().len()])
    };
    let mut lines: Vec<_> = manifest.split_inclusive('\n').map(String::from).collect();
    let mut is_set = false;
    for line in lines.iter_mut().filter(|line| flag_name(line) == Some(name)) {
        *line = flag_like(line);
        is_set = true;
    }
    if let Some(first) = lines.iter_mut().find(|line| !is_set && flag_name(line).is_some()) {
        *first = flag_like(first) + first;
    }
    lines.concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_host_s_own_address_changes() {
        let manifest = |own: &str, no_proxy: &str| {
            format!(
                "    kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint: {own}:6443
    - --advertise-address={own}
    - --etcd-servers=https://10.0.0.1:2379
    - --service-account-issuer=https://10.0.0.1:6443
    - --listen-client-urls=https://110.0.0.1:2379,https://{own}:2379,https://10.0.0.11:2379
    - name: NO_PROXY
      value: localhost,{no_proxy}
        host: {own}\n"
            )
        };
        let old = manifest("10.0.0.1", "10.0.0.1");
        assert_eq!(
            with_address(&old, [10, 0, 0, 1].into(), [10, 0, 0, 7].into()),
            manifest("10.0.0.7", "10.0.0.1,10.0.0.7")
        );
        let old = "fd00::1".parse().unwrap();
        assert_eq!(replace_address("[fd00::1]:1 fd00::1:2", old, "new"), "[new]:1 fd00::1:2");
    }

    #[test]
    fn a_flag_is_replaced_added_or_removed() {
        let manifest = "  - etcd\n  - \"--name=a\"\n  - --name-x=b\n  image: x\n";
        assert_eq!(with_flag(manifest, "name", "c"), manifest.replace("\"--name=a\"", "--name=c"));
        let added = with_flag(manifest, "state", "new");
        assert_eq!(added, manifest.replace("etcd\n", "etcd\n  - --state=new\n"));
        assert_eq!(without_flag(&added, "state"), manifest);
    }
}
