//! A certificate that lacks only its signature.
//!
//! It is put together here, not by `openssl x509`, so that nothing but the public key comes from
//! the request, the start can be backdated, and the CA's host needs no files or serial database.

use std::net::IpAddr;

use anyhow::{Context, Result, anyhow, bail, ensure};
use time::OffsetDateTime;
use x509_parser::oid_registry::{OID_KEY_TYPE_EC_PUBLIC_KEY, OID_PKCS1_RSAENCRYPTION};
use yasna::models::{GeneralizedTime, ObjectIdentifier, UTCTime};
use yasna::{DERWriter, Tag, construct_der};

use super::{Certificate, DAY};

/// A certificate starts this many seconds early, because clocks differ and a certificate from the
/// future is refused.
const BACKDATE: i64 = 5 * 60;

const SHA256_WITH_RSA: &[u64] = &[1, 2, 840, 113_549, 1, 1, 11];
pub(super) const ECDSA_WITH_SHA256: &[u64] = &[1, 2, 840, 10_045, 4, 3, 2];
pub(super) const COMMON_NAME: &[u64] = &[2, 5, 4, 3];
const KEY_USAGE: &[u64] = &[2, 5, 29, 15];
const BASIC_CONSTRAINTS: &[u64] = &[2, 5, 29, 19];
const AUTHORITY_KEY_ID: &[u64] = &[2, 5, 29, 35];
const EXTENDED_KEY_USAGE: &[u64] = &[2, 5, 29, 37];
const CLIENT_AUTH: &[u64] = &[1, 3, 6, 1, 5, 5, 7, 3, 2];
const SERVER_AUTH: &[u64] = &[1, 3, 6, 1, 5, 5, 7, 3, 1];
const ALTERNATIVE_NAMES: &[u64] = &[2, 5, 29, 17];

/// An extension's identifier, whether it is critical, and its value.
type Extension = (Vec<u64>, bool, Vec<u8>);

pub struct Draft<'a> {
    authority: &'a Certificate,
    algorithm: Vec<u8>,
    pub(super) to_be_signed: Vec<u8>,
}

impl<'a> Draft<'a> {
    /// When a certificate of `days` issued at `now` ends: never after its CA.
    pub fn end(authority: &Certificate, now: i64, days: u32) -> i64 {
        now.saturating_add(i64::from(days) * DAY).min(authority.not_after)
    }

    /// A client certificate. `now` is in seconds since the Unix epoch.
    pub fn client(
        authority: &'a Certificate,
        public_key: &[u8],
        common_name: &str,
        now: i64,
        days: u32,
    ) -> Result<Self> {
        Self::new(authority, &name(common_name), public_key, usages(&[CLIENT_AUTH]), now, days)
    }

    /// A certificate for a server that is also its peers' client. `names` are addresses or DNS
    /// names.
    pub fn peer(
        authority: &'a Certificate,
        public_key: &[u8],
        common_name: &str,
        names: &[String],
        now: i64,
        days: u32,
    ) -> Result<Self> {
        let mut extensions = usages(&[CLIENT_AUTH, SERVER_AUTH]);
        extensions.push((ALTERNATIVE_NAMES.into(), false, alternative_names(names)));
        Self::new(authority, &name(common_name), public_key, extensions, now, days)
    }

    /// A renewal of `old`, with the same key, subject and uses. It lasts as long as `old` was meant
    /// to, but at least a year.
    pub fn renewal(authority: &'a Certificate, old: &Certificate, now: i64) -> Result<Self> {
        Self::renewal_for(authority, old, None, now)
    }

    /// Like [`Self::renewal`]. If there are `names`, they replace the old addresses and DNS names.
    pub fn renewal_for(
        authority: &'a Certificate,
        old: &Certificate,
        names: Option<&[String]>,
        now: i64,
    ) -> Result<Self> {
        let parsed = old.parsed()?;
        ensure!(!parsed.is_ca(), "{} is a CA", old.common_name);
        let read = parsed.extensions().iter().filter_map(|found| {
            Some((found.oid.iter()?.collect(), found.critical, found.value.to_vec()))
        });
        let mut extensions: Vec<Extension> = read.collect();
        extensions.retain(|(oid, ..)| oid != AUTHORITY_KEY_ID);
        if let Some(names) = names {
            extensions.retain(|(oid, ..)| oid != ALTERNATIVE_NAMES);
            extensions.push((ALTERNATIVE_NAMES.into(), false, alternative_names(names)));
        }
        Self::new(authority, &old.subject, &old.public_key, extensions, now, old.renewal_days())
    }

    fn new(
        authority: &'a Certificate,
        subject: &[u8],
        public_key: &[u8],
        extensions: Vec<Extension>,
        now: i64,
        days: u32,
    ) -> Result<Self> {
        ensure!(authority.not_after > now, "the CA {} has expired", authority.common_name);
        let algorithm = signature_algorithm(authority)?;
        let validity = [time(now - BACKDATE)?, time(Self::end(authority, now, days))?];
        let mut serial = [0; 19];
        aws_lc_rs::rand::fill(&mut serial).map_err(|_| anyhow!("no random numbers"))?;

        let to_be_signed = construct_der(|der| {
            der.write_sequence(|fields| {
                fields.next().write_tagged(Tag::context(0), |version| version.write_u8(2));
                fields.next().write_bigint_bytes(&serial, true);
                fields.next().write_der(&algorithm);
                fields.next().write_der(&authority.subject);
                fields.next().write_sequence(|times| {
                    validity.iter().for_each(|time| times.next().write_der(time));
                });
                fields.next().write_der(subject);
                fields.next().write_der(public_key);
                fields.next().write_tagged(Tag::context(3), |der| {
                    write_extensions(der, extensions, authority)
                });
            });
        });
        Ok(Self { authority, algorithm, to_be_signed })
    }

