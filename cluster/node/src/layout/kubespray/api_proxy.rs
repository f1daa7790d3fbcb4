//! The static pod through which a worker reaches every API server.

use std::net::SocketAddr;

use anyhow::{Result, bail};
use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use muster_inventory::HostVars;
use muster_tasks::modules::{Directory, File, Guarded};
use serde_json::{Value, json};

use super::text::{if_changed, statement_differences};
use crate::document::Document;
use crate::host::Installation;
use crate::layout::blueprint::{Blueprint, JoinStage};
use crate::layout::context::LayoutContext;
use crate::layout::draft::Draft;
use crate::layout::formats::Format;
use crate::layout::route::is_local;
use crate::settings::Read;

struct ProxyKind {
    /// The prefix of its variables' names, as in `nginx_config_dir`.
    name: &'static str,
    pod: &'static str,
    manifest: &'static str,
    config_file: &'static str,
    folder_mode: u32,
    mount: &'static str,
    /// Text that distinguishes the proxy's configuration from that of the host's own nginx or
    /// haproxy.
    marker: &'static str,
    config: fn(&ApiProxy, &str, bool) -> String,
}

static KINDS: [ProxyKind; 2] = [
    ProxyKind {
        name: "nginx",
        pod: "nginx-proxy",
        manifest: "/etc/kubernetes/manifests/nginx-proxy.yml",
        config_file: "nginx.conf",
        folder_mode: 0o700,
        mount: "/etc/nginx",
        marker: "kube_apiserver",
        config: nginx,
    },
    ProxyKind {
        name: "haproxy",
        pod: "haproxy",
        manifest: "/etc/kubernetes/manifests/haproxy.yml",
        config_file: "haproxy.cfg",
        folder_mode: 0o755,
        mount: "/usr/local/etc/haproxy/",
        marker: "kube_api_backend",
        config: haproxy,
    },
];

pub struct ApiProxy {
    kind: &'static ProxyKind,
    pub(super) port: u16,
    health_port: Option<u16>,
    image: String,
    upstreams: Vec<Upstream>,
}

impl ProxyKind {
    fn folder(&self, vars: &HostVars) -> Result<String> {
        vars.absolute_path(&format!("{}_config_dir", self.name))
    }

    fn config_path(&self, vars: &HostVars) -> Result<String> {
        Ok(format!("{}/{}", self.folder(vars)?, self.config_file))
    }

    /// Returns the proxy's container from the manifest on a host.
    fn container_on(&self, host: &Installation) -> Option<Value> {
        Some(Format::Pod.read(host.file(self.manifest)?)?.to_value()["spec"]["containers"].clone())
    }
}

pub(super) fn files(vars: &HostVars) -> Result<Vec<String>> {
    let configs = KINDS.iter().map(|kind| kind.config_path(vars));
    KINDS.iter().map(|kind| Ok(kind.manifest.to_owned())).chain(configs).collect()
}

/// The paths of the configuration and the manifest of the proxy that a host has.
pub(super) fn installed_proxy(vars: &HostVars, host: &Installation) -> Result<Option<[String; 2]>> {
    let Some(kind) = KINDS.iter().find(|kind| host.file(kind.manifest).is_some()) else {
        return Ok(None);
    };
    let config = kind.config_path(vars)?;
    if host.file(&config).is_none() {
        bail!("it runs {}, and has no {config}; set {}_config_dir", kind.pod, kind.name);
    }
    Ok(Some([config, kind.manifest.to_owned()]))
}

pub(super) fn config_checksum(config: &str) -> String {
    hex::encode(digest(&SHA1_FOR_LEGACY_USE_ONLY, config.as_bytes()))
}

impl ApiProxy {
    pub(super) fn runs_on(host: &Installation) -> bool {
        KINDS.iter().any(|kind| host.file(kind.manifest).is_some())
    }

