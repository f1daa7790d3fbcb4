//! Renders the jobs as Kubernetes CronJobs.

use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::file::{Job, JobsFile, Kubernetes};
use crate::invocation::arguments;
use crate::launch::Launch;
use crate::survey::Question;

const WORK_DIR: &str = "/work";
const SECRETS_DIR: &str = "/secrets";
/// The longest name of a CronJob. It leaves room for the suffix that its Jobs' names get.
const MAX_NAME_LENGTH: usize = 52;

/// Returns a CronJob for each job, and a warning for each feature that a CronJob cannot provide.
///
/// # Errors
/// If two jobs, or two of their secret files, would have the same name.
pub fn cron_jobs(file: &JobsFile) -> Result<(Vec<Value>, Vec<String>)> {
    let mut objects = Vec::<Value>::new();
    let mut warnings = Vec::new();
    if file.kubernetes.image.is_none() {
        warnings.push(format!(
            "kubernetes.image is not set, so the pods run {}, which you must build",
            image(&file.kubernetes)
        ));
    }
    let secrets: Vec<_> = file.jobs.iter().flat_map(Job::secret_files).collect();
    for path in &secrets {
        let conflict = secrets
            .iter()
            .find(|other| path_in_secret(other) == path_in_secret(path) && *other != path);
        ensure!(
            conflict.is_none(),
            "{path} and {} would be the same key of the Secret; rename one",
            conflict.unwrap_or(path)
        );
    }
    for job in &file.jobs {
        let obstacles = [
            (job.backup.is_some(), "has no folder to keep backups in"),
            (job.approval.is_some(), "cannot wait for approval"),
            (job.survey.iter().any(Question::needs_answer), "has nobody to answer its survey"),
        ];
        if let Some((_, reason)) = obstacles.iter().find(|(applies, _)| *applies) {
            warnings.push(format!("the job {} is left out, since a CronJob {reason}", job.name));
            continue;
        }
        let object = cron_job(job, &file.kubernetes);
        let name = &object["metadata"]["name"];
        ensure!(
            name != "" && objects.iter().all(|other| other["metadata"]["name"] != *name),
            "the job {} has an empty or duplicate name once reduced to lower-case letters and \
             digits",
            job.name
        );
        let unsupported = [
            (job.schedule.is_some() && cron_line(job).is_none(), "schedule, so it is suspended"),
            (job.on_success.is_some() || job.on_failure.is_some(), "follow-up"),
            (job.webhook.is_some(), "webhook"),
            (job.takes_callbacks(), "callback"),
        ];
        warnings.extend(unsupported.iter().filter(|(is_used, _)| *is_used).map(|(_, feature)| {
            format!("the job {}: a CronJob cannot have its {feature}", job.name)
        }));
        objects.push(object);
    }
    Ok((objects, warnings))
}

fn image(settings: &Kubernetes) -> &str {
    settings.image.as_deref().unwrap_or(concat!("muster:", env!("CARGO_PKG_VERSION")))
}

fn path_in_secret(file: &str) -> String {
    format!("{SECRETS_DIR}/{}", Path::new(file).file_name().unwrap_or_default().display())
}

/// The job's schedule as a CronJob's, or `None` if it cannot be one. Kubernetes supports neither a
/// seconds field nor cron's later extensions.
fn cron_line(job: &Job) -> Option<String> {
    let text = &job.schedule.as_ref().filter(|schedule| schedule.is_cron())?.text;
    let is_standard = |field: &str| {
        field.split([',', '-', '/']).all(|part| {
            part == "*"
                || part.parse::<u8>().is_ok()
                || part.len() == 3 && part.chars().all(|c| c.is_ascii_alphabetic())
        })
    };
    // Kubernetes does not accept 7 for Sunday.
    let sunday_as_zero = |part: &str| match part.strip_suffix("-7") {
        Some(first) => format!("{first}-6,0"),
        None if part == "7" => "0".into(),
        None => part.into(),
    };
    let fields: Vec<_> = text.split_whitespace().collect();
    let [minute, hour, date, month, weekday] = fields[..] else {
        return text.starts_with('@').then(|| text.clone());
    };
    let weekday = weekday.split(',').map(sunday_as_zero).collect::<Vec<_>>().join(",");
    (!weekday.contains('7') && fields.into_iter().all(is_standard))
        .then(|| format!("{minute} {hour} {date} {month} {weekday}"))
}