    /// `signature` is the CA key's signature over the SHA-256 of the draft.
    pub(super) fn finish(self, signature: &[u8]) -> Result<Certificate> {
        let certificate = Certificate::from_der(construct_der(|der| {
            der.write_sequence(|parts| {
                parts.next().write_der(&self.to_be_signed);
                parts.next().write_der(&self.algorithm);
                parts.next().write_bitvec_bytes(signature, signature.len() * 8);
            });
        }))?;
        ensure!(
            certificate.is_issued_by(self.authority),
            "the signature does not verify against the CA {}; its key must be RSA, P-256 or P-384",
            self.authority.common_name
        );
        Ok(certificate)
    }
}

fn signature_algorithm(authority: &Certificate) -> Result<Vec<u8>> {
    let parsed = authority.parsed()?;
    let key_type = &parsed.public_key().algorithm.algorithm;
    let rsa = *key_type == OID_PKCS1_RSAENCRYPTION;
    if !rsa && *key_type != OID_KEY_TYPE_EC_PUBLIC_KEY {
        bail!(
            "the CA {} has a key of type {key_type}; only RSA and ECDSA are supported",
            authority.common_name
        );
    }
    Ok(construct_der(|der| {
        der.write_sequence(|parts| {
            write_oid(parts.next(), if rsa { SHA256_WITH_RSA } else { ECDSA_WITH_SHA256 });
            if rsa {
                parts.next().write_null();
            }
        });
    }))
}

/// RFC 5280 asks for UTCTime wherever it fits, which is until 2049.
fn time(seconds: i64) -> Result<Vec<u8>> {
    let date_time = OffsetDateTime::from_unix_timestamp(seconds)?;
    if let Some(short) = UTCTime::from_datetime_opt(date_time) {
        return Ok(construct_der(|der| der.write_utctime(&short)));
    }
    let long = GeneralizedTime::from_datetime_opt(date_time).context("the date is out of range")?;
    Ok(construct_der(|der| der.write_generalized_time(&long)))
}

pub(super) fn write_oid(der: DERWriter<'_>, oid: &[u64]) {
    der.write_oid(&ObjectIdentifier::from_slice(oid));
}

fn name(common_name: &str) -> Vec<u8> {
    name_of(&[(COMMON_NAME, common_name)])
}

/// A distinguished name of these attributes, each given by its identifier.
pub(super) fn name_of(attributes: &[(&[u64], &str)]) -> Vec<u8> {
    construct_der(|der| {
        der.write_sequence(|name| {
            for (identifier, value) in attributes {
                name.next().write_set(|part| {
                    part.next().write_sequence(|attribute| {
                        write_oid(attribute.next(), identifier);
                        attribute.next().write_utf8_string(value);
                    });
                });
            }
        })
    })
}

fn usages(purposes: &[&[u64]]) -> Vec<Extension> {
    let not_a_ca = construct_der(|der| der.write_sequence(|_| ()));
    // A server's RSA key may also be used to encrypt.
    let (bits, count) = if purposes.contains(&SERVER_AUTH) { (0xa0, 3) } else { (0x80, 1) };
    let listed = construct_der(|der| {
        der.write_sequence(|list| {
            purposes.iter().for_each(|purpose| write_oid(list.next(), purpose))
        })
    });
    vec![
        (BASIC_CONSTRAINTS.into(), true, not_a_ca),
        (KEY_USAGE.into(), true, construct_der(|der| der.write_bitvec_bytes(&[bits], count))),
        (EXTENDED_KEY_USAGE.into(), false, listed),
    ]
}

fn alternative_names(names: &[String]) -> Vec<u8> {
    let tagged = |name: &String| match name.parse() {
        Ok(IpAddr::V4(address)) => (7, address.octets().to_vec()),
        Ok(IpAddr::V6(address)) => (7, address.octets().to_vec()),
        Err(_) => (2, name.clone().into_bytes()),
    };
    construct_der(|der| {
        der.write_sequence(|list| {
            for (tag, bytes) in names.iter().map(tagged) {
                list.next().write_tagged_implicit(Tag::context(tag), |der| der.write_bytes(&bytes));
            }
        });
    })
}

fn write_extensions(der: DERWriter<'_>, mut extensions: Vec<Extension>, authority: &Certificate) {
    if let Some(id) = &authority.key_id {
        let value = construct_der(|der| {
            der.write_sequence(|parts| {
                parts.next().write_tagged_implicit(Tag::context(0), |der| der.write_bytes(id));
            });
        });
        extensions.push((AUTHORITY_KEY_ID.into(), false, value));
    }
    der.write_sequence(|list| {
        for (oid, critical, value) in &extensions {
            list.next().write_sequence(|extension| {
                write_oid(extension.next(), oid);
                if *critical {
                    extension.next().write_bool(true);
                }
                extension.next().write_bytes(value);
            });
        }
    });
}
