//! One test's workers and inventory.

use std::ops::Deref;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use serde_json::json;
use tempfile::TempDir;

use super::outcome::{Outcome, Running};
use super::{BRIDGE, Lab};

/// Most tests share this cluster, which has etcd as a service. They run one at a time.
static SHARED: LazyLock<Arc<Lab>> = LazyLock::new(|| Arc::new(Lab::with_cluster("e2e", &["cp1"])));
static KUBESPRAY: LazyLock<Arc<Lab>> =
    LazyLock::new(|| Arc::new(Lab::with_cluster("ks", &["cp1", "kubespray"])));
static LAB_LOCK: Mutex<()> = Mutex::new(());

pub struct Site {
    lab: Arc<Lab>,
    folder: TempDir,
    workers: Vec<String>,
    _lock: MutexGuard<'static, ()>,
}

impl Site {
    /// Boots blank workers beside the shared cluster.
    pub fn new(workers: &[&str]) -> Self {
        Self::in_lab(|| SHARED.clone(), workers)
    }

    /// Boots blank workers beside the shared cluster that has kubespray's layout.
    pub fn kubespray(workers: &[&str]) -> Self {
        Self::in_lab(|| KUBESPRAY.clone(), workers)
    }

    /// Boots blank workers beside a cluster that only this test uses.
    pub fn with_own_cluster(cluster: &[&str], workers: &[&str]) -> Self {
        Self::in_lab(|| Arc::new(Lab::with_cluster("own", cluster)), workers)
    }

    /// Boots hosts that only this test uses, with extra login methods and no cluster. They are
    /// reached through `.ssh/config`.
    pub fn for_logins(hosts: &[&str]) -> Self {
        let lab = || {
            let lab = Lab::empty("own");
            let mut up = lab.command(&[&["up"], hosts].concat());
            assert!(
                up.envs([("LAB_FAMILY", "logins"), ("LAB_LIGHT", "1")]).status().unwrap().success()
            );
            Arc::new(lab)
        };
        let site = Self::in_lab(lab, &[]);
        std::fs::remove_dir_all(site.file("group_vars")).unwrap();
        site.write("inventory.ini", &hosts.join("\n"));
        site.write(".ssh/known_hosts", &std::fs::read_to_string(site.path("known_hosts")).unwrap());
        site.sh(&format!("install -m 600 {} .ssh/lab", site.path("key").display()));
        let entries: String = hosts
            .iter()
            .map(|host| format!("Host {host}\n  HostName {}\n", site.address(host)))
            .collect();
        site.write(
            ".ssh/hosts",
            &format!(
                "{entries}Host *\n  User ops\n  UserKnownHostsFile {}\n",
                site.file(".ssh/known_hosts").display()
            ),
        );
        site.write_ssh_config("");
        site
    }

    /// Boots hosts of a `LAB_FAMILY` that only this test uses.
    pub fn without_cluster(family: &str, hosts: &[&str]) -> Self {
        let lab = || {
            let lab = Lab::empty("own");
            let mut up = lab.command(&[&["up"], hosts].concat());
            assert!(up.env("LAB_FAMILY", family).status().unwrap().success());
            Arc::new(lab)
        };
        Self::in_lab(lab, &[])
    }

    /// Writes ssh_config with `lines` first. Unless they name a key, the lab's key is used.
    pub fn write_ssh_config(&self, lines: &str) {
        let key = if lines.contains("IdentityFile") { "" } else { "IdentityFile @/.ssh/lab" };
        let text = format!("{lines}\nMatch all\nInclude @/.ssh/hosts\n{key}\n");
        self.write(
            ".ssh/config",
            &text.replace("@/", &format!("{}/", self.folder.path().display())),
        );
    }

    /// Replaces the test's settings for a host's sshd with `lines`, and restarts sshd.
    pub fn configure_sshd(&self, host: &str, lines: &str) {
        self.on_with_stdin(
            host,
            "cat >/etc/ssh/sshd_config.d/0-test.conf && sshd -t && systemctl reset-failed ssh && \
             systemctl restart ssh",
            lines,
        );
    }

