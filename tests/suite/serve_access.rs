//! Who may do what on the job server.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::served::{TestServer, http};

const JOBS: &str =
    "jobs: [{name: one, command: play, playbook: site.yml, inventory: hosts, schedule: '@yearly'}]";

const PUBLIC: [&str; 7] =
    ["/api/", "/api/v2/", "/api/v2/ping/", "/health", "/healthz", "/login", "/api/login/"];
const READS: &str = "/ /runs /runs/1 /nodes /assets/app.js /assets/style.css /ui/jobs /ui/runs/1 \
    /ui/runs/1/log /ui/nodes /metrics /api/v2/metrics/ /api/v2/me/ /api/v2/job_templates/ \
    /api/v2/job_templates/1/ /api/v2/job_templates/1/launch/ /api/v2/job_templates/1/jobs/ \
    /api/v2/job_templates/1/schedules/ /api/v2/schedules/ /api/v2/schedules/1/ /api/v2/jobs/ \
    /api/v2/unified_jobs/ /api/v2/jobs/1/ /api/v2/jobs/1/stdout/ /api/v2/jobs/1/job_events/ \
    /api/v2/jobs/1/job_host_summaries/ /api/v2/jobs/1/cancel/ /api/v2/jobs/1/relaunch/";
/// Writes that a read-only token may make, because they affect only the caller's own session.
const OWN_WRITES: [(&str, u16); 3] =
    [("/api/logout/", 204), ("/api/v2/tokens/", 201), ("/api/v2/users/x/personal_tokens/", 201)];

