//! The kubelet's configuration, environment and unit.

use std::net::IpAddr;

use anyhow::{Context, Result};
use muster_cluster_api::Version;
use serde_json::{Map, Value, json};

use super::managed_file::ManagedFile;
use super::resolv_conf::uses_resolved_stub;
use crate::layout::context::LayoutContext;
use crate::layout::draft::{Draft, SettingSource};
use crate::layout::formats::{Format, flag_table};
use crate::paths::SYSTEM_PATH;
use crate::settings::Read;

pub(super) const CONFIG: ManagedFile = ManagedFile {
    path: "/etc/kubernetes/kubelet-config.yaml",
    format: Format::Yaml,
    mode: 0o600,
    draft: configuration,
};
pub(super) const ENVIRONMENT: ManagedFile = ManagedFile {
    path: "/etc/kubernetes/kubelet.env",
    format: Format::Environment,
    mode: 0o600,
    draft: environment,
};
pub(super) const UNIT: ManagedFile = ManagedFile {
    path: "/etc/systemd/system/kubelet.service",
    format: Format::Unit,
    mode: 0o600,
    draft: unit,
};

const TEXTS: [(&str, &str); 11] = [
    ("nodeStatusUpdateFrequency", "kubelet_status_update_frequency"),
    ("containerLogMaxSize", "kubelet_logfiles_max_size"),
    ("healthzBindAddress", "kubelet_healthz_bind_address"),
    ("shutdownGracePeriod", "kubelet_shutdown_grace_period"),
    ("shutdownGracePeriodCriticalPods", "kubelet_shutdown_grace_period_critical_pods"),
    ("streamingConnectionIdleTimeout", "kubelet_streaming_connection_idle_timeout"),
    ("tlsMinVersion", "tls_min_version"),
    ("cpuManagerPolicy", "kubelet_cpu_manager_policy"),
    ("topologyManagerPolicy", "kubelet_topology_manager_policy"),
    ("topologyManagerScope", "kubelet_topology_manager_scope"),
    ("staticPodPath", "kube_manifest_dir"),
];
const NUMBERS: [(&str, &str); 9] = [
    ("maxPods", "kubelet_max_pods"),
    ("podPidsLimit", "kubelet_pod_pids_limit"),
    ("containerLogMaxFiles", "kubelet_logfiles_max_nr"),
    ("readOnlyPort", "kube_read_only_port"),
    ("healthzPort", "kubelet_healthz_port"),
    ("eventRecordQPS", "kubelet_event_record_qps"),
    ("maxParallelImagePulls", "kubelet_max_parallel_image_pulls"),
    ("imageGCHighThresholdPercent", "kubelet_image_gc_high_threshold"),
    ("imageGCLowThresholdPercent", "kubelet_image_gc_low_threshold"),
];
const FLAGS: [(&str, &str); 4] = [
    ("failSwapOn", "kubelet_fail_swap_on"),
    ("authentication/webhook/enabled", "kubelet_authentication_token_webhook"),
    ("makeIPTablesUtilChains", "kubelet_make_iptables_util_chains"),
    ("seccompDefault", "kubelet_seccomp_default"),
];
/// Boolean settings that are left out of the file when they are off.
const SWITCHES: [(&str, &str); 3] = [
    ("protectKernelDefaults", "kubelet_protect_kernel_defaults"),
    ("rotateCertificates", "kubelet_rotate_certificates"),
    ("serverTLSBootstrap", "kubelet_rotate_server_certificates"),
];
const MAPS: [(&str, &str); 2] = [
    ("evictionHard", "eviction_hard"),
    ("cpuManagerPolicyOptions", "kubelet_cpu_manager_policy_options"),
];

const HOST_SPECIFIC_SETTINGS: [&str; 5] =
    ["providerID", "podCIDR", "reservedSystemCPUs", "tlsCertFile", "tlsPrivateKeyFile"];
const HOST_SPECIFIC_FLAGS: [&str; 4] =
    ["provider-id", "node-labels", "node-ip", "register-with-taints"];

/// Settings in which a control-plane host may differ from workers. Each pair is the key that shows
/// the setting to be in use, and the setting.
pub(super) const CONTROL_PLANE_SETTINGS: [(&str, &str); 3] = [
    ("kubeReservedCgroup", "kubeReserved"),
    ("systemReservedCgroup", "systemReserved"),
    ("evictionHard", "evictionHard"),
];

