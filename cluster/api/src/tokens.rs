//! Bootstrap tokens. A token that muster creates for a join is deleted when that join is over.

use anyhow::{Result, anyhow};
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::Timestamp;
use kube::api::{DeleteParams, ListParams, ObjectMeta, PostParams};
use muster_tasks::Permit;
use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};

use crate::{Api, call, unless_status};

const MANAGED_BY: &str = "app.kubernetes.io/managed-by";

pub struct Token {
    pub id: String,
    /// `id.secret`, as kubeadm takes it.
    pub text: SecretString,
}

impl Token {
    pub fn random() -> Result<Self> {
        let id = random_word(6)?;
        Ok(Self { text: format!("{id}.{}", random_word(16)?).into(), id })
    }
}

/// Remembers the tokens that exist, so that a run which is interrupted can still delete them.
#[derive(Default)]
pub struct Tokens(Mutex<Vec<(Api, Permit, String)>>);

impl Tokens {
    /// Creates a token for joining `node`. `expires` is in seconds since the Unix epoch, by the
    /// cluster's clock.
    pub async fn create(
        &self,
        api: &Api,
        permit: Permit,
        node: &str,
        expires: i64,
    ) -> Result<Token> {
        let token = Token::random()?;
        // Remember the token first, because a request that gets no response may still have created
        // it.
        self.0.lock().push((api.clone(), permit, token.id.clone()));
        let expires = Some(Timestamp::from_second(expires)?);
        let description = format!("muster joins {node}");
        api.store_token(permit, &token, (MANAGED_BY, "muster"), description, expires).await?;
        Ok(token)
    }

    pub async fn delete(&self, api: &Api, permit: Permit, id: &str) -> Result<()> {
        api.delete_token(permit, &secret_name(id)).await?;
        self.0.lock().retain(|(_, _, live_id)| live_id != id);
        Ok(())
    }

    /// Tries to delete every token that is left.
    pub async fn delete_all(&self) -> Result<()> {
        let tokens = std::mem::take(&mut *self.0.lock());
        let deletions = tokens.into_iter().map(|(api, permit, id)| async move {
            api.delete_token(permit, &secret_name(&id)).await
        });
        futures::future::join_all(deletions).await.into_iter().collect()
    }
}

impl Api {
    fn secrets(&self) -> kube::Api<Secret> {
        kube::Api::namespaced(self.client.clone(), "kube-system")
    }

    /// Stores a token for cloud-init. It has a different label from join tokens, so that no later
    /// run deletes it as stale.
    pub async fn store_cloud_init_token(
        &self,
        permit: Permit,
        token: &Token,
        expires: Option<Timestamp>,
    ) -> Result<()> {
        let label = ("muster/for", "cloud-init");
        self.store_token(permit, token, label, "muster cloud-init".into(), expires).await
    }

    async fn store_token(
        &self,
        _: Permit,
        token: &Token,
        (label, value): (&str, &str),
        description: String,
        expires: Option<Timestamp>,
    ) -> Result<()> {
        let entries = [
            ("description", description),
            ("token-id", token.id.clone()),
            (
                "token-secret",
                token.text.expose_secret().rsplit('.').next().unwrap_or_default().into(),
            ),
            ("usage-bootstrap-authentication", "true".into()),
            ("auth-extra-groups", "system:bootstrappers:kubeadm:default-node-token".into()),
        ];
        let entries =
            entries.into_iter().chain(expires.map(|time| ("expiration", time.to_string())));
        let object = Secret {
            metadata: ObjectMeta {
                name: Some(secret_name(&token.id)),
                labels: Some([(label.into(), value.into())].into()),
                ..ObjectMeta::default()
            },
            type_: Some("bootstrap.kubernetes.io/token".into()),
            string_data: Some(entries.map(|(key, value)| (key.to_owned(), value)).collect()),
            ..Secret::default()
        };
        let secrets = self.secrets();
        let params = PostParams::default();
        let attempt = || async { unless_status(409, secrets.create(&params, &object).await) };
        call("make a join token", attempt).await.map(drop)
    }

    async fn delete_token(&self, _: Permit, name: &str) -> Result<()> {
        let secrets = self.secrets();
        let params = DeleteParams::default();
        let attempt = || async { unless_status(404, secrets.delete(name, &params).await) };
        call(&format!("delete the Secret kube-system/{name}"), attempt).await?;
        Ok(())
    }

    /// Deletes all of muster's join tokens. Call it right after taking the lock, when any such
    /// token must have been left by a run that died.
    pub async fn delete_stale_tokens(&self, permit: Permit) -> Result<()> {
        let secrets = self.secrets();
        let params = (ListParams::default().labels(&format!("{MANAGED_BY}=muster")))
            .fields("type=bootstrap.kubernetes.io/token");
        for secret in call("list join tokens", || secrets.list(&params)).await? {
            self.delete_token(permit, &secret.metadata.name.unwrap_or_default()).await?;
        }
        Ok(())
    }
}

fn secret_name(id: &str) -> String {
    format!("bootstrap-token-{id}")
}

pub fn random_word(length: usize) -> Result<String> {
    let mut word = String::new();
    while word.len() < length {
        let mut byte = [0];
        aws_lc_rs::rand::fill(&mut byte).map_err(|_| anyhow!("no random numbers"))?;
        // Numbers past the 36 digits are dropped, so all digits are equally likely.
        word.extend(char::from_digit(u32::from(byte[0] & 63), 36));
    }
    Ok(word)
}
