//! The methods of `TestServer` that the lab's tests do not use.

use crate::served::TestServer;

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
}
