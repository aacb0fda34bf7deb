//! What types alone cannot refuse.

mod cluster;
mod peers;
mod pools;
mod ranges;
mod registry;
mod steps;
mod topology;

use super::{Lab, Problems, entries};

pub fn all(lab: &Lab, problems: &mut Problems) {
    if lab.clusters.is_empty() && lab.routers.is_empty() && problems.is_empty() {
        problems.add("", "the lab has no cluster and no router", "add `clusters: [{}]` for one node");
    }
    topology::check(lab, problems);
    ranges::check(lab, problems);
    steps::check(lab, problems);
    problems.unique("readiness rule for", entries("readiness", &lab.readiness).map(|(path, it)| (path, &it.kind)));
    registry::check(lab, problems);
    cluster::host_ports(lab, problems);
    for (path, it) in entries("clusters", &lab.clusters) {
        cluster::check(lab, it, &path, problems);
        if let Some(metallb) = &it.metallb {
            let path = format!("{path}/metallb");
            pools::check(lab, it, metallb, &path, problems);
            peers::check(lab, it, metallb, &path, problems);
        }
    }
    for (path, image) in entries("images", &lab.images).filter(|(_, it)| it.digest.is_some()) {
        problems.add(
            path,
            format!("`{image}` loses its digest on the way from the engine to a node"),
            "name it by tag",
        );
    }
}
