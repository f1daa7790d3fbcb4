//! The certificate requests that kubelets make, and that muster makes for them.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::certificates::v1::{
    CertificateSigningRequest, CertificateSigningRequestCondition,
};
use kube::api::{ListParams, PostParams};
use muster_runner::Wait;
use muster_tasks::Permit;
use serde_json::json;

use crate::tokens::random_word;
use crate::{Api, call, unless_status};

#[derive(Clone, Copy)]
pub enum Signer {
    KubeletClient,
    KubeletServing,
    Client,
}

impl Signer {
    fn name(self) -> &'static str {
        match self {
            Self::KubeletClient => "kubernetes.io/kube-apiserver-client-kubelet",
            Self::KubeletServing => "kubernetes.io/kubelet-serving",
            Self::Client => "kubernetes.io/kube-apiserver-client",
        }
    }

    pub fn key_usage(self) -> &'static str {
        match self {
            Self::KubeletServing => "server auth",
            Self::KubeletClient | Self::Client => "client auth",
        }
    }
}

pub struct SigningRequest(CertificateSigningRequest);

impl SigningRequest {
    pub fn name(&self) -> &str {
        self.0.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn pem(&self) -> &[u8] {
        &self.0.spec.request.0
    }

    pub fn usages(&self) -> &[String] {
        self.0.spec.usages.as_deref().unwrap_or_default()
    }

    /// Whether the request is neither approved, denied nor failed.
    pub fn is_pending(&self) -> bool {
        self.0.status.iter().flat_map(|status| &status.conditions).all(Vec::is_empty)
    }
}

impl Api {
    /// Lists the requests to `signer` that were made by `user`, as authenticated by the API server.
    pub async fn signing_requests(
        &self,
        signer: Signer,
        user: &str,
    ) -> Result<Vec<SigningRequest>> {
        let api = kube::Api::<CertificateSigningRequest>::all(self.client.clone());
        let params = ListParams::default().fields(&format!("spec.signerName={}", signer.name()));
        let list = call("list certificate requests", || api.list(&params)).await?;
        let by_user =
            list.items.into_iter().filter(|request| request.spec.username.as_deref() == Some(user));
        Ok(by_user.map(SigningRequest).collect())
    }

    /// Submits a request that the caller has checked, approves it, and waits for its certificate.
    /// `owner` becomes part of the request's name. Without a `lifetime` the signer chooses one.
    pub async fn issue_certificate(
        &self,
        permit: Permit,
        signer: Signer,
        owner: &str,
        pem: &[u8],
        lifetime: Option<Duration>,
    ) -> Result<Vec<u8>> {
        const COLLECTION: &str = "/apis/certificates.k8s.io/v1/certificatesigningrequests";
        let name = format!("muster-{owner:.200}-{}", random_word(8)?);
        let mut spec = json!({
            "signerName": signer.name(),
            "request": BASE64_STANDARD.encode(pem),
            "usages": ["digital signature", signer.key_usage()],
        });
        if let Some(lifetime) = lifetime {
            spec["expirationSeconds"] = lifetime.as_secs().into();
        }
        self.create(permit, COLLECTION, &json!({ "metadata": { "name": name }, "spec": spec }))
            .await?;
        let wait = Wait::every(Duration::from_millis(100), Duration::from_secs(60));
        while !wait.is_over() {
            let found = self.object(&format!("{COLLECTION}/{name}")).await?;
            let found = found.with_context(|| format!("the request {name} is gone"))?;
            let request = SigningRequest(serde_json::from_value(found)?);
            ensure!(request.pem() == pem, "the request {name} is not the one that was submitted");
            let status = request.0.status.clone().unwrap_or_default();
            if let Some(certificate) = status.certificate {
                return Ok(certificate.0);
            }
            if let Some(refusal) =
                status.conditions.iter().flatten().find(|condition| condition.type_ != "Approved")
            {
                bail!(
                    "the request {name} is {}: {}",
                    refusal.type_,
                    refusal.message.as_deref().unwrap_or_default()
                );
            }
            if request.is_pending() {
                self.approve(permit, &request).await?;
            }
            wait.pause().await;
        }
        bail!(
            "nothing signed the request {name} for {} in 60 s; the controller manager needs \
             --cluster-signing-key-file",
            signer.name()
        )
    }

    /// Approves `request`. The resource version that was examined is sent back, so a request that
    /// has been replaced in the meantime is not approved.
    pub async fn approve(&self, _: Permit, request: &SigningRequest) -> Result<()> {
        let api = kube::Api::<CertificateSigningRequest>::all(self.client.clone());
        let name = request.name();
        let mut approved = request.0.clone();
        approved.status.get_or_insert_default().conditions =
            Some(vec![CertificateSigningRequestCondition {
                type_: "Approved".into(),
                status: "True".into(),
                reason: Some("MusterApproved".into()),
                message: Some("muster checked the request against the host".into()),
                ..Default::default()
            }]);
        let params = PostParams::default();
        let attempt = || async {
            unless_status(409, api.replace_subresource("approval", name, &params, &approved).await)
        };
        call(&format!("approve the request {name}"), attempt).await?;
        Ok(())
    }
}
