//! MetalLB.

use super::{Addon, edit};
use crate::{
    download::Download,
    error::Result,
    json::{Json, without_unset},
    lab::{
        cluster::{CONTROL_PLANE_LABEL, Cluster},
        metallb::{MetalLb, Mode, Peer},
        versions,
    },
    node::pki::{ServerAuth, Subject},
    object::{CRD, Object},
};
use base64::prelude::*;
use serde::Serialize;
use serde_json::{Value, json};

pub const ADDON: Addon = Addon { name: "metallb", manifest, adapt };
pub const NAMESPACE: &str = "metallb-system";
pub const EXCLUDED_LABEL: &str = "node.kubernetes.io/exclude-from-external-load-balancers";

/// Each webhook's Secret and Service.
const WEBHOOKS: [(&str, &str); 2] =
    [("metallb-webhook-cert", "metallb-webhook-service"), ("frr-k8s-webhook-server-cert", "frr-k8s-webhook-service")];

fn manifest(cluster: &Cluster) -> Option<Download> {
    let metallb = cluster.metallb.as_ref()?;
    let (version, [native, frr]) = versions::release(&versions::METALLB, metallb.version.as_deref())?;
    let (mode, sha256) = if metallb.mode == Some(Mode::FrrK8s) { ("frr-k8s", frr) } else { ("native", native) };
    Some(Download::pinned(
        format!("https://raw.githubusercontent.com/metallb/metallb/v{version}/config/manifests/metallb-{mode}.yaml"),
        sha256,
    ))
}

/// kubeadm excludes control planes from announcing, which in a cluster of nothing else would leave nobody.
pub fn control_planes_announce(cluster: &Cluster) -> bool {
    cluster.context.is_none() && cluster.control_planes() == cluster.nodes.len()
}

fn adapt(cluster: &Cluster, objects: &mut Vec<Object>) {
    for (name, pod) in edit::pods(objects) {
        match name.as_str() {
            // On the host's network they need not wait for the CNI, and every node must have its sessions.
            "speaker" | "frr-k8s-daemon" => pod["tolerations"] = json!([{"operator": "Exists"}]),
            "frr-k8s-statuscleaner" => pod["tolerations"]
                .append(json!({"key": "node.kubernetes.io/not-ready", "operator": "Exists", "effect": "NoSchedule"})),
            _ => pod["tolerations"]
                .append(json!({"key": CONTROL_PLANE_LABEL, "operator": "Exists", "effect": "NoSchedule"})),
        }
    }
    for (_, pod) in edit::pods(objects) {
        // Starting that early, they could dial the API's Service before kube-proxy serves it, and exit.
        let is_early = pod["hostNetwork"] == true && cluster.context.is_none();
        for container in pod["containers"].items_mut() {
            // 0.15.3 names a registry that has been shut down.
            container["image"] =
                container["image"].text().replace("gcr.io/kubebuilder/", "registry.k8s.io/kubebuilder/").into();
            if is_early {
                edit::set_variable(container, "KUBERNETES_SERVICE_HOST", &crate::node::endpoint_name(cluster));
                edit::set_variable(container, "KUBERNETES_SERVICE_PORT", &crate::node::API_PORT.to_string());
            }
        }
    }
    let debounce_is_a_flag = cluster.metallb.as_ref().is_some_and(|it| !it.is_before_0_16());
    let flags = [
        ("controller", "--disable-cert-rotation=true", true),
        ("frr-k8s-statuscleaner", "--disable-cert-rotation=true", true),
        ("speaker", "--ignore-exclude-lb=true", control_planes_announce(cluster)),
        // FRR is otherwise reloaded 3 s after each change.
        ("frr-k8s-daemon", "--bgp-debounce-timeout=100", debounce_is_a_flag),
    ];
    for (workload, flag, _) in flags.into_iter().filter(|(.., wanted)| *wanted) {
        edit::container(objects, workload).for_each(|container| container["args"].append(flag.into()));
    }
    edit::hasten_probes(objects);
    objects.push(Object::new("v1", "Secret", Some(NAMESPACE), "memberlist", json!({})));
}

