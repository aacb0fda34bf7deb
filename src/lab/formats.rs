//! Rewrites a kind config or an Istio topology as a lab file, keeping each value's position.

use super::{Lab, cluster::Cluster};
use crate::{
    error::suggest,
    yaml::{Content, Node, Problem, Source},
};

#[derive(PartialEq)]
pub enum Format {
    Lab,
    Kind,
    Istio,
}

const HEADERS: [(&str, &str); 2] = [("kindlab/v1", "Lab"), ("kind.x-k8s.io/v1alpha4", "Cluster")];
const START: &str = "start it with `apiVersion: kindlab/v1` and `kind: Lab`";

pub fn to_lab(source: &Source, mut documents: Vec<Node>) -> Result<(Format, Node), Problem> {
    documents.retain(|it| !it.is_null());
    if let Some(second) = documents.get(1) {
        return Err(source.problem(
            second.at,
            "a second document starts here",
            "keep one lab to a file, and put manifests in a step's `apply`",
        ));
    }
    let mut root = documents.pop().ok_or_else(|| source.problem(Default::default(), "the file is empty", START))?;
    if matches!(root.content, Content::List(_)) {
        return istio(source, root).map(|it| (Format::Istio, it));
    }
    let header = |field: &str| {
        let missing = || source.problem(root.at, format!("field `{field}` is missing"), START);
        root.get(field).and_then(|it| Some((it.as_str()?, it.at))).ok_or_else(missing)
    };
    let ((version, version_at), (kind, kind_at)) = (header("apiVersion")?, header("kind")?);
    let Some((_, expected)) = HEADERS.iter().find(|(known, _)| *known == version) else {
        return Err(source.problem(
            version_at,
            format!("unknown apiVersion `{version}`"),
            suggest(version, HEADERS.map(|it| it.0)),
        ));
    };
    if kind != *expected {
        return Err(source.problem(
            kind_at,
            format!("unknown kind `{kind}` for `{version}`"),
            format!("write `kind: {expected}`"),
        ));
    }
    if kind == "Lab" {
        return Ok((Format::Lab, root));
    }
    root.take("apiVersion");
    root.take("kind");
    Ok((Format::Kind, root.into_element().into_field("clusters")))
}

/// All the clusters share one of the engine's networks, so Istio's `network` is a mesh.
fn istio(source: &Source, mut root: Node) -> Result<Node, Problem> {
    let mut clusters = Vec::new();
    for entry in root.elements_mut().iter() {
        match entry.get("kind").map(|it| (it.as_str().unwrap_or_default(), it.at)) {
            None | Some(("Kubernetes", _)) => {}
            // These are no clusters to Istio's provisioner either.
            Some(("Fake" | "StaticVM", _)) => continue,
            Some((other, at)) => {
                return Err(source.problem(
                    at,
                    format!("unknown kind `{other}` in an Istio topology"),
                    "write `Kubernetes`",
                ));
            }
        }
        let field = |spellings: [&str; 2], key: &str| {
            Some((key.to_owned(), spellings.iter().find_map(|it| entry.get(it))?.clone()))
        };
        let name = field(["cluster_name", "clusterName"], "name").filter(|(_, it)| !it.is_null());
        let name = name.ok_or_else(|| {
            source.problem(
                entry.at,
                "this entry has no `clusterName`",
                "a list is read as an Istio topology; for a lab, ".to_owned() + START,
            )
        })?;
        let ranges =
            [field(["pod_subnet", "podSubnet"], "podSubnet"), field(["svc_subnet", "svcSubnet"], "serviceSubnet")];
        let networking = ("networking".to_owned(), entry.beside(Content::Map(ranges.into_iter().flatten().collect())));
        let fields = [name, networking].into_iter().chain(field(["network_id", "network"], "mesh"));
        clusters.push(entry.beside(Content::Map(fields.collect())));
    }
    Ok(root.beside(Content::List(clusters)).into_field("clusters"))
}

/// Makes each of the lab's clusters a copy of the base's only one, but for its name, mesh and ranges.
pub fn rebase(lab: &mut Lab, base: &Lab) -> Option<()> {
    let [base] = base.clusters.as_slice() else { return None };
    for cluster in &mut lab.clusters {
        let own = std::mem::take(cluster);
        *cluster = Cluster { name: own.name, mesh: own.mesh, ..base.clone() };
        cluster.networking.pod_subnet = own.networking.pod_subnet;
        cluster.networking.service_subnet = own.networking.service_subnet;
    }
    Some(())
}
