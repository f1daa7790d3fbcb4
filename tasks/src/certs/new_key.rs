//! A new private key on this machine, with a certificate request for it.

use anyhow::{Result, anyhow};
use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair, KeyPair};
use yasna::{Tag, construct_der};

use super::certificate::to_pem;
use super::draft::{COMMON_NAME, ECDSA_WITH_SHA256, name_of, write_oid};

const ORGANIZATION: &[u64] = &[2, 5, 4, 10];

/// It is not `Debug`, because it holds a private key.
pub struct NewKey {
    pub key_pem: String,
    pub request_pem: String,
}

impl NewKey {
    /// Makes an ECDSA key on the curve P-256, and a request (RFC 2986) for that subject.
    pub fn generate(common_name: &str, organization: &str) -> Result<Self> {
        let failed = |_| anyhow!("a key cannot be made");
        let pair = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_ASN1_SIGNING).map_err(failed)?;
        let public_key = pair.public_key().as_der().map_err(failed)?;
        let subject = name_of(&[(ORGANIZATION, organization), (COMMON_NAME, common_name)]);
        let to_be_signed = construct_der(|der| {
            der.write_sequence(|info| {
                const VERSION_1: u8 = 0;
                info.next().write_u8(VERSION_1);
                info.next().write_der(&subject);
                info.next().write_der(public_key.as_ref());
                info.next().write_tagged_implicit(Tag::context(0), |attributes| {
                    attributes.write_set_of(|_| ())
                });
            });
        });
        let signature = pair.sign(&SystemRandom::new(), &to_be_signed).map_err(failed)?;
        let signature = signature.as_ref();
        let request = construct_der(|der| {
            der.write_sequence(|request| {
                request.next().write_der(&to_be_signed);
                request
                    .next()
                    .write_sequence(|algorithm| write_oid(algorithm.next(), ECDSA_WITH_SHA256));
                request.next().write_bitvec_bytes(signature, signature.len() * 8);
            });
        });
        Ok(Self {
            key_pem: to_pem("PRIVATE KEY", pair.to_pkcs8v1().map_err(failed)?.as_ref()),
            request_pem: to_pem("CERTIFICATE REQUEST", &request),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::certs::Request;

    #[test]
    fn the_request_is_signed_and_names_its_subject() {
        let new = NewKey::generate("zoë", "admins").unwrap();
        let request = Request::parse(new.request_pem.as_bytes()).unwrap();
        assert_eq!(request.common_name, "zoë");
        assert_eq!(request.organizations, ["admins"]);
    }
}
