//! The proxies between muster and an API server. Each proxy here answers in the server's place.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::sync::mpsc;

use serde_json::json;

/// This name does not resolve, so only a proxy can reach it.
const SERVER: &str = "http://api.invalid:6443";
const REPLY: &str = "HTTP/1.1 503 Service Unavailable\r\ncontent-length: 10\r\n\r\n[-]proxied";

/// Starts a proxy. Returns its address, and a channel with the result of `handshake` for each
/// client.
fn proxy(handshake: fn(&mut TcpStream) -> String) -> (String, mpsc::Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let (sender, handshakes) = mpsc::channel();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            sender.send(handshake(&mut stream)).ok();
            read_head(&mut stream);
            stream.write_all(REPLY.as_bytes()).ok();
        }
    });
    (address, handshakes)
}

fn read_head(stream: &mut impl Read) -> String {
    let mut head = Vec::new();
    let mut byte = [0];
    while !head.ends_with(b"\r\n\r\n") && stream.read_exact(&mut byte).is_ok() {
        head.push(byte[0]);
    }
    String::from_utf8_lossy(&head).into_owned()
}

fn http_connect(stream: &mut TcpStream) -> String {
    let head = read_head(stream);
    stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
    head
}

/// The SOCKS5 handshake of RFC 1928, with the login of RFC 1929.
fn socks5(stream: &mut TcpStream) -> String {
    fn read(stream: &mut TcpStream, count: u8) -> Vec<u8> {
        let mut bytes = vec![0; count.into()];
        stream.read_exact(&mut bytes).unwrap();
        bytes
    }
    fn read_counted(stream: &mut TcpStream) -> String {
        let count = read(stream, 1)[0];
        String::from_utf8(read(stream, count)).unwrap()
    }
    read(stream, 1);
    read_counted(stream);
    stream.write_all(&[5, 2]).unwrap();
    read(stream, 1);
    let user = read_counted(stream);
    let password = read_counted(stream);
    stream.write_all(&[1, 0]).unwrap();
    read(stream, 4);
    let host = read_counted(stream);
    let port = read(stream, 2);
    stream.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).unwrap();
    format!("{user} {password} {host} {}", u16::from_be_bytes([port[0], port[1]]))
}

/// Runs `muster scale` with no proxy variables but those in `environment`, and returns its output.
fn scale(server: &str, proxy_url: Option<String>, environment: &[(&str, &str)]) -> String {
    let folder = tempfile::tempdir().unwrap();
    let kubeconfig = json!({
        "current-context": "c",
        "contexts": [{ "name": "c", "context": { "cluster": "c" } }],
        "clusters": [{
            "name": "c",
            "cluster": { "server": server, "proxy-url": proxy_url, "insecure-skip-tls-verify": true },
        }],
    });
    std::fs::write(folder.path().join("config"), kubeconfig.to_string()).unwrap();
    std::fs::write(folder.path().join("hosts.ini"), "[kube_node]\nw1.invalid\n").unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_muster"))
        .args(["scale", "--check", "-i", "hosts.ini", "--kubeconfig", "config"])
        .current_dir(folder.path())
        .env_clear()
        .env("HOME", folder.path())
        .envs(environment.iter().copied())
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

#[test]
fn proxy_url_is_used_with_its_password_whatever_no_proxy_says() {
    let (address, handshakes) = proxy(http_connect);
    let output = scale(SERVER, Some(format!("http://me:p%40ss@{address}")), &[("NO_PROXY", "*")]);
    assert!(output.contains("[-]proxied"), "{output}");
    let head = handshakes.try_recv().unwrap();
    assert!(head.starts_with("CONNECT api.invalid:6443 "), "{head}");
    assert!(head.contains("Proxy-Authorization: Basic bWU6cEBzcw=="), "{head}");
}

#[test]
fn an_https_proxy_is_spoken_to_over_tls() {
    let folder = tempfile::tempdir().unwrap();
    let openssl = |words: &str| {
        let mut command = Command::new("timeout");
        command.args(["60", "openssl"]).args(words.split(' ')).current_dir(folder.path());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap()
    };
    let mut request =
        openssl("req -x509 -newkey rsa:2048 -nodes -subj /CN=proxy -keyout key -out cert");
    assert!(request.wait().unwrap().success());
    // `s_server` prints its address and then what it receives, and sends what it reads on stdin.
    let mut server = openssl("s_server -accept 127.0.0.1:0 -naccept 1 -key key -cert cert");
    let mut received = BufReader::new(server.stdout.take().unwrap());
    let mut replies = server.stdin.take().unwrap();
    let mut lines = received.by_ref().lines().map(Result::unwrap);
    let address = lines.find_map(|line| line.strip_prefix("ACCEPT ").map(String::from)).unwrap();
    let proxy = std::thread::spawn(move || {
        let head = read_head(&mut received);
        replies.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        read_head(&mut received);
        replies.write_all(REPLY.as_bytes()).unwrap();
        server.wait().unwrap();
        head
    });
    let output = scale(SERVER, Some(format!("https://{address}")), &[]);
    assert!(output.contains("[-]proxied"), "{output}");
    assert!(proxy.join().unwrap().contains("CONNECT api.invalid:6443 "));
}

#[test]
fn a_socks_proxy_gets_the_login_and_resolves_the_name() {
    let (address, handshakes) = proxy(socks5);
    let output = scale(SERVER, None, &[("http_proxy", &format!("socks5://me:p%40ss@{address}"))]);
    assert!(output.contains("[-]proxied"), "{output}");
    assert_eq!(handshakes.try_recv().unwrap(), "me p@ss api.invalid 6443");
}

#[test]
fn a_proxy_that_refuses_is_named_without_its_password() {
    let (address, _handshakes) = proxy(|stream| {
        stream.write_all(b"HTTP/1.1 407 Proxy Authentication Required\r\n\r\n").unwrap();
        String::new()
    });
    let setting = format!("me:secret@{address}/");
    let output = scale("https://api.invalid", None, &[("HTTPS_PROXY", &setting)]);
    assert!(output.contains(&format!("the proxy http://{address}/ (HTTPS_PROXY)")), "{output}");
    assert!(output.contains("authorization required") && !output.contains("secret"), "{output}");
}

#[test]
fn a_malformed_proxy_variable_does_no_harm_where_it_does_not_apply() {
    let (address, _handshakes) = proxy(|_| String::new());
    let output = scale(&format!("http://{address}"), None, &[("HTTPS_PROXY", "not a URL")]);
    assert!(output.contains("[-]proxied"), "{output}");
}
