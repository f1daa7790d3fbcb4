use super::*;

/// Describes the proxy that is chosen. `environment` holds `NAME=value` pairs, separated by spaces.
fn chosen(server: &str, proxy_url: Option<&str>, environment: &str) -> String {
    let variable = |name: &str| {
        let mut settings = environment.split(' ').filter_map(|word| word.split_once('='));
        settings.find(|(key, _)| *key == name).map(|(_, value)| value.to_owned())
    };
    match Proxy::choose(&server.parse().unwrap(), proxy_url, variable) {
        Ok(Some(proxy)) => proxy.address.to_string(),
        Ok(None) => "direct".into(),
        Err(error) => format!("{error:#}"),
    }
}

#[test]
fn the_kubeconfig_decides_and_then_the_environment() {
    for (proxy_url, environment, expected) in [
        (None, "", "direct"),
        (None, "HTTP_PROXY=http://a:1 ALL_PROXY=http://a:1", "direct"),
        (None, "https_proxy=a:3128", "http://a:3128/"),
        (None, "HTTPS_PROXY=https://a https_proxy=b", "https://a:443/"),
        (None, "HTTPS_PROXY= https_proxy=socks5://b", "socks5://b:1080/"),
        (None, "HTTPS_PROXY=a no_proxy=10.0.0.0/8", "direct"),
        (None, "HTTPS_PROXY=a NO_PROXY=other no_proxy=10.0.0.0/8", "http://a:80/"),
        (None, "HTTPS_PROXY=ftp://a NO_PROXY=*", "direct"),
        (None, "HTTPS_PROXY=ftp://me:secret@a", "HTTPS_PROXY must be an http, https or socks5 URL"),
        (Some("http://me:secret@own:1"), "HTTPS_PROXY=a NO_PROXY=*", "http://own:1/"),
        (Some("http://me:secret@own:x"), "", "proxy-url is not a proxy's URL: invalid port number"),
        (Some(""), "HTTPS_PROXY=a:1", "http://a:1/"),
    ] {
        assert_eq!(
            chosen("https://10.1.2.3:6443", proxy_url, environment),
            expected,
            "{environment}"
        );
    }
    assert_eq!(chosen("http://10.1.2.3", None, "HTTPS_PROXY=a:1 http_proxy=b:2"), "http://b:2/");
    assert_eq!(chosen("https://127.0.0.1", Some("http://own:1"), ""), "http://own:1/");
}
