//! kind's patch semantics, on both of kubeadm's API versions.

use crate::support::Sandbox;
use serde_json::{Value, json};

const V3: &str = "apiVersion: kubeadm.k8s.io/v1beta3, kind: ClusterConfiguration";
const V4: &str = "apiVersion: kubeadm.k8s.io/v1beta4, kind: ClusterConfiguration";

fn documents(version: &str, fields: &str) -> Value {
    Sandbox::new().lab(&format!("clusters: [{{kubernetes: '{version}', {fields}}}]")).json("kindlab render --kubeadm")
}

fn merged(version: &str, patches: &[String]) -> Value {
    documents(version, &format!("kubeadmConfigPatches: {}", json!(patches)))
}

#[test]
fn arguments_merge_by_name_and_names_in_the_certificate_only_grow() {
    let patch = [
        "{kind: ClusterConfiguration, apiServer: {certSANs: [a, localhost], extraArgs: {v: 3, runtime-config: null}}}"
            .into(),
    ];
    assert_eq!(
        merged("1.35", &patch)[0]["apiServer"],
        json!({"certSANs": ["localhost", "127.0.0.1", "a"], "extraArgs": {"v": "3"}})
    );
    assert_eq!(merged("1.36", &patch)[0]["apiServer"]["extraArgs"], json!([{"name": "v", "value": "3"}]));
}

#[test]
fn a_patch_for_the_other_version_is_converted() {
    let newer = merged(
        "1.36",
        &[format!("{{{V3}, apiServer: {{timeoutForControlPlane: 9m}}, scheduler: {{extraArgs: {{v: '3'}}}}}}")],
    );
    assert_eq!(
        (&newer[0]["apiVersion"], &newer[0]["scheduler"]["extraArgs"]),
        (&json!("kubeadm.k8s.io/v1beta4"), &json!([{"name": "v", "value": "3"}]))
    );
    assert_eq!(
        (&newer[0]["apiServer"]["timeoutForControlPlane"], &newer[1]["timeouts"]),
        (&Value::Null, &json!({"controlPlaneComponentHealthCheck": "9m"}))
    );
    let older = merged("1.35", &[format!("{{{V4}, scheduler: {{extraArgs: [{{name: v, value: '4'}}]}}}}")]);
    assert_eq!(older[0]["scheduler"]["extraArgs"], json!({"v": "4"}));
}

#[test]
fn of_twins_only_the_one_for_the_version_in_use_applies() {
    let twins = [format!("{{{V3}, imageRepository: three}}"), format!("{{{V4}, dns: {{imageTag: four}}}}")];
    for (version, expected) in [("1.35", json!(["three", null])), ("1.36", json!([null, "four"]))] {
        let cluster = &merged(version, &twins)[0];
        assert_eq!(json!([cluster["imageRepository"], cluster["dns"]["imageTag"]]), expected);
    }
}

#[test]
fn json_patches_address_the_version_that_they_name_and_nodes_come_last() {
    let operation = |value: &str| {
        format!(
            "[{{group: kubeadm.k8s.io, version: v1beta3, kind: ClusterConfiguration, patch: '[{{op: add, path: /scheduler/extraArgs/v, value: {value}}}]'}}]"
        )
    };
    let fields = format!(
        "kubeadmConfigPatchesJSON6902: {}, nodes: [{{kubeadmConfigPatchesJSON6902: {}}}]",
        operation("cluster"),
        operation("node")
    );
    assert_eq!(documents("1.36", &fields)[0]["scheduler"]["extraArgs"], json!([{"name": "v", "value": "node"}]));
}
