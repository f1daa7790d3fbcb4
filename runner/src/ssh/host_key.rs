//! Deciding whether a host is who it claims to be.

use std::sync::{Arc, OnceLock};

use muster_tasks::{Gate, quote};
use russh::client::Handler;
use russh::keys::{Algorithm, HashAlg, PublicKey, PublicKeyOrCertificate};

use super::known_hosts::{self, Record};
use super::options::Checking;
use super::{Failure, Options};

pub struct Verifier {
    options: Options,
    gate: Gate,
    records: Vec<Record>,
    key_changed: Arc<OnceLock<()>>,
}

impl Verifier {
    pub fn new(options: &Options, gate: Gate) -> Result<Self, Failure> {
        let mut records = Vec::new();
        for file in options.user_known_hosts.iter().chain(&options.global_known_hosts) {
            let unreadable =
                |error| Failure::Lasting(format!("cannot read {}: {error}", file.display()));
            records.extend(known_hosts::read(file, &options.known_as).map_err(unreadable)?);
        }
        Ok(Self { options: options.clone(), gate, records, key_changed: Arc::default() })
    }

    pub fn recorded_algorithms(&self) -> Vec<Algorithm> {
        let recorded =
            self.records.iter().filter(|record| !record.revoked).map(|record| &record.key);
        self.options.pinned_keys.iter().chain(recorded).map(PublicKey::algorithm).collect()
    }

    /// Set if a changed key was let through because checking is off.
    pub fn key_changed(&self) -> Arc<OnceLock<()>> {
        self.key_changed.clone()
    }

    fn verify(&self, key: &PublicKey) -> Result<(), String> {
        let (name, offered) = (&self.options.known_as, describe(key));
        let same = || self.records.iter().filter(|record| record.key.key_data() == key.key_data());
        if let Some(Record { file, line, .. }) = same().find(|record| record.revoked) {
            return Err(format!("the host key of {name} ({offered}) is revoked at {file}:{line}"));
        }
        if let pinned @ [first, ..] = &self.options.pinned_keys[..] {
            return match pinned.iter().any(|own| own.key_data() == key.key_data()) {
                true => Ok(()),
                false => Err(format!(
                    "{name} offers the host key {offered}, and muster_host_key is {}",
                    describe(first)
                )),
            };
        }
        if same().next().is_some() {
            return Ok(());
        }
        let others = self.records.iter().filter(|record| !record.revoked);
        let recorded = others.min_by_key(|record| record.key.algorithm() != key.algorithm());
        match (recorded, self.options.checking) {
            (Some(_), Checking::Off) => {
                self.key_changed.get_or_init(|| ());
                Ok(())
            }
            (Some(Record { key: known, file, line, .. }), _) => Err(format!(
                "the host key of {name} has changed: it offers {offered}, and {file}:{line} has {}. \
                 If the machine was reinstalled, forget the old key with: ssh-keygen -f {} -R {}",
                describe(known),
                quote(file),
                quote(name)
            )),
            (None, Checking::Strict) => Err(format!(
                "the host key of {name} ({offered}) is not in known_hosts. To trust new machines, add \
                 -o StrictHostKeyChecking=accept-new to ansible_ssh_common_args or --ssh-extra-args, \
                 or set host_key_checking = False in ansible.cfg (ANSIBLE_HOST_KEY_CHECKING=False)"
            )),
            (None, _) => self.remember(key),
        }
    }

    fn remember(&self, key: &PublicKey) -> Result<(), String> {
        let Options { user_known_hosts, known_as, hash_known_hosts, checking, .. } = &self.options;
        let (Some(file), Some(_permit)) = (user_known_hosts.first(), self.gate.pass()) else {
            return Ok(());
        };
        match known_hosts::add(file, known_as, key, *hash_known_hosts) {
            // A key that is not recorded would be new every time, and so never be checked.
            Err(error) if *checking == Checking::AcceptNew => Err(format!(
                "cannot record the host key of {known_as} in {}: {error}",
                file.display()
            )),
            _ => Ok(()),
        }
    }
}

fn describe(key: &PublicKey) -> String {
    format!("{} {}", key.algorithm(), key.fingerprint(HashAlg::Sha256))
}

impl Handler for Verifier {
    type Error = Failure;

    async fn check_server_key(
        &mut self,
        offered: &PublicKeyOrCertificate,
    ) -> Result<bool, Failure> {
        match offered {
            PublicKeyOrCertificate::PublicKey { key, .. } => {
                self.verify(key).map_err(Failure::Lasting)?
            }
            // No certificate algorithm is offered, so no server should send one.
            PublicKeyOrCertificate::Certificate(_) => return Ok(false),
        }
        Ok(true)
    }
}
