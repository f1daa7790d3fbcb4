//! How a worker reaches the API server.

use std::net::IpAddr;

use muster_tasks::modules::Guarded;
use url::Url;

use super::kubespray::ApiProxy;

pub struct Route {
    /// Where a join may reach it, the likeliest first.
    pub doors: Vec<Url>,
    /// Where the kubelet goes from then on. `None` for the door that it came through.
    pub server: Option<Url>,
    pub(super) proxy: Option<ApiProxy>,
    /// A load balancer's name that `/etc/hosts` is to resolve, and its address.
    pub(super) balancer: Option<(String, IpAddr)>,
}

impl Route {
    pub(super) fn straight_to(endpoint: Url) -> Self {
        Self { doors: vec![endpoint], server: None, proxy: None, balancer: None }
    }

    /// `known` is a name among the doors that only `/etc/hosts` is to resolve.
    pub fn by_any_of(doors: Vec<Url>, known: Option<(String, IpAddr)>) -> Self {
        Self { doors, server: None, proxy: None, balancer: known }
    }

    /// `door` as a host can dial it before anything has been changed.
    pub fn dialled(&self, door: &Url) -> Url {
        let mut door = door.clone();
        if let Some((_, address)) =
            self.balancer.as_ref().filter(|(name, _)| door.host_str() == Some(&name.to_lowercase()))
        {
            // It fails only for a URL that can have no host.
            door.set_ip_host(*address).ok();
        }
        door
    }

    /// The local proxy's address, if the kubelet is to use it.
    pub fn through_proxy(&self) -> Option<&Url> {
        self.server.as_ref().filter(|server| self.proxy.is_some() && is_local(server))
    }
}

pub fn is_local(server: &Url) -> bool {
    matches!(server.host_str(), Some("localhost" | "127.0.0.1"))
}

/// Edited on the host, because a kubeconfig may hold the kubelet's key.
pub fn kubelet_server(server: &Url) -> Guarded {
    let server = server.as_str().trim_end_matches('/');
    Guarded::new(
        format!("point /etc/kubernetes/kubelet.conf at {server}"),
        r#"[ "$(sed -n 's/^ *server: *//p' /etc/kubernetes/kubelet.conf)" = "$1" ] || field due"#,
        r#"sed -i "s|^\( *server:\).*|\1 $1|" /etc/kubernetes/kubelet.conf"#,
        &[server],
    )
}
