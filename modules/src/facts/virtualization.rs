//! Facts about containers and hypervisors.

use std::collections::BTreeSet;

use muster_inventory::{Map, Value, map};

use super::hardware::dmi;
use super::raw::{RawFacts, values_in};

/// A DMI file, the values that it has under a hypervisor, and that hypervisor's name. Earlier rows
/// win.
const BY_DMI: [(&str, &[&str], &str); 12] = [
    ("product_name", &["KVM", "KVM Server", "Bochs", "AHV"], "kvm"),
    ("sys_vendor", &["oVirt"], "oVirt"),
    ("product_name", &["OpenStack Compute", "OpenStack Nova"], "openstack"),
    ("bios_vendor", &["Xen"], "xen"),
    ("bios_vendor", &["innotek GmbH"], "virtualbox"),
    ("bios_vendor", &["Amazon EC2", "DigitalOcean", "Hetzner"], "kvm"),
    ("sys_vendor", &["QEMU", "Amazon EC2", "DigitalOcean"], "kvm"),
    ("sys_vendor", &["Google", "Scaleway", "Nutanix"], "kvm"),
    ("sys_vendor", &["KubeVirt"], "KubeVirt"),
    ("sys_vendor", &["Microsoft Corporation"], "VirtualPC"),
    ("sys_vendor", &["Parallels Software International Inc."], "parallels"),
    ("sys_vendor", &["OpenStack Foundation"], "openstack"),
];

/// All the technologies seen so far. The first one gives the type and the role.
#[derive(Default)]
struct Technologies {
    first: Option<(String, &'static str)>,
    guest: BTreeSet<String>,
    host: BTreeSet<String>,
}

impl Technologies {
    fn set_if_first(&mut self, name: &str, role: &'static str) {
        self.first.get_or_insert_with(|| (name.into(), role));
    }

    fn guest_if(&mut self, is_detected: bool, name: &str) {
        if is_detected {
            self.set_if_first(name, "guest");
            self.guest.insert(name.into());
        }
    }

    fn host_if(&mut self, is_detected: bool, name: &str) {
        if is_detected {
            self.set_if_first(name, "host");
            self.host.insert(name.into());
        }
    }

    fn add_containers(&mut self, raw: &RawFacts) {
        let groups = raw.file("/proc/1/cgroup");
        self.guest_if(groups.contains("/docker/") || groups.contains("/docker-"), "docker");
        self.guest_if(groups.contains("/lxc/") || groups.contains("/machine-lxc"), "lxc");
        self.guest_if(groups.contains("/system.slice/containerd.service"), "containerd");
        let variable = raw.setting("container", "container").unwrap_or_default();
        self.guest_if(variable.starts_with("lxc"), "lxc");
        self.guest_if(variable.starts_with("podman"), "podman");
        self.guest_if(!variable.is_empty(), "container");
        // CloudLinux has /proc/vz without being OpenVZ.
        if raw.exists("/proc/vz") && !raw.exists("/proc/lve") {
            self.host_if(raw.exists("/proc/bc"), "openvz");
            self.guest_if(!raw.exists("/proc/bc"), "openvz");
            self.first = self.first.take().map(|(_, role)| ("openvz".into(), role));
        }
        let by_systemd = raw.file("/run/systemd/container");
        self.guest_if(!by_systemd.is_empty(), by_systemd);
        self.guest_if(raw.exists("/.dockerenv") || raw.exists("/.dockerinit"), "docker");
        self.guest_if(!self.guest.is_empty(), "container");
    }

    fn add_firmware(&mut self, raw: &RawFacts) {
        if raw.exists("/proc/xen") {
            self.host_if(raw.file("/proc/xen/capabilities").contains("control_d"), "xen");
            self.set_if_first("xen", "guest");
        }
        let product = dmi(raw, "product_name");
        let is_red_hat = dmi(raw, "sys_vendor") == "Red Hat";
        let is_rhv = is_red_hat && dmi(raw, "product_family") == "RHV";
        let (before_red_hat, after_red_hat) = BY_DMI.split_at(2);
        self.add_matching(raw, before_red_hat);
        self.guest_if(is_rhv, "RHV");
        self.guest_if(is_red_hat && !is_rhv && product == "RHEV Hypervisor", "RHEV");
        self.guest_if(product.starts_with("VMware"), "VMware");
        self.add_matching(raw, after_red_hat);
    }

    fn add_matching(&mut self, raw: &RawFacts, rows: &[(&str, &[&str], &str)]) {
        for (file, values, name) in rows {
            self.guest_if(values.contains(&dmi(raw, file)), name);
        }
    }

    fn add_processor(&mut self, raw: &RawFacts) {
        let context = raw.value("/proc/self/status", "VxID");
        self.host_if(context == "0", "linux_vserver");
        self.guest_if(!["", "0"].contains(&context), "linux_vserver");
        let cpuinfo_has = |key, words| raw.value("/proc/cpuinfo", key).contains(words);
        self.guest_if(cpuinfo_has("model name", "QEMU Virtual CPU"), "kvm");
        self.guest_if(
            cpuinfo_has("vendor_id", "User Mode Linux") || cpuinfo_has("model name", "UML"),
            "uml",
        );
        self.guest_if(cpuinfo_has("machine", "emulated by qemu"), "kvm");
        self.guest_if(cpuinfo_has("vendor_id", "PowerVM Lx86"), "powervm_lx86");
        if cpuinfo_has("vendor_id", "IBM/S390") {
            let listed = raw.text("lscpu");
            let default = if raw.has_program("lscpu") { "PR/SM" } else { "ibm_systemz" };
            let name = values_in(&listed, "Hypervisor").next().unwrap_or(default);
            self.set_if_first(name, if name == "PR/SM" { "LPAR" } else { "guest" });
            self.guest.extend(["PR/SM".into(), name.into()]);
        }
    }

    fn add_drivers(&mut self, raw: &RawFacts) {
        let modules = raw.file("/proc/modules");
        let is_loaded = |name| modules.lines().any(|line| line.split(' ').next() == Some(name));
        self.host_if(is_loaded("kvm") && raw.has("vdsm"), "RHEV");
        self.host_if(is_loaded("kvm"), "kvm");
        self.host_if(is_loaded("vboxdrv"), "virtualbox");
        if is_loaded("virtio") {
            // Ansible calls such a machine a guest, yet lists kvm among what it hosts.
            self.set_if_first("kvm", "guest");
            self.host.insert("kvm".into());
        }
        let product = raw.text("product");
        self.guest_if(product.lines().any(|line| line.starts_with("VMware")), "VMware");
        self.guest_if(product.contains("BHYVE"), "bhyve");
        self.host_if(raw.exists("/dev/kvm"), "kvm");
    }
}

pub(super) fn virtualization(raw: &RawFacts) -> Map {
    let mut seen = Technologies::default();
    seen.add_containers(raw);
    seen.add_firmware(raw);
    seen.add_processor(raw);
    seen.add_drivers(raw);
    let (name, role) = seen.first.unwrap_or_else(|| ("NA".into(), "NA"));
    map! {
        "virtualization_type" => name,
        "virtualization_role" => role,
        "virtualization_tech_guest" => Value::from_iter(seen.guest),
        "virtualization_tech_host" => Value::from_iter(seen.host),
    }
}
