//! The machines of OpenStack and Equinix Metal, with the variables and groups that the script in
//! kubespray's `contrib/terraform` gives them.

use std::collections::HashMap;

use anyhow::Result;
use muster_values::{Map, Value, map};

use super::add_host;
use super::state::Instance;
use crate::inventory::graph::Graph;
use crate::loader::Origin;

const OPENSTACK: &str = "openstack_compute_instance_v2";
const EQUINIX: &str = "equinix_metal_device";
const FLOATING_IP: &str = "openstack_networking_floatingip_associate_v2";
pub(super) const KINDS: [&str; 2] = [OPENSTACK, EQUINIX];

struct Machine {
    name: String,
    variables: Map,
    groups: Vec<String>,
}

pub(super) fn add_machines(
    graph: &mut Graph,
    instances: Vec<Instance>,
    origin: &Origin,
) -> Result<()> {
    let floating_ips: HashMap<_, _> = instances
        .iter()
        .filter(|instance| instance.kind == FLOATING_IP)
        .map(|instance| (instance.get("port_id").clone(), instance.get("floating_ip").clone()))
        .collect();
    for instance in instances {
        let machine = match instance.kind.as_str() {
            OPENSTACK => openstack(&instance.into_data()?, &floating_ips),
            EQUINIX => equinix(&instance.into_data()?),
            _ => continue,
        };
        let groups = machine.groups.iter().filter(|name| !name.is_empty());
        let groups = groups.map(|name| name.replace(['+', '-', '=', '.', '/', ' '], "_"));
        add_host(graph, &machine.name, groups, machine.variables, origin)?;
    }
    Ok(())
}

/// A field of the machine's network interface number `index`.
fn network(instance: &Instance, index: usize, field: &str) -> Value {
    instance.get("network").one_or_many().get(index).and_then(|one| one.get(field)).into()
}

fn copied(instance: &Instance, names: &str) -> Map {
    names.split(' ').map(|name| (name.into(), instance.get(name).clone())).collect()
}

fn openstack(instance: &Instance, floating_ips: &HashMap<Value, Value>) -> Machine {
    let metadata = instance.get("metadata");
    let setting = |name: &str| metadata.get(name).and_then(Value::as_str);
    let with_prefix = |prefix: &str| -> Map {
        let renamed = |(name, value): (&Value, &Value)| {
            Some((name.as_str()?.strip_prefix(prefix)?.into(), value.clone()))
        };
        instance.attributes.iter().filter_map(renamed).collect()
    };
    let own_ipv4 = instance.get("access_ip_v4");
    let fixed_ipv4 = network(instance, 0, "fixed_ip_v4");
    let port = network(instance, 0, "port");
    let floating_ipv4 = floating_ips.get(&port);
    let public_ipv4 = floating_ipv4.unwrap_or(own_ipv4);
    let address = match floating_ipv4 {
        None if setting("prefer_ipv6") == Some("1") => {
            instance.get("access_ip_v6").to_string().replace(['[', ']'], "").into()
        }
        _ => public_ipv4.clone(),
    };
    let has_floating_ip = instance.attributes.contains_key("floating_ip");
    let role = setting("role").unwrap_or("none");
    let region = instance.attributes.get("region").cloned().unwrap_or_else(|| "".into());
    let mut variables = copied(instance, "id key_pair access_ip_v6 network");
    variables.extend(map! {
        "ansible_host" => address,
        "ip" => &fixed_ipv4,
        "access_ip_v4" => public_ipv4,
        "access_ip6" => instance.get("access_ip_v6"),
        "public_ipv4" => public_ipv4,
        "private_ipv4" => if has_floating_ip { &fixed_ipv4 } else { own_ipv4 },
        "port_id" => port,
        "flavor" => with_prefix("flavor_"),
        "image" => with_prefix("image_"),
        "metadata" => metadata.as_map().cloned().unwrap_or_default(),
        "region" => &region,
        "security_groups" => instance.get("security_groups").one_or_many().to_vec(),
        "host_domain" => "novalocal",
        "use_host_domain" => true,
        "provider" => "openstack",
        "publicly_routable" => true,
        "role" => role,
        "consul_is_server" => role == "control",
    });
    if setting("use_access_ip") != Some("0") {
        variables.insert("access_ip".into(), public_ipv4.clone());
    }
    for (variable, name) in [("ansible_user", "ssh_user"), ("ansible_port", "ssh_port")] {
        variables.extend(metadata.get(name).map(|value| (variable.into(), value.clone())));
    }
    let devices = instance.get("volume").one_or_many().iter().filter_map(|one| one.get("device"));
    for (device, number) in devices.zip(1..) {
        variables.insert(format!("disk_volume_device_{number}").into(), device.clone());
    }
    let mut groups = vec![
        format!("os_image={}", instance.get("image_id")),
        format!("os_flavor={}", instance.get("flavor_name")),
        format!("os_region={region}"),
        "publicly_routable".into(),
    ];
    let entries = metadata.as_map().into_iter().flatten();
    groups.extend(entries.map(|(name, value)| format!("os_metadata_{name}={value}")));
    groups.extend(setting("kubespray_groups").unwrap_or_default().split(',').map(String::from));
    Machine { name: instance.get("name").to_string(), variables, groups }
}

fn equinix(instance: &Instance) -> Machine {
    let [public_ipv4, public_ipv6, private_ipv4] =
        [0, 1, 2].map(|index| network(instance, index, "address"));
    let is_flatcar = instance.get("operating_system").as_str() == Some("flatcar_stable");
    let tags = instance.get("tags").one_or_many();
    let mut variables =
        copied(instance, "id hostname operating_system locked plan project_id state");
    variables.extend(map! {
        "ansible_host" => &public_ipv4,
        "ansible_ssh_user" => if is_flatcar { "core" } else { "root" },
        "ipv4_address" => &public_ipv4,
        "public_ipv4" => public_ipv4,
        "ipv6_address" => &public_ipv6,
        "public_ipv6" => public_ipv6,
        "private_ipv4" => private_ipv4,
        "facilities" => instance.get("facilities").one_or_many().to_vec(),
        "tags" => tags.to_vec(),
        "provider" => "equinix",
    });
    let described = ["operating_system", "locked", "state", "plan"]
        .map(|name| format!("equinix_metal_{name}_{}", instance.get(name)));
    let groups = described.into_iter().chain(tags.iter().map(Value::to_string)).collect();
    Machine { name: instance.get("hostname").to_string(), variables, groups }
}
