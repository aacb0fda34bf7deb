//! Public kind configs and Istio topologies, unchanged.

use crate::support::{Sandbox, samples};

#[test]
#[ignore = "needs the samples"]
fn invalid_kind_configs_are_refused_with_their_cause() {
    let causes = [
        "${PROXY_PORT}",
        "unknown field `role`",
        "nOtAReaLFielD",
        "apiVersion `not-valid`",
        "kind `not-valid`",
        "v1alpha3",
        "${IP_FAMILY}",
        "block-scalar.yaml:8:5",
    ];
    let files = samples("kind-configs/invalid", "yaml");
    assert_eq!(files.len(), causes.len());
    for (file, cause) in files.iter().zip(causes) {
        Sandbox::new().run(&format!("kindlab validate -f {file}")).exits(2, &[cause]);
    }
}

#[test]
#[ignore = "needs the samples and kubeadm"]
fn kubeadm_accepts_what_valid_kind_configs_render_to_in_both_api_versions() {
    let (sandbox, files) = (Sandbox::new(), samples("kind-configs/valid", "yaml"));
    assert!(files.len() >= 25);
    for file in files {
        sandbox.ok(&format!("kindlab validate -f {file}"));
        for image in ["kindest/node:v1.34.3", "kindest/node:v1.36.0"] {
            let documents = sandbox.json(&format!("kindlab render --kubeadm -f {file} --image {image}"));
            let is_start = |it: &serde_json::Value| it["kind"] == "ClusterConfiguration";
            let nodes = documents.as_array().unwrap().chunk_by(|_, next| !is_start(next));
            for node in nodes.take(3) {
                // The installed kubeadm knows v1beta4, but not Kubernetes 1.36.
                let text = node
                    .iter()
                    .map(|it| it.to_string().replace("v1.36.0", "v1.34.3"))
                    .collect::<Vec<_>>()
                    .join("\n---\n");
                let ran = sandbox
                    .write("kubeadm.conf", format!("---\n{text}"))
                    .run("kubeadm config validate --config kubeadm.conf");
                // This file patches in a placeholder for its version, and kind's kubeadm would refuse it too.
                if file.contains("topolvm") {
                    ran.exits(1, &["KUBERNETES_VERSION"])
                } else {
                    ran.exits(0, &[])
                };
            }
        }
    }
}

#[test]
#[ignore = "needs the samples"]
fn istio_topologies_plan() {
    let (sandbox, files) = (Sandbox::new(), samples("istio-topologies", "json"));
    assert_eq!(files.len(), 7);
    for file in files {
        let clusters = std::fs::read_to_string(&file).unwrap().matches("\"clusterName\"").count();
        assert_eq!(
            sandbox.json(&format!("kindlab plan --metallb -f {file}"))["pools"].as_array().unwrap().len(),
            clusters,
            "{file}"
        );
    }
}
