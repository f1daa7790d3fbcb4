//! Commands with `async`, which outlive the connection, and `async_status`.
//!
//! A job is a folder on the host. It holds `about` (JSON, version 1), `stdout`, `stderr`, and `rc`
//! once the job has ended.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use jiff::{Timestamp, Zoned};
use muster_inventory::{Value, map, text_from};
use muster_tasks::{Fields, Script, Supervision, Unreachable};
use serde_json::json;

use super::command::{GuardArgs, finished_reply, timing_fields};
use crate::arguments::{arguments, choices};
use crate::catalogue::{Spec, module};
use crate::digest::random_hex;
use crate::program::CommandResult;
use crate::{Call, Job, Reply};

const FORMAT_VERSION: u64 = 1;

pub const ASYNC_STATUS: Spec = module!("async_status", AsyncStatusArgs, async_status);

arguments! {
    struct AsyncStatusArgs {
        jid: String,
        mode: Mode = Mode::Status,
    }
}

choices! {
    enum Mode {
        Status = "status",
        Cleanup = "cleanup",
    }
}

/// A random id in Ansible's form, which has only digits after its `j`.
fn new_id() -> Result<String> {
    let digits = random_hex()?;
    Ok(format!("j{}.0", u64::from_str_radix(digits.get(..15).unwrap_or(&digits), 16)?))
}

async fn job_folder(call: &Call<'_>, id: &str) -> Result<String> {
    ensure!(
        !id.is_empty()
            && id.chars().all(|c| c.is_ascii_alphanumeric() || c == '.')
            && !id.starts_with('.'),
        "{id} is not a job's id"
    );
    let config = call.vars().variables().inventory().loader().config();
    let configured = config.text("defaults", "async_dir", &["ANSIBLE_ASYNC_DIR"]);
    let base = call.vars().get::<String>("ansible_async_dir")?.or(configured);
    match base {
        Some(base) => call.host_path(&format!("{base}/{id}")).await,
        None => {
            let found = call.probe(call.script(include_str!("job_folder.sh"))).await?;
            Ok(format!("{}/{id}", found.text("folder").trim_end()))
        }
    }
}

pub(super) async fn start(
    call: &Call<'_>,
    job: Job,
    guards: &GuardArgs,
    strip_empty_ends: bool,
    words: &[String],
    input: Vec<u8>,
    reported_command: Value,
) -> Result<Reply> {
    let id = new_id()?;
    let folder = job_folder(call, &id).await?;
    let about = json!({
        "version": FORMAT_VERSION,
        "cmd": reported_command,
        "strip": strip_empty_ends,
        "limit": job.limit.as_secs(),
    });
    let job_arguments = [folder.clone(), job.limit.as_secs().to_string(), about.to_string()];
    let script = guards
        .in_folder(call.bare_script(include_str!("job_start.sh")))
        .args(job_arguments.iter().chain(words));
    let started = call.run_script(script, input).await?;
    ensure!(started.is_ok(), "the job did not start: {}", started.stderr.trim());
    if job.poll.is_zero() {
        return Ok(with_job_fields(call, Reply::new(true), &id, &folder, false));
    }
    let began = Instant::now();
    let mut pause = Duration::from_millis(50);
    loop {
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(job.poll).min(Duration::from_secs(2));
        let is_overdue = began.elapsed() > job.limit + Duration::from_secs(10);
        match status(call, &id, &folder).await {
            Ok(reply) if reply.is("finished") => {
                return call.apply(removal_script(call, &folder)).await.map(|_| reply);
            }
            // An unreachable host is tried again until the time limit, because the command may be
            // restarting the network.
            Err(error) if is_overdue || !error.is::<Unreachable>() => return Err(error),
            _ => ensure!(!is_overdue, timeout_message(job.limit.as_secs())),
        }
    }
}

/// Implements `async` for a module that is not a command. The controller drives such a module's
/// steps, so the module ends before the play goes on. With `poll: 0`, its result is stored on the
/// host for `async_status`.
pub(crate) async fn in_foreground(
    call: &Call<'_>,
    job: Job,
    work: impl Future<Output = Result<Reply>>,
) -> Result<Reply> {
    if job.poll.is_zero() {
        call.task.run.warn(format!(
            "{}: the play waits for this task in spite of poll: 0; \
             only command and shell run in the background",
            call.task.origin
        ));
    }
    as_finished_job(call, job, work).await
}