    /// Settings that the inventory leaves out come from the node `example`, or else from a proxy
    /// pod that the API lists.
    pub(super) fn read(
        context: LayoutContext<'_>,
        example: Option<&Installation>,
        upstreams: Vec<Upstream>,
    ) -> Result<Self> {
        const TYPE: &str = "loadbalancer_apiserver_type";
        let vars = context.vars;
        let listed = context.view.addons().and_then(|addons| addons.api_proxy.clone());
        let known = example
            .and_then(|host| KINDS.iter().find_map(|kind| kind.container_on(host)))
            .or(listed);
        let is_known =
            |kind: &ProxyKind| known.as_ref().is_some_and(|known| known["name"] == kind.pod);
        let kind = match vars.filled(TYPE)? {
            Some(name) => KINDS.iter().find(|kind| kind.name == name),
            None => KINDS.iter().find(|kind| is_known(kind)).or(KINDS.first()),
        };
        let Some(kind) = kind else {
            bail!("{} must be nginx or haproxy", vars.name_with_origin(TYPE))
        };

        let known_image =
            known.as_ref().filter(|_| is_known(kind)).and_then(|known| known["image"].as_str());
        let known_image = known_image.and_then(|image| image.rsplit_once(':')).unzip();
        let image_part = |part: &str, known: Option<&str>, other_variables: &[&str]| {
            let variable = format!("{}_image_{part}", kind.name);
            match known.filter(|_| !vars.sets_any(&[&variable]) && !vars.sets_any(other_variables))
            {
                Some(known) => Ok(known.to_owned()),
                None => vars.required::<String>(&variable),
            }
        };
        let image = format!(
            "{}:{}",
            image_part("repo", known_image.0, &["docker_image_repo"])?,
            image_part("tag", known_image.1, &[])?
        );
        let known_port = example
            .and_then(Installation::server)
            .filter(is_local)
            .and_then(|url| url.port_or_known_default());
        let port = vars.get("loadbalancer_apiserver_port")?.or(known_port);
        let known_health = known
            .and_then(|known| known["livenessProbe"]["httpGet"]["port"].as_u64()?.try_into().ok());
        Ok(Self {
            kind,
            port: port.map_or_else(|| vars.required("kube_apiserver_port"), Ok)?,
            health_port: vars.get("loadbalancer_apiserver_healthcheck_port")?.or(known_health),
            image,
            upstreams,
        })
    }

    pub(super) fn install(
        &self,
        blueprint: &mut Blueprint,
        context: LayoutContext<'_>,
    ) -> Result<()> {
        let kind = self.kind;
        let vars = context.vars;
        let installation = &context.worker.installation;
        let path = kind.config_path(vars)?;
        if installation.file(&path).is_some_and(|present| !present.contains(kind.marker)) {
            let variable = format!("{}_config_dir", kind.name);
            let error =
                format!("{path} belongs to something else; set {variable} to another folder");
            if context.is_joined() {
                bail!(error);
            }
            blueprint.errors.push(error);
        }
        if self.upstreams.is_empty() {
            bail!("the local API proxy needs a control-plane host's address, and none is known");
        }
        let step = blueprint.step(JoinStage::BinariesInstalled, "install the API proxy");
        if !context.is_joined() {
            step.add(Directory::new(kind.folder(vars)?, "root", kind.folder_mode));
        }
        let keepalive: String = vars.required("loadbalancer_apiserver_keepalive_timeout")?;
        let mut config = (kind.config)(self, &keepalive, vars.required("ipv6_stack")?);
        let file = File::new(&path, &config).mode(0o755);
        let present = context.joined_node_file(&path);
        let reason = present.map(|present| statement_differences(present, &config));
        if let (Some(present), Some(None)) = (present, &reason) {
            config = present.to_owned();
        }
        step.add_all(if_changed(file, reason));
        for other in KINDS
            .iter()
            .filter(|other| other.name != kind.name && installation.file(other.manifest).is_some())
        {
            step.add(Guarded::absent(other.manifest));
        }
        let present = context.joined_node_file(kind.manifest);
        let current = present.and_then(|text| Format::Pod.read(text));
        let manifest: Document = self.manifest(vars, &config)?.resolve(&[], current.as_ref());
        let file = Format::Pod.file(kind.manifest, &manifest, present)?;
        let is_replaced = file.is_some();
        step.add_all(file.map(|file| file.mode(0o640)));
        blueprint.replaces_proxy = is_replaced;
        blueprint.proxy_image = Some(self.image.clone());
        Ok(())
    }

