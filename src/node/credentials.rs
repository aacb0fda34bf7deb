//! The certificates and kubeconfigs that kubeadm would make, with its names and at its paths.

use super::{
    Node,
    kubeadm::{self, Config},
    pki::{Authority, ClientAuth, Pair, ServerAuth, Subject},
};
use crate::{
    archive::{File, Files},
    cluster::kubeconfig,
    error::{Context, Result},
    json::Json,
    yaml,
};
use itertools::Itertools;
use serde_json::{Value, json};
use std::net::SocketAddr;

pub const DIRECTORY: &str = "/etc/kubernetes";
pub const ADMIN: &str = "/etc/kubernetes/admin.conf";
pub const SUPER_ADMIN: &str = "/etc/kubernetes/super-admin.conf";
const KUBELET_CERTIFICATE: &str = "/var/lib/kubelet/pki/kubelet-client-current.pem";

/// Podman would put an uploaded file underneath the `/var` volume. The kubelet can rotate only a symbolic link.
pub const INSTALL_KUBELET_CERTIFICATE: &str = "mkdir -p /var/lib/kubelet/pki; cp -p /kind/kubelet-client-issued.pem /var/lib/kubelet/pki; \
    ln -sf /var/lib/kubelet/pki/kubelet-client-issued.pem /var/lib/kubelet/pki/kubelet-client-current.pem";

/// What all control planes share. The first one's files are the only record of it.
pub struct Keys {
    cluster: Authority,
    front_proxy: Authority,
    etcd: Authority,
    service_accounts: Pair,
    directory: String,
    rsa_bits: Option<usize>,
}

impl Keys {
    pub fn directory(config: &Config) -> &str {
        config.cluster["certificatesDir"].as_str().unwrap_or("/etc/kubernetes/pki").trim_end_matches('/')
    }

    /// Takes what `existing` has, from an earlier run or from the user's mounts, and makes the rest.
    pub fn new(config: &Config, existing: &Files, service_accounts: impl FnOnce() -> Result<Pair>) -> Result<Self> {
        let directory = Self::directory(config).to_owned();
        let rsa_bits = config.cluster["encryptionAlgorithm"].text().strip_prefix("RSA-").and_then(|it| it.parse().ok());
        let found = |stem: &str, public: &str| {
            let read = |extension: &str| existing.get(&format!("{directory}/{stem}.{extension}")).cloned();
            Some(Pair { public: read(public)?, key: read("key")? })
        };
        let authority = |stem: &str, name: &str| {
            let make = || Subject { name, hosts: vec![name.into()], rsa_bits, ..Default::default() }.self_signed();
            Authority::open(found(stem, "crt").map_or_else(make, Ok)?)
                .with_context(|| format!("cannot use `{directory}/{stem}.crt`"))
        };
        Ok(Self {
            cluster: authority("ca", "kubernetes")?,
            front_proxy: authority("front-proxy-ca", "front-proxy-ca")?,
            etcd: authority("etcd/ca", "etcd-ca")?,
            service_accounts: found("sa", "pub").map_or_else(service_accounts, Ok)?,
            directory,
            rsa_bits,
        })
    }

    pub fn token(&self) -> String {
        kubeadm::token(&self.service_accounts.key)
    }

