//! The comparison with kind, for each public config. Both are stopped where they would first run kubeadm.

use crate::{
    bed::Bed,
    comparison::{differences, outcome},
    support::samples,
};
use serde_json::{Value, json};

fn compare(file: &str, image: &str) -> Option<Vec<Value>> {
    let mut bed = Bed::new();
    // The samples mount their authors' directories, and ask for well-known ports.
    let text = regex::Regex::new(r"(?m)^(\s*(- )?hostPath:) .*$")
        .unwrap()
        .replace_all(&std::fs::read_to_string(file).unwrap(), "$1 ./mounted")
        .into_owned();
    let text = regex::Regex::new(r"(hostPort|apiServerPort): \d+")
        .unwrap()
        .replace_all(&text, |it: &regex::Captures| format!("{}: {}", &it[1], crate::support::free_port()));
    bed.write("kind.yaml", text.replace("containerPath: /dev", "containerPath: /devices")).write("mounted/file", "");
    bed.faults(json!([{"on": "\"kubeadm\",\"init\"", "action": {"status": 400}}]));
    bed.sandbox.environment.push(("KIND_EXPERIMENTAL_DOCKER_NETWORK", bed.name.clone().into()));
    let by_kind = bed.run(&format!("kind create cluster --retain --config kind.yaml --image {image}"));
    let theirs = by_kind.stderr.contains("failed to init node with kubeadm").then(|| outcome(&bed, &bed.calls()));
    bed.ok("kind delete cluster");
    bed.sandbox.environment.retain(|(name, _)| *name != "KIND_EXPERIMENTAL_DOCKER_NETWORK");
    bed.calls();

    // kindlab does not wait for one node before it makes the next, so it is held until all have started.
    bed.faults(json!([{"on": "kubeadm init", "action": "stall"}]));
    let mut child = bed
        .command(&format!("kindlab up -f kind.yaml --image {image} --timeout 1m"))
        .stderr(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = std::io::BufRead::lines(std::io::BufReader::new(child.stderr.take().unwrap())).map(Result::unwrap);
    let ours =
        lines.any(|it| it.starts_with("ok") && it.contains("containers run")).then(|| outcome(&bed, &bed.calls()));
    // The lock names the process that holds it.
    let holder = bed.read(&format!("home/state/locks/{}", bed.name));
    ours.is_some().then(|| bed.ok(&format!("sh -c 'kill -INT {}'", holder.trim().trim_start_matches("process "))));
    lines.for_each(drop);
    child.wait().unwrap();
    assert_eq!(theirs.is_some(), ours.is_some(), "{file}: {by_kind}");
    Some(differences(&theirs?, &ours?))
}

#[test]
#[ignore = "needs the test-bed and the samples"]
fn every_valid_config_gives_kinds_containers_and_kubeadm_documents() {
    let mut report = String::new();
    for file in samples("kind-configs/valid", "yaml") {
        let has_patches = std::fs::read_to_string(&file).unwrap().contains("kubeadmConfigPatches");
        for (api, image) in
            [("v1beta3", "kindlab-testbed/node:latest"), ("v1beta4", "kindlab-testbed/node-1.36:latest")]
                .into_iter()
                .take(1 + usize::from(has_patches))
        {
            let name = file.rsplit('/').next().unwrap();
            match compare(&file, image) {
                None => report += &format!("{name}, {api}: both refuse it\n"),
                Some(found) => {
                    let fields: std::collections::BTreeSet<_> = found
                        .iter()
                        .map(|it| it["path"].as_str().unwrap().splitn(3, '/').last().unwrap().to_owned())
                        .collect();
                    fields.iter().for_each(|field| report += &format!("{name}, {api}: {field}\n"));
                }
            }
        }
    }
    // Each field is from a patch for another API version, which kind drops and kindlab converts.
    insta::assert_snapshot!(report);
}
