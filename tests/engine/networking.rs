//! Several clusters, racks, faults under Services, and `forward`. These run unchanged on stock images.

use crate::{
    bed::Bed,
    support::{Running, step},
};
use serde_json::json;
use std::io::{Read, Write};

#[test]
#[ignore = "needs an engine"]
fn two_clusters_reach_each_other_from_every_node_and_after_a_restart() {
    let bed = Bed::new();
    bed.lab(&format!(
        "clusters: [{{name: {0}-a, workers: 1, metallb: {{}}}}, {{name: {0}-b, workers: 1, calico: {{}}}}]",
        bed.name
    ));
    let report = bed.json("kindlab up --kubeconfig-dir kubeconfigs");
    let gate = format!("{}-b: pods and Services answer other clusters", bed.name);
    assert!(step(&report, &gate)["detail"].as_str().unwrap().ends_with("10.95.0.10 answer 2 nodes"));
    assert_eq!(
        bed.ok(&format!("kubectl --kubeconfig kubeconfigs/{}-b get nodes -o name", bed.name)).lines().count(),
        2
    );

    // A pod away from the node through which its cluster is entered.
    bed.ok(&format!("kindlab load busybox:1.37 --nodes {}-b-worker", bed.name));
    let kubectl = format!("kubectl --context kind-{}-b", bed.name);
    bed.ok(&format!("{kubectl} run web --image busybox:1.37 --command -- httpd -f -p 80 -h /etc"));
    let fetch = || {
        let address = format!("$({kubectl} get pod web -o jsonpath={{.status.podIP}})");
        let request = r#"exec 3<>/dev/tcp/\$0/80; printf \"GET /passwd HTTP/1.0\n\n\" >&3; grep -q root <&3"#;
        for node in ["a-control-plane", "a-worker"] {
            bed.eventually(&format!(r#"sh -c '$0 exec {node} -- timeout 2 bash -c "{request}" {address}' kindlab"#));
        }
    };
    fetch();
    // Nothing of kindlab's takes part in this restart.
    bed.ok(&format!("docker restart --timeout 0 {}", bed.containers().join(" ")));
    fetch();
    bed.eventually("kindlab status");
    bed.exec("a-worker", "ip route replace unreachable 10.243.0.0/16");
    bed.run("kindlab status").exits(1, &[&gate, &format!("from {}-a-worker", bed.name)]);
    bed.down();
}

#[test]
#[ignore = "needs an engine"]
fn the_racks_of_a_leaf_spine_fabric_answer_a_client_beyond_the_spines() {
    let bed = Bed::new();
    let report = bed.shipped("leaf-spine.yaml").json("kindlab up --timeout 5m");
    let detail = step(&report, "pool default answers")["detail"].as_str().unwrap();
    assert!(detail.contains(&format!("{}-client", bed.name)) && detail.ends_with("over 2 next hops"), "{detail}");
    bed.down();
}

#[test]
#[ignore = "needs an engine"]
fn a_route_goes_with_a_cut_link_and_comes_back_and_forward_follows_services() {
    let bed = Bed::new();
    // Bounds belong to the benchmark.
    let text = bed.shipped("bfd-failover.yaml").read("kindlab.yaml");
    bed.write("kindlab.yaml", &*regex::Regex::new(r"within: \w+").unwrap().replace_all(&text, "trials: 1"));
    let report = bed.json("kindlab up");
    let [quick, slow] = ["step with-bfd", "step without-bfd"].map(|it| &step(&report, it)["failover"]["trials"][0]);
    assert!(quick["bfdDownMs"].is_i64() && slow["bfdDownMs"].is_null(), "{quick} {slow}");
    assert!(slow["withdrawnMs"].as_i64() > Some(5000) && quick["outageMs"].as_i64() < slow["outageMs"].as_i64());

    let mut watch = Running::start(&bed, "kindlab status --watch -o json");
    let mut announced = |by: &[&str]| {
        let nodes = json!(by.iter().map(|it| format!("{}-{it}", bed.name)).collect::<Vec<_>>());
        watch.until(|it| it["services"][0]["announcedBy"] == nodes)
    };
    announced(&["worker", "worker2"]);
    bed.ok("kindlab fault cut worker");
    assert_eq!(announced(&["worker2"])["faults"], json!([format!("cut {}-worker", bed.name)]));
    bed.ok("kindlab fault heal");
    announced(&["worker", "worker2"]);

    let mut forward = Running::start(&bed, "kindlab forward -o json");
    let local = forward.until(|it| it["service"] == "default/web")["local"].as_str().unwrap().to_owned();
    assert!(local.starts_with("127.0.0.1:"));
    let (mut socket, mut answer) = (std::net::TcpStream::connect(&local).unwrap(), String::new());
    socket.write_all(b"GET /passwd HTTP/1.0\r\n\r\n").unwrap();
    socket.shutdown(std::net::Shutdown::Write).unwrap();
    socket.read_to_string(&mut answer).unwrap();
    assert!(answer.contains("root:"), "{answer}");
    bed.ok("kubectl delete service web");
    forward.until(|it| it["remote"].is_null());
    assert!(std::net::TcpStream::connect(&local).is_err());
}