/// Waits for `work`, and reports its outcome as a job's.
pub(super) async fn as_finished_job(
    call: &Call<'_>,
    job: Job,
    work: impl Future<Output = Result<Reply>>,
) -> Result<Reply> {
    let id = new_id()?;
    let folder = job_folder(call, &id).await?;
    let outcome = tokio::time::timeout(job.limit, work)
        .await
        .unwrap_or_else(|_| Ok(Reply::failed(timeout_message(job.limit.as_secs()))));
    let reply = Reply::from_outcome(outcome)?;
    if !job.poll.is_zero() || call.is_check() {
        return Ok(with_job_fields(call, reply, &id, &folder, true));
    }
    let about =
        json!({ "version": FORMAT_VERSION, "result": Value::from(reply.values) }).to_string();
    let store_result =
        call.script(r#"umask 077; mkdir -p "$1" && cat >"$1/about""#).args([&folder]);
    call.apply_command(Call::command(store_result, Supervision::Watched).stdin(about)).await?;
    Ok(with_job_fields(call, Reply::new(true), &id, &folder, false))
}

fn timeout_message(seconds: u64) -> String {
    format!("async task did not complete within the requested time - {seconds}s")
}

fn removal_script(call: &Call<'_>, folder: &str) -> Script {
    call.script(r#"rm -rf "$1""#).args([folder])
}

fn with_job_fields(
    call: &Call<'_>,
    reply: Reply,
    id: &str,
    folder: &str,
    is_finished: bool,
) -> Reply {
    let are_booleans = call.release().job_flags_are_booleans();
    let flag = |on: bool| if are_booleans { Value::from(on) } else { i64::from(on).into() };
    reply.with_all(map! {
        "started" => flag(true),
        "finished" => flag(is_finished),
        "ansible_job_id" => id,
        "results_file" => folder,
    })
}

async fn async_status(call: &Call<'_>, args: &AsyncStatusArgs) -> Result<Reply> {
    let id = args.jid.as_str();
    let folder = job_folder(call, id).await?;
    let reply = status(call, id, &folder).await?;
    if args.mode == Mode::Status {
        return Ok(reply);
    }
    call.apply(removal_script(call, &folder)).await?;
    Ok(Reply::new(false).with("ansible_job_id", id).with("erased", folder))
}

async fn status(call: &Call<'_>, id: &str, folder: &str) -> Result<Reply> {
    let found = call.probe(call.script(include_str!("job_status.sh")).args([folder])).await?;
    let Some(about) = found.filled("about") else {
        return Ok(with_job_fields(call, Reply::failed("could not find job"), id, folder, true));
    };
    let about: serde_json::Value =
        serde_json::from_str(&about).with_context(|| format!("{folder}/about is damaged"))?;
    ensure!(about["version"] == FORMAT_VERSION, "{folder} is from a newer muster");
    if let Some(result) = Value::from_json(about["result"].clone()).as_map() {
        return Ok(with_job_fields(
            call,
            Reply::default().with_all(result.clone()),
            id,
            folder,
            true,
        ));
    }
    let Some(rc) = found.number("rc") else {
        let running = Reply::new(false).with_all(CommandResult::default().output());
        return Ok(with_job_fields(call, running, id, folder, false));
    };
    let start = time_of(&found, "start")?;
    let end = time_of(&found, "end")?;
    let limit = about["limit"].as_u64().unwrap_or(0);
    let text = |name| text_from(found.bytes(name).unwrap_or_default());
    let result = CommandResult { rc, stdout: text("stdout"), stderr: text("stderr") };
    let has_timed_out = rc == 137 && end.duration_since(&start).as_secs().unsigned_abs() >= limit;
    let reply = if has_timed_out {
        Reply::failed(timeout_message(limit)).with_all(result.output())
    } else {
        let command = Value::from_json(about["cmd"].clone());
        finished_reply(call, result, about["strip"] == true, command)
            .with_all(timing_fields(&start, &end))
    };
    Ok(with_job_fields(call, reply, id, folder, true))
}

fn time_of(found: &Fields, name: &str) -> Result<Zoned> {
    Ok(Timestamp::from_second(found.number(name).unwrap_or(0))?
        .to_zoned(jiff::tz::TimeZone::system()))
}