fn cron_job(job: &Job, settings: &Kubernetes) -> Value {
    let name: String = job
        .name
        .to_lowercase()
        .chars()
        .map(|c| if c.is_ascii_alphanumeric() { c } else { '-' })
        .take(MAX_NAME_LENGTH)
        .collect();
    // A failed run is not retried, because a person should look at it. One shard's failure must not
    // stop the other shards.
    let mut spec = match job.shards {
        Some(count) => json!({
            "completionMode": "Indexed",
            "completions": count,
            "parallelism": count,
            "backoffLimitPerIndex": 0,
        }),
        None => json!({ "backoffLimit": 0 }),
    };
    spec["activeDeadlineSeconds"] = json!(job.timeout.map(|timeout| timeout.as_secs()));
    spec["template"] = json!({ "spec": pod(job, settings) });
    // With Forbid, a missed start runs late unless it has a deadline.
    let starting_deadline = (job.overlap == crate::file::Overlap::Skip).then_some(30);
    without_nulls(json!({
        "apiVersion": "batch/v1",
        "kind": "CronJob",
        "metadata": {
            "name": name.trim_matches('-'),
            "namespace": settings.namespace,
            "labels": { "app.kubernetes.io/name": "muster" },
        },
        "spec": {
            "schedule": cron_line(job).unwrap_or("@yearly".into()),
            "timeZone": job.schedule.as_ref().map(|schedule| &schedule.zone_name),
            "suspend": cron_line(job).is_none(),
            "concurrencyPolicy": "Forbid",
            "startingDeadlineSeconds": starting_deadline,
            "jobTemplate": { "spec": spec },
        },
    }))
}

fn pod(job: &Job, settings: &Kubernetes) -> Value {
    // Kubernetes would expand $(NAME).
    let escape = |argument: String| argument.replace("$(", "$$(");
    let defaults = Launch::from_fields(job, &Default::default()).unwrap_or_default();
    let variables = [Value::Object(job.extra_vars.clone()), defaults.variables_as_data()];
    let variables = variables.into_iter().filter(|map| *map != json!({}));
    let args = arguments(job, &Launch::default(), &path_in_secret)
        .into_iter()
        .chain(variables.map(|map| format!("--extra-vars={map}")))
        .map(escape);
    let args: Vec<_> = args
        .chain(job.shards.map(|count| format!("--shard=$(JOB_COMPLETION_INDEX)/{count}")))
        .collect();

    let files = job
        .git
        .as_ref()
        .map(|_| json!({ "emptyDir": {} }))
        .or(settings.files.clone().map(Value::Object));
    let secret = json!({
        "secret": {
            "secretName": settings.secret.as_deref().unwrap_or("muster"),
            "defaultMode": 0o400,
        },
    });
    let mut volumes = Vec::new();
    let mut mounts = Vec::new();
    let secrets = job.secret_files().next().map(|_| secret);
    for (folder, source) in [(WORK_DIR, files), (SECRETS_DIR, secrets)] {
        let Some(mut volume) = source else { continue };
        volume["name"] = folder[1..].into();
        volumes.push(volume);
        mounts.push(json!({ "name": folder[1..], "mountPath": folder }));
    }
    let variable = job.git.as_ref().and_then(|git| git.requirements_variable(WORK_DIR.as_ref()));
    let variables = variable.map(|(name, folder)| json!([{ "name": name, "value": folder }]));
    let container = |name: &str, command: Value, args: Value| {
        json!({
            "name": name,
            "image": image(settings),
            "command": command,
            "args": args,
            "env": variables,
            "workingDir": WORK_DIR,
            "volumeMounts": mounts,
        })
    };
    let init_containers = job.git.as_ref().map(|git| {
        let args: Vec<_> = [git.url.clone()]
            .into_iter()
            .chain(git.arguments(None, path_in_secret, "muster"))
            .map(escape)
            .collect();
        let command = json!(["sh", "-c", escape(crate::server::CHECKOUT.into()), "checkout"]);
        [container("git", command, json!(args))]
    });
    let mut pod = json!({
        "restartPolicy": "Never",
        "automountServiceAccountToken": false,
        "initContainers": init_containers,
        "containers": [container("muster", json!(["muster"]), args.into())],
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
