//! Sends several of a module's queries to the host in one round trip, without changing how the
//! module is written.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Result, bail};
use async_trait::async_trait;
use muster_runner::Connection;
use muster_tasks::{Command, Output, Script, Shell, Supervision};
use tokio::io::AsyncRead;
use tokio::sync::OwnedMutexGuard;

/// Takes futures for queries that the module is about to make. Each future runs only as far as its
/// first query, and those queries are sent together. When the module makes one of them later, the
/// cached answer is used, unless something has changed the host since. A wrong guess costs no extra
/// round trip.
macro_rules! prefetch {
    ($call:expr, $($future:expr),+ $(,)?) => {
        $call.prefetcher()?.prefetch(async { $(let _ignored = $future.await;)+ }).await?
    };
}
pub(crate) use prefetch;

pub(crate) struct Prefetcher {
    connection: Arc<Connection>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The queries to send together. It is `Some` only while `prefetch!` is collecting them.
    queries: Option<Vec<Script>>,
    /// The cached answers, by the text of the script.
    answers: HashMap<String, Output>,
    /// The locks on files that were read ahead, by path.
    file_locks: HashMap<String, OwnedMutexGuard<()>>,
}

impl Prefetcher {
    pub fn new(connection: Arc<Connection>) -> Arc<Self> {
        Arc::new(Self { connection, state: Mutex::default() })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn store_file_lock(&self, path: &str, guard: OwnedMutexGuard<()>) {
        self.state().file_locks.insert(path.into(), guard);
    }

    pub fn take_file_lock(&self, path: &str) -> Option<OwnedMutexGuard<()>> {
        self.state().file_locks.remove(path)
    }

    pub async fn prefetch(&self, future: impl Future<Output = ()>) -> Result<()> {
        self.state().queries = Some(Vec::new());
        Box::pin(future).await;
        let queries = self.state().queries.take().unwrap_or_default();
        let answers = self.connection.query_each(&queries).await?;
        self.state().answers.extend(queries.iter().map(Script::render).zip(answers));
        Ok(())
    }

    fn cached_answer(&self, command: &Command<'_>) -> Result<Option<Output>> {
        let mut state = self.state();
        let is_query = command.supervision == Supervision::Brief && command.stdin.is_empty();
        if let Some(queries) = &mut state.queries {
            queries.extend(is_query.then(|| command.script.clone()));
            bail!("the query is only being collected for a prefetch");
        }
        if !is_query {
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
impl Shell for Prefetcher {
    async fn run(&self, command: Command<'_>) -> Result<Output> {
        match self.cached_answer(&command)? {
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
