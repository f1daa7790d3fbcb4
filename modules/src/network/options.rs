//! The options of an HTTP request, and the parameters for them that `get_url` and `uri` share.

use muster_inventory::Map;

use crate::arguments::{HostPath, Secret, TextField, arguments};

arguments! {
    pub(super) struct TransportArgs {
        use_proxy: Option<bool>,
        validate_certs: Option<bool>,
    }
}

arguments! {
    /// `url_username` is not here, because its alias differs between the modules.
    pub(super) struct LoginArgs {
        #[aliases("password")]
        url_password: Option<Secret>,
        force_basic_auth: bool,
        client_cert: Option<HostPath>,
        client_key: Option<HostPath>,
    }
}

arguments! {
    pub(super) struct ClientArgs {
        http_agent: Option<String>,
        unredirected_headers: Vec<String>,
        use_netrc: Option<bool>,
        ciphers: Option<Vec<String>>,
        decompress: bool = true,
    }
}

/// How a request is made. The default suits a module that has no parameters for its downloads.
#[derive(Clone, Copy)]
pub(crate) struct HttpOptions<'a> {
    /// The timeout in seconds.
    pub(super) timeout: i64,
    pub(super) headers: Option<&'a Map>,
    pub(super) use_proxy: bool,
    pub(super) validate_certs: bool,
    pub(super) username: Option<&'a str>,
    pub(super) password: &'a str,
    pub(super) force_basic_auth: bool,
    pub(super) client_cert: Option<&'a str>,
    pub(super) client_key: Option<&'a str>,
    pub(super) ca_path: Option<&'a str>,
    pub(super) unix_socket: Option<&'a str>,
    pub(super) agent: Option<&'a str>,
    pub(super) unredirected_headers: &'a [String],
    pub(super) use_netrc: bool,
    pub(super) ciphers: Option<&'a [String]>,
    pub(super) decompress: bool,
}

impl Default for HttpOptions<'_> {
    fn default() -> Self {
        Self {
            timeout: 10,
            headers: None,
            use_proxy: true,
            validate_certs: true,
            username: None,
            password: "",
            force_basic_auth: false,
            client_cert: None,
            client_key: None,
            ca_path: None,
            unix_socket: None,
            agent: None,
            unredirected_headers: &[],
            use_netrc: true,
            ciphers: None,
            decompress: true,
        }
    }
}

impl<'a> HttpOptions<'a> {
    /// The options of a module whose only parameter for its downloads is `validate_certs`.
    pub fn with_validate_certs(validate_certs: Option<bool>) -> Self {
        Self { validate_certs: validate_certs.unwrap_or(true), ..Self::default() }
    }

    pub(super) fn from_args(
        transport: &TransportArgs,
        login: &'a LoginArgs,
        client: &'a ClientArgs,
    ) -> Self {
        Self {
            use_proxy: transport.use_proxy.unwrap_or(true),
            password: login.url_password.or_empty(),
            force_basic_auth: login.force_basic_auth,
            client_cert: login.client_cert.non_empty(),
            client_key: login.client_key.non_empty(),
            agent: client.http_agent.as_deref(),
            unredirected_headers: &client.unredirected_headers,
            use_netrc: client.use_netrc.unwrap_or(true),
            ciphers: client.ciphers.as_deref(),
            decompress: client.decompress,
            ..Self::with_validate_certs(transport.validate_certs)
        }
    }
}
