//! A `muster serve` for a test, and enough HTTP to talk to it. Both the quick tests and the lab's
//! use it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

const MUSTER: &str = env!("CARGO_BIN_EXE_muster");

pub struct Reply {
    pub status: u16,
    pub head: String,
    pub body: String,
}

impl Reply {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|_| panic!("{}\n{}", self.head, self.body))
    }

    pub fn headers(&self, name: &str) -> Vec<&str> {
        self.head
            .lines()
            .filter_map(|line| line.split_once(':'))
            .filter(|(header_name, _)| header_name.eq_ignore_ascii_case(name))
            .map(|(_, value)| value.trim())
            .collect()
    }
}

/// Sends one HTTP request. `line` is a method and a path.
pub fn http(address: &str, line: &str, headers: &[&str], body: &str) -> Reply {
    let mut stream = TcpStream::connect(address).unwrap();
    let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
    // The write may fail, because the server need not read all of a body that it refuses.
    write!(
        stream,
        "{line} HTTP/1.1\r\nHost: {address}\r\nContent-Length: {}\r\n{headers}\r\n{body}",
        body.len()
    )
    .ok();
    let mut input = BufReader::new(stream);
    let head: Vec<_> =
        input.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    let mut reply = Reply {
        status: head[0][9..12].parse().unwrap(),
        head: head.join("\n"),
        body: String::new(),
    };
    let mut bytes = Vec::new();
    if let Some(length) = reply.headers("content-length").first() {
        input.by_ref().take(length.parse().unwrap()).read_to_end(&mut bytes).unwrap();
    }
    while reply.headers("transfer-encoding") == ["chunked"] {
        let size =
            input.by_ref().lines().map(Result::unwrap).find(|line| !line.is_empty()).unwrap();
        let size = u64::from_str_radix(&size, 16).unwrap();
        let read_count = input.by_ref().take(size).read_to_end(&mut bytes).unwrap();
        if read_count == 0 {
            break;
        }
    }
    reply.body = String::from_utf8(bytes).unwrap();
    reply
}

#[track_caller]
pub fn wait_until<T>(what: &str, mut poll: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = poll() {
            return found;
        }
        assert!(started.elapsed() < Duration::from_secs(120), "never happened: {what}");
        std::thread::sleep(Duration::from_millis(30));
    }
}

pub struct TestServer {
    folder: TempDir,
    child: Option<Child>,
    pub address: String,
    pub token: String,
}

impl TestServer {
    /// Prepares a server without starting it. The hosts `a` and `b` in `hosts` are this machine,
    /// and `site.yml` has `tasks`.
    pub fn new(jobs: &str, tasks: &str) -> Self {
        let mut server = Self {
            folder: tempfile::Builder::new().prefix("mon répertoire").tempdir().unwrap(),
            child: None,
            address: String::new(),
            token: String::new(),
        };
        server.write("jobs.yml", jobs);
        server
            .write("site.yml", &format!("- hosts: all\n  gather_facts: false\n  tasks:{tasks}\n"));
        server.write(
            "hosts",
            "a ansible_host=127.0.0.1\nb ansible_host=192.0.2.2\n[all:vars]\n\
             ansible_connection=local\n",
        );
        server.token = server.new_token("ops");
        server
    }

    pub fn started(jobs: &str, tasks: &str) -> Self {
        let mut server = Self::new(jobs, tasks);
        server.start(&[]);
        server
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Replaces the file atomically, as an editor does.
    pub fn write(&self, name: &str, text: &str) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path("new"), text).unwrap();
        std::fs::rename(self.path("new"), self.path(name)).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.folder.path())
            .env_clear()
            .env("HOME", self.folder.path())
            .env("PATH", "/usr/bin:/bin")
            .env("LANG", "C.UTF-8")
            .stdin(Stdio::null());
        command
    }

    /// Runs muster, and returns its exit code and all that it printed.
    pub fn muster(&self, words: &str) -> (i32, String) {
        let output = self.command(MUSTER).args(words.split(' ')).output().unwrap();
        (
            output.status.code().unwrap(),
            String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
        )
    }

    pub fn start(&mut self, flags: &[&str]) {
        let mut command = self.command(MUSTER);
        command.args(["serve", "--state", "state", "--listen", "127.0.0.1:0"]).args(flags);
        self.child = Some(
            command.stderr(std::fs::File::create(self.path("said")).unwrap()).spawn().unwrap(),
        );
        self.address = wait_until("it listens", || {
            let stderr = self.read("said");
            assert!(!stderr.starts_with("ERROR!"), "{stderr}");
            Some(stderr.split_once("://")?.1.split_once('\n')?.0.to_owned())
        });
    }

    pub fn stop(&mut self, signal: &str) {
        if let Some(mut child) = self.child.take() {
            Command::new("kill").args(["-s", signal, &child.id().to_string()]).status().unwrap();
            child.wait().unwrap();
        }
    }

    /// `words` are the token's name and flags.
    #[track_caller]
    pub fn new_token(&self, words: &str) -> String {
        let (code, output) = self.muster(&format!("token create {words} --state state"));
        assert_eq!(code, 0, "{output}");
        output.trim().into()
    }

    pub fn request(&self, line: &str, body: &str) -> Reply {
        self.request_as(&self.token, line, body)
    }

    pub fn request_as(&self, token: &str, line: &str, body: &str) -> Reply {
        http(&self.address, line, &[&format!("Authorization: Bearer {token}")], body)
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.request(&format!("GET /api/v2/{path}"), "").json()
    }

    #[track_caller]
    pub fn wait_for_end(&self, run: i64, status: &str) -> Value {
        let job = wait_until("the run ends", || {
            Some(self.get(&format!("jobs/{run}/")))
                .filter(|job| job["event_processing_finished"] == true)
        });
        assert_eq!(job["status"], status, "{job}\n{}", self.stdout(run));
        job
    }

    pub fn stdout(&self, run: i64) -> String {
        self.request(&format!("GET /api/v2/jobs/{run}/stdout/?format=txt"), "").body
    }
}

impl Drop for TestServer {
    fn drop(&mut self) {
        self.stop("TERM");
    }
}
