//! Filters of community.crypto that read certificates.

use std::net::IpAddr;

use anyhow::{Context, Result, anyhow};
use base64::prelude::{BASE64_STANDARD, Engine};
use muster_values::{Map, Value, map};
use num_bigint::{BigInt, BigUint};
use x509_parser::asn1_rs::{Any, FromDer, Oid, Tag};
use x509_parser::prelude::{
    ASN1Time, GeneralName, ParsedExtension, Pem, SubjectPublicKeyInfo, X509Certificate, X509Name,
};
use x509_parser::public_key::PublicKey;

use super::encoding::digest_of;
use crate::call::{Builtin, Call, builtin};

pub(crate) const FILTERS: &[Builtin] = &[
    builtin("x509_certificate_info", "name_encoding", certificate_info).volatile(),
    builtin("split_pem", "", split_pem),
];

const HASHES: [&str; 9] =
    ["md5", "sha1", "sha224", "sha256", "sha384", "sha512", "sha3_256", "sha3_384", "sha3_512"];

/// OpenSSL's long names for object identifiers, grouped by the prefix that the identifiers share.
const NAMES: &[(&str, &str)] = &[
    (
        "2.5.4",
        "3 commonName,4 surname,5 serialNumber,6 countryName,7 localityName,\
        8 stateOrProvinceName,9 streetAddress,10 organizationName,11 organizationalUnitName,\
        12 title,13 description,15 businessCategory,17 postalCode,42 givenName,43 initials,\
        46 dnQualifier,65 pseudonym,97 organizationIdentifier",
    ),
    ("0.9.2342.19200300.100.1", "1 userId,25 domainComponent"),
    (
        "1.2.840.113549.1",
        "9.1 emailAddress,1.1 RSA,1.4 md5WithRSAEncryption,1.5 sha1WithRSAEncryption,\
        1.10 rsassaPss,1.11 sha256WithRSAEncryption,1.12 sha384WithRSAEncryption,\
        1.13 sha512WithRSAEncryption,1.14 sha224WithRSAEncryption",
    ),
    (
        "1.2.840.10045",
        "2.1 ECC,3.1.7 secp256r1,4.1 ecdsa-with-SHA1,4.3.1 ecdsa-with-SHA224,\
        4.3.2 ecdsa-with-SHA256,4.3.3 ecdsa-with-SHA384,4.3.4 ecdsa-with-SHA512",
    ),
    (
        "1.3.6.1.4.1.311.60.2.1",
        "1 jurisdictionLocalityName,2 jurisdictionStateOrProvinceName,3 jurisdictionCountryName",
    ),
    ("1.2.840.10040", "4.1 DSA"),
    ("1.3.132.0", "10 secp256k1,34 secp384r1,35 secp521r1"),
    ("1.3.101", "110 X25519,111 X448,112 Ed25519,113 Ed448"),
    (
        "1.3.6.1.5.5.7.3",
        "1 TLS Web Server Authentication,2 TLS Web Client Authentication,3 Code Signing,\
        4 E-mail Protection,8 Time Stamping,9 OCSP Signing",
    ),
    ("2.5.29.37", "0 Any Extended Key Usage"),
];

/// The names of the key usages, in the order of their bits.
const KEY_USAGES: [&str; 9] = [
    "Digital Signature",
    "Non Repudiation",
    "Key Encipherment",
    "Data Encipherment",
    "Key Agreement",
    "Certificate Sign",
    "CRL Sign",
    "Encipher Only",
    "Decipher Only",
];

fn split_pem(call: &Call<'_>) -> Result<Value> {
    let mut blocks = Vec::new();
    let mut block = None::<String>;
    for line in call.text()?.split_inclusive('\n') {
        if line.starts_with("-----BEGIN ") {
            block = Some(String::new());
        }
        block.iter_mut().for_each(|block| block.push_str(line));
        blocks.extend(block.take_if(|_| line.starts_with("-----END ")));
    }
    Ok(blocks.into_iter().collect())
}

fn certificate_info(call: &Call<'_>) -> Result<Value> {
    anyhow::ensure!(
        call.string_or("name_encoding", "ignore")? == "ignore",
        "only the name_encoding `ignore` is supported"
    );
    let text = call.text()?;
    let block = Pem::iter_from_buffer(text.as_bytes())
        .map_while(Result::ok)
        .find(|block| block.label.ends_with("CERTIFICATE"));
    let block = block.context("the text holds no certificate in PEM form")?;
    let certificate =
        block.parse_x509().map_err(|error| anyhow!("the certificate is damaged: {error}"))?;
    ensure_oids_have_names(&certificate)?;
    let validity = certificate.validity();
    let key = certificate.public_key();
    let lines: String =
        key.raw.chunks(48).map(|chunk| BASE64_STANDARD.encode(chunk) + "\n").collect();
    let signature_algorithm = name_of(&certificate.signature_algorithm.algorithm);
    let mut info = map! {
        "version" => certificate.version.0.saturating_add(1),
        "serial_number" => number(certificate.raw_serial()),
        "signature_algorithm" => signature_algorithm.replace("Ed", "ED"),
        "not_before" => time(validity.not_before)?,
        "not_after" => time(validity.not_after)?,
        "expired" => validity.not_after < ASN1Time::now(),
        "fingerprints" => fingerprints(&block.contents)?,
        "public_key" => format!("-----BEGIN PUBLIC KEY-----\n{lines}-----END PUBLIC KEY-----\n"),
        "public_key_type" => name_of(&key.algorithm.algorithm),
        "public_key_data" => key_data(key),
        "public_key_fingerprints" => fingerprints(key.raw)?,
    };
    for (role, name) in [("subject", certificate.subject()), ("issuer", certificate.issuer())] {
        let parts = parts_of(name);
        let ordered: Value =
            parts.iter().map(|(kind, value)| Value::from_iter([kind, value])).collect();
        info.extend(map! { role => Map::from_iter(parts), format!("{role}_ordered") => ordered });
    }
    info.extend(extensions(&certificate));
    Ok(info.into())
}

