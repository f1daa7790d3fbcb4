//! Deciding whether a host is who it claims to be.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{SystemTime, UNIX_EPOCH};

use muster_tasks::{Gate, quote};
use muster_values::lock;
use russh::keys::ssh_key::certificate::CertType;
use russh::keys::{Algorithm, Certificate, HashAlg, PublicKey, PublicKeyOrCertificate};

use super::algorithms::allows;
use super::known_hosts::{self, Record, Role};
use super::options::Checking;
use super::{Failure, Options, questions};

/// The operator's answers so far: a host's name, its key and whether it was trusted. They are kept
/// so that nobody is asked twice, even in check mode, which records no key.
static ANSWERS: Mutex<Vec<(String, PublicKey, bool)>> = Mutex::new(Vec::new());

pub struct Verifier {
    pub options: Options,
    gate: Gate,
    records: Vec<Record>,
    /// The records for the host's name without its port. As in OpenSSH, these are valid on any
    /// port.
    portless: Vec<Record>,
    /// Set if a changed key was let through because checking is off.
    pub key_changed: Arc<OnceLock<()>>,
}

impl Verifier {
    pub fn new(options: &Options, gate: Gate) -> Result<Self, Failure> {
        let read_in = |files: &[PathBuf], name: &str| {
            let mut records = Vec::new();
            for file in files {
                let unreadable =
                    |error| Failure::Permanent(format!("cannot read {}: {error}", file.display()));
                records.extend(known_hosts::read(file, name).map_err(unreadable)?);
            }
            Ok::<_, Failure>(records)
        };
        let mut files = [&options.user_known_hosts[..], &options.global_known_hosts].concat();
        if read_in(&files, &options.known_as)?.iter().all(|record| record.role == Role::Revoked) {
            files.extend(options.inherited_known_hosts.iter().cloned());
        }
        let read = |name| read_in(&files, name);
        let records = read(&options.known_as)?;
        let mut portless = if options.known_as == options.principal {
            Vec::new()
        } else {
            read(&options.principal)?
        };
        portless.retain(|record| {
            record.role == Role::Revoked || records.iter().all(|other| other.role != Role::HostKey)
        });
        Ok(Self { options: options.clone(), gate, records, portless, key_changed: Arc::default() })
    }

    fn all(&self, role: Role) -> impl Iterator<Item = &Record> {
        self.records.iter().chain(&self.portless).filter(move |record| record.role == role)
    }

    fn find(&self, role: Role, key: &PublicKey) -> Option<&Record> {
        self.all(role).find(|record| record.key.key_data() == key.key_data())
    }

    pub fn preferred(&self) -> russh::Preferred {
        let recorded: Vec<_> = self
            .pinned_keys()
            .iter()
            .chain(self.all(Role::HostKey).map(|record| &record.key))
            .map(PublicKey::algorithm)
            .collect();
        self.options.algorithms.preferring(
            &recorded,
            self.options.pinned_keys.is_empty() && self.all(Role::Authority).next().is_some(),
        )
    }

    fn pinned_keys(&self) -> Vec<PublicKey> {
        // Each line was written from a key, so it can be parsed.
        let parse = |line: &String| PublicKey::from_openssh(line).ok();
        self.options.pinned_keys.iter().filter_map(parse).collect()
    }

    pub async fn verify(&self, offered: &PublicKeyOrCertificate) -> Result<(), String> {
        let certificate = match offered {
            PublicKeyOrCertificate::PublicKey { key, .. } => return self.verify_key(key).await,
            PublicKeyOrCertificate::Certificate(certificate) => certificate,
        };
        let key = certificate.public_key().clone().into();
        let authority = certificate.signature_key().clone().into();
        self.check_revocation("host key", &key)?;
        self.check_size(&key)?;
        self.check_revocation("certificate authority", &authority)?;
        match self.certificate_error(certificate, &authority) {
            None => Ok(()),
            Some(error) => self
                .verify_key(&key)
                .await
                .map_err(|reason| format!("{reason}. Its certificate {error}")),
        }
    }

