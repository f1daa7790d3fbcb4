//! `pause`.

use std::time::Duration;

use anyhow::Result;
use jiff::Zoned;
use muster_inventory::map;

use crate::arguments::{arguments, at_most_one_of, duration_of};
use crate::catalogue::{Spec, module};
use crate::{Call, Reply};

pub const PAUSE: Spec = module!("pause", PauseArgs, pause).on_controller();

arguments! {
    struct PauseArgs {
        minutes: Option<f64>,
        seconds: Option<Duration>,
        prompt: Option<String>,
        echo: bool = true,
    }
}

async fn pause(call: &Call<'_>, args: &PauseArgs) -> Result<Reply> {
    at_most_one_of!(args.minutes, args.seconds)?;
    let start = Zoned::now();
    let mut answer = String::new();
    if args.minutes.is_some() || args.seconds.is_some() {
        let minutes = duration_of(args.minutes.unwrap_or(0.0)) * 60;
        let duration = (minutes + args.seconds.unwrap_or_default()).max(Duration::from_secs(1));
        let prompt = args.prompt.as_deref().map(|prompt| format!(": {prompt}")).unwrap_or_default();
        call.waiting_for(&format!("{} s to pass{prompt}", duration.as_secs()));
        tokio::time::sleep(duration).await;
    } else {
        let question = format!(
            "{}: ",
            args.prompt.as_deref().unwrap_or("Press enter to continue, Ctrl+C to interrupt")
        );
        match call.task.operator.ask(question, args.echo).await? {
            Some(typed) => answer = typed,
            None => call.warn("Not waiting for response to prompt as stdin is not interactive"),
        }
    }
    if !args.echo && call.release().hidden_answer_is_secret() {
        call.task.run.keep_secret(&answer);
    }
    let stop = Zoned::now();
    let elapsed = stop.duration_since(&start);
    let in_seconds = args.seconds.is_some();
    let amount = if in_seconds { elapsed.as_secs_f64() } else { elapsed.as_secs_f64() / 60.0 };
    let unit = if in_seconds { "seconds" } else { "minutes" };
    let rounded = muster_inventory::Value::from((amount * 100.0).round() / 100.0);
    let text = |time: &Zoned| time.strftime("%Y-%m-%d %H:%M:%S%.6f").to_string();
    Ok(Reply::new(false).with_all(map! {
        "rc" => 0,
        "stdout" => format!("Paused for {rounded} {unit}"),
        "stderr" => "",
        "start" => text(&start),
        "stop" => text(&stop),
        "delta" => elapsed.as_secs(),
        "echo" => args.echo,
        "user_input" => answer,
    }))
}
