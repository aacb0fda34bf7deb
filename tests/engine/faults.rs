//! Kills, broken calls and concurrent runs.

use crate::{
    bed::Bed,
    support::{Ran, kills},
};
use serde_json::json;
use std::process::Stdio;

/// Runs a command to count its calls. Then, for each point, kills it there and runs it again.
fn converges(bed: &mut Bed, command: &str, points: usize, before: impl Fn(&Bed), after: impl Fn(&Bed)) {
    let command = format!("kindlab {command}");
    before(bed);
    bed.write("calls", "").ok(&command);
    // Polls make the count vary.
    let (points, mut killed) = (kills(points, bed.calls().len() * 9 / 10), 0);
    for call in &points {
        before(bed);
        bed.faults(json!([{"on": "", "action": "kill", "after": call}]));
        killed += usize::from(bed.run(&command).code == 137);
        bed.faults(json!([]));
        bed.ok(&command);
        after(bed);
    }
    println!("`{command}`: {killed} of {} runs were killed", points.len());
    assert!(killed > 0);
}

#[test]
#[ignore = "needs the test-bed"]
fn killed_at_any_call_to_the_engine_up_and_down_finish() {
    let mut bed = Bed::new();
    bed.lab("routers: [{name: tor, asn: 64500}]\nclusters: [{workers: 1, metallb: {peers: [{router: tor}]}}]");
    converges(&mut bed, "up --timeout 90s", 4, Bed::down, |it| assert_eq!(it.containers().len(), 3));
    bed.down();
    bed.lab("routers: [{name: tor, asn: 64500}]\nclusters: [{}]");
    converges(&mut bed, "down", 1, |it| drop(it.up("")), Bed::assert_gone);
}

#[test]
#[ignore = "needs the test-bed"]
fn killed_at_any_call_to_the_engine_a_scale_a_load_and_a_snapshot_finish() {
    let mut bed = Bed::new();
    let workers = |count: usize| move |bed: &Bed| drop(bed.up(&format!("--workers {count}")));
    let has_nodes = |count: usize| {
        move |bed: &Bed| {
            assert_eq!((bed.ok("kubectl get nodes -o name").lines().count(), bed.containers().len()), (count, count))
        }
    };
    bed.lab("clusters: [{}]");
    converges(&mut bed, "up --workers 2", 1, workers(1), has_nodes(3));
    converges(&mut bed, "up --workers 1", 1, workers(2), has_nodes(2));
    let image = format!("{}:1", bed.name);
    let rebuild = |bed: &Bed| {
        bed.run(&format!("docker rmi {image}"));
        crate::images::import(bed, &image, &rand::random::<u64>().to_string());
    };
    converges(&mut bed, &format!("load {image}"), 1, rebuild, |it| {
        assert_eq!(it.json(&format!("kindlab load {image}")), json!([]))
    });
    bed.ok(&format!("docker rmi {image}"));
    bed.ok("kubectl create cm saved");
    converges(
        &mut bed,
        "snapshot save one",
        1,
        |it| drop(it.run("kindlab snapshot rm one")),
        |it| drop(it.eventually("kindlab status")),
    );
    let restored = |bed: &Bed| {
        bed.eventually("kubectl get cm saved");
        has_nodes(2)(bed);
    };
    converges(&mut bed, "snapshot restore one", 1, |it| drop(it.ok("kubectl delete cm saved")), restored);
    bed.down();
}

#[test]
#[ignore = "needs the test-bed"]
fn ten_cycles_leave_nothing() {
    let bed = Bed::new();
    for _ in 0..10 {
        bed.lab("clusters: [{}]").up("");
        bed.down();
    }
}

#[test]
#[ignore = "needs the test-bed"]
fn passing_faults_are_outlasted_and_lasting_ones_named() {
    let mut bed = Bed::new();
    bed.lab("images: ['busybox:1.37']\nclusters: [{workers: 1}]");
    let resets = [
        "POST /networks/create",
        "POST /containers/create",
        "PUT /containers",
        "-worker/start",
        "GET /images/get",
        "POST /exec/",
    ]
    .map(|on| json!({"on": on, "action": "reset", "times": 1}));
    let busy = [
        json!({"on": "GET /images/get", "action": "cut", "after": 1, "times": 1}),
        json!({"on": "GET /networks", "action": "cut", "times": 1}),
        json!({"on": "GET /containers/", "action": "cut", "after": 3, "times": 2}),
        json!({"on": "GET /containers/json", "action": {"status": 503}, "times": 2}),
        json!({"on": "kubeadm join", "action": {"status": 429}, "times": 2}),
    ];
    bed.faults(json!([&resets[..], &busy[..]].concat()));
    bed.up("");
    bed.faults(json!([]));
    bed.down();
    bed.faults(json!([{"on": "POST /containers/create", "action": {"status": 500}}]));
    bed.run("kindlab up").exits(1, &["cannot create container", "fault injected"]);
    bed.faults(json!([{"on": "GET /images/get", "action": "cut"}]));
    bed.run("kindlab up --timeout 8s").exits(1, &["load images for the lab"]);
    bed.faults(json!([]));
    bed.down();
    bed.faults(json!([{"on": "-worker/start", "action": "stall"}]));
    bed.run("kindlab up --timeout 8s").exits(1, &[&format!("step `boot {}-worker` failed", bed.name), "timed out"]);
}

#[test]
#[ignore = "needs the test-bed"]
fn a_node_that_dies_midway_is_reported_at_once() {
    let bed = Bed::new();
    bed.lab(&format!(
        "clusters: [{{workers: 1}}]\nsteps: [{{name: a, run: 'docker kill {}-worker; sleep 60'}}]",
        bed.name
    ));
    bed.run("kindlab up --timeout 50s")
        .exits(1, &[&format!("container `{}-worker` exited with 137", bed.name)])
        .hides("timed out");
}

#[test]
#[ignore = "needs the test-bed"]
fn labs_made_at_once_share_no_subnet() {
    let beds = [(); 4].map(|()| Bed::new());
    let children = beds.each_ref().map(|it| {
        it.lab("routers: [{name: r, asn: 1}]")
            .command("kindlab up")
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    });
    children.into_iter().for_each(|it| drop(Ran::from(it.wait_with_output().unwrap()).exits(0, &[])));
    let subnets: std::collections::HashSet<_> =
        beds.iter().map(|it| it.json("kindlab plan")["networks"][0]["subnets"].to_string()).collect();
    assert_eq!(subnets.len(), 4);
}

#[test]
#[ignore = "needs the test-bed"]
fn the_stand_in_kubelet_puts_back_a_ready_that_the_node_controller_clears() {
    let bed = Bed::new();
    bed.lab("clusters: [{}]").up("");
    let pod = bed.ok("kubectl get pods -n kube-system -l k8s-app=kube-proxy -o name");
    let cleared = json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}});
    bed.ok(&format!("kubectl patch -n kube-system {pod} --subresource status -p '{cleared}'"));
    bed.ok(&format!("kindlab wait -n kube-system {pod} --timeout 10s"));
}
