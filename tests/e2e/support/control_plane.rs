//! What the tests of a changing control plane share.

use std::time::Duration;

use muster_events::Status;

use super::{Rng, Site, eventually};

/// Writes a ConfigMap every moment, through the first of the servers in `/root/servers` that takes
/// it. It logs each write that was acknowledged, and each that no server took for 20 seconds.
const WRITER: &str = r#"cd /root
    for part in certificate key; do sed -n "s/ *client-$part-data: //p" admin.conf | base64 -d; done >admin.pem
    write() {
      for server in $(cat servers); do
        code=$(curl -sk -m 4 -E admin.pem -o /dev/null -w '%{http_code}' -H 'Content-Type: application/json' \
          -d "{\"metadata\":{\"name\":\"write-$1\"}}" "https://$server:6443/api/v1/namespaces/default/configmaps")
        case $code in 201 | 409) return ;; esac
      done
      false
    }
    for ((number = 1; ; number++)); do
      [ ! -e stop ] || exit
      SECONDS=0
      until write $number; do
        ((SECONDS < 20)) || { date +'down at %T' >>writes; SECONDS=0; }
        sleep 0.3
      done
      echo "write-$number" >>writes
      sleep 0.5
    done"#;

/// Turns on encryption at rest and an admission configuration by hand, as many operators do. One
/// file is outside `/etc/kubernetes`, and one is named only by another file.
const EDIT_API_SERVER: &str = r#"mkdir -p /srv/api && cd /srv/api
    cat >encryption.yaml <<END
apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources:
- resources: [secrets]
  providers: [{aescbc: {keys: [{name: one, secret: c2VjcmV0LXNlY3JldC1zZWNyZXQtc2VjcmV0LTEyMzQ=}]}}, {identity: {}}]
END
    cat >admission.yaml <<END
apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins: [{name: PodSecurity, path: pod-security.yaml}]
END
    cat >pod-security.yaml <<END
apiVersion: pod-security.admission.config.k8s.io/v1
kind: PodSecurityConfiguration
END
    sed -e '/- kube-apiserver$/a\    - --encryption-provider-config=/conf/encryption.yaml' \
      -e '/- kube-apiserver$/a\    - --admission-control-config-file=/conf/admission.yaml' \
      -e '/^    volumeMounts:/a\    - {name: conf, mountPath: /conf}' \
      -e '/^  volumes:/a\  - {name: conf, hostPath: {path: /srv/api}}' \
      /etc/kubernetes/manifests/kube-apiserver.yaml >new
    mv new /etc/kubernetes/manifests/kube-apiserver.yaml
    pkill -KILL -x kube-apiserver"#;

impl Site {
    /// Has `client` write to the API from now on, through the servers at `addresses`.
    pub fn start_writer(&self, client: &str, control_plane: &str, addresses: &[String]) {
        let kubeconfig = self.on(control_plane, "cat /etc/kubernetes/admin.conf");
        self.on_with_stdin(client, "cat >admin.conf", &kubeconfig);
        self.on_with_stdin(client, "cat >writer", WRITER);
        self.write_through(client, addresses);
        self.on(client, "systemd-run -q -u writer bash /root/writer");
        eventually("the first write", || self.succeeds_on(client, "grep -qs write- writes"));
    }

    pub fn write_through(&self, client: &str, addresses: &[String]) {
        self.on(
            client,
            &format!("echo {} >servers.new && mv servers.new servers", addresses.join(" ")),
        );
    }

    /// Stops the writer. The API must have been up throughout, and must have every write.
    #[track_caller]
    pub fn assert_no_write_was_lost(&self, client: &str, control_plane: &str) {
        let log = self.on(
            client,
            "touch stop; while systemctl -q is-active writer; do sleep 0.2; done; cat writes",
        );
        let stored = self.on(control_plane, "kubectl get configmaps -o name");
        let stored: Vec<_> =
            stored.lines().map(|name| name.trim_start_matches("configmap/")).collect();
        let lost: Vec<_> = log.lines().filter(|line| !stored.contains(line)).collect();
        assert!(lost.is_empty() && log.lines().count() > 20, "{lost:?} of {}", log.lines().count());
    }

    /// Edits the API server on `host`, and then stores the encrypted Secret `pass`.
    pub fn encrypt_secrets(&self, host: &str) {
        self.on(host, EDIT_API_SERVER);
        let is_ready = "pgrep -f -- '--encryptio[n]-provider' && kubectl get --raw /readyz";
        eventually("the API server is back", || self.succeeds_on(host, is_ready));
        self.on(host, "kubectl create secret generic pass --from-literal word=hunter2");
    }

    /// Asks the API server on `host` itself for that Secret.
    #[track_caller]
    pub fn assert_decrypts_secrets(&self, host: &str) {
        let get = format!("kubectl -s https://{}:6443 get secret pass", self.address(host));
        assert_eq!(
            self.on(host, &format!("{get} -o jsonpath={{.data.word}} | base64 -d")),
            "hunter2"
        );
    }

    /// Each Node's name, status and roles.
    pub fn nodes_seen_from(&self, host: &str) -> Vec<String> {
        let listed = self.on(host, "kubectl get nodes --no-headers");
        listed
            .lines()
            .map(|line| Vec::from_iter(line.split_whitespace().take(3)).join(" "))
            .collect()
    }

    /// The names of etcd's healthy voters, as `muster status` reports them.
    pub fn etcd_voters(&self) -> Vec<String> {
        let output = self.muster(&["status", "-i", "inventory.ini", "--json"]).output().unwrap();
        let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
        let members = report["etcd"].as_array().unwrap();
        assert!(
            members.iter().all(|one| one["healthy"] == true && one["learner"] != true),
            "{members:?}"
        );
        members.iter().map(|member| member["name"].as_str().unwrap().into()).collect()
    }

    /// The addresses in a worker's local proxy.
    pub fn proxy_servers(&self, worker: &str) -> Vec<String> {
        let listed =
            self.on(worker, r"sed -n 's/^ *server \(.*\):6443;/\1/p' /etc/nginx/nginx.conf");
        listed.lines().map(String::from).collect()
    }

    pub fn addresses(&self, hosts: &[&str]) -> Vec<String> {
        hosts.iter().map(|host| self.address(host)).collect()
    }

    /// Boots a blank host that needs no packages, and rewrites the inventory.
    pub fn boot_blank(&mut self, host: &str) {
        self.boot(&["up", host], &[]);
        self.skip_packages(host);
    }

    /// Switches a host off for good, and rewrites the inventory.
    pub fn destroy(&self, host: &str) {
        self.run(&["down", host]);
        self.write_inventory_for("");
    }

    /// Runs `command` once for each of `moments`, and kills it there. A moment is a task, and the
    /// longest time in milliseconds after that task's start. No run may fail before its kill.
    pub fn kill_at(&self, command: &str, moments: &[(&str, usize)], rng: &mut Rng) {
        for (task, longest_ms) in moments {
            let delay = Duration::from_millis(rng.below(*longest_ms) as u64);
            println!("kill '{command}' {delay:?} after '{task}'");
            let mut running = self.start(command);
            running.until_task(task);
            std::thread::sleep(delay);
            running.signal("KILL");
            let killed = running.finish();
            assert!(
                killed.results().all(|result| result.status != Status::Failed),
                "{}",
                killed.text
            );
        }
    }
}