pub(super) const DRIVER: [&str; 2] = ["kubelet_cgroup_driver", "containerd_use_systemd_cgroup"];
pub(super) const SLICE: [&str; 2] = ["kube_reserved", "kube_reserved_cgroups_for_service_slice"];

/// The first kubelet version that takes the runtime's socket in its configuration file, and not as
/// a flag.
const SOCKET_IN_CONFIG: Version = Version(1, 27, 0);

fn configuration(context: LayoutContext<'_>) -> Result<Draft> {
    let vars = context.vars;
    let version = context.view.spec().version;
    let mut draft = Draft::new(vars);
    draft.force("apiVersion", "kubelet.config.k8s.io/v1beta1");
    draft.force("kind", "KubeletConfiguration");
    draft.force("authentication/anonymous/enabled", false);
    draft.force(
        "authentication/x509/clientCAFile",
        vars.absolute_path("kube_cert_dir")? + "/ca.crt",
    );
    let mode = if vars.required("kubelet_authorization_mode_webhook")? {
        "Webhook"
    } else {
        "AlwaysAllow"
    };
    draft.set("authorization/mode", mode, &["kubelet_authorization_mode_webhook"]);
    draft.set_from_vars::<String>(&TEXTS)?;
    draft.set_from_vars::<i64>(&NUMBERS)?;
    draft.set_from_vars::<bool>(&FLAGS)?;
    draft.set_from_vars::<std::collections::BTreeMap<String, String>>(&MAPS)?;
    draft.set_from_vars::<Vec<String>>(&[("tlsCipherSuites", "tls_cipher_suites")])?;
    for (path, variable) in SWITCHES {
        draft.set(path, vars.or_default::<bool>(variable)?.then_some(true), &[variable]);
    }
    if version >= SOCKET_IN_CONFIG {
        draft.set("containerRuntimeEndpoint", vars.required::<String>("cri_socket")?, &[]);
    }
    if version >= Version(1, 35, 0) {
        draft.set_from_vars::<bool>(&[("failCgroupV1", "kubelet_fail_cgroup_v1")])?;
    }
    let swap = (!vars.required::<bool>("kubelet_fail_swap_on")?)
        .then(|| vars.filled("kubelet_swap_behavior"));
    draft.set("memorySwap/swapBehavior", swap.transpose()?.flatten(), &["kubelet_fail_swap_on"]);
    if vars.or_default("kubelet_tracing")? {
        let rate: i64 = vars.required("kubelet_tracing_sampling_rate_per_million")?;
        let endpoint = vars.filled("kubelet_tracing_endpoint")?;
        draft.force("tracing", json!({ "endpoint": endpoint, "samplingRatePerMillion": rate }));
    }
    draft.set(
        "featureGates",
        feature_gates(context)?,
        &["kubelet_feature_gates", "kube_feature_gates"],
    );
    addresses_and_dns(&mut draft, context)?;
    resources(&mut draft, context)?;

    HOST_SPECIFIC_SETTINGS.iter().for_each(|path| draft.set_source(SettingSource::Host, path));
    // The kubelet creates its Node with these taints, so no pod can be scheduled before they are
    // set.
    let taints = Some(&context.settings.taints).filter(|taints| !taints.is_empty());
    draft.set_host_specific("registerWithTaints", json!(taints), &[]);
    for variable in ["kubelet_config_extra_args", "kubelet_node_config_extra_args"] {
        draft.merge(vars.or_default::<Map<_, _>>(variable)?.into());
    }
    Ok(draft)
}

fn feature_gates(context: LayoutContext<'_>) -> Result<Value> {
    let kubelet_gates: Vec<String> = context.vars.or_default("kubelet_feature_gates")?;
    let variable =
        if kubelet_gates.is_empty() { "kube_feature_gates" } else { "kubelet_feature_gates" };
    let gate = |gate: String| {
        let parts = gate.split_once('=');
        let parts = parts.and_then(|(name, enabled)| {
            Some((name.trim().to_owned(), enabled.trim().to_lowercase().parse::<bool>().ok()?))
        });
        parts.with_context(|| {
            format!(
                "{}: '{gate}' is not Name=true or Name=false",
                context.vars.name_with_origin(variable)
            )
        })
    };
    context.vars.or_default::<Vec<String>>(variable)?.into_iter().map(gate).collect()
}

