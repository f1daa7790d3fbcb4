//! The certificate requests that kubelets make.

use anyhow::Result;
use k8s_openapi::api::certificates::v1::{
    CertificateSigningRequest, CertificateSigningRequestCondition,
};
use kube::api::{ListParams, PostParams};
use muster_tasks::Permit;

use super::{Api, call, unless_status};

#[derive(Clone, Copy)]
pub enum Signer {
    KubeletClient,
    KubeletServing,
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

    /// Neither approved, denied nor failed.
    pub fn is_pending(&self) -> bool {
        self.0.status.iter().flat_map(|status| &status.conditions).all(Vec::is_empty)
    }
}

impl Api {
    /// The requests that the API server knows `user` to have made.
    pub async fn signing_requests(
        &self,
        signer: Signer,
        user: &str,
    ) -> Result<Vec<SigningRequest>> {
        let api = kube::Api::<CertificateSigningRequest>::all(self.client.clone());
        let params = ListParams::default().fields(match signer {
            Signer::KubeletClient => "spec.signerName=kubernetes.io/kube-apiserver-client-kubelet",
            Signer::KubeletServing => "spec.signerName=kubernetes.io/kubelet-serving",
        });
        let list = call("list certificate requests", || api.list(&params)).await?;
        let own =
            list.items.into_iter().filter(|request| request.spec.username.as_deref() == Some(user));
        Ok(own.map(SigningRequest).collect())
    }

    /// Sends back the very version that was examined, so a request swapped meanwhile is not
    /// approved.
    pub async fn approve(&self, _: Permit, request: &SigningRequest) -> Result<()> {
        let (api, name) =
            (kube::Api::<CertificateSigningRequest>::all(self.client.clone()), request.name());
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
