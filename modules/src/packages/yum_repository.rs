//! `yum_repository`.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use muster_inventory::Value;

use crate::arguments::{
    HostPath, Presence, Secret, TextField, WithMap, arguments, at_least_one_of, choices, named,
    require_single_line, texts_of,
};
use crate::catalogue::{Spec, module};
use crate::files::{AttributeArgs, Extra, FileWriter, join, with_line_end};
use crate::{Call, Reply};

pub const YUM_REPOSITORY: Spec = module!("yum_repository", YumRepositoryArgs, yum_repository);

arguments! {
    struct YumRepositoryArgs {
        name: String,
        description: Option<String>,
        file: Option<String>,
        reposdir: HostPath = "/etc/yum.repos.d",
        state: Presence = Presence::Present,
        settings: WithMap<SettingArgs>,
        file_attributes: AttributeArgs,
    }
}

arguments! {
    /// The settings in the repository's section, apart from its `name`.
    #[expect(dead_code, reason = "they are written out by name")]
    struct SettingArgs {
        baseurl: Option<Vec<String>>,
        metalink: Option<String>,
        mirrorlist: Option<String>,
        enabled: Option<bool>,
        gpgcheck: Option<bool>,
        repo_gpgcheck: Option<bool>,
        gpgkey: Option<Vec<String>>,
        #[removed_in(V2_22)]
        gpgcakey: Option<String>,
        #[removed_in(V2_22)]
        r#async: Option<bool>,
        bandwidth: Option<String>,
        cost: Option<String>,
        countme: Option<bool>,
        #[removed_in(V2_22)]
        deltarpm_metadata_percentage: Option<String>,
        deltarpm_percentage: Option<String>,
        enablegroups: Option<bool>,
        #[aliases("excludepkgs")]
        exclude: Option<Vec<String>>,
        failovermethod: Option<FailoverMethod>,
        #[removed_in(V2_22)]
        http_caching: Option<HttpCaching>,
        include: Option<String>,
        includepkgs: Option<Vec<String>>,
        ip_resolve: Option<IpResolve>,
        #[removed_in(V2_22)]
        keepalive: Option<bool>,
        #[removed_in(V2_20)]
        keepcache: Option<KeepCache>,
        metadata_expire: Option<String>,
        #[removed_in(V2_22)]
        metadata_expire_filter: Option<MetadataExpireFilter>,
        #[removed_in(V2_22)]
        mirrorlist_expire: Option<String>,
        module_hotfixes: Option<bool>,
        password: Option<Secret>,
        priority: Option<String>,
        #[removed_in(V2_22)]
        protect: Option<bool>,
        proxy: Option<String>,
        proxy_password: Option<Secret>,
        proxy_username: Option<String>,
        retries: Option<String>,
        s3_enabled: Option<bool>,
        skip_if_unavailable: Option<bool>,
        #[removed_in(V2_22)]
        ssl_check_cert_permissions: Option<bool>,
        #[aliases("ca_cert")]
        sslcacert: Option<String>,
        #[aliases("client_cert")]
        sslclientcert: Option<String>,
        #[aliases("client_key")]
        sslclientkey: Option<String>,
        #[aliases("validate_certs")]
        sslverify: Option<bool>,
        throttle: Option<String>,
        timeout: Option<String>,
        #[removed_in(V2_22)]
        ui_repoid_vars: Option<String>,
        username: Option<String>,
    }
}

choices! {
    enum FailoverMethod {
        RoundRobin = "roundrobin",
        Priority = "priority",
    }
}

choices! {
    enum HttpCaching {
        All = "all",
        Packages = "packages",
        None = "none",
    }
}

choices! {
    enum IpResolve {
        Four = "4",
        Six = "6",
        Ipv4 = "IPv4",
        Ipv6 = "IPv6",
        Whatever = "whatever",
    }
}

choices! {
    enum KeepCache {
        Off = "0",
        On = "1",
    }
}

choices! {
    enum MetadataExpireFilter {
        Never = "never",
        ReadOnlyPast = "read-only:past",
        ReadOnlyPresent = "read-only:present",
        ReadOnlyFuture = "read-only:future",
    }
}

async fn yum_repository(call: &Call<'_>, args: &YumRepositoryArgs) -> Result<Reply> {
    require_single_line!(args.name)?;
    let name = args.name.as_str();
    let folder = args.reposdir.as_str();
    if args.state.is_present() {
        let settings = &args.settings;
        at_least_one_of!(settings.baseurl, settings.metalink, settings.mirrorlist)?;
        named!(args.description).required()?;
    }
    ensure!(
        call.inspect(folder, Extra::Nothing).await?.is_folder(),
        "Repo directory '{folder}' does not exist."
    );
    let file = format!("{}.repo", args.file.non_empty().unwrap_or(name));
    let text = call.open(&join(folder, &file)).await?;
    let lines = text.lines();
    let start = lines.iter().position(|line| header(line) == Some(name)).unwrap_or(lines.len());
    let (before, rest) = lines.split_at(start);
    let length = rest
        .iter()
        .skip(1)
        .position(|line| header(line).is_some())
        .map_or(rest.len(), |next| next + 1);
    let (old, after) = rest.split_at(length);
    let mut section = String::new();
    if args.state.is_present() {
        let wanted = wanted_settings(args);
        section = if wanted == parse_section(old) {
            old.concat()
        } else {
            let body: String = wanted
                .iter()
                .map(|(key, value)| format!("{key} = {}\n", value.replace('\n', "\n\t")))
                .collect();
            format!("[{name}]\n{body}\n")
        };
    }
    let new = if section == old.concat() {
        text.or_empty().to_owned()
    } else {
        with_line_end(&before.concat()) + &section + &after.concat()
    };
    let mut reply = Reply::new(false).with("repo", name).with("state", args.state);
    let has_sections = new.lines().any(|line| header(line).is_some());
    if !has_sections && !old.is_empty() {
        reply.merge_changes(text.remove(call).await?);
    } else if has_sections || text.content.is_some() {
        let writer = FileWriter::from_args(&args.file_attributes, false, None)?;
        reply.merge_changes(text.save(call, &new, &writer).await?);
    }
    Ok(reply)
}

/// The name of the section that `line` starts.
fn header(line: &str) -> Option<&str> {
    Some(line.strip_prefix('[')?.rsplit_once(']')?.0)
}

fn wanted_settings(args: &YumRepositoryArgs) -> BTreeMap<String, String> {
    let mut wanted = BTreeMap::new();
    for (name, value) in &args.settings.map {
        let name = name.to_string();
        let separator = if ["baseurl", "gpgkey"].contains(&name.as_str()) { "\n" } else { " " };
        let text = match value {
            Value::Bool(flag) => u8::from(*flag).to_string(),
            _ => texts_of(value.one_or_many()).join(separator),
        };
        wanted.insert(name, text);
    }
    wanted.extend(args.description.clone().map(|description| ("name".into(), description)));
    wanted
}

fn parse_section(section: &[String]) -> BTreeMap<String, String> {
    let mut settings: Vec<(String, String)> = Vec::new();
    for line in section
        .iter()
        .skip(1)
        .filter(|line| !line.trim().is_empty() && !line.trim_start().starts_with(['#', ';']))
    {
        match settings.last_mut().filter(|_| line.starts_with([' ', '\t'])) {
            Some((_, value)) => *value += &format!("\n{}", line.trim()),
            None => settings.extend(
                line.split_once(['=', ':'])
                    .map(|(key, value)| (key.trim().to_lowercase(), value.trim().into())),
            ),
        }
    }
    settings.into_iter().collect()
}