/// Returns the host's address in each IP family that the cluster uses, IPv4 first.
pub(super) fn main_addresses(context: LayoutContext<'_>) -> Vec<IpAddr> {
    let facts = &context.worker.facts;
    let subnets = context.view.spec().kubeadm.networking.subnets();
    let stated =
        |ipv4| context.settings.addresses.iter().copied().find(|address| address.is_ipv4() == ipv4);
    let ipv4 = subnets.0.and(stated(true).or(facts.default_address));
    ipv4.into_iter().chain(subnets.1.and(stated(false).or(facts.default_address6))).collect()
}

/// Returns the variables that decide the kubelet's addresses. kubespray's releases differ in what
/// they do for an IP family that the inventory gives no address for. So for a joined node that has
/// the inventory's addresses the list is empty, and the node keeps its current setting.
fn address_inputs(context: LayoutContext<'_>) -> &'static [&'static str] {
    let current = context.joined_node_file(ENVIRONMENT.path).unwrap_or_default();
    let current: Vec<IpAddr> =
        current.split(['=', ',', '"']).filter_map(|word| word.parse().ok()).collect();
    let mut used = main_addresses(context)
        .into_iter()
        .filter(|address| context.settings.addresses.contains(address));
    if !current.is_empty() && used.all(|address| current.contains(&address)) {
        &[]
    } else {
        &["ip", "ip6"]
    }
}

fn addresses_and_dns(draft: &mut Draft, context: LayoutContext<'_>) -> Result<()> {
    let LayoutContext { vars, worker, .. } = context;
    let main = main_addresses(context).first().map(IpAddr::to_string);
    let address = vars.filled("kubelet_bind_address")?.or(main);
    draft.set_host_specific(
        "address",
        address,
        &[address_inputs(context), &["kubelet_bind_address"]].concat(),
    );
    draft.set("clusterDomain", vars.filled("dns_domain")?, &["dns_domain", "cluster_name"]);

    let local: bool = vars.required("enable_nodelocaldns")?;
    let mode: String = vars.required("dns_mode")?;
    let names: &[&str] = match mode.as_str() {
        _ if local => &["nodelocaldns_ip"],
        "coredns" => &["skydns_server"],
        "coredns_dual" => &["skydns_server", "skydns_server_secondary"],
        "manual" => &["manual_dns_server"],
        _ => &[],
    };
    let mut servers = Vec::new();
    for name in names {
        servers.extend(
            vars.required::<String>(name)?.split(',').map(|server| server.trim().to_owned()),
        );
    }
    let inputs =
        [names, &["enable_nodelocaldns"], if local { &[] } else { &["dns_mode"] }].concat();
    draft.set("clusterDNS", Some(servers).filter(|servers| !servers.is_empty()), &inputs);

    // With systemd-resolved, which these distributions use, /etc/resolv.conf names a stub that no
    // pod can reach.
    let usually_has_stub = matches!(worker.facts.distribution.as_str(), "ubuntu" | "fedora");
    let has_stub = worker.installation.has("resolved-file")
        && (usually_has_stub
            || (!vars.sets_any(&["kube_resolv_conf"]) && uses_resolved_stub(&worker.installation)));
    match has_stub {
        true => draft.set_host_specific("resolvConf", "/run/systemd/resolve/resolv.conf", &[]),
        false => draft.set_host_specific(
            "resolvConf",
            vars.filled("kube_resolv_conf")?,
            &["kube_resolv_conf"],
        ),
    }
    Ok(())
}

/// Sets `path` to the cgroup that `variable` names, or with the cgroupfs driver to the one that
/// `<variable>_cgroupfs` names.
fn cgroup(draft: &mut Draft, context: LayoutContext<'_>, path: &str, variable: &str) -> Result<()> {
    let cgroupfs_variable = format!("{variable}_cgroupfs");
    let variable = if uses_cgroupfs(context)? { &cgroupfs_variable } else { variable };
    let inputs = [&DRIVER[..], &SLICE, &[variable, "kube_service_cgroups"]].concat();
    let value = context.vars.required::<String>(variable)?;
    draft.set(path, if path.contains("ARGS") { json!([value]) } else { value.into() }, &inputs);
    Ok(())
}

fn uses_cgroupfs(context: LayoutContext<'_>) -> Result<bool> {
    Ok(context.vars.required::<String>("kubelet_cgroup_driver")? == "cgroupfs")
}

fn resources(draft: &mut Draft, context: LayoutContext<'_>) -> Result<()> {
    let vars = context.vars;
    draft.set("cgroupDriver", vars.filled("kubelet_cgroup_driver")?, &DRIVER);
    cgroup(draft, context, "kubeletCgroups", "kubelet_kubelet_cgroups")?;
    if uses_cgroupfs(context)? {
        draft.merge(vars.required::<Map<_, _>>("kubelet_config_extra_args_cgroupfs")?.into());
    }
    for scope in ["kube", "system"] {
        let switch = format!("{scope}_reserved");
        let reserved: bool = vars.required(&switch)?;
        let cgroup = vars.filled(&format!("{switch}_cgroups"))?.filter(|_| reserved);
        draft.set(&format!("{scope}ReservedCgroup"), cgroup, &[&switch]);
        for resource in ["cpu", "memory", "ephemeral-storage", "pid"] {
            let variable = format!("{scope}_{}_reserved", resource.replace('-', "_"));
            draft
                .set_from_vars::<String>(&[(&format!("{scope}Reserved/{resource}"), &variable)])?;
        }
    }
    // kubespray writes an empty list as two quotation marks.
    let enforced = vars.filled("kubelet_enforce_node_allocatable")?.filter(|list| list != "\"\"");
    let enforced = enforced.map(|list| Value::from_iter(list.split(',').map(str::trim)));
    draft.set("enforceNodeAllocatable", enforced, &["kubelet_enforce_node_allocatable"]);
    Ok(())
}

pub(super) fn volume_plugins(context: LayoutContext<'_>) -> Result<String> {
    match context.worker.installation.has("usr-read-only") {
        true => Ok("/var/lib/kubelet/volumeplugins".into()),
        false => context.vars.absolute_path("kubelet_flexvolumes_plugins_dir"),
    }
}

fn environment(context: LayoutContext<'_>) -> Result<Draft> {
    const ARGS: &str = "KUBELET_ARGS";
    let vars = context.vars;
    let settings = context.settings;
    let mut draft = Draft::new(vars);
    let level: u8 = vars.required("kube_log_level")?;
    draft.set("KUBE_LOG_LEVEL", format!("--v={level}"), &["kube_log_level"]);
    let main: Vec<_> = main_addresses(context).iter().map(IpAddr::to_string).collect();
    let address = vars
        .filled("kubelet_address")?
        .or(Some(main.join(",")).filter(|joined| !joined.is_empty()));
    let inputs = [address_inputs(context), &["kubelet_address"]].concat();
    draft.set_host_specific(
        "KUBELET_ADDRESS",
        address.map(|address| format!("--node-ip={address}")),
        &inputs,
    );
    draft.set_host_specific(
        "KUBELET_HOSTNAME",
        format!("--hostname-override={}", context.worker.name),
        &[],
    );

    let flag = |name: &str| format!("{ARGS}/{name}");
    draft.set(ARGS, json!({}), &["kubelet_custom_flags", "kubelet_node_custom_flags"]);
    draft.force(&flag("bootstrap-kubeconfig"), json!(["/etc/kubernetes/bootstrap-kubelet.conf"]));
    draft.force(&flag("config"), json!([CONFIG.path]));
    draft.force(&flag("kubeconfig"), json!(["/etc/kubernetes/kubelet.conf"]));
    draft.set_source(SettingSource::Peers, &flag("runtime-cgroups"));
    cgroup(&mut draft, context, &flag("runtime-cgroups"), "kubelet_runtime_cgroups")?;
    let socket = json!([vars.required::<String>("cri_socket")?]);
    let by_flag = context.view.spec().version < SOCKET_IN_CONFIG;
    draft.set_source(SettingSource::Peers, &flag("container-runtime-endpoint"));
    draft.set(&flag("container-runtime-endpoint"), by_flag.then_some(socket), &[]);
    HOST_SPECIFIC_FLAGS.iter().for_each(|name| draft.set_source(SettingSource::Host, &flag(name)));
    draft.merge(json!({ ARGS: flag_table(settings.kubelet_flags.clone()) }));

    let plugins = format!("--volume-plugin-dir={}", volume_plugins(context)?);
    let inputs = ["kubelet_flexvolumes_plugins_dir"];
    let is_unusual = vars.sets_any(&inputs) || context.worker.installation.has("usr-read-only");
    draft.set_host_specific("KUBELET_VOLUME_PLUGIN", is_unusual.then_some(plugins), &inputs);
    let provider = settings.external_cloud_provider.then_some("--cloud-provider=external");
    draft.set("KUBELET_CLOUDPROVIDER", provider, &["cloud_provider"]);
    draft.set_host_specific("PATH", format!("{}:{SYSTEM_PATH}", settings.bin_dir), &["bin_dir"]);
    Ok(draft)
}

fn unit(context: LayoutContext<'_>) -> Result<Draft> {
    /// Every variable that kubespray's environment file may hold.
    const ARGUMENTS: &str = "$KUBE_LOGTOSTDERR $KUBE_LOG_LEVEL $KUBELET_API_SERVER \
        $KUBELET_ADDRESS $KUBELET_PORT $KUBELET_HOSTNAME $KUBELET_ARGS $DOCKER_SOCKET \
        $KUBELET_NETWORK_PLUGIN $KUBELET_VOLUME_PLUGIN $KUBELET_CLOUDPROVIDER";
    const CONTROLLERS: [&str; 7] =
        ["cpu", "cpuacct", "cpuset", "hugetlb", "memory", "pids", "systemd"];
    let vars = context.vars;
    let mut draft = Draft::new(vars);
    let mut wants: Vec<String> = vars.or_default("kubelet_systemd_wants_dependencies")?;
    wants.push("containerd.service".into());
    draft.force("Unit/Description", "kubelet, the Kubernetes node agent");
    draft.set("Unit/After", json!(["containerd.service"]), &[]);
    draft.set("Unit/Wants", wants, &["kubelet_systemd_wants_dependencies"]);
    draft.force("Service/EnvironmentFile", json!([format!("-{}", ENVIRONMENT.path)]));
    let mut folders = Vec::new();
    for scope in ["system_reserved", "kube_reserved"] {
        let slice: String = vars.required(&format!("{scope}_cgroups_for_service_slice"))?;
        if vars.required(scope)? {
            folders.extend(
                CONTROLLERS.map(|name| format!("/bin/mkdir -p /sys/fs/cgroup/{name}/{slice}")),
            );
        }
    }
    let folders = Some(folders).filter(|folders| !folders.is_empty());
    draft.set("Service/ExecStartPre", folders, &["system_reserved", "kube_reserved"]);
    let start = format!("{}/kubelet {ARGUMENTS}", context.settings.bin_dir);
    draft.set_host_specific("Service/ExecStart", json!([start]), &["bin_dir"]);
    draft.set("Service/Restart", json!(["always"]), &[]);
    draft.set("Service/RestartSec", json!(["10s"]), &[]);
    let hardened: bool = vars.or_default("kubelet_systemd_hardening")?;
    let allowed = hardened.then(|| allowed_addresses(context)).transpose()?;
    draft.set(
        "Service/IPAddressDeny",
        hardened.then(|| json!(["any"])),
        &["kubelet_systemd_hardening"],
    );
    draft.set("Service/IPAddressAllow", allowed, &["kubelet_systemd_hardening"]);
    draft.force("Install/WantedBy", json!(["multi-user.target"]));
    Ok(draft)
}

fn allowed_addresses(context: LayoutContext<'_>) -> Result<Vec<String>> {
    if let Some(stated) = context.vars.filled("kubelet_secure_addresses")? {
        return Ok(stated.split_whitespace().map(str::to_owned).collect());
    }
    let view = context.view;
    let nodes = view.nodes().values().filter_map(|node| node.addresses.first().copied());
    let listed = view.host_addresses().iter().filter(|host| view.listed_node(&host.name).is_none());
    let hosts = listed.filter_map(|host| host.address).chain(nodes).chain(main_addresses(context));
    let hosts: std::collections::BTreeSet<_> = hosts.collect();
    let fixed = ["localhost", "link-local"].into_iter();
    let fixed = fixed.chain(view.spec().kubeadm.networking.pod_subnet.split(','));
    Ok(fixed.map(str::to_owned).chain(hosts.iter().map(IpAddr::to_string)).collect())
}
