//! A throwaway API server: etcd and kube-apiserver as plain processes on loopback.

use crate::{
    cluster::{Api, kubeconfig},
    error::{Context, Error, Result},
    home,
    node::pki::{self, Authority, ClientAuth, ServerAuth, Subject},
    process,
    retry::Backoff,
    yaml,
};
use std::{
    net::TcpListener,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};
use tokio::process::Child;

/// A real API server with no node and no controller. Dropping it ends its processes and removes its data.
///
/// `etcd` and `kube-apiserver` come from `KUBEBUILDER_ASSETS`, or else from the `PATH`.
pub struct ApiServer {
    processes: Vec<(&'static str, Child)>,
    arguments: Vec<String>,
    api: Api,
    directory: tempfile::TempDir,
}

impl ApiServer {
    /// Starts one and waits until it is ready. `flags` go to kube-apiserver, after kindlab's own.
    pub async fn start(flags: &[String]) -> Result<Self> {
        let mut attempts = 0;
        loop {
            attempts += 1;
            match Self::attempt(flags).await {
                // Another program can take a port between its choice and its use.
                Err(error) if attempts < 4 && error.details().concat().contains("address already in use") => {}
                result => return result,
            }
        }
    }

    async fn attempt(flags: &[String]) -> Result<Self> {
        program("kube-apiserver")?;
        let directory =
            tempfile::Builder::new().prefix("kindlab-api-").tempdir().context("cannot make a temporary directory")?;
        let listeners = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0"));
        let ports: Vec<_> = listeners
            .into_iter()
            .map(|it| it?.local_addr())
            .collect::<Result<_, _>>()
            .context("cannot find a free port")?;
        let (clients, peers) = (format!("http://{}", ports[0]), format!("http://{}", ports[1]));
        let etcd = format!(
            "--data-dir=etcd --listen-client-urls={clients} --advertise-client-urls={clients} --listen-peer-urls={peers} --initial-advertise-peer-urls={peers} \
             --initial-cluster=default={peers} --unsafe-no-fsync --heartbeat-interval=10 --election-timeout=100"
        );
        let etcd = spawn(directory.path(), "etcd", etcd.split(' '))?;

        let authority = Authority::open(Subject { name: "kindlab-rehearsal", ..Default::default() }.self_signed()?)?;
        let serving = authority.issue(&Subject {
            name: "kube-apiserver",
            hosts: vec!["127.0.0.1".into()],
            usages: &[ServerAuth],
            ..Default::default()
        })?;
        let admin = authority.issue(&Subject {
            name: "admin",
            group: Some("system:masters"),
            usages: &[ClientAuth],
            ..Default::default()
        })?;
        let accounts = tokio::task::spawn_blocking(|| pki::rsa_pair(2048)).await.context("cannot make a key")??;
        let names = kubeconfig::Names { cluster: "rehearsal", user: "rehearsal", context: "rehearsal" };
        let config = kubeconfig::single(
            &names,
            kubeconfig::server(&ports[2].to_string(), &authority.pair.public),
            kubeconfig::embedded(&admin.public_and_key()),
        );
        let files = [
            ("ca.crt", &authority.pair.public),
            ("tls.crt", &serving.public),
            ("tls.key", &serving.key),
            ("sa.key", &accounts.key),
            ("kubeconfig", &yaml::to_string(&config)),
        ];
        files
            .iter()
            .try_for_each(|(name, text)| home::write(&directory.path().join(name), text.as_bytes()).map(drop))?;
        // Without a controller manager, no namespace ever gets the service account that pods need.
        let own = format!(
            "--etcd-servers={clients} --bind-address=127.0.0.1 --secure-port={} --advertise-address=127.0.0.1 --endpoint-reconciler-type=none \
             --client-ca-file=ca.crt --tls-cert-file=tls.crt --tls-private-key-file=tls.key --service-account-key-file=sa.key --service-account-signing-key-file=sa.key \
             --service-account-issuer=https://kubernetes.default.svc --authorization-mode=RBAC --allow-privileged=true --disable-admission-plugins=ServiceAccount \
             --service-cluster-ip-range=10.96.0.0/16",
            ports[2].port()
        );
        let arguments = own.split(' ').map(String::from).chain(flags.iter().cloned()).collect();
        let mut server = Self {
            processes: vec![("etcd", etcd)],
            arguments,
            api: Api::connect(kubeconfig::parse(&config)?, None).await?,
            directory,
        };
        server.restart().await.map(|()| server)
    }

    /// Kills kube-apiserver, starts it again on the same port and data, and waits until it is ready.
    pub async fn restart(&mut self) -> Result<()> {
        for (_, mut child) in self.processes.split_off(1) {
            child.kill().await.context("cannot stop kube-apiserver")?;
        }
        self.processes.push((
            "kube-apiserver",
            spawn(self.directory.path(), "kube-apiserver", self.arguments.iter().map(String::as_str))?,
        ));
        let (began, mut backoff) = (Instant::now(), Backoff::up_to(Duration::from_millis(40)));
        while self.api.readiness(&[]).await.is_some() {
            for (name, child) in &mut self.processes {
                let ended = child.try_wait().is_ok_and(|it| it.is_some());
                if ended || (*name != "etcd" && began.elapsed() > Duration::from_secs(90)) {
                    let log =
                        std::fs::read_to_string(self.directory.path().join(format!("{name}.log"))).unwrap_or_default();
                    return Err(Error::failed(format!(
                        "`{name}` {}",
                        if ended { "exited" } else { "did not become ready" }
                    ))
                    .detail(process::last_lines(&log, 10)));
                }
            }
            backoff.pause().await;
        }
        Ok(())
    }

    /// A kubeconfig with all rights, whose one context is `rehearsal`.
    pub fn kubeconfig(&self) -> PathBuf {
        self.directory.path().join("kubeconfig")
    }

    /// A client with all rights.
    pub fn client(&self) -> kube::Client {
        self.api.client.clone()
    }

    pub(crate) fn api(&self) -> &Api {
        &self.api
    }
}

fn program(name: &str) -> Result<PathBuf> {
    let assets = std::env::var_os("KUBEBUILDER_ASSETS").unwrap_or_default();
    which::which_in(name, Some(assets), ".").or_else(|_| which::which(name)).map_err(|_| {
        Error::failed(format!("`{name}` is neither in KUBEBUILDER_ASSETS nor on the PATH"))
            .hint("`scripts/rehearse` in kindlab's repository installs etcd and kube-apiserver, and so does `setup-envtest use`")
    })
}

fn spawn<'a>(directory: &Path, name: &str, arguments: impl Iterator<Item = &'a str>) -> Result<Child> {
    let program = std::path::absolute(program(name)?);
    let start = || {
        let log = std::fs::File::create(directory.join(format!("{name}.log")))?;
        process::command(program?).args(arguments).current_dir(directory).stdout(log.try_clone()?).stderr(log).spawn()
    };
    start().with_context(|| format!("cannot start `{name}`"))
}
