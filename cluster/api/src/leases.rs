//! Reading, writing and deleting the Lease that muster uses as its cluster lock.

use anyhow::Result;
use k8s_openapi::api::coordination::v1::Lease;
use kube::api::{DeleteParams, PostParams, Preconditions};
use muster_tasks::Permit;

use crate::{Api, call, unless_status};

pub const LOCK: &str = "muster";

impl Api {
    fn leases(&self) -> kube::Api<Lease> {
        kube::Api::namespaced(self.client.clone(), "kube-system")
    }

    pub async fn lock(&self) -> Result<Option<Lease>> {
        let leases = self.leases();
        call("read the Lease kube-system/muster", || leases.get_opt(LOCK)).await
    }

    /// Creates `lease`, or replaces it if it has a resource version. Returns false if another
    /// writer got there first.
    pub async fn write_lock(&self, _: Permit, lease: &Lease) -> Result<bool> {
        let leases = self.leases();
        let params = PostParams::default();
        let attempt = || async {
            let written = match lease.metadata.resource_version {
                Some(_) => unless_status(404, leases.replace(LOCK, &params, lease).await),
                None => leases.create(&params, lease).await.map(Some),
            };
            unless_status(409, written)
        };
        Ok(call("write the Lease kube-system/muster", attempt).await?.flatten().is_some())
    }

    /// Deletes `lease`, unless it has changed since it was read. Returns whether it is gone.
    pub async fn delete_lock(&self, _: Permit, lease: &Lease) -> Result<bool> {
        let resource_version = lease.metadata.resource_version.clone();
        let params =
            DeleteParams::default().preconditions(Preconditions { resource_version, uid: None });
        let leases = self.leases();
        let attempt =
            || async { unless_status(409, unless_status(404, leases.delete(LOCK, &params).await)) };
        Ok(call("delete the Lease kube-system/muster", attempt).await?.is_some())
    }
}
