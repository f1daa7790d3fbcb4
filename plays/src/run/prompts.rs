//! Asking the operator: `vars_prompt` and `--step`.

use anyhow::{Context, Result, anyhow};
use muster_inventory::Layer;
use muster_templates::{Random, hash_password, salt_as_used};
use muster_values::secrets::is_secret_name;
use muster_values::{Value, map};

use super::Session;
use crate::model::{Play, Task};

pub(super) async fn ask_for_vars(session: &Session<'_>, play: &Play) -> Result<()> {
    let Some(written) = play.written.get("vars_prompt") else { return Ok(()) };
    let at_play =
        |error: anyhow::Error| anyhow!("vars_prompt: {error:#}\n{}", play.origin.excerpt());
    let variables = session.variables();
    let prompts = play
        .vars
        .without_host(&play.scope, &variables.no_host())?
        .render(written)
        .map_err(at_play)?;
    for prompt in prompts.one_or_many() {
        let name = prompt.get("name").context("an entry has no name").map_err(at_play)?.to_string();
        if !variables.is_extra_var(&name) {
            let answer = answer(session, &name, prompt).await.map_err(at_play)?;
            play.vars.own_vars.lock().push(Layer::unevaluated(map! { name => answer }));
        }
    }
    Ok(())
}

async fn answer(session: &Session<'_>, name: &str, prompt: &Value) -> Result<Value> {
    let flag = |key| prompt.get(key).and_then(Value::as_flag);
    let text = |key| prompt.get(key).filter(|value| !value.is_null()).map(ToString::to_string);
    let question = format!(
        "{}{}: ",
        text("prompt").unwrap_or(name.into()),
        text("default").map(|default| format!(" [{default}]")).unwrap_or_default()
    );
    let ask = |question| session.options.operator.ask(question, flag("private") == Some(false));
    let typed = loop {
        let typed = ask(question.clone()).await?;
        if typed.is_none()
            || flag("confirm") != Some(true)
            || ask(format!("confirm {question}")).await? == typed
        {
            break typed;
        }
        session.run.emit(muster_events::Kind::Error { message: "the two answers differ".into() });
    };
    // A prompt is private unless it says otherwise, so the name decides whether its answer is a
    // secret.
    if let Some(secret) =
        typed.as_ref().filter(|_| flag("private") != Some(false) && is_secret_name(name))
    {
        session.run.keep_secret(secret);
    }
    if typed.is_none() {
        session.run.warn("Not prompting as we are not in interactive mode");
    }
    let mut answer = typed
        .clone()
        .filter(|typed| !typed.is_empty())
        .or(text("default"))
        .or(typed)
        .unwrap_or_else(|| "None".into());
    if let Some(scheme) = text("encrypt") {
        let size = prompt.get("salt_size").map(Value::read_as).transpose()?;
        let random_salt = size
            .map(|size| {
                Random::System
                    .text(size, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789")
            })
            .transpose()?;
        let release = session.variables().inventory().loader().config().release();
        let given_salt =
            text("salt").map(|salt| salt_as_used(&salt, &scheme, release)).transpose()?;
        answer =
            hash_password(&answer, &scheme, given_salt.or(random_salt).as_deref(), None, None)?;
    }
    Ok(if flag("unsafe") == Some(true) { Value::from(answer).into_unsafe() } else { answer.into() })
}

/// Whether the task is to run. Under `--step` this asks the operator.
pub(super) async fn confirm_step(session: &Session<'_>, task: &Task) -> Result<bool> {
    if !session.is_stepping.get() {
        return Ok(true);
    }
    let question = format!(
        "Perform task: TASK: {} (N)o/(y)es/(c)ontinue: ",
        task.in_role(task.name.as_ref().unwrap_or(&task.module))
    );
    let answer =
        session.options.operator.ask_without_terminal(question).await?.trim().to_lowercase();
    session.is_stepping.set(!["c", "continue"].contains(&answer.as_str()));
    Ok(["y", "yes", "c", "continue"].contains(&answer.as_str()))
}