/// Fills the Secrets that MetalLB would make itself, a minute later, and has the API server trust its webhooks.
///
/// Those in `existing` are kept: nothing renews them, and a new one would cut running pods off.
pub fn fill_secrets(objects: &mut [Object], existing: &[Value]) -> Result<()> {
    let kept = |name: &str, key: &str| {
        existing
            .iter()
            .find(|it| it["metadata"]["name"] == name && it["data"][key].is_string())
            .map(|it| it["data"].clone())
    };
    let fill = |objects: &mut [Object], name: &str, data: Value| {
        objects
            .iter_mut()
            .filter(|it| it.kind() == "Secret" && it.name() == name)
            .for_each(|it| it.value["data"] = data.clone());
    };
    let key =
        || json!({"secretkey": BASE64_STANDARD.encode(BASE64_STANDARD_NO_PAD.encode(rand::random::<[u8; 16]>()))});
    fill(objects, "memberlist", kept("memberlist", "secretkey").unwrap_or_else(key));
    for (secret, service) in WEBHOOKS {
        let host = format!("{service}.{NAMESPACE}.svc");
        let data = match kept(secret, "tls.crt") {
            Some(data) => data,
            None => {
                let pair = Subject { name: service, hosts: vec![host], usages: &[ServerAuth], ..Default::default() }
                    .self_signed()?;
                json!({"tls.crt": BASE64_STANDARD.encode(pair.public), "tls.key": BASE64_STANDARD.encode(pair.key)})
            }
        };
        for client in objects.iter_mut().flat_map(webhook_clients).filter(|it| it["service"]["name"] == service) {
            client["caBundle"] = data.get("ca.crt").unwrap_or(&data["tls.crt"]).clone();
        }
        fill(objects, secret, data);
    }
    Ok(())
}

fn webhook_clients(object: &mut Object) -> Vec<&mut Value> {
    match object.kind() {
        CRD => object.value.pointer_mut("/spec/conversion/webhook/clientConfig").into_iter().collect(),
        "ValidatingWebhookConfiguration" => {
            object.value["webhooks"].items_mut().iter_mut().map(|it| &mut it["clientConfig"]).collect()
        }
        _ => Vec::new(),
    }
}

/// The lab's own objects, in two stages: the second refers to the first. `peers` are complete, with their addresses.
pub fn resources(metallb: &MetalLb, peers: &[Peer]) -> [Vec<Object>; 2] {
    fn resource(kind: &str, name: Option<&str>, spec: impl Serialize) -> Object {
        let version = if kind == "BGPPeer" { "metallb.io/v1beta2" } else { "metallb.io/v1beta1" };
        Object::new(
            version,
            kind,
            Some(NAMESPACE),
            name.unwrap_or_default(),
            json!({"spec": without_unset(json!(spec))}),
        )
    }
    let pools = metallb.pools.iter().map(|pool| {
        let mut object = resource("IPAddressPool", Some(&pool.name), pool);
        pool.labels.iter().for_each(|(key, value)| object.value["metadata"]["labels"][key] = json!(value));
        object
    });
    let profiles = metallb.bfd_profiles.iter().map(|it| resource("BFDProfile", it.name.as_deref(), it));
    let aliases = (!metallb.communities.is_empty())
        .then(|| resource("Community", Some("aliases"), json!({"communities": metallb.communities})));
    let secrets = metallb.secrets.iter().map(|it| {
        Object::new("v1", "Secret", Some(NAMESPACE), &it.name, json!({"type": "kubernetes.io/basic-auth", "data": {"password": BASE64_STANDARD.encode(it.password.to_string())}}))
    });
    let l2 = metallb.l2_advertisements.iter().map(|it| resource("L2Advertisement", it.name.as_deref(), it));
    let bgp = metallb.bgp_advertisements.iter().map(|it| resource("BGPAdvertisement", it.name.as_deref(), it));
    let peers = peers.iter().map(|it| resource("BGPPeer", it.name.as_deref(), it));
    [pools.chain(profiles).chain(aliases).chain(secrets).collect(), peers.chain(l2).chain(bgp).collect()]
}

/// An object that MetalLB's webhook judges, and that can clash with none of the lab's.
pub fn webhook_probe() -> Object {
    Object::new("metallb.io/v1beta1", "Community", Some(NAMESPACE), "kindlab-probe", json!({"spec": {}}))
}

/// An object that only frr-k8s's webhook judges. Speakers cannot configure FRR until that answers.
pub fn frr_webhook_probe() -> Object {
    Object::new("frrk8s.metallb.io/v1beta1", "FRRConfiguration", Some(NAMESPACE), "kindlab-probe", json!({"spec": {}}))
}
