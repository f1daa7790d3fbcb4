//! `pause`.

use anyhow::Result;
use jiff::Zoned;
use muster_inventory::map;

use crate::catalogue::{Spec, module};
use crate::{Call, Reply};

pub const PAUSE: Spec =
    module("pause", "minutes:float seconds:float prompt echo:bool=yes", |call| {
        Box::pin(pause(call))
    })
    .on_controller();

async fn pause(call: &Call<'_>) -> Result<Reply> {
    call.at_most_one_of(&["minutes", "seconds"])?;
    let start = Zoned::now();
    let mut answer = String::new();
    if call.has("minutes") || call.has("seconds") {
        let duration = (call.seconds("minutes") * 60 + call.seconds("seconds"))
            .max(std::time::Duration::from_secs(1));
        let prompt = call.text("prompt").map(|prompt| format!(": {prompt}")).unwrap_or_default();
        call.waiting_for(&format!("{} s to pass{prompt}", duration.as_secs()));
        tokio::time::sleep(duration).await;
    } else {
        let question = format!(
            "{}: ",
            call.text("prompt").unwrap_or("Press enter to continue, Ctrl+C to interrupt")
        );
        match call.task.operator.ask(question, call.flag("echo")).await? {
            Some(typed) => answer = typed,
            None => call.warn("Not waiting for response to prompt as stdin is not interactive"),
        }
    }
    let stop = Zoned::now();
    let elapsed = stop.duration_since(&start);
    let in_seconds = call.has("seconds");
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
        "echo" => call.flag("echo"),
        "user_input" => answer,
    }))
}