    /// Runs a script on this machine, in the inventory's folder.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let output = Command::new("sh")
            .args(["-ec", script])
            .current_dir(self.folder.path())
            .output()
            .unwrap();
        assert!(output.status.success(), "{script}: {output:?}");
        String::from_utf8(output.stdout).unwrap().trim().into()
    }

    /// The `muster exec` command that runs `script` on `hosts`. `variables` is JSON or `key=value`.
    pub fn shell_command(&self, hosts: &str, script: &str, variables: &str) -> Command {
        self.muster(&[
            "exec",
            hosts,
            "-i",
            "inventory.ini",
            "--json",
            "-m",
            "shell",
            "-a",
            script,
            "-e",
            variables,
        ])
    }

    pub fn shell(&self, hosts: &str, script: &str, variables: &str) -> Outcome {
        Running::start(self.shell_command(hosts, script, variables)).finish()
    }

    fn in_lab(lab: impl FnOnce() -> Arc<Lab>, workers: &[&str]) -> Self {
        let lock = LAB_LOCK.lock().unwrap_or_else(PoisonError::into_inner);
        let mut site =
            Self { lab: lab(), folder: TempDir::new().unwrap(), workers: Vec::new(), _lock: lock };
        site.write_inventory();
        if !workers.is_empty() {
            site.boot(&[&["up"], workers].concat(), &[]);
        }
        site
    }

    /// Runs `lab up` or `lab vm`, and rewrites the inventory.
    pub fn boot(&mut self, command: &[&str], env: &[(&str, &str)]) {
        self.workers.extend(command[1..].iter().map(|name| name.to_string()));
        assert!(self.command(command).envs(env.iter().copied()).status().unwrap().success());
        self.write_inventory();
    }

    fn write_inventory(&self) {
        self.write_inventory_for("");
    }

    /// Writes an inventory that asks for a release of Kubernetes. If that is empty, it is the
    /// cluster's.
    pub fn write_inventory_for(&self, release: &str) {
        let folder = self.file("").to_string_lossy().into_owned();
        let mut command = self.command(&["inventory", &folder]);
        command.args(self.is_kubespray.then_some("kubespray")).env("LAB_KUBE", release);
        assert!(command.status().unwrap().success());
    }

    /// Gives a host, blank or joined, the layered settings of `tests/lab/guest/untidy`.
    pub fn make_untidy(&self, host: &str) {
        self.run(&["untidy", host]);
    }

    /// Fakes the tools that kubespray's layout needs, so that apt does not fetch their packages.
    pub fn skip_packages(&self, host: &str) {
        self.on(
            host,
            "for name in socat ipset ipvsadm mkfs.xfs; do ln -sf /bin/true /usr/sbin/$name; done",
        );
    }

    /// Variables for the pause image at one of the lab's registries that want a login.
    pub fn private_registry(port: u16, password: Option<&str>) -> String {
        let registry = format!("{BRIDGE}:{port}");
        let login =
            |password| json!({ "registry": registry, "username": "lab", "password": password });
        let url = format!("http://{registry}");
        let variables = json!({
            "kube_image_repo": registry,
            "containerd_registries_mirrors": [{ "prefix": registry, "server": url, "mirrors": [{ "host": url }] }],
            "containerd_registry_auth": Vec::from_iter(password.map(login)),
        });
        variables.to_string()
    }

    /// A path in the inventory's folder, which is also muster's home.
    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.file(name)).unwrap()
    }

    pub fn write(&self, name: &str, text: &str) {
        std::fs::create_dir_all(self.file(name).parent().unwrap()).unwrap();
        std::fs::write(self.file(name), text).unwrap();
    }

    pub fn remove(&self, name: &str) {
        std::fs::remove_file(self.file(name)).unwrap();
    }

    /// Writes an inventory of just these lines. Each is a group's heading or a lab host's name.
    pub fn list_in_inventory(&self, lines: &[&str]) {
        let line = |line: &&str| match line.starts_with('[') {
            true => format!("{line}\n"),
            false => format!("{line} ansible_host={}\n", self.address(line)),
        };
        self.write("inventory.ini", &lines.iter().map(line).collect::<String>());
    }

    /// Writes `admin.conf` for `--kubeconfig`.
    pub fn fetch_kubeconfig(&self) {
        self.write("admin.conf", &self.on("cp1", "cat /etc/kubernetes/admin.conf"));
    }

    /// The muster binary to test. `MUSTER_UNDER_TEST` selects another build, to show that a test
    /// fails without its fix.
    pub fn binary() -> String {
        std::env::var("MUSTER_UNDER_TEST").unwrap_or(env!("CARGO_BIN_EXE_muster").into())
    }

    pub fn muster(&self, args: &[&str]) -> Command {
        let mut command = self.command(&[&["inside", &Self::binary()], args].concat());
        command
            .current_dir(self.folder.path())
            .env("HOME", self.folder.path())
            .env_remove("XDG_CACHE_HOME");
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// Starts any muster command that takes an inventory. `words` is split at spaces.
    pub fn start(&self, words: &str) -> Running {
        Running::start(self.muster(&Vec::from_iter(words.split(' ').chain([
            "-i",
            "inventory.ini",
            "--json",
        ]))))
    }

    pub fn run_muster(&self, words: &str) -> Outcome {
        self.start(words).finish()
    }

    pub fn scale_command(&self, args: &[&str]) -> Command {
        self.muster(&[&["scale", "-i", "inventory.ini", "--json"], args].concat())
    }

    pub fn start_scale(&self, args: &[&str]) -> Running {
        Running::start(self.scale_command(args))
    }

    pub fn scale(&self, args: &[&str]) -> Outcome {
        self.start_scale(args).finish()
    }
}

impl Deref for Site {
    type Target = Lab;

    fn deref(&self) -> &Lab {
        &self.lab
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        let listed = self.command(&["hosts"]).output().unwrap().stdout;
        let listed = String::from_utf8_lossy(&listed);
        let is_test_worker = |host: &&str| {
            self.workers.iter().any(|worker| worker == host) || host.starts_with("workers-")
        };
        let workers: Vec<_> = listed.lines().filter(is_test_worker).collect();
        if workers.is_empty() {
            return;
        }
        self.command(&[&["down"], &*workers].concat()).output().unwrap();
        let delete_objects = "kubectl delete deployments,daemonsets,pdb --all; \
            kubectl delete nodes -l '!node-role.kubernetes.io/control-plane'; \
            kubectl delete pods,csr --all --force";
        let cleanup = &format!(
            "{delete_objects}; kubectl -n kube-system delete --force lease/muster \
             configmap/muster-joining configmap/muster-removed configmap/muster-ordered \
             configmap/muster-maintenance \
             $(kubectl -n kube-system get pods -l k8s-app -o name)"
        );
        self.command(&["on", "cp1", cleanup]).output().unwrap();
    }
}
