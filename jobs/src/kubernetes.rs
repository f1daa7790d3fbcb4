//! The same jobs as CronJobs.

use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::file::{Job, JobsFile, Kubernetes};
use crate::invocation::arguments;
use crate::launch::Launch;

const WORK: &str = "/work";
const SECRETS: &str = "/secrets";
/// A CronJob's, which leaves room for the ends of its Jobs' names.
const LONGEST_NAME: usize = 52;

/// Also gives a warning for each thing that a CronJob cannot do.
///
/// # Errors
/// If two jobs, or two of their secret files, would have the same name.
pub fn cron_jobs(file: &JobsFile) -> Result<(Vec<Value>, Vec<String>)> {
    let mut all = Vec::<Value>::new();
    let mut warnings = Vec::new();
    if file.kubernetes.image.is_none() {
        warnings.push(format!(
            "kubernetes.image is not set, so the pods run {}, which you must build",
            image(&file.kubernetes)
        ));
    }
    let secrets: Vec<_> = file.jobs.iter().flat_map(Job::secret_files).collect();
    for path in &secrets {
        let rival =
            secrets.iter().find(|other| in_secret(other) == in_secret(path) && *other != path);
        ensure!(
            rival.is_none(),
            "{path} and {} would be the same key of the Secret; rename one",
            rival.unwrap_or(path)
        );
    }
    for job in &file.jobs {
        let object = cron_job(job, &file.kubernetes);
        let name = &object["metadata"]["name"];
        ensure!(
            name != "" && all.iter().all(|other| other["metadata"]["name"] != *name),
            "the job {} has no name of its own in lower-case letters and digits",
            job.name
        );
        let lacking = [
            (job.schedule.is_some() && cron_line(job).is_none(), "schedule, so it is suspended"),
            (job.on_success.is_some() || job.on_failure.is_some(), "follow-up"),
            (job.webhook.is_some(), "webhook"),
            (job.takes_callbacks(), "callback"),
        ];
        warnings.extend(
            lacking
                .iter()
                .filter(|(has, _)| *has)
                .map(|(_, what)| format!("the job {}: a CronJob cannot have its {what}", job.name)),
        );
        all.push(object);
    }
    Ok((all, warnings))
}

fn image(settings: &Kubernetes) -> &str {
    settings.image.as_deref().unwrap_or(concat!("muster:", env!("CARGO_PKG_VERSION")))
}

fn in_secret(file: &str) -> String {
    format!("{SECRETS}/{}", Path::new(file).file_name().unwrap_or_default().display())
}

/// Kubernetes has no seconds, and none of cron's later inventions.
fn cron_line(job: &Job) -> Option<String> {
    let text = &job.schedule.as_ref().filter(|schedule| schedule.is_cron())?.text;
    let is_plain = |field: &str| {
        field.split([',', '-', '/']).all(|part| {
            part == "*"
                || part.parse::<u8>().is_ok()
                || part.len() == 3 && part.chars().all(|c| c.is_ascii_alphabetic())
        })
    };
    // Nor is Sunday 7.
    let day = |part: &str| match part.strip_suffix("-7") {
        Some(first) => format!("{first}-6,0"),
        None if part == "7" => "0".into(),
        None => part.into(),
    };
    let fields: Vec<_> = text.split_whitespace().collect();
    let [minute, hour, date, month, weekday] = fields[..] else {
        return text.starts_with('@').then(|| text.clone());
    };
    let weekday = weekday.split(',').map(day).collect::<Vec<_>>().join(",");
    (!weekday.contains('7') && fields.into_iter().all(is_plain))
        .then(|| format!("{minute} {hour} {date} {month} {weekday}"))
}

fn cron_job(job: &Job, settings: &Kubernetes) -> Value {
    let name: String = job
        .name
        .to_lowercase()
        .chars()
        .map(|c| if c.is_ascii_alphanumeric() { c } else { '-' })
        .take(LONGEST_NAME)
        .collect();
    // A run that failed is for a person to look at, and one shard's failure must not end the others.
    let mut spec = match job.shards {
        Some(count) => {
            json!({ "completionMode": "Indexed", "completions": count, "parallelism": count, "backoffLimitPerIndex": 0 })
        }
        None => json!({ "backoffLimit": 0 }),
    };
    spec["activeDeadlineSeconds"] = json!(job.timeout.map(|timeout| timeout.as_secs()));
    spec["template"] = json!({ "spec": pod(job, settings) });
    without_nulls(json!({
        "apiVersion": "batch/v1",
        "kind": "CronJob",
        "metadata": { "name": name.trim_matches('-'), "namespace": settings.namespace, "labels": { "app.kubernetes.io/name": "muster" } },
        "spec": {
            "schedule": cron_line(job).unwrap_or("@yearly".into()),
            "timeZone": job.schedule.as_ref().map(|schedule| &schedule.zone_name),
            "suspend": cron_line(job).is_none(),
            "concurrencyPolicy": "Forbid",
            // With Forbid, a start that is missed is made up for unless it has a deadline.
            "startingDeadlineSeconds": (job.overlap == crate::file::Overlap::Skip).then_some(30),
            "jobTemplate": { "spec": spec },
        },
    }))
}

fn pod(job: &Job, settings: &Kubernetes) -> Value {
    // Kubernetes would expand $(NAME).
    let literal = |word: String| word.replace("$(", "$$(");
    let variables = (!job.extra_vars.is_empty())
        .then(|| format!("--extra-vars={}", Value::Object(job.extra_vars.clone())));
    let words =
        arguments(job, &Launch::default(), &in_secret).into_iter().chain(variables).map(literal);
    let words: Vec<_> = words
        .chain(job.shards.map(|count| format!("--shard=$(JOB_COMPLETION_INDEX)/{count}")))
        .collect();

    let files = job
        .git
        .as_ref()
        .map(|_| json!({ "emptyDir": {} }))
        .or(settings.files.clone().map(Value::Object));
    let secret = json!({ "secret": { "secretName": settings.secret.as_deref().unwrap_or("muster"), "defaultMode": 0o400 } });
    let mut volumes = Vec::new();
    let mut mounts = Vec::new();
    for (folder, source) in [(WORK, files), (SECRETS, job.secret_files().next().map(|_| secret))] {
        let Some(mut volume) = source else { continue };
        volume["name"] = folder[1..].into();
        volumes.push(volume);
        mounts.push(json!({ "name": folder[1..], "mountPath": folder }));
    }
    let container = |name: &str, command: Value, words: Value| json!({ "name": name, "image": image(settings), "command": command, "args": words, "workingDir": WORK, "volumeMounts": mounts });
    let fetch = job.git.as_ref().map(|git| {
        let words: Vec<_> =
            [git.url.clone()].into_iter().chain(git.arguments(in_secret)).map(literal).collect();
        [container(
            "git",
            json!(["sh", "-c", literal(crate::server::CHECKOUT.into()), "checkout"]),
            json!(words),
        )]
    });
    let mut pod = json!({
        "restartPolicy": "Never",
        "automountServiceAccountToken": false,
        "initContainers": fetch,
        "containers": [container("muster", json!(["muster"]), words.into())],
        "volumes": volumes,
    });
    settings.pod.iter().for_each(|(key, value)| pod[key] = value.clone());
    pod
}

fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(entries) => entries
            .into_iter()
            .filter(|(_, value)| !value.is_null() && *value != json!([]))
            .map(|(key, value)| (key, without_nulls(value)))
            .collect(),
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        other => other,
    }
}