#[test]
fn every_route_without_a_token_and_with_a_read_only_one() {
    let server = TestServer::started(JOBS, " [ping: ]");
    server.wait_for_end(server.launch("one", ""), "successful");
    let reader = format!(
        "Authorization: Bearer {}",
        server.muster("token create viewer --read-only --state state").1.trim()
    );
    let status = |method: &str, path: &str, headers: &[&str]| {
        http(&server.address, &format!("{method} {path}"), headers, "").status
    };
    for path in PUBLIC {
        assert_eq!(
            (status("GET", path, &[]), status("GET", path, &[&reader])),
            (200, 200),
            "{path}"
        );
    }
    for path in READS.split(' ') {
        assert_eq!(
            (
                status("GET", path, &[]),
                status("OPTIONS", path, &[]),
                status("GET", path, &[&reader])
            ),
            (401, 401, 200),
            "{path}"
        );
        for method in ["POST", "PUT", "PATCH", "DELETE"] {
            assert_eq!(
                (status(method, path, &[]), status(method, path, &[&reader])),
                (401, 403),
                "{method} {path}"
            );
        }
    }
    for (path, success_status) in OWN_WRITES {
        assert_eq!(
            (status("POST", path, &[]), status("POST", path, &[&reader])),
            (401, success_status),
            "{path}"
        );
    }
    for path in [
        "/nothing",
        "/api/v2/job_templates/1/callback/",
        "/api/v2/ping/../jobs/",
        "/assets/..%2fjobs.yml",
    ] {
        assert_eq!(
            (status("GET", path, &[]), status("GET", path, &[&reader])),
            (401, 404),
            "{path}"
        );
    }
    assert_eq!(status("POST", "/api/v2/job_templates/1/callback/", &[&reader]), 403);
    assert_eq!(status("GET", "/runs/1", &["Accept: text/html"]), 302);

    let derived =
        http(&server.address, "POST /api/v2/tokens/", &[&reader], r#"{"scope": "write"}"#).json();
    let derived = format!("Authorization: Bearer {}", derived["token"].as_str().unwrap());
    assert_eq!(
        (
            status("GET", "/metrics", &[&derived]),
            status("POST", "/api/v2/job_templates/1/launch/", &[&derived])
        ),
        (200, 403)
    );
    assert_eq!(server.muster("token revoke viewer --state state").0, 0);
    assert_eq!(
        (status("GET", "/metrics", &[&reader]), status("GET", "/metrics", &[&derived])),
        (401, 401)
    );
    assert_eq!(server.get("jobs/")["count"], 1);
    assert!(
        server.muster("token list --state state").1.starts_with("ops ")
            && server.muster("token create ops --state state").0 == 1
    );
}

#[test]
fn a_cookie_writes_only_from_this_site_and_failed_logins_are_limited() {
    let server = TestServer::started(JOBS, " []");
    let log_in = |headers: &[&str], password: &str, next: &str| {
        http(
            &server.address,
            "POST /api/login/",
            headers,
            &format!("username=x&password={password}&next={next}"),
        )
    };
    assert_eq!(log_in(&["Origin: https://example.com"], &server.token, "/").status, 403);
    assert_eq!(log_in(&[], &server.token, "//example.com").headers("location"), ["/"]);
    let reply = log_in(&[], &server.token, "/runs");
    let cookies = reply.headers("set-cookie");
    assert!(
        reply.headers("location") == ["/runs"]
            && cookies[0].contains("HttpOnly")
            && cookies[0].contains("SameSite")
    );
    let [session, csrf_token] = [0, 1].map(|index| cookies[index].split(';').next().unwrap());
    let cookie = format!("Cookie: {session}; csrftoken=planted");
    let csrf_token = csrf_token.replace("csrftoken=", "X-CSRFToken: ");
    let launch = |headers: &[&str]| {
        http(
            &server.address,
            "POST /api/v2/job_templates/1/launch/",
            &[&[cookie.as_str()], headers].concat(),
            "",
        )
        .status
    };
    assert_eq!(
        [
            launch(&[]),
            launch(&["X-CSRFToken: planted"]),
            launch(&[&csrf_token, "Sec-Fetch-Site: same-site"]),
            launch(&[&csrf_token])
        ],
        [403, 403, 403, 201]
    );
    http(&server.address, "POST /api/logout/", &[&cookie, &csrf_token], "");
    assert_eq!(launch(&[&csrf_token]), 401);

    assert!(
        !http(&server.address, "GET /login?next=%22%3E%3Cscript%3E", &[], "")
            .body
            .contains("<script>")
    );
    assert_eq!(
        Vec::from_iter((0..11).map(|_| log_in(&[], "guess", "/").status)),
        [&[401; 10][..], &[429]].concat()
    );
    assert_eq!(
        (log_in(&[], &server.token, "/").status, server.request("GET /metrics", "").status),
        (429, 200)
    );
}

/// The attributes of a Set-Cookie header, whose order has no meaning.
fn sorted_attributes(set_cookie: &str) -> Vec<&str> {
    let mut attributes: Vec<_> = set_cookie.split("; ").skip(1).collect();
    attributes.sort_unstable();
    attributes
}

fn name_and_value(set_cookie: &str) -> &str {
    set_cookie.split(';').next().unwrap()
}

#[test]
fn a_login_sets_two_cookies_and_a_logout_expires_them() {
    let server = TestServer::started(JOBS, " []");
    let form = format!("password={}", server.token);
    let login = http(&server.address, "POST /api/login/", &[], &form);
    let [session, csrf_token] = login.headers("set-cookie")[..] else { panic!("{}", login.head) };
    assert_eq!(sorted_attributes(session), ["HttpOnly", "Max-Age=43200", "Path=/", "SameSite=Lax"]);
    assert_eq!(sorted_attributes(csrf_token), ["Max-Age=43200", "Path=/", "SameSite=Lax"]);

    let cookie_header = format!("Cookie: {}", name_and_value(session));
    let csrf_header = name_and_value(csrf_token).replace("csrftoken=", "X-CSRFToken: ");
    let logout = http(&server.address, "POST /api/logout/", &[&cookie_header, &csrf_header], "");
    let [session, csrf_token] = logout.headers("set-cookie")[..] else { panic!("{}", logout.head) };
    assert_eq!(name_and_value(session), "awx_sessionid=");
    assert_eq!(name_and_value(csrf_token), "csrftoken=");
    assert_eq!(sorted_attributes(session), ["HttpOnly", "Max-Age=0", "Path=/", "SameSite=Lax"]);
    assert_eq!(sorted_attributes(csrf_token), ["Max-Age=0", "Path=/", "SameSite=Lax"]);
}

#[test]
fn a_token_is_found_in_a_cookie_or_an_authorization_header() {
    let server = TestServer::started(JOBS, " []");
    let token = &server.token;
    let basic = BASE64_STANDARD.encode(format!("anyone:{token}"));
    for (header, status) in [
        (format!("Cookie: theme=dark; awx_sessionid={token}; lang=en"), 200),
        (format!("Cookie: no-value;; =no-name;awx_sessionid={token}"), 200),
        (format!("Cookie: awx_sessionid={token}; awx_sessionid=stale"), 200),
        (format!("Cookie: awx_sessionid=stale; awx_sessionid={token}"), 401),
        (format!("Cookie: awx_sessionid_old={token}"), 401),
        (format!("Cookie: other=awx_sessionid={token}"), 401),
        ("Cookie: awx_sessionid=".into(), 401),
        (format!("Authorization: bearer {token}"), 200),
        (format!("Authorization: Basic {basic}"), 200),
        (format!("Authorization: Basic {token}"), 401),
    ] {
        let reply = http(&server.address, "GET /api/v2/me/", &[&header], "");
        assert_eq!(reply.status, status, "{header}");
    }
}

#[test]
fn secrets_are_in_no_log_reply_or_stored_file() {
    let jobs = "jobs: [{name: one, command: play, playbook: site.yml, inventory: hosts, \
            vault_password_file: vault, become_password_file: become,
        diff: true, host_config_key: secret-knock, extra_vars: {own: secret-variable},
        webhook: {url: 'http://127.0.0.1:1/secret-hook', on: [recovery]}}]";
    let tasks = "\n    - debug: msg='{{ vaulted }} and secret-become'\
        \n    - command: echo secret-unprinted\
        \n    - copy: {content: '{{ own }}', dest: '{{ playbook_dir }}/out'}\n      no_log: true\
        \n    - copy: {content: 'key = {{ sealed }}', dest: '{{ playbook_dir }}/made'}\
        \n    - {debug: msg=fine, loop: [secret-item], loop_control: {label: one}}\
        \n    - copy: {src: sealed.txt, dest: '{{ playbook_dir }}/copied'}";
    let mut server = TestServer::new(jobs, tasks);
    server.write("vault", "secret-vault");
    server.write("become", "secret-become");
    let (_, encrypted) = server
        .muster("vault encrypt_string secret-vaulted --name vaulted --vault-password-file vault");
    server.write("group_vars/all.yml", &encrypted.replace("Encryption successful", ""));
    server.write("host_vars/a.yml", "sealed: secret-sealed\n");
    server.write("host_vars/b.yml", "sealed: plain\n");
    server.write("sealed.txt", "secret-first\nsecret-second\n");
    assert_eq!(
        server.muster("vault encrypt host_vars/a.yml sealed.txt --vault-password-file vault").0,
        0
    );
    server.start(&[]);
    server.wait_for_end(server.launch("one", ""), "successful");
    assert!(server.stdout(1).contains("******** and ********"), "{}", server.stdout(1));
    assert!(server.stdout(1).contains("+key = ********"), "{}", server.stdout(1));
    let replies: String = READS
        .split(' ')
        .map(|path| server.request(&format!("GET {path}?no_truncate=1"), "").body)
        .collect();
    assert!(!(replies + &server.read("said")).contains("secret-"));
    assert_eq!(
        server
            .command("grep")
            .args(["-rl", "-e", "secret-", "-e", &server.token, "state"])
            .output()
            .unwrap()
            .stdout,
        b""
    );
}

#[test]
fn tls_by_option() {
    let mut server = TestServer::new(JOBS, " []");
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=t \
        -addext subjectAltName=IP:127.0.0.1 -keyout key -out chain";
    assert!(server.command("openssl").args(request.split(' ')).output().unwrap().status.success());
    assert!(
        server
            .muster("serve --state state --tls-cert chain --tls-key hosts")
            .1
            .contains("--tls-key hosts")
    );
    server.start(&["--tls-cert", "chain", "--tls-key", "key"]);
    let url = format!("https://{}/api/login/", server.address);
    let head = server
        .command("curl")
        .args(["-si", "--cacert", "chain", "-d", &format!("password={}", server.token), &url])
        .output()
        .unwrap()
        .stdout;
    let head = String::from_utf8(head).unwrap();
    let session = head.lines().find(|line| line.starts_with("set-cookie: awx_sessionid=")).unwrap();
    assert_eq!(
        sorted_attributes(session),
        ["HttpOnly", "Max-Age=43200", "Path=/", "SameSite=Lax", "Secure"]
    );
}
