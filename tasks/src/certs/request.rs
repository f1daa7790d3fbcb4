//! A certificate signing request.

use std::net::IpAddr;

use anyhow::{Context, Result, anyhow};
use x509_parser::prelude::{FromDer, GeneralName, ParsedExtension, X509CertificationRequest};

use super::certificate::{blocks, common_name};

#[derive(Debug, Default)]
pub struct Request {
    /// The DER of its SubjectPublicKeyInfo.
    pub public_key: Vec<u8>,
    pub common_name: String,
    pub organizations: Vec<String>,
    pub dns_names: Vec<String>,
    pub addresses: Vec<IpAddr>,
    /// Whether the request asks for a name of any other kind, or one that cannot be read.
    pub other_names: bool,
}

impl Request {
    /// # Errors
    /// If the request is damaged, or not signed by the key that it holds.
    pub fn parse(pem: &[u8]) -> Result<Self> {
        let blocks = blocks(pem, "CERTIFICATE REQUEST")?;
        let der = blocks.first().context("it is not a certificate request")?;
        let (_, parsed) = X509CertificationRequest::from_der(der)
            .map_err(|error| anyhow!("the certificate request is damaged: {error}"))?;
        parsed.verify_signature().context("the request is not signed by its own key")?;

        let info = &parsed.certification_request_info;
        let organizations = info.subject.iter_organization();
        let mut request = Self {
            public_key: info.subject_pki.raw.to_vec(),
            common_name: common_name(&info.subject),
            organizations: organizations
                .map(|name| name.as_str().unwrap_or("?").to_owned())
                .collect(),
            // Go reads the last common name and every attribute; a second of either could hide a
            // name.
            other_names: info.subject.iter_common_name().count() > 1 || info.attributes().len() > 1,
            ..Self::default()
        };
        for extension in parsed.requested_extensions().into_iter().flatten() {
            match extension {
                ParsedExtension::SubjectAlternativeName(names) => {
                    names.general_names.iter().for_each(|name| request.add_name(name));
                }
                ParsedExtension::ParseError { .. } => request.other_names = true,
                _ => {}
            }
        }
        Ok(request)
    }

    fn add_name(&mut self, name: &GeneralName<'_>) {
        match name {
            GeneralName::DNSName(name) => self.dns_names.push((*name).to_owned()),
            GeneralName::IPAddress(bytes) => {
                let v4 = <[u8; 4]>::try_from(*bytes).map(IpAddr::from);
                match v4.or_else(|_| <[u8; 16]>::try_from(*bytes).map(IpAddr::from)) {
                    Ok(address) => self.addresses.push(address),
                    Err(_) => self.other_names = true,
                }
            }
            _ => self.other_names = true,
        }
    }
}
