//! Credentials go only to the server that they were written for.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc::{Receiver, channel};

use crate::support::Sandbox;

/// Starts a loopback server that answers every request with `reply`. Returns its address, and a
/// channel with the head of each request.
fn server(reply: String) -> (String, Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let (sender, requests) = channel();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            sender.send(head.join("\n").to_lowercase()).unwrap();
            write!(stream, "HTTP/1.1 {reply}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
                .unwrap();
        }
    });
    (address, requests)
}

#[test]
fn a_url_s_password_does_not_follow_a_redirect_to_another_server() {
    let (other, at_other) = server("200 OK".into());
    let (first, at_first) = server(format!("302 Found\r\nLocation: http://{other}/"));
    let task =
        format!("\n    - uri: {{url: 'http://ann:open-sesame@{first}/', force_basic_auth: true}}");
    Sandbox::with_tasks(&task).run("play site.yml --limit a").success();
    assert!(at_first.try_recv().unwrap().contains("authorization: basic"));
    assert!(!at_other.try_recv().unwrap().contains("authorization"));
}
