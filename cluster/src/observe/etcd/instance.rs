//! The two etcd clusters that kubespray may run on the same hosts.

/// One of the two etcd clusters. Both use the same binaries and the same certificates.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Instance {
    Main,
    /// Holds only Kubernetes's events.
    Events,
}

impl Instance {
    pub const ALL: [Self; 2] = [Self::Main, Self::Events];

    /// The name of the instance's systemd unit, which is also used in messages.
    pub fn name(self) -> &'static str {
        match self {
            Self::Main => "etcd",
            Self::Events => "etcd-events",
        }
    }

    pub fn settings_path(self) -> String {
        format!("/etc/{}.env", self.name())
    }

    pub fn unit_path(self) -> String {
        format!("/etc/systemd/system/{}.service", self.name())
    }

    /// The inventory's variable for the address at which a member is reached.
    pub fn address_variable(self) -> &'static str {
        match self {
            Self::Main => "etcd_access_address",
            Self::Events => "etcd_events_access_address",
        }
    }

    /// The suffix that kubespray appends to `etcd_member_name` for this instance.
    pub fn member_suffix(self) -> &'static str {
        match self {
            Self::Main => "",
            Self::Events => "-events",
        }
    }
}
