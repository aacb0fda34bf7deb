//! Times the commands that need no engine, on small and large inputs, and prints rows for `scripts/bench`.

#[path = "../support/mod.rs"]
mod support;

use itertools::Itertools;
use std::{process::Stdio, time::Instant};
use support::{Sandbox, median, repository, verdict};
use wait4::Wait4;

const RUNS: usize = 21;

/// The median milliseconds, and the peak megabytes.
fn cost(sandbox: &Sandbox, line: &str) -> (f64, f64) {
    cost_of_exit(sandbox, line, 0)
}

fn cost_of_exit(sandbox: &Sandbox, line: &str, code: i32) -> (f64, f64) {
    let mut peak = 0;
    let seconds = median(RUNS, |_| {
        let began = Instant::now();
        let ended = sandbox.command(line).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap().wait4().unwrap();
        assert_eq!(ended.status.code(), Some(code), "{line}");
        peak = peak.max(ended.rusage.maxrss);
        began.elapsed().as_secs_f64()
    });
    (seconds * 1e3, peak as f64 / 1e6)
}

fn list(count: usize, entry: impl Fn(usize) -> String) -> String {
    format!("[{}]", (0..count).map(entry).join(",\n "))
}

/// Leaves on two spines, with a cluster in each of the first racks.
fn fabric(clusters: usize, routers: usize) -> String {
    let networks = list(clusters.max(1), |it| format!("{{name: n{it}}}"));
    let router = |it| {
        format!(
            "{{name: r{it}, asn: {}, networks: [{}]}}",
            65_000 + it,
            if it < clusters { format!("n{it}") } else { String::new() }
        )
    };
    let link = |it: usize| format!("{{between: [r{}, r{}], bfd: {{}}}}", it / 2, routers - 1 - it % 2);
    let cluster = |it| {
        format!("{{name: c{it}, network: n{it}, workers: 2, calico: {{}}, metallb: {{peers: [{{router: r{it}}}]}}}}")
    };
    let (routers, links) = (list(routers, router), list(2 * (routers - 2), link));
    format!("networks: {networks}\nrouters: {routers}\nlinks: {links}\nclusters: {}", list(clusters, cluster))
}

fn steps(count: usize) -> String {
    let step = |it| {
        format!(
            "{{name: s{it}, run: 'true', needs: [{}]}}",
            if it > 0 { format!("s{}", it / 2) } else { String::new() }
        )
    };
    format!("clusters: [{{}}]\nsteps: {}", list(count, step))
}

fn objects(count: usize) -> String {
    let object = |it| format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: c{it}}}, data: {{a: b}}}}");
    format!("clusters: [{{}}]\nsteps: [{{name: a, apply: {}}}]", list(count, object))
}

fn nodes(count: usize) -> String {
    format!(
        "routers: [{{name: r, asn: 1}}]\nclusters: [{{workers: {count}, calico: {{}}, metallb: {{peers: [{{router: r}}]}}}}]"
    )
}

/// The worst time and memory to refuse a lab file or a manifest that is past a limit.
fn refusals(sandbox: &Sandbox) {
    let laughs = (1..12).map(|it| format!("l{it}: &l{it} [{}]\n", vec![format!("*l{}", it - 1); 9].join(","))).join("");
    let texts: [&dyn Fn() -> String; 4] = [
        &|| format!("l0: &l0 x\n{laughs}"),
        &|| format!("a: {}", "[".repeat(1 << 20)),
        &|| "#".repeat(33 << 20),
        &|| "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}\n".repeat(100_001),
    ];
    let (mut time, mut memory) = (0.0_f64, 0.0_f64);
    for text in texts {
        sandbox.lab("clusters: [{}]\nsteps: [{name: a, apply: past.yaml}]").write("past.yaml", text());
        for line in ["kindlab validate", "kindlab validate -f past.yaml"] {
            let cost = cost_of_exit(sandbox, line, 2);
            (time, memory) = (time.max(cost.0), memory.max(cost.1));
        }
    }
    println!(
        "| The worst refusal of a file past a limit (of {RUNS}) | {time:.0} ms, {memory:.0} MB | | | 1 s, 256 MB{} |",
        verdict(time < 1000.0 && memory < 256.0)
    );
}

fn main() {
    let mut sandbox = Sandbox::new();
    sandbox.environment.retain(|(name, _)| *name != "DOCKER_HOST");
    let (peer, _) = cost(&sandbox, "kubectl version --client");
    let lab = format!("-f {}", repository("configs/leaf-spine.yaml"));
    let commands = [
        ("validate", &*lab),
        ("plan", &lab),
        ("list", ""),
        ("completions", "bash"),
        ("schema", ""),
        ("init", "--print"),
    ];
    for (command, arguments) in commands {
        let (ours, _) = cost(&sandbox, &format!("kindlab {command} {arguments}"));
        println!(
            "| `{command}`, against `kubectl version --client` (of {RUNS}) | {ours:.0} ms | {peer:.0} ms | {:.1}x | 1x{} |",
            peer / ours,
            verdict(ours <= peer)
        );
    }
    let (large, _) = cost(sandbox.lab(&fabric(50, 200)), "kindlab plan");
    println!(
        "| `plan` of 50 clusters and 200 routers (of {RUNS}) | {large:.0} ms | | | 100 ms{} |",
        verdict(large < 100.0)
    );
    let library = median(RUNS, |_| {
        let began = Instant::now();
        kindlab::Lab::load(kindlab::Input::file(sandbox.path("kindlab.yaml")).unwrap(), Default::default()).unwrap();
        began.elapsed().as_secs_f64()
    });
    println!("| `Lab::load` of the same, in the library (of {RUNS}) | {:.0} ms | | | |", library * 1e3);
    let shapes = [
        ("steps", 500, steps as fn(usize) -> String),
        ("objects", 500, objects),
        ("routers", 200, |it| fabric(1, it)),
        ("nodes", 50, nodes),
        ("clusters", 9, |it| fabric(it, it + 2)),
    ];
    for (what, count, lab) in shapes {
        let [small, large] = [count, count * 10].map(|it| cost(sandbox.lab(&lab(it)), "kindlab plan"));
        let (time, memory) = (large.0 / small.0, large.1 / small.1);
        println!(
            "| `plan` of {} {what}, against {count} (of {RUNS}) | {:.0} ms, {:.0} ms | | {time:.1} times as long, {memory:.1} times the memory | at most 12{} |",
            count * 10,
            large.0,
            small.0,
            verdict(time.max(memory) <= 12.0)
        );
    }
    refusals(&sandbox);
}
