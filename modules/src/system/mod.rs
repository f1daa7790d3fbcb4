//! Services, accounts, the kernel, and the machine as a whole.

mod account;
mod authorized_key;
mod cron;
mod fstab;
mod getent;
mod group;
mod hostname;
mod iptables;
mod known_hosts;
mod modprobe;
mod mount;
mod openssh_keypair;
mod pam_limits;
mod pamd;
mod reboot;
mod selinux;
mod seport;
mod service;
mod service_facts;
mod sysctl;
mod systemd;
mod timezone;
mod ufw;
mod user;
mod user_key;

pub(crate) use self::account::Record;
pub(crate) use self::fstab::unescape as unescape_mount_field;
use crate::Spec;

pub(crate) const MODULES: &[&Spec] = &[
    &service::SERVICE,
    &systemd::SYSTEMD_SERVICE,
    &service_facts::SERVICE_FACTS,
    &user::USER,
    &group::GROUP,
    &getent::GETENT,
    &authorized_key::AUTHORIZED_KEY,
    &known_hosts::KNOWN_HOSTS,
    &openssh_keypair::OPENSSH_KEYPAIR,
    &pam_limits::PAM_LIMITS,
    &pamd::PAMD,
    &cron::CRON,
    &hostname::HOSTNAME,
    &timezone::TIMEZONE,
    &sysctl::SYSCTL,
    &modprobe::MODPROBE,
    &mount::MOUNT,
    &selinux::SELINUX,
    &seport::SEPORT,
    &iptables::IPTABLES,
    &ufw::UFW,
    &reboot::REBOOT,
    &reboot::WAIT_FOR_CONNECTION,
    &reboot::PING,
];

#[cfg(fuzzing)]
pub(crate) fn fuzz(line: &str) {
    authorized_key::fuzz(line);
    fstab::fuzz(line);
    known_hosts::fuzz(line);
    pamd::fuzz(line);
    systemd::fuzz(line);
}
