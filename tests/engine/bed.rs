//! A sandbox with an engine. Its lab has a name of its own, and is removed when the test ends.

use crate::support::Sandbox;
use serde_json::Value;

pub struct Bed {
    pub sandbox: Sandbox,
    pub name: String,
}

pub fn is_stock() -> bool {
    std::env::var_os("KINDLAB_STOCK").is_some()
}

impl Bed {
    /// Every command gets a proxy of its own. Without the test-bed, and unless stock images were asked for, this panics.
    pub fn new() -> Self {
        let mut sandbox = Sandbox::new();
        sandbox.environment.retain(|(name, _)| *name != "DOCKER_HOST");
        if !is_stock() {
            let programs = std::env::var("TESTBED_PROGRAMS").expect("this tier runs under scripts/testbed");
            sandbox.prefix = vec![format!("{programs}/testbed").into(), "run".into()];
            sandbox.environment.push(("TESTBED_RECORD", sandbox.path("calls").into()));
        }
        let name = format!("t{:08x}", rand::random::<u32>());
        sandbox
            .environment
            .extend([("KIND_CLUSTER_NAME", name.clone().into()), ("KUBECACHEDIR", sandbox.path("kube-cache").into())]);
        Self { sandbox, name }
    }

    pub fn lab(&self, body: &str) -> &Self {
        self.sandbox.lab(&format!("name: {}\n{}", self.name, body.trim_start_matches('\n')));
        self
    }

    /// Takes one of the shipped labs, under this test's name.
    pub fn shipped(&self, file: &str) -> &Self {
        let text = std::fs::read_to_string(crate::support::repository(&format!("configs/{file}"))).unwrap();
        let name = text.lines().find(|it| it.starts_with("name: ")).unwrap();
        self.sandbox.write("kindlab.yaml", text.replace(&format!("{name}\n"), &format!("name: {}\n", self.name)));
        self
    }

    /// For the commands that follow. See the proxy's `Fault`.
    pub fn faults(&mut self, faults: Value) {
        self.sandbox.environment.retain(|(name, _)| *name != "TESTBED_FAULTS");
        self.sandbox.environment.push(("TESTBED_FAULTS", faults.to_string().into()));
    }

    /// The calls to the engine since this was last asked, as they were made.
    pub fn calls(&self) -> Vec<Value> {
        let calls = self.read("calls").lines().map(|it| serde_json::from_str(it).unwrap()).collect();
        self.write("calls", "");
        calls
    }

    pub fn exec(&self, member: &str, script: &str) -> String {
        self.ok(&format!("kindlab exec {member} -- bash -ec {}", shlex::try_quote(script).unwrap())).trim().into()
    }

    pub fn containers(&self) -> Vec<String> {
        let mut names: Vec<_> = self
            .ok(&format!("docker ps --all --filter name={} --format {{{{.Names}}}}", self.name))
            .lines()
            .map(String::from)
            .collect();
        names.sort();
        names
    }

    /// Removes the lab, and asserts that nothing of it is left.
    #[track_caller]
    pub fn down(&self) {
        let volumes = self
            .containers()
            .iter()
            .map(|it| {
                self.ok(&format!("docker inspect {it} --format '{{{{range .Mounts}}}}{{{{.Name}}}} {{{{end}}}}'"))
            })
            .collect::<String>();
        self.ok("kindlab down");
        let left = self.ok("docker volume ls --quiet");
        assert!(!volumes.split_whitespace().any(|it| left.contains(it)));
        self.assert_gone();
    }

    #[track_caller]
    pub fn assert_gone(&self) {
        assert_eq!(self.containers(), [""; 0]);
        assert_eq!(self.ok(&format!("docker network ls --quiet --filter name={}", self.name)), "");
        assert!(!std::fs::read_to_string(self.path("kubeconfig")).unwrap_or_default().contains(&self.name));
        assert!(!self.path(&format!("home/state/labs/{}", self.name)).exists());
    }
}

impl std::ops::Deref for Bed {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Drop for Bed {
    fn drop(&mut self) {
        self.faults(serde_json::json!([]));
        self.run(&format!("kindlab down {}", self.name));
        for container in self.run(&format!("docker ps --all --quiet --filter name={}", self.name)).stdout.lines() {
            self.run(&format!("docker rm --force --volumes {container}"));
        }
        self.run(&format!("docker network rm {}", self.name));
        for snapshot in std::fs::read_dir(self.path("home/state/snapshots")).into_iter().flatten().flatten() {
            self.run(&format!("kindlab snapshot rm {}", snapshot.file_name().display()));
        }
    }
}
