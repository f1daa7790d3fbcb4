//! Tokens with limited rights and jobs, on every route.

use crate::serve_support::JOB;
use crate::served::{TestServer, http, wait_until};
use crate::support::Sandbox;

/// Each line has a method, a route, the right that it needs, and the status for a token that has
/// that right. `JOB` and `RUN` stand for a job and for a run of it that was canceled.
const ROUTES: &str = "\
GET /api none 200
GET /api/v2 none 200
GET /api/v2/ping none 200
GET /health none 200
GET /healthz none 200
GET /login none 200
GET /api/login none 200
POST /api/v2/job_templates/JOB/callback none 403
GET /metrics metrics 200
GET /api/v2/metrics metrics 200
POST /api/logout read 204
GET /api/v2/me read 200
POST /api/v2/tokens read 201
POST /api/v2/users/app.js/personal_tokens read 201
GET /api/v2/job_templates read 200
GET /api/v2/job_templates/JOB read 200
GET /api/v2/job_templates/JOB/jobs read 200
GET /api/v2/job_templates/JOB/launch read 200
POST /api/v2/job_templates/JOB/launch launch 201
GET /api/v2/job_templates/JOB/schedules read 200
GET /api/v2/job_templates/JOB/survey_spec read 200
GET /api/v2/schedules read 200
GET /api/v2/schedules/JOB read 200
GET /api/v2/jobs read 200
GET /api/v2/unified_jobs read 200
GET /api/v2/jobs/RUN read 200
GET /api/v2/jobs/RUN/cancel read 200
POST /api/v2/jobs/RUN/cancel launch 405
GET /api/v2/jobs/RUN/job_events read 200
GET /api/v2/jobs/RUN/job_host_summaries read 200
GET /api/v2/jobs/RUN/relaunch read 200
POST /api/v2/jobs/RUN/relaunch launch 201
GET /api/v2/jobs/RUN/stdout read 200
GET /api/v2/workflow_approvals read 200
GET /api/v2/workflow_approvals/RUN read 200
POST /api/v2/workflow_approvals/RUN/approve approve 400
POST /api/v2/workflow_approvals/RUN/deny approve 400
GET / read 200
GET /nodes read 200
GET /runs read 200
GET /runs/app.js read 200
GET /assets/app.js read 200
GET /ui/jobs read 200
GET /ui/session read 200
GET /ui/nodes read 200
GET /ui/runs/RUN read 200
GET /ui/runs/RUN/log read 200";

/// A token's name and flags, and the rights that it has.
const TOKENS: [(&str, &str); 9] = [
    ("expired --may launch,approve --expires 1s", ""),
    ("scraper --metrics-only", "metrics"),
    ("reader --read-only", "metrics read"),
    ("plain", "metrics read launch"),
    ("approver --may approve --expires 1d", "metrics read approve"),
    ("both --may launch,approve", "metrics read launch approve"),
    ("inside --may launch,approve --job other,hidden-*", "metrics read launch approve"),
    ("outside --may launch,approve --job shown", "metrics read launch approve"),
    ("outside-scraper --metrics-only --job shown", "metrics"),
];

#[test]
fn the_table_has_every_route() {
    let paths = ROUTES.lines().map(|line| line.split(' ').nth(1).unwrap());
    let as_declared = |path: &str| {
        ["JOB", "RUN", "app.js"].iter().fold(path.to_owned(), |path, id| path.replace(id, "{id}"))
    };
    let tried = Vec::from_iter(paths.map(as_declared));
    let source = include_str!("../../jobs/src/web/routes.rs");
    let declared = source.split('"').filter(|text| text.starts_with('/') && !text.contains(' '));
    assert_eq!(Vec::from_iter(declared.filter(|path| !tried.iter().any(|it| it == path))), [""; 0]);
}

#[test]
fn every_route_with_every_kind_of_token() {
    let jobs = format!(
        "jobs: [{{name: hidden-deploy, {JOB}, approval: true, schedule: '@yearly'}},
          {{name: hidden-report, command: status, inventory: hidden-hosts}}, {{name: shown, {JOB}}}]"
    );
    let mut server = TestServer::new(&jobs, " [ping: ]");
    server.write("hidden-hosts", "");
    server.start(&[]);
    let tokens = TOKENS.map(|(words, rights)| (words, server.new_token(words), rights));
    let run = server.launch("hidden-deploy", "");
    assert_eq!(server.request(&format!("POST /api/v2/jobs/{run}/cancel/"), "").status, 202);
    server.wait_for_end(server.launch("shown", ""), "successful");
    wait_until("the token expires", || {
        server.muster("token list --state state").1.contains("  expired ").then_some(())
    });
    for row in ROUTES.lines() {
        let [method, route, right, status] = row.split(' ').collect::<Vec<_>>()[..] else {
            panic!("{row}")
        };
        let status: u16 = status.parse().unwrap();
        let path = route.replace("JOB", "1").replace("RUN", &run.to_string());
        let line = format!("{method} {path}");
        let is_public = right == "none";
        let anonymous = http(&server.address, &line, &[], "").status;
        assert_eq!(anonymous, if is_public { status } else { 401 }, "{row}");
        for (words, token, rights) in &tokens {
            let is_outside = words.starts_with("outside");
            let reply = server.request_as(token, &line, "");
            let expected: &[u16] = match () {
                () if is_public => &[status],
                // An address that has sent too many bad tokens gets 429.
                () if rights.is_empty() => &[401, 429],
                () if !rights.contains(right) => &[403],
                () if is_outside && path != route => &[404],
                () => &[status],
            };
            // Failed callbacks are limited too.
            let is_limited = route.ends_with("callback") && reply.status == 429;
            assert!(
                expected.contains(&reply.status) || is_limited,
                "{row}: {words}: {}",
                reply.status
            );
            assert!(!is_outside || !reply.body.contains("hidden-"), "{row}: {}", reply.body);
        }
    }

    let outside = &tokens[7].1;
    let derived = server.request_as(outside, "POST /api/v2/tokens/", "").json();
    for token in [outside, derived["token"].as_str().unwrap()] {
        for (path, count) in [
            ("api/v2/jobs/", 1),
            ("api/v2/jobs/?name=hidden-deploy", 0),
            ("api/v2/jobs/?status=canceled", 0),
            ("api/v2/job_templates/", 1),
            ("api/v2/schedules/", 0),
            ("api/v2/workflow_approvals/", 0),
            ("ui/jobs", 1),
        ] {
            assert_eq!(
                server.request_as(token, &format!("GET /{path}"), "").json()["count"],
                count
            );
        }
    }
    assert!(server.request("GET /ui/nodes", "").body.contains("hidden-"));
}

#[test]
fn a_tokens_lifetime_needs_a_unit() {
    let outcome = Sandbox::new(&[]).run("token create ci --state state --expires 30");
    assert_eq!(outcome.code, Some(2));
    assert!(outcome.stderr.contains("it needs a unit, as in 12h or 30d"), "{}", outcome.stderr);
}
