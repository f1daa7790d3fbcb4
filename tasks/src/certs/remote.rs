//! The steps that need a private key, each run on the host that holds it.

use anyhow::{Context, Result};

use super::{Certificate, Draft, Request, public_key_from_pem};
use crate::{Command, Permit, Script, Target};

/// The paths of a certificate and its key on a host.
pub struct Pair {
    pub certificate: String,
    pub key: String,
}

pub struct PairState {
    /// The certificates in the file, or `None` if there is no file.
    pub chain: Option<Result<Vec<Certificate>>>,
    /// The public half of the key, if the key can be read.
    pub public_key: Option<Vec<u8>>,
    /// Without openssl the key cannot be read or made.
    pub has_openssl: bool,
}

impl Pair {
    fn script(&self, body: &'static str) -> Script {
        Script::new(body).var("CERTIFICATE", &self.certificate).var("KEY", &self.key)
    }

    pub async fn inspect(&self, target: &Target) -> Result<PairState> {
        let found = target.read(self.script(include_str!("pair_probe.sh"))).await?;
        Ok(PairState {
            chain: found.bytes("certificate").map(Certificate::all_in),
            public_key: found.bytes("public-key").and_then(public_key_from_pem),
            has_openssl: !found.has("no-openssl"),
        })
    }

    /// Makes an RSA key beside the present one, which stays until [`Self::install`].
    pub async fn request(&self, target: &Target, permit: Permit, bits: u32) -> Result<Request> {
        let script = self.script(include_str!("pair_request.sh")).var("BITS", bits);
        let found = target.write(permit, script).await.context("cannot make a key")?;
        Request::parse(found.bytes("request").unwrap_or_default())
    }

    /// Puts the requested key and its certificate in place.
    pub async fn install(&self, target: &Target, permit: Permit, pem: &str) -> Result<()> {
        let command = Command::from(self.script(include_str!("pair_install.sh"))).stdin(pem);
        target.write(permit, command).await?;
        Ok(())
    }

    /// Deletes a requested key that got no certificate.
    pub async fn abandon(&self, target: &Target, permit: Permit) -> Result<()> {
        target.write(permit, self.script(r#"rm -f "$KEY.muster""#)).await?;
        Ok(())
    }
}

/// Signs `draft` with the key at `key_path` on `signer`. No file is written there, but a signature
/// grants access, so it needs a permit.
pub async fn sign(
    signer: &Target,
    permit: Permit,
    key_path: &str,
    draft: Draft<'_>,
) -> Result<Certificate> {
    let script = Script::new(r#"field signature; openssl dgst -sha256 -sign "$KEY" -passin pass:"#);
    let command = Command::from(script.var("KEY", key_path)).stdin(draft.to_be_signed.as_slice());
    let found = signer.write(permit, command).await?;
    draft.finish(found.bytes("signature").unwrap_or_default())
}