    fn certificate_error(
        &self,
        certificate: &Certificate,
        authority: &PublicKey,
    ) -> Option<String> {
        let names = certificate.valid_principals();
        let principal = &self.options.principal;
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        let checks = [
            (
                self.find(Role::Authority, authority).is_none(),
                format!("is by an unknown authority, {}", describe(authority)),
            ),
            (
                certificate.cert_type() != CertType::Host
                    || !certificate.critical_options().is_empty(),
                "is not a host's".into(),
            ),
            (
                !names.is_empty() && !names.contains(principal),
                format!("is for {}, not {principal}", names.join(", ")),
            ),
            (
                certificate.signature().algorithm() == Algorithm::Rsa { hash: None },
                "is signed with SHA-1".into(),
            ),
            (
                (self.options.authority_algorithms.as_ref())
                    .is_some_and(|list| !allows(list, &certificate.signature().algorithm())),
                "is signed in a way that CASignatureAlgorithms does not allow".into(),
            ),
            (
                certificate.validate_at(now, [&authority.fingerprint(HashAlg::Sha256)]).is_err(),
                "has expired, is not yet valid, or is forged".into(),
            ),
        ];
        checks.into_iter().find_map(|(has_failed, error)| has_failed.then_some(error))
    }

    fn check_revocation(&self, what: &str, key: &PublicKey) -> Result<(), String> {
        let Some(Record { file, line, .. }) = self.find(Role::Revoked, key) else { return Ok(()) };
        Err(format!(
            "the {what} of {} ({}) is revoked at {file}:{line}",
            self.options.known_as,
            describe(key)
        ))
    }

    fn check_size(&self, key: &PublicKey) -> Result<(), String> {
        let Options { known_as, min_rsa_bits: minimum, .. } = &self.options;
        match key.key_data().rsa().map(|key| key.key_size()).filter(|bits| bits < minimum) {
            Some(bits) => Err(format!(
                "the RSA host key of {known_as} has {bits} bits, and RequiredRSASize is {minimum}"
            )),
            None => Ok(()),
        }
    }

    async fn verify_key(&self, key: &PublicKey) -> Result<(), String> {
        let name = &self.options.known_as;
        let offered = describe(key);
        self.check_revocation("host key", key)?;
        self.check_size(key)?;
        if let pinned @ [first, ..] = &self.pinned_keys()[..] {
            return match pinned.iter().any(|pin| pin.key_data() == key.key_data()) {
                true => Ok(()),
                false => Err(format!(
                    "{name} offers the host key {offered}, and muster_host_key is {}",
                    describe(first)
                )),
            };
        }
        if self.find(Role::HostKey, key).is_some() {
            return Ok(());
        }
        let others = self.records.iter().filter(|record| record.role == Role::HostKey);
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
            (None, Checking::AcceptNew | Checking::Off) => self.record_key(key),
            (None, Checking::Ask) if self.operator_trusts(key).await => self.record_key(key),
            (None, _) => Err(format!(
                "the host key of {name} ({offered}) is not in known_hosts. To trust new machines, add \
                 -o StrictHostKeyChecking=accept-new to ansible_ssh_common_args or --ssh-extra-args, \
                 or set host_key_checking = False in ansible.cfg (ANSIBLE_HOST_KEY_CHECKING=False)"
            )),
        }
    }

    async fn operator_trusts(&self, key: &PublicKey) -> bool {
        let name = &self.options.known_as;
        let prompt_guard = questions::lock_prompt(&self.options).await;
        let earlier = lock(&ANSWERS)
            .iter()
            .find(|(host, host_key, _)| host == name && host_key == key)
            .map(|(.., answer)| *answer);
        if let Some(answer) = earlier {
            return answer;
        }
        let question = format!(
            "The host key of {name} is not known. It is {}.\nTrust it? (yes/no/its fingerprint) ",
            describe(key)
        );
        let Some(answer) = prompt_guard.ask(question, true).await else { return false };
        let is_trusted = answer.trim().eq_ignore_ascii_case("yes")
            || answer.trim() == key.fingerprint(HashAlg::Sha256).to_string();
        lock(&ANSWERS).push((name.clone(), key.clone(), is_trusted));
        is_trusted
    }

    fn record_key(&self, key: &PublicKey) -> Result<(), String> {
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
