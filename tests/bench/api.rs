//! Times kindlab beside kubectl on real API servers, and prints rows for `scripts/bench`.

#[path = "../api/server.rs"]
#[allow(dead_code, reason = "shared with the API tier")]
mod server;
#[path = "../support/mod.rs"]
mod support;

use serde_json::json;
use server::Server;
use std::{
    io::{BufRead, BufReader},
    process::Stdio,
    time::Instant,
};

use support::{median, verdict};

const RUNS: usize = 5;
const CALICO: &str = "raw.githubusercontent.com/projectcalico/calico/v3.32.1/manifests/calico.yaml";

fn timed(server: &Server, lines: &[&str]) -> f64 {
    let began = Instant::now();
    lines.iter().for_each(|it| drop(server.ok(it)));
    began.elapsed().as_secs_f64()
}

fn calico() {
    let source = std::env::var("KINDLAB_MIRROR").map_or(format!("https://{CALICO}"), |it| format!("{it}/{CALICO}"));
    let kubectl =
        [&*format!("kubectl apply --server-side -f {source}"), "kubectl wait --for=condition=Established crd --all"]
            .map(String::from);
    let [ours, theirs] = [true, false].map(|is_ours| {
        let mut again = Vec::new();
        let first = median(RUNS, |_| {
            let mut server = Server::start(&[]);
            server.sandbox.environment.push(("KUBECACHEDIR", server.path("kube-cache").into()));
            server.steps(&format!("steps: [{{name: a, apply: '{source}', gate: false}}, {{name: b, needs: [a], wait: {{object: crd, count: 23}}}}]"));
            let lines = if is_ours { vec!["kindlab up"] } else { kubectl.iter().map(String::as_str).collect() };
            let first = timed(&server, &lines);
            again.push(timed(&server, &lines));
            first
        });
        [first, median(RUNS, |it| again[it])]
    });
    for (title, ours, theirs) in [
        ("Applying Calico and waiting for its CRDs", ours[0], theirs[0]),
        ("The same, when all is there", ours[1], theirs[1]),
    ] {
        println!(
            "| {title} (of {RUNS}) | {ours:.2} s | {theirs:.2} s | {:.2}x | 3x{} |",
            theirs / ours,
            verdict(theirs / ours >= 3.0)
        );
    }
}

/// From just before the write that makes the object ready, to the end of the waiting process.
fn latency() {
    let server = Server::start(&[]);
    let seconds = median(21, |run| {
        let mut command = server.command(&format!("kindlab wait cm/c{run}"));
        let mut child = command
            .env("KINDLAB_LOG", "kindlab::cluster::gate=debug")
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        assert!(BufReader::new(child.stderr.as_mut().unwrap()).lines().any(|it| it.unwrap().contains("listed")));
        let began = Instant::now();
        server.call("POST", "/api/v1/namespaces/default/configmaps", &json!({"metadata": {"name": format!("c{run}")}}));
        assert!(child.wait().unwrap().success());
        began.elapsed().as_secs_f64()
    });
    println!(
        "| A gate opening, after its object (of 21) | {:.0} ms | | | 50 ms{} |",
        seconds * 1000.0,
        verdict(seconds <= 0.05)
    );
}

fn scale() {
    let [small, large] = [500, 5000].map(|count| {
        median(3, |_| {
            let server = Server::start(&[]);
            // Services have a rule, so each is gated as well as applied.
            let service = |it| {
                format!(
                    "---\n{{apiVersion: v1, kind: Service, metadata: {{name: s{it}}}, spec: {{clusterIP: None}}}}\n"
                )
            };
            server
                .steps("steps: [{name: a, apply: many.yaml}]")
                .write("many.yaml", (0..count).map(service).collect::<String>());
            timed(&server, &["kindlab up"])
        })
    });
    println!(
        "| 5,000 objects applied and gated, against 500 (of 3) | {large:.2} s, {small:.2} s | | {:.1} times as long | at most 12{} |",
        large / small,
        verdict(large / small <= 12.0)
    );
}

fn main() {
    calico();
    latency();
    scale();
}
