//! Taking etcd's services off a host that is no longer a member.

use anyhow::Result;
use muster_cluster_node::cluster::share_an_authority;
use muster_runner::Host;
use muster_tasks::certs::Certificate;
use muster_tasks::{Changes, Script, Unreachable};

use super::admin::EtcdAdmin;
use super::service::MemberTemplate;
use crate::observe::etcd::Instance;

/// Stops and removes etcd's services on `host`. The data is moved aside, not deleted. The CA's key
/// is deleted, because only members should have it.
pub async fn uninstall(host: &Host, main: &EtcdAdmin, has_events: bool) -> Result<Changes> {
    const PROBE: &str = r#"[ ! -f "$1" ] || { field etcd; cat "$1"; }
        [ ! -f "$2" ] || { field etcd-events; cat "$2"; }; field authority; cat "$3"; :"#;
    let template = MemberTemplate::read(main).await?;
    let files = [
        Instance::Main.settings_path(),
        Instance::Events.settings_path(),
        template.authority_path(),
    ];
    let mut changes = Changes::default();
    let found = match host.target.read(Script::new(PROBE).args(files)).await {
        Err(error) if error.is::<Unreachable>() => {
            host.warn(
                "it cannot be reached, so it keeps etcd's data and the CA's key; \
                 if it ever comes back, run this again",
            );
            return Ok(changes);
        }
        found => found?,
    };
    let trusted = Certificate::all_in(found.bytes("authority").unwrap_or_default());
    if !share_an_authority(&trusted.unwrap_or_default(), &main.etcd.trusted) {
        return Ok(changes);
    }
    // Remove the etcd for events first, because it uses the keys that are deleted with the main
    // etcd.
    for instance in has_events.then_some(Instance::Events).into_iter().chain([Instance::Main]) {
        let unit = instance.name();
        if !found.has(unit) {
            continue;
        }
        let data =
            found.setting(unit, "ETCD_DATA_DIR").unwrap_or_else(|| format!("/var/lib/{unit}"));
        let with_keys = instance == Instance::Main;
        if let Some(permit) = host.run.gate().pass() {
            let signer = main.etcd.signer.iter().filter(|_| with_keys);
            let keys = signer.map(|signer| signer.key_path.clone());
            let script = Script::new(include_str!("uninstall.sh"))
                .var("UNIT", unit)
                .var("DATA", &data)
                .var("FOLDER", template.certificate_folder())
                .flag("WITH_KEYS", with_keys)
                .args(keys.chain([instance.unit_path(), instance.settings_path()]));
            host.target.write(permit, script).await?;
        }
        let keys = if with_keys { ", the members' keys and the CA's" } else { "" };
        changes.summaries.push(format!(
            "stop {unit}, set its data aside in {data}, and delete its settings{keys}"
        ));
    }
    Ok(changes)
}