fn extensions(certificate: &X509Certificate<'_>) -> Map {
    let mut info = Map::new();
    let mut by_oid = Map::new();
    for name in [
        "key_usage",
        "extended_key_usage",
        "basic_constraints",
        "ocsp_must_staple",
        "subject_alt_name",
    ] {
        info.extend(map! { name => Value::Null, format!("{name}_critical") => false });
    }
    let others = "subject_key_identifier authority_key_identifier authority_cert_issuer \
        authority_cert_serial_number ocsp_uri issuer_uri";
    info.extend(others.split(' ').map(|name| (name.into(), Value::Null)));
    for extension in certificate.extensions() {
        let oid = extension.oid.to_id_string();
        let critical = extension.critical;
        let encoded = BASE64_STANDARD.encode(extension.value);
        by_oid.extend(map! { &oid => map! { "critical" => critical, "value" => encoded } });
        let with_critical = |name: &str, value: Value| {
            map! { name => value, format!("{name}_critical") => critical }
        };
        let sorted = |mut names: Vec<String>| {
            names.sort();
            Value::from_iter(names)
        };
        info.extend(match extension.parsed_extension() {
            ParsedExtension::KeyUsage(usage) => {
                let used =
                    KEY_USAGES.iter().enumerate().filter(|(bit, _)| usage.flags >> bit & 1 == 1);
                with_critical("key_usage", sorted(used.map(|(_, name)| name.to_string()).collect()))
            }
            ParsedExtension::ExtendedKeyUsage(_) => {
                let listed = Vec::<Oid<'_>>::from_der(extension.value);
                let names = listed.iter().flat_map(|(_, all)| all).map(name_of);
                with_critical("extended_key_usage", sorted(names.collect()))
            }
            ParsedExtension::BasicConstraints(limits) => {
                let is_authority = format!("CA:{}", if limits.ca { "TRUE" } else { "FALSE" });
                let length = limits.path_len_constraint.map(|length| format!("pathlen:{length}"));
                with_critical(
                    "basic_constraints",
                    [is_authority].into_iter().chain(length).collect(),
                )
            }
            ParsedExtension::SubjectAlternativeName(names) => {
                let names = names.general_names.iter().map(general_name);
                with_critical("subject_alt_name", names.collect())
            }
            ParsedExtension::SubjectKeyIdentifier(id) => {
                map! { "subject_key_identifier" => with_colons(id.0) }
            }
            ParsedExtension::AuthorityKeyIdentifier(id) => {
                let key_id = id.key_identifier.as_ref().map(|id| with_colons(id.0));
                let issuer = id
                    .authority_cert_issuer
                    .as_ref()
                    .map(|names| names.iter().map(general_name).collect::<Value>());
                map! {
                    "authority_key_identifier" => key_id,
                    "authority_cert_issuer" => issuer,
                    "authority_cert_serial_number" => id.authority_cert_serial.map(number),
                }
            }
            ParsedExtension::AuthorityInfoAccess(access) => {
                let uri = |method: &str| {
                    access.accessdescs.iter().find_map(|entry| match entry.access_location {
                        GeneralName::URI(uri) if entry.access_method.to_id_string() == method => {
                            Some(uri)
                        }
                        _ => None,
                    })
                };
                map! {
                    "ocsp_uri" => uri("1.3.6.1.5.5.7.48.1"),
                    "issuer_uri" => uri("1.3.6.1.5.5.7.48.2"),
                }
            }
            // This is the TLS features extension, in which feature 5 requires OCSP stapling.
            _ if oid == "1.3.6.1.5.5.7.1.24" => {
                let must_staple = extension.value.windows(3).any(|bytes| bytes == [2, 1, 5]);
                with_critical("ocsp_must_staple", must_staple.into())
            }
            _ => Map::new(),
        });
    }
    info.extend(map! { "extensions_by_oid" => by_oid });
    info
}