    fn manifest(&self, vars: &HostVars, config: &str) -> Result<Draft> {
        let ProxyKind { name, pod, mount, .. } = self.kind;
        // A new checksum makes the kubelet start the pod again.
        let checksum = config_checksum(config);
        let probe =
            self.health_port.map(|port| json!({ "httpGet": { "path": "/healthz", "port": port } }));
        let volume = format!("etc-{name}");
        let mut draft = Draft::new(vars);
        draft.merge(json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {
                "namespace": "kube-system",
                "labels": {
                    "addonmanager.kubernetes.io/mode": "Reconcile",
                    "k8s-app": format!("kube-{name}"),
                },
                "annotations": { format!("{name}-cfg-checksum"): checksum },
            },
            "spec": {
                "hostNetwork": true,
                "dnsPolicy": "ClusterFirstWithHostNet",
                "nodeSelector": { "kubernetes.io/os": "linux" },
                "priorityClassName": "system-node-critical",
                "containers": {
                    "name": pod,
                    "image": self.image,
                    "livenessProbe": probe,
                    "readinessProbe": probe,
                    "volumeMounts": [{ "mountPath": mount, "name": volume, "readOnly": true }],
                },
                "volumes": { "name": volume, "hostPath": { "path": self.kind.folder(vars)? } },
            },
        }));
        let name_variable = "loadbalancer_apiserver_pod_name";
        draft.set(
            "metadata/name",
            vars.filled(name_variable)?.as_deref().unwrap_or(pod),
            &[name_variable],
        );
        draft.set_from_vars::<String>(&[
            ("spec/containers/imagePullPolicy", "k8s_image_pull_policy"),
            ("spec/containers/resources/requests/cpu", "loadbalancer_apiserver_cpu_requests"),
            ("spec/containers/resources/requests/memory", "loadbalancer_apiserver_memory_requests"),
        ])?;
        Ok(draft)
    }
}

/// Returns a listener line for the first of `addresses`, and with IPv6 also for the second. `line`
/// formats each `ADDRESS:port`.
fn listeners(addresses: [&str; 2], port: u16, ipv6: bool, line: fn(String) -> String) -> String {
    addresses
        .iter()
        .take(1 + usize::from(ipv6))
        .map(|address| line(format!("{address}{port}")))
        .collect()
}

const LOOPBACK: [&str; 2] = ["127.0.0.1:", "[::1]:"];

fn nginx(proxy: &ApiProxy, keepalive: &str, ipv6: bool) -> String {
    let listen = |addresses, port| {
        listeners(addresses, port, ipv6, |address| format!("    listen {address};\n"))
    };
    let servers: String =
        proxy.upstreams.iter().map(|(_, server)| format!("    server {server};\n")).collect();
    let health = proxy.health_port.map(|port| {
        include_str!("nginx-health.conf").replace("@LISTEN@\n", &listen(["", "[::]:"], port))
    });
    include_str!("nginx.conf")
        .replace("@SERVERS@\n", &servers)
        .replace("@LISTEN@\n", &listen(LOOPBACK, proxy.port))
        .replace("@KEEPALIVE@", keepalive)
        .replace("@HEALTH@\n", &health.unwrap_or_default())
}

fn haproxy(proxy: &ApiProxy, keepalive: &str, ipv6: bool) -> String {
    let bind =
        |addresses, port| listeners(addresses, port, ipv6, |address| format!("  bind {address}\n"));
    let server = |(name, server): &Upstream| {
        format!("  server {name} {server} check check-ssl verify none\n")
    };
    let health = proxy.health_port.map(|port| {
        format!(
            "\nfrontend healthz\n{}  mode http\n  monitor-uri /healthz\n",
            bind(["0.0.0.0:", ":::"], port)
        )
    });
    include_str!("haproxy.cfg")
        .replace("@SERVERS@\n", &proxy.upstreams.iter().map(server).collect::<String>())
        .replace("@LISTEN@\n", &bind(LOOPBACK, proxy.port))
        .replace("@KEEPALIVE@", keepalive)
        .replace("@HEALTH@\n", &health.unwrap_or_default())
}

/// An API server: its host's name, and its address.
pub(super) type Upstream = (String, SocketAddr);
