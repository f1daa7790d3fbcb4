//! Whether a Go server such as etcd accepts a client certificate.

use x509_parser::oid_registry::{OID_PKCS1_SHA1WITHRSA, OID_SHA1_WITH_RSA};
use x509_parser::prelude::ParsedExtension;

use super::Certificate;

/// Why a server that trusts `trusted` would refuse `chain` (the client's certificate, then any
/// intermediates) at the time `now`, from a client that holds the private half of `key`.
pub fn client_certificate_error(
    chain: &[Certificate],
    key: Option<&[u8]>,
    trusted: &[Certificate],
    now: i64,
) -> Option<&'static str> {
    let Some((leaf, intermediates)) = chain.split_first() else {
        return Some("there is no certificate");
    };
    match key {
        None => return Some("its key is missing or unreadable"),
        Some(key) if key != leaf.public_key => return Some("it does not match its key"),
        Some(_) => {}
    }
    let mut current = leaf;
    for _ in chain {
        if let Some(error) = certificate_error(current, now) {
            return Some(error);
        }
        if trusted.iter().any(|authority| current.is_issued_by(authority)) {
            return None;
        }
        let is_ca = |certificate: &Certificate| certificate.parsed().is_ok_and(|ca| ca.is_ca());
        match intermediates.iter().find(|issuer| is_ca(issuer) && current.is_issued_by(issuer)) {
            Some(issuer) => current = issuer,
            None => break,
        }
    }
    Some("another CA signed it")
}

fn certificate_error(certificate: &Certificate, now: i64) -> Option<&'static str> {
    if now < certificate.not_before {
        return Some("it is not valid yet");
    }
    if now > certificate.not_after {
        return Some("it has expired");
    }
    let Ok(parsed) = certificate.parsed() else {
        return Some("it is damaged");
    };
    if [OID_PKCS1_SHA1WITHRSA, OID_SHA1_WITH_RSA].contains(&parsed.signature_algorithm.algorithm) {
        return Some("it is signed with SHA-1");
    }
    parsed.extensions().iter().find_map(|extension| match extension.parsed_extension() {
        ParsedExtension::ExtendedKeyUsage(usage) if !usage.client_auth && !usage.any => {
            Some("it is not for client authentication")
        }
        ParsedExtension::UnsupportedExtension { .. } | ParsedExtension::ParseError { .. }
            if extension.critical =>
        {
            Some("it has a critical extension that nobody understands")
        }
        _ => None,
    })
}
