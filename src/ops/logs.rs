//! `logs`: a directory with all that is needed to debug a lab, and none of its secrets.

use super::Lab;
use crate::{
    cluster::{Api, kubeconfig},
    engine::{Container, Engine},
    error::{Context, Result},
    home,
    json::Json,
    lab::Name,
    plan::settings::PURPOSE_LABEL,
    retry::briefly,
    store::Store,
    yaml,
};
use futures::{TryStreamExt, future::join_all};
use itertools::Itertools;
use regex::Regex;
use serde_json::Value;
use std::{path::Path, sync::LazyLock, time::Duration};

const NODE: &[(&str, &str)] = &[
    ("kubelet.log", "journalctl --no-pager --unit kubelet"),
    ("containerd.log", "journalctl --no-pager --unit containerd"),
    ("journal.log", "journalctl --no-pager --lines 5000"),
    ("images.txt", "crictl images"),
    ("containers.txt", "crictl ps --all"),
    ("kubeadm.conf", "cat /kind/version /kind/kubeadm.conf"),
    ("pods.log", "find /var/log/pods -type f -name '*.log' -exec tail -v -n 2000 {} +"),
];
const ROUTER: &[(&str, &str)] = &[
    ("frr.log", "tail -n 5000 /tmp/frr.log"),
    (
        "frr.txt",
        "vtysh -c 'show running-config' -c 'show bgp summary' -c 'show bgp neighbors' -c 'show bfd peers' -c 'show ip route' -c 'show ipv6 route'",
    ),
];
const ANY: &[(&str, &str)] = &[("network.txt", "ip address; ip route; ip -6 route")];

/// Secrets and ConfigMaps are never among them.
const COLLECTIONS: [&str; 9] = [
    "/api/v1/nodes",
    "/api/v1/pods",
    "/api/v1/services",
    "/api/v1/events",
    "/api/v1/persistentvolumeclaims",
    "/apis/apps/v1/deployments",
    "/apis/apps/v1/daemonsets",
    "/apis/apps/v1/statefulsets",
    "/apis/discovery.k8s.io/v1/endpointslices",
];

/// Each pattern's first group stays, and the rest of its match goes.
static SECRETS: LazyLock<Regex> = LazyLock::new(|| {
    let patterns = [
        r"(-----BEGIN [A-Z ]*PRIVATE KEY-----)[^-]+",
        r"(://)[^/@\s:]*:[^/\s]*@",
        r"()\b[a-z0-9]{6}\.[a-z0-9]{16}\b",
        r"()\beyJ[\w-]+\.[\w-]+\.[\w-]+",
        r"((?i:password)[ :=]+)\S+",
    ];
    Regex::new(&patterns.join("|")).expect("a valid pattern")
});

struct Bundle<'a> {
    directory: &'a Path,
    /// The values of the clusters' Secrets, which programs may have logged.
    secrets: Option<aho_corasick::AhoCorasick>,
}

impl Bundle<'_> {
    fn write(&self, name: &str, text: &str) -> Result<()> {
        let text = SECRETS.replace_all(text, "$1$2$3$4$5<redacted>");
        let text = self
            .secrets
            .as_ref()
            .map_or(text.to_string(), |it| it.replace_all(&text, &vec!["<redacted>"; it.patterns_len()]));
        home::write(&self.directory.join(name), text.as_bytes()).map(drop)
    }
}

/// Whatever cannot be gathered is noted in its file, since a broken lab is the usual subject.
async fn attempt(work: impl Future<Output = Result<String>>) -> String {
    let result = tokio::time::timeout(Duration::from_secs(10), work).await.context("it timed out").flatten();
    result.unwrap_or_else(|error| format!("not gathered: {error}\n"))
}

pub async fn logs(name: &Name, directory: &Path) -> Result<()> {
    let (store, mut apis) = (Store::of(name)?, Vec::new());
    for (_, cluster) in Lab::recorded(name).iter().flat_map(|it| it.spec.own_clusters()).collect_vec() {
        if let Ok(config) = kubeconfig::load(Some(&store.kubeconfig(cluster.name()))) {
            apis.extend(Api::connect(config, None).await.map(|api| (cluster.name().clone(), api)));
        }
    }
    let engine = Engine::connect().await?;
    let containers = briefly(|| engine.containers()).await?.into_iter().filter(|it| it.lab() == &**name).collect_vec();
    containers.first().with_context(|| format!("lab `{name}` has no containers"))?;
    let values = join_all(apis.iter().map(|(_, api)| secret_values(api)).collect_vec()).await.concat();
    let matcher =
        aho_corasick::AhoCorasick::builder().match_kind(aho_corasick::MatchKind::LeftmostLongest).build(&values);
    let bundle = Bundle { directory, secrets: matcher.ok().filter(|_| !values.is_empty()) };
    bundle.write("engine.txt", &format!("kindlab {}\n{:#?}\n", env!("CARGO_PKG_VERSION"), engine.host().await?))?;
    let from_clusters = apis.iter().cartesian_product(COLLECTIONS).map(async |((cluster, api), path)| {
        let text =
            attempt(async { Ok(yaml::to_stream(&api.list(path, &[]).await?.into_iter().map(trimmed).collect_vec())) })
                .await;
        bundle.write(&format!("cluster-{cluster}/{}.yaml", path.rsplit('/').next().unwrap_or(path)), &text)
    });
    let (first, second) = tokio::join!(
        join_all(containers.iter().map(|it| container(&engine, it, &bundle)).collect_vec()),
        join_all(from_clusters.collect_vec())
    );
    first.into_iter().chain(second).collect()
}

async fn secret_values(api: &Api) -> Vec<String> {
    use base64::prelude::*;
    let secrets = tokio::time::timeout(Duration::from_secs(5), api.list("/api/v1/secrets", &[]))
        .await
        .ok()
        .and_then(Result::ok)
        .unwrap_or_default();
    // A bootstrap token's other fields are words such as `true`, and the token itself has a pattern.
    let encoded = secrets
        .iter()
        .filter(|it| it["type"] != "bootstrap.kubernetes.io/token")
        .flat_map(|it| it["data"].as_object())
        .flat_map(|it| it.values())
        .map(Json::plain);
    let decoded = |it: &String| String::from_utf8(BASE64_STANDARD.decode(it).ok()?).ok().map(|it| it.trim().to_owned());
    encoded.flat_map(|it| [decoded(&it), Some(it)]).flatten().filter(|it| it.len() >= 4).collect()
}

fn trimmed(mut object: Value) -> Value {
    json_patch::merge(
        &mut object,
        &serde_json::json!({"metadata": {"managedFields": null, "annotations": {"kubectl.kubernetes.io/last-applied-configuration": null}}}),
    );
    object
}

async fn container(engine: &Engine, container: &Container, bundle: &Bundle<'_>) -> Result<()> {
    let name = &container.name;
    bundle.write(
        &format!("{name}/inspect.json"),
        &attempt(async { Ok(format!("{:#}\n", engine.inspect(name).await?.unwrap_or_default())) }).await,
    )?;
    bundle.write(&format!("{name}/output.log"), &attempt(engine.output(name, 0, false).try_collect()).await)?;
    let own = match container.label(PURPOSE_LABEL) {
        "node" => NODE,
        "router" => ROUTER,
        _ => &[],
    };
    for (file, script) in own.iter().chain(ANY).filter(|_| container.is_running()).collect_vec() {
        let text =
            attempt(async { Ok(engine.run(name, &["sh", "-c", &format!("exec 2>&1; {script}")]).await?.text()) }).await;
        bundle.write(&format!("{name}/{file}"), &text)?;
    }
    Ok(())
}