fn key_data(key: &SubjectPublicKeyInfo<'_>) -> Map {
    match key.parsed() {
        Ok(PublicKey::RSA(rsa)) => {
            map! {
                "size" => BigUint::from_bytes_be(rsa.modulus).bits(),
                "modulus" => number(rsa.modulus),
                "exponent" => number(rsa.exponent),
            }
        }
        Ok(PublicKey::EC(point)) => {
            let curve = key
                .algorithm
                .parameters
                .as_ref()
                .and_then(|curve| curve.as_oid().ok())
                .map(|curve| name_of(&curve));
            let size = curve
                .as_deref()
                .and_then(|name| name.strip_prefix("secp")?.get(..3)?.parse::<i64>().ok());
            let coordinates = point.data().strip_prefix(&[4]).unwrap_or_default();
            let (x, y) = coordinates.split_at(coordinates.len() / 2);
            map! { "curve" => curve, "exponent_size" => size, "x" => number(x), "y" => number(y) }
        }
        _ => Map::new(),
    }
}

/// Fails if muster would show an object identifier as numbers where Ansible may show OpenSSL's name
/// for it.
fn ensure_oids_have_names(certificate: &X509Certificate<'_>) -> Result<()> {
    const ENTERPRISES: &str = "1.3.6.1.4.1.";
    const MICROSOFT: &str = "1.3.6.1.4.1.311.";
    let key = &certificate.public_key().algorithm;
    let mut names =
        vec![name_of(&certificate.signature_algorithm.algorithm), name_of(&key.algorithm)];
    names.extend(key.parameters.iter().flat_map(Any::as_oid).map(|curve| name_of(&curve)));
    for name in [certificate.subject(), certificate.issuer()] {
        names.extend(name.iter_attributes().map(|part| name_of(part.attr_type())));
    }
    if let Ok(Some(usage)) = certificate.extended_key_usage() {
        names.extend(usage.value.other.iter().map(name_of));
    }
    let is_private = |name: &str| name.starts_with(ENTERPRISES) && !name.starts_with(MICROSOFT);
    match names
        .iter()
        .find(|name| name.starts_with(|c: char| c.is_ascii_digit()) && !is_private(name))
    {
        Some(dotted) => Err(anyhow!("the object identifier {dotted} is not supported")),
        None => Ok(()),
    }
}

fn name_of(oid: &Oid<'_>) -> String {
    let dotted = oid.to_id_string();
    let named = NAMES.iter().find_map(|(start, names)| {
        let end = dotted.strip_prefix(start)?.strip_prefix('.')?;
        names.split(',').find_map(|entry| entry.strip_prefix(end)?.strip_prefix(' '))
    });
    named.map_or_else(|| dotted.clone(), String::from)
}

fn parts_of(name: &X509Name<'_>) -> Vec<(Value, Value)> {
    let text = |value: &Any<'_>| match value.tag() {
        Tag::BmpString => String::from_utf16_lossy(
            &value.data.as_chunks().0.iter().copied().map(u16::from_be_bytes).collect::<Vec<_>>(),
        ),
        _ => String::from_utf8_lossy(value.data).into_owned(),
    };
    name.iter_attributes()
        .map(|part| (name_of(part.attr_type()).into(), text(part.attr_value()).into()))
        .collect()
}

fn general_name(name: &GeneralName<'_>) -> String {
    let address = |bytes: &[u8]| {
        <[u8; 4]>::try_from(bytes)
            .map(IpAddr::from)
            .or(<[u8; 16]>::try_from(bytes).map(IpAddr::from))
    };
    match name {
        GeneralName::DNSName(name) => format!("DNS:{name}"),
        GeneralName::RFC822Name(address) => format!("email:{address}"),
        GeneralName::URI(uri) => format!("URI:{uri}"),
        GeneralName::IPAddress(bytes) => format!(
            "IP:{}",
            address(bytes).map_or_else(|_| with_colons(bytes), |address| address.to_string())
        ),
        GeneralName::RegisteredID(oid) => format!("RID:{}", oid.to_id_string()),
        GeneralName::DirectoryName(name) => {
            let parts: Vec<_> = name.to_string().rsplit(", ").map(String::from).collect();
            format!("dirName:{}", parts.join(","))
        }
        GeneralName::OtherName(oid, wrapped) => {
            format!(
                "otherName:{};{}",
                oid.to_id_string(),
                with_colons(Any::from_der(wrapped).map_or(wrapped, |(_, wrapper)| wrapper.data))
            )
        }
        other => other.to_string(),
    }
}

fn number(bytes: &[u8]) -> Value {
    BigInt::from(BigUint::from_bytes_be(bytes)).into()
}

fn time(time: ASN1Time) -> Result<String> {
    // Use a civil time, because the end date of a certificate that never expires is beyond the
    // range of `jiff::Timestamp`.
    let since = jiff::SignedDuration::from_secs(time.timestamp());
    Ok(jiff::civil::date(1970, 1, 1)
        .at(0, 0, 0, 0)
        .checked_add(since)?
        .strftime("%Y%m%d%H%M%SZ")
        .to_string())
}

fn fingerprints(bytes: &[u8]) -> Result<Map> {
    HASHES
        .iter()
        .map(|name| Ok((Value::from(*name), with_colons(&digest_of(bytes, name)?).into())))
        .collect()
}

fn with_colons(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(":")
}
