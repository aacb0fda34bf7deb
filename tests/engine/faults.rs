//! Kills, broken calls and concurrent runs.

use crate::{bed::Bed, support::Ran};
use rand::{Rng, SeedableRng};
use serde_json::json;
use std::process::Stdio;

/// `KINDLAB_KILLS` sets how many points are tried.
#[test]
#[ignore = "needs the test-bed"]
fn killed_at_any_call_to_the_engine_the_same_command_finishes() {
    let mut bed = Bed::new();
    bed.lab("routers: [{name: tor, asn: 64500}]\nclusters: [{workers: 1, metallb: {peers: [{router: tor}]}}]").up("");
    let up_calls = bed.calls().len();
    bed.down();
    let (points, mut random) =
        (std::env::var("KINDLAB_KILLS").map_or(5, |it| it.parse().unwrap()), rand::rngs::StdRng::seed_from_u64(1));
    for point in 0..points {
        // One point in each stretch of the run, so that every step gets some.
        let after = random.gen_range(up_calls * point / points..=up_calls * (point + 1) / points) * 9 / 10;
        for (command, after) in [("up --timeout 90s", after), ("down", random.gen_range(0..12))] {
            bed.faults(json!([{"on": "", "action": "kill", "after": after}]));
            println!("`{command}` killed at call {after}: exit {}", bed.run(&format!("kindlab {command}")).code);
            bed.faults(json!([]));
            bed.ok(&format!("kindlab {command}"));
        }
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
        json!({"on": "GET /containers/json", "action": {"status": 503}, "times": 2}),
        json!({"on": "kubeadm join", "action": {"status": 429}, "times": 2}),
    ];
    bed.faults(json!([&resets[..], &busy[..]].concat()));
    bed.up("");
    bed.faults(json!([]));
    bed.down();
    bed.faults(json!([{"on": "POST /containers/create", "action": {"status": 500}}]));
    bed.run("kindlab up").exits(1, &["cannot create container", "fault injected"]);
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
