//! The checks that need more than the lab itself: patches against kubeadm's documents, and names against the plan.

use super::{Existing, Plan};
use crate::{
    engine::Host,
    error::Error,
    json::Json,
    lab::{
        Lab, Problems, entries,
        step::Step,
        versions::{self, Minor},
    },
    node::{Node, containerd, kubeadm::Config, patch},
};
use serde_json::json;

pub fn all(lab: &Lab, problems: &mut Problems) {
    let plan = problems.is_empty().then(|| Plan::attempt(lab, &Existing::default(), problems)).flatten();
    patches(lab, problems);
    for (path, cluster) in entries("clusters", &lab.clusters) {
        for (path, name) in entries(&format!("{path}/addons"), &cluster.addons) {
            problems.known(path, "add-on without settings", name, crate::addons::listable());
        }
    }
    let Some(plan) = plan else { return };
    problems.unique("container name", plan.members.iter().map(|it| (String::new(), &it.container)));
    for (path, router) in entries("routers", &plan.routers) {
        problems.unique("neighbour address", router.sessions.iter().map(|it| (path.clone(), it.address)));
    }
    for (path, step) in entries("steps", &lab.steps) {
        references(&plan, step, &path, problems);
    }
}

fn report(problems: &mut Problems, path: String, error: &Error) {
    problems.add(
        path,
        error.to_string(),
        error.hints().first().map_or("see kind's documentation of patches", String::as_str),
    );
}

fn patches(lab: &Lab, problems: &mut Problems) {
    let newest = versions::node_image(None).and_then(|it| Minor::of(&it));
    for (index, cluster) in lab.own_clusters() {
        let path = format!("clusters/{index}");
        for (number, (name, settings)) in
            cluster.named_nodes().enumerate().filter(|(_, (_, it))| patch::all(cluster, it).next().is_some())
        {
            let node = Node { cluster, name, settings, addresses: vec![cluster.networking.ip_family.loopback()] };
            let version = Minor::of(settings.image()).or(newest).map(|it| it.to_string()).unwrap_or_default();
            let Ok(mut config) = Config::unpatched(&node, &version, "", &Host::default()) else { continue };
            for patch in patch::all(cluster, settings) {
                let (owner, before) =
                    (if patch.of_node { format!("{path}/nodes/{number}") } else { path.clone() }, config.clone());
                if let Err(error) = patch.apply(&mut config, &node) {
                    report(problems, format!("{owner}/{}", patch.path), &error);
                    config = before;
                }
            }
        }
        let merges = entries(&format!("{path}/containerdConfigPatches"), &cluster.containerd_config_patches)
            .map(|(path, it)| (path, containerd::merge_patch(it).err()));
        let operations = entries(&format!("{path}/containerdConfigPatchesJSON6902"), &cluster.containerd_json_patches)
            .map(|(path, it)| (path, containerd::json_patch(it).err()));
        merges
            .chain(operations)
            .filter_map(|(path, error)| Some((path, error?)))
            .for_each(|(path, error)| report(problems, path, &error));
        let has_mirrors = |it: &String| {
            containerd::merge_patch(it)
                .is_ok_and(|it| it["plugins"]["io.containerd.grpc.v1.cri"]["registry"]["mirrors"].is_object())
        };
        if lab.registry.is_some() && cluster.containerd_config_patches.iter().any(has_mirrors) {
            problems.add(
                format!("{path}/containerdConfigPatches"),
                "containerd refuses `registry.mirrors` beside the lab's `registry`",
                "move the mirrors to `registry.mirrors`",
            );
        }
    }
}

fn references(plan: &Plan, step: &Step, path: &str, problems: &mut Problems) {
    if let Some(name) = step.inside.as_ref().filter(|it| plan.member(it).is_none()) {
        problems.known(format!("{path}/in"), "node, router or host", name, plan.members.iter().map(|it| &it.name));
    }
    if let Some(error) = step.fault.as_ref().and_then(|it| plan.victims(it).err()) {
        report(problems, format!("{path}/fault"), &error);
    }
    if let Some((failover, client)) =
        step.failover.as_ref().zip(step.inside.as_ref().filter(|it| plan.member(it).is_some()))
    {
        let errors = [plan.observers(client, failover).err(), plan.target(failover).err()];
        errors.iter().flatten().for_each(|error| report(problems, format!("{path}/failover"), error));
    }
    let own = [
        ("run", json!(step.run)),
        ("env", json!(step.env)),
        ("wait", json!(step.wait)),
        ("helm", json!(step.helm.as_ref().map(|it| &it.values))),
    ];
    let patches = entries("patches", &step.patches).map(|(path, it)| (path, json!([it.merge, it.json])));
    for (field, value) in own.into_iter().map(|(field, value)| (field.to_owned(), value)).chain(patches) {
        plan.variables.fill(&value).err().inspect(|error| report(problems, format!("{path}/{field}"), error));
    }
    let manifests = entries(&format!("{path}/apply"), step.apply.as_deref().unwrap_or_default());
    for (path, object) in manifests
        .clone()
        .filter(|(_, it)| it.template)
        .flat_map(|(path, it)| it.objects.iter().map(move |object| (path.clone(), object)))
    {
        plan.variables
            .fill(&object.value)
            .err()
            .map(|it| it.within(object.place()))
            .inspect(|error| report(problems, path, error));
    }
    // Downloads and kustomizations are not known yet, and a template's names may be anything.
    let all_known = manifests.clone().all(|(_, it)| !it.objects.is_empty() && !it.template);
    for (path, patch) in entries(&format!("{path}/patches"), &step.patches) {
        if all_known && !manifests.clone().flat_map(|(_, it)| &it.objects).any(|it| patch.target.matches(it)) {
            problems.add(
                format!("{path}/target"),
                "this patch matches none of the step's objects",
                "check its `kind`, `name` and `namespace`",
            );
        }
        if patch.json.iter().flatten().any(|it| it["op"].text().is_empty() || !it["path"].is_string()) {
            problems.add(
                format!("{path}/json"),
                "this is not a list of RFC 6902 operations",
                "each needs `op` and `path`",
            );
        }
    }
}
