//! Asking a host several things in one round trip, without a module having to be written around that.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Result, bail};
use async_trait::async_trait;
use muster_runner::Connection;
use muster_tasks::{Care, Command, Output, Script, Shell};
use tokio::io::AsyncRead;
use tokio::sync::OwnedMutexGuard;

/// Takes futures of things that the module is about to ask. Each goes only as far as its first question, and the questions are sent together.
/// When the module comes to ask one it has the answer, unless something has been changed since. A wrong guess costs nothing more.
macro_rules! foresee {
    ($call:expr, $($asking:expr),+ $(,)?) => {
        $call.foresight()?.gather(async { $(let _unanswered = $asking.await;)+ }).await?
    };
}
pub(crate) use foresee;

pub(crate) struct Foresight {
    connection: Arc<Connection>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// `Some` while they are being gathered.
    questions: Option<Vec<Script>>,
    /// By the script's text.
    answers: HashMap<String, Output>,
    /// By the file's path.
    turns: HashMap<String, OwnedMutexGuard<()>>,
}

impl Foresight {
    pub fn new(connection: Arc<Connection>) -> Arc<Self> {
        Arc::new(Self { connection, state: Mutex::default() })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn keep_turn(&self, path: &str, turn: OwnedMutexGuard<()>) {
        self.state().turns.insert(path.into(), turn);
    }

    pub fn kept_turn(&self, path: &str) -> Option<OwnedMutexGuard<()>> {
        self.state().turns.remove(path)
    }

    pub async fn gather(&self, asking: impl Future<Output = ()>) -> Result<()> {
        self.state().questions = Some(Vec::new());
        Box::pin(asking).await;
        let questions = self.state().questions.take().unwrap_or_default();
        let answers = self.connection.ask_each(&questions).await?;
        self.state().answers.extend(questions.iter().map(Script::render).zip(answers));
        Ok(())
    }

    fn answer(&self, command: &Command<'_>) -> Result<Option<Output>> {
        let mut state = self.state();
        let is_question = command.care == Care::Brief && command.stdin.is_empty();
        if let Some(questions) = &mut state.questions {
            questions.extend(is_question.then(|| command.script.clone()));
            bail!("it has yet to be asked");
        }
        if !is_question {
            state.answers.clear();
        }
        Ok(if state.answers.is_empty() {
            None
        } else {
            state.answers.get(&command.script.render()).cloned()
        })
    }
}

#[async_trait]
impl Shell for Foresight {
    async fn run(&self, command: Command<'_>) -> Result<Output> {
        match self.answer(&command)? {
            Some(output) => Ok(output),
            None => self.connection.run(command).await,
        }
    }

    async fn stream(
        &self,
        command: Command<'_>,
        input: &mut (dyn AsyncRead + Send + Unpin),
    ) -> Result<Output> {
        self.state().answers.clear();
        self.connection.stream(command, input).await
    }
}
