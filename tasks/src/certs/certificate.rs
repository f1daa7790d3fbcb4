//! A certificate, read once into the parts that muster asks about.

use std::net::IpAddr;

use anyhow::{Context, Result, anyhow, ensure};
use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::{BASE64_STANDARD, Engine};
use x509_parser::prelude::{FromDer, GeneralName, ParsedExtension, Pem, X509Certificate, X509Name};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Certificate {
    der: Vec<u8>,
    pub(super) subject: Vec<u8>,
    pub(super) key_id: Option<Vec<u8>>,
    /// The DER of its SubjectPublicKeyInfo.
    pub public_key: Vec<u8>,
    pub common_name: String,
    /// Seconds since the Unix epoch.
    pub not_before: i64,
    pub not_after: i64,
}

impl Certificate {
    /// Every certificate in `pem`, in order. Other blocks are skipped.
    ///
    /// # Errors
    /// If there is none, or one is damaged.
    pub fn all_in(pem: &[u8]) -> Result<Vec<Self>> {
        let found: Vec<_> =
            blocks(pem, "CERTIFICATE")?.into_iter().map(Self::from_der).collect::<Result<_>>()?;
        ensure!(!found.is_empty(), "it holds no certificate");
        Ok(found)
    }

    pub(super) fn from_der(der: Vec<u8>) -> Result<Self> {
        let parsed = parse(&der)?;
        let key_id =
            parsed.extensions().iter().find_map(|extension| match extension.parsed_extension() {
                ParsedExtension::SubjectKeyIdentifier(id) => Some(id.0.to_vec()),
                _ => None,
            });
        Ok(Self {
            subject: parsed.subject().as_raw().to_vec(),
            key_id,
            public_key: parsed.public_key().raw.to_vec(),
            common_name: common_name(parsed.subject()),
            not_before: parsed.validity().not_before.timestamp(),
            not_after: parsed.validity().not_after.timestamp(),
            der: der.clone(),
        })
    }

    pub(super) fn parsed(&self) -> Result<X509Certificate<'_>> {
        parse(&self.der)
    }

    pub fn is_issued_by(&self, issuer: &Self) -> bool {
        let (Ok(parsed), Ok(parsed_issuer)) = (self.parsed(), issuer.parsed()) else {
            return false;
        };
        parsed.issuer().as_raw() == issuer.subject
            && parsed.verify_signature(Some(parsed_issuer.public_key())).is_ok()
    }

    /// Whether the two stand for one authority, as a CA and its renewal do.
    pub fn is_same_authority(&self, other: &Self) -> bool {
        self.public_key == other.public_key && self.subject == other.subject
    }

    pub fn is_authority(&self) -> bool {
        self.parsed().is_ok_and(|parsed| parsed.is_ca())
    }

    /// The DNS names and the addresses that the certificate is valid for.
    pub fn alternative_names(&self) -> Vec<String> {
        let Ok(parsed) = self.parsed() else { return Vec::new() };
        let Ok(Some(names)) = parsed.subject_alternative_name() else { return Vec::new() };
        let as_text = |name: &GeneralName<'_>| match *name {
            GeneralName::DNSName(name) => Some(name.to_owned()),
            GeneralName::IPAddress(bytes) => {
                let version_4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
                let version_6 = <[u8; 16]>::try_from(bytes).map(IpAddr::from);
                Some(version_4.or(version_6).ok()?.to_string())
            }
            _ => None,
        };
        names.value.general_names.iter().filter_map(as_text).collect()
    }

    /// How many days a renewal lasts: as long as this certificate, but at least a year.
    pub fn renewal_days(&self) -> u32 {
        u32::try_from((self.not_after - self.not_before) / super::DAY).unwrap_or(0).max(365)
    }

    /// The hash of the public key, as kubeadm writes a CA's pin.
    pub fn pin(&self) -> String {
        format!("sha256:{}", hex::encode(digest(&SHA256, &self.public_key)))
    }

    pub fn to_pem(&self) -> String {
        to_pem("CERTIFICATE", &self.der)
    }
}

pub(super) fn to_pem(label: &str, der: &[u8]) -> String {
    let lines: String = der.chunks(48).map(|chunk| BASE64_STANDARD.encode(chunk) + "\n").collect();
    format!("-----BEGIN {label}-----\n{lines}-----END {label}-----\n")
}

fn parse(der: &[u8]) -> Result<X509Certificate<'_>> {
    let parsed = X509Certificate::from_der(der);
    Ok(parsed.map_err(|error| anyhow!("the certificate is damaged: {error}"))?.1)
}

pub(super) fn common_name(name: &X509Name<'_>) -> String {
    name.iter_common_name().find_map(|part| part.as_str().ok()).unwrap_or_default().to_owned()
}

pub(super) fn blocks(pem: &[u8], label: &str) -> Result<Vec<Vec<u8>>> {
    let blocks: Vec<_> =
        Pem::iter_from_buffer(pem).collect::<Result<_, _>>().context("its PEM is damaged")?;
    Ok(blocks
        .into_iter()
        .filter(|block| block.label == label)
        .map(|block| block.contents)
        .collect())
}

/// The DER of the key that `openssl pkey -pubout` printed.
pub fn public_key_from_pem(pem: &[u8]) -> Option<Vec<u8>> {
    blocks(pem, "PUBLIC KEY").ok()?.into_iter().next()
}
