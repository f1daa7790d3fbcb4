//! `yum_repository`.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use muster_inventory::Value;

use crate::by_name::FILE_PARAMETERS;
use crate::catalogue::{Spec, module};
use crate::files::{Extra, FileWriter, join, with_line_end};
use crate::{Call, Reply};

pub const YUM_REPOSITORY: Spec = module(
    "yum_repository",
    "name! description file reposdir:path=/etc/yum.repos.d state:absent,present=present \
     baseurl:list metalink mirrorlist enabled:bool gpgcheck:bool repo_gpgcheck:bool gpgkey:list \
     gpgcakey async:bool bandwidth cost countme:bool deltarpm_metadata_percentage \
     deltarpm_percentage enablegroups:bool exclude|excludepkgs:list \
     failovermethod:roundrobin,priority http_caching:all,packages,none include includepkgs:list \
     ip_resolve:4,6,IPv4,IPv6,whatever keepalive:bool keepcache:0,1 metadata_expire \
     metadata_expire_filter:never,read-only:past,read-only:present,read-only:future \
     mirrorlist_expire module_hotfixes:bool password:secret priority protect:bool proxy \
     proxy_password:secret proxy_username retries s3_enabled:bool skip_if_unavailable:bool \
     ssl_check_cert_permissions:bool sslcacert|ca_cert sslclientcert|client_cert \
     sslclientkey|client_key sslverify|validate_certs:bool throttle timeout ui_repoid_vars \
     username +files",
    |call| Box::pin(yum_repository(call)),
);

async fn yum_repository(call: &Call<'_>) -> Result<Reply> {
    call.require_single_line(&["name"])?;
    let name = call.text_or_empty("name");
    let folder = call.text_or_empty("reposdir");
    if call.wants_present() {
        call.at_least_one_of(&["baseurl", "metalink", "mirrorlist"])?;
        call.required("description")?;
    }
    ensure!(
        call.inspect(folder, Extra::Nothing).await?.is_folder(),
        "Repo directory '{folder}' does not exist."
    );
    let file = format!("{}.repo", call.non_empty("file").unwrap_or(name));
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
    if call.wants_present() {
        let wanted = settings(call);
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
    let mut reply = Reply::new(false).with("repo", name).with("state", call.text_or_empty("state"));
    let has_sections = new.lines().any(|line| header(line).is_some());
    if !has_sections && !old.is_empty() {
        reply.merge_changes(text.remove(call).await?);
    } else if has_sections || text.content.is_some() {
        reply.merge_changes(text.save(call, &new, &FileWriter::from_call(call)?).await?);
    }
    Ok(reply)
}

/// The name of the section that `line` starts.
fn header(line: &str) -> Option<&str> {
    Some(line.strip_prefix('[')?.rsplit_once(']')?.0)
}

fn settings(call: &Call<'_>) -> BTreeMap<String, String> {
    let is_module_option = |name: &str| {
        ["name", "file", "reposdir", "state"].contains(&name)
            || FILE_PARAMETERS.split([' ', '|', ':']).any(|parameter| parameter == name)
    };
    let given = call
        .0
        .iter()
        .map(|(name, value)| (name.to_string(), value))
        .filter(|(name, _)| !is_module_option(name));
    let to_setting = |(name, value): (String, &Value)| {
        let text = match value {
            Value::Bool(flag) => u8::from(*flag).to_string(),
            _ => {
                let separator =
                    if ["baseurl", "gpgkey"].contains(&name.as_str()) { "\n" } else { " " };
                call.list(&name).join(separator)
            }
        };
        (if name == "description" { "name".into() } else { name }, text)
    };
    given.map(to_setting).collect()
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