    /// `config` is the one that the node's static pods are made from.
    pub fn control_plane_files(&self, node: &Node, config: &Config, first: bool) -> Result<Vec<File>> {
        let (name, endpoint) = (registered_name(node, &config.init), &config.init["localAPIEndpoint"]);
        let address = endpoint["advertiseAddress"].text().parse().context("cannot read `advertiseAddress`")?;
        let local =
            SocketAddr::new(address, endpoint["bindPort"].as_u64().map_or(super::API_PORT, |it| it as u16)).to_string();
        let shared = config.cluster["controlPlaneEndpoint"].as_str().unwrap_or(&local);
        let hosts = |fixed: &[&str], extra: &Value| {
            let own = [name.to_owned(), address.to_string()].into_iter().chain(fixed.iter().map(|it| it.to_string()));
            own.chain(extra.items().iter().map(Json::plain)).filter(|it| !it.is_empty()).unique().collect_vec()
        };
        let service_ip = config
            .service_range()
            .and_then(|it| it.hosts().find(|host| *host != it.network()))
            .context("cannot read `serviceSubnet`")?;
        let shared_host = shared.rsplit_once(':').map_or(shared, |(host, _)| host).trim_matches(['[', ']']);
        let (service, service_ip) = (format!("kubernetes.default.svc.{}", config.dns_domain()), service_ip.to_string());
        let api_hosts = hosts(
            &["kubernetes", "kubernetes.default", "kubernetes.default.svc", &service, &service_ip, shared_host],
            &config.cluster["apiServer"]["certSANs"],
        );
        let etcd_hosts =
            |field: &str| hosts(&["localhost", "127.0.0.1", "::1"], &config.cluster["etcd"]["local"][field]);
        let server = |name, hosts, usages| Subject { name, hosts, usages, rsa_bits: self.rsa_bits, group: None };
        let leaves = [
            ("apiserver", &self.cluster, server("kube-apiserver", api_hosts, &[ServerAuth])),
            // Up to 1.35 this group is what lets the API server reach kubelets. Later versions bind the name as well.
            (
                "apiserver-kubelet-client",
                &self.cluster,
                self.client("kube-apiserver-kubelet-client", Some("kubeadm:cluster-admins")),
            ),
            ("front-proxy-client", &self.front_proxy, self.client("front-proxy-client", None)),
            ("apiserver-etcd-client", &self.etcd, self.client("kube-apiserver-etcd-client", None)),
            ("etcd/healthcheck-client", &self.etcd, self.client("kube-etcd-healthcheck-client", None)),
            ("etcd/server", &self.etcd, server(name, etcd_hosts("serverCertSANs"), &[ServerAuth, ClientAuth])),
            ("etcd/peer", &self.etcd, server(name, etcd_hosts("peerCertSANs"), &[ServerAuth, ClientAuth])),
        ];
        let authorities = [("ca", &self.cluster), ("front-proxy-ca", &self.front_proxy), ("etcd/ca", &self.etcd)];
        let accounts = ["pub", "key"].into_iter().zip(self.service_accounts.public_and_key());
        let mut files = accounts
            .map(|(extension, pem)| File::private(format!("{}/sa.{extension}", self.directory), pem))
            .collect_vec();
        files.extend(authorities.iter().flat_map(|(stem, it)| self.pair_files(stem, &it.pair)));
        for (stem, authority, subject) in leaves {
            files.extend(self.pair_files(stem, &authority.issue(&subject)?));
        }
        let users = [
            ("admin", shared, self.client("kubernetes-admin", Some("kubeadm:cluster-admins"))),
            ("controller-manager", &local, self.client("system:kube-controller-manager", None)),
            ("scheduler", &local, self.client("system:kube-scheduler", None)),
        ];
        let super_admin =
            first.then(|| ("super-admin", shared, self.client("kubernetes-super-admin", Some("system:masters"))));
        for (file, server, subject) in users.into_iter().chain(super_admin) {
            let user = kubeconfig::embedded(&self.cluster.issue(&subject)?.public_and_key());
            files.push(self.kubeconfig(&format!("{DIRECTORY}/{file}.conf"), config, server, subject.name, user));
        }
        files.extend(self.kubelet_files(name, config, &local)?.0);
        Ok(files)
    }

    /// `first` is the first control plane's configuration.
    pub fn worker_files(&self, node: &Node, own: &Config, first: &Config) -> Result<Vec<File>> {
        let (name, server) = (registered_name(node, &own.join), first.cluster["controlPlaneEndpoint"].text());
        let (kubelet, pair) = self.kubelet_files(name, first, server)?;
        let discovery = self.kubeconfig(
            kubeadm::DISCOVERY,
            first,
            server,
            &format!("system:node:{name}"),
            kubeconfig::embedded(&pair.public_and_key()),
        );
        Ok(kubelet
            .into_iter()
            .chain([discovery, File::public(format!("{DIRECTORY}/pki/ca.crt"), &self.cluster.pair.public)])
            .collect())
    }

    /// What a kubelet has after its TLS bootstrap, once [`INSTALL_KUBELET_CERTIFICATE`] has run.
    fn kubelet_files(&self, node: &str, config: &Config, server: &str) -> Result<([File; 2], Pair)> {
        let user = format!("system:node:{node}");
        let pair = self.cluster.issue(&self.client(&user, Some("system:nodes")))?;
        let by_path = json!({"client-certificate": KUBELET_CERTIFICATE, "client-key": KUBELET_CERTIFICATE});
        let kubeconfig = self.kubeconfig(&format!("{DIRECTORY}/kubelet.conf"), config, server, &user, by_path);
        Ok(([File::private("/kind/kubelet-client-issued.pem", pair.public_and_key().concat()), kubeconfig], pair))
    }

    fn client<'a>(&self, name: &'a str, group: Option<&'a str>) -> Subject<'a> {
        Subject { name, group, usages: &[ClientAuth], hosts: Vec::new(), rsa_bits: self.rsa_bits }
    }

    fn pair_files(&self, stem: &str, pair: &Pair) -> [File; 2] {
        [
            File::public(format!("{}/{stem}.crt", self.directory), &pair.public),
            File::private(format!("{}/{stem}.key", self.directory), &pair.key),
        ]
    }

    fn kubeconfig(&self, path: &str, config: &Config, server: &str, user: &str, credentials: Value) -> File {
        let cluster = config.cluster["clusterName"].text();
        let names = kubeconfig::Names { cluster, user, context: &format!("{user}@{cluster}") };
        File::private(
            path,
            yaml::to_string(&kubeconfig::single(
                &names,
                kubeconfig::server(server, &self.cluster.pair.public),
                credentials,
            )),
        )
    }
}

/// The name of a node's Node object, given its InitConfiguration or JoinConfiguration.
pub fn registered_name<'a>(node: &'a Node, document: &'a Value) -> &'a str {
    document["nodeRegistration"]["name"].as_str().unwrap_or(&node.name)
}
