//! The methods of `TestServer` that the lab's tests do not use.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use serde_json::Value;

use crate::served::{TestServer, wait_until};

/// The keys that most jobs of these tests have.
pub const JOB: &str = "command: play, playbook: site.yml, inventory: hosts";

impl TestServer {
    #[track_caller]
    pub fn launch(&self, job: &str, body: &str) -> i64 {
        let reply = self.request(&format!("POST /api/v2/job_templates/{job}/launch/"), body);
        assert_eq!(reply.status, 201, "{}", reply.body);
        reply.json()["id"].as_i64().unwrap()
    }

    pub fn status(&self, run: i64) -> String {
        self.get(&format!("jobs/{run}/"))["status"].as_str().unwrap_or_default().into()
    }

    /// Replaces the jobs file, and waits until the server uses it.
    pub fn change_jobs(&self, text: &str) {
        let readings = || self.read("said").matches("was read again").count();
        let before = readings();
        self.write("jobs.yml", text);
        wait_until("the jobs file is read", || (readings() > before).then_some(()));
    }

    /// Commits the folder `origin` with a copy of the inventory, and returns the commit.
    pub fn commit(&self) -> String {
        let script = "cp hosts origin; cd origin; \
            git init -qb main 2>/dev/null; git add .; \
            git -c user.name=t -c user.email=t@example.com commit -qm.; git rev-parse HEAD";
        let output = self.command("sh").args(["-ec", script]).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap().trim().into()
    }
}

/// Waits for a webhook, answers it with `status`, and returns its body.
pub fn receive_webhook(receiver: &TcpListener, status: &str) -> Value {
    let mut input = BufReader::new(receiver.accept().unwrap().0);
    let head: Vec<_> =
        input.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
    let body = serde_json::from_reader(input.by_ref().take(length.parse().unwrap())).unwrap();
    write!(input.get_mut(), "HTTP/1.1 {status}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
        .unwrap();
    body
}
