//! Real FRR routers and hosts. Nothing in these is simulated.

use crate::{
    bed::Bed,
    support::{Running, step},
};
use serde_json::{Value, json};

#[test]
#[ignore = "needs the test-bed"]
fn a_fabric_converges_and_carries_traffic_and_each_kind_of_session_is_seen_to_fail() {
    let bed = Bed::new();
    let lab = |extra: &str| {
        bed.lab(&format!(
            "
networks: [{{name: a}}, {{name: b}}]
routers:
  - {{name: left, asn: 65001, networks: [a]}}
  - {{name: right, asn: 65002, networks: [b], frr: \"{extra}\"}}
  - {{name: outer, asn: 65000}}
  - {{name: inner, asn: 65002}}
links:
  - {{between: [left, outer], bfd: {{receiveInterval: 100, transmitInterval: 100}}}}
  - {{between: [outer, inner]}}
  - {{between: [inner, right], password: s3cret, subnet: 10.78.0.0/28}}
hosts: [{{name: here, network: a}}, {{name: there, network: b}}]
steps: [{{name: across, in: here, timeout: 20s, wait: {{tcp: '${{{{ routers.right.address }}}}:179'}}}}]"
        ))
    };
    let report = lab("").json("kindlab up");
    assert_eq!(
        [&step(&report, "sessions of left are up")["detail"], &step(&report, "sessions of inner are up")["detail"]],
        ["1 BGP, 1 BFD", "2 BGP, 0 BFD"]
    );
    bed.ok("kindlab fault stop inner");
    bed.ok("kindlab fault cut left outer");
    bed.eventually("sh -c '$0 status | grep -c \"sessions of .* fails\" | grep -x 4' kindlab");
    lab("router bgp 65002\\nneighbor 10.78.0.3 password other")
        .run("kindlab up --timeout 6s")
        .exits(1, &["the passwords differ"]);
}

/// Two ways from `client` to `far`.
pub fn diamond(bed: &Bed, bfd: &str, steps: &str) {
    let timers = "frr: \"router bgp ASN\\ntimers bgp 1 3\"";
    let router = |name: &str, asn: &str, networks: &str| {
        format!("{{name: {name}, asn: {asn}, networks: [{networks}], {}}}", timers.replace("ASN", asn))
    };
    let routers = [router("near", "1", "a"), router("far", "2", "b"), router("one", "3", ""), router("two", "3", "")];
    let links = ["near, one", "near, two", "far, one", "far, two"].map(|it| format!("{{between: [{it}]{bfd}}}"));
    bed.lab(&format!(
        "networks: [{{name: a}}, {{name: b}}]\nrouters: [{}]\nlinks: [{}]\nhosts: [{{name: client}}]\nsteps: [{steps}]",
        routers.join(", "),
        links.join(", ")
    ));
}

#[test]
#[ignore = "needs the test-bed"]
fn failover_is_measured_and_bfd_beats_the_hold_time() {
    let bed = Bed::new();
    let measure = |name: &str, fault: &str, more: &str| {
        format!(
            "{{name: {name}, in: client, {more} failover: {{fault: {fault}, to: '${{{{ routers.far.address }}}}:179', trials: 1, svg: {name}.svg}}}}"
        )
    };
    let steps = [measure("cut", "cut near one", ""), measure("stop", "stop two", "needs: [cut],")];
    diamond(&bed, ", bfd: {receiveInterval: 100, transmitInterval: 100}", &steps.join(", "));
    let report = bed.json("kindlab up");
    let trial = |report: &Value, name: &str| step(report, name)["failover"]["trials"][0].clone();
    let (quick, ms) = (trial(&report, "step cut"), |it: &Value| it.as_i64().unwrap());
    // BFD needs three intervals of silence, of which one may have passed already.
    assert!(ms(&quick["bfdDownMs"]) >= 150 && ms(&quick["withdrawnMs"]) >= ms(&quick["bfdDownMs"]), "{quick}");
    assert!(ms(&quick["outageMs"]) > 0 && trial(&report, "step stop")["withdrawnMs"].is_i64(), "{report:#}");
    assert!(bed.read("cut.svg").contains(&format!("outage {} ms", quick["outageMs"])));
    assert_eq!(bed.json("kindlab status")["faults"], json!([]));

    diamond(&bed, "", &steps[0]);
    let slow = trial(&bed.json("kindlab up"), "step cut");
    assert!(
        slow["bfdDownMs"].is_null() && ms(&slow["bgpDownMs"]) >= 1900 && ms(&slow["outageMs"]) > ms(&quick["outageMs"]),
        "{slow}"
    );

    let plan = bed.json("kindlab plan");
    let to = plan["containers"][1]["addresses"][0][1].as_str().unwrap();
    let run = |rest: &str| bed.run(&format!("kindlab failover --from client --to {to}:179 --trials 1 {rest}"));
    run("cut near one --within 500ms").exits(1, &["requests failed for", "the bound is 500ms"]);
    run("cut near a").exits(1, &["nothing took over"]);
    // Its kernel still completes handshakes.
    run("freeze far --timeout 6s").exits(1, &["timed out"]);
    run("freeze near").exits(2, &["cannot measure its own halt"]);
    assert!(!bed.eventually("kindlab status").contains("FAULT"));
}

#[test]
#[ignore = "needs the test-bed"]
fn each_fault_bites_is_listed_and_heals_and_a_link_is_captured() {
    let bed = Bed::new();
    bed.lab("subnet: 10.79.0.0/24\nrouters: [{name: r, asn: 1}]\nhosts: [{name: a}, {name: b}]").up("");
    let answered = |from: &str, count: u32| -> u32 {
        let script = format!(
            "busybox ping -q -c {count} -i 0.005 -W 1 10.79.0.2 | sed -n 's/.* \\([0-9]*\\) packets received.*/\\1/p'"
        );
        bed.exec(from, &script).parse().unwrap()
    };
    let fault = |words: &str| bed.json(&format!("kindlab fault {words}"));
    assert_eq!((fault("cut a"), answered("a", 3), answered("b", 3)), (json!(["cut a"]), 0, 3));
    assert_eq!((fault("heal a"), answered("a", 3)), (json!([]), 3));
    assert_eq!(fault("loss 50% a r"), json!(["loss 50% a"]));
    assert!((60..140).contains(&answered("a", 200)));
    assert_eq!((fault("partition b r"), answered("b", 3)), (json!(["loss 50% a", "partition b r"]), 0));
    assert_eq!((fault("heal b"), answered("b", 3)), (json!(["loss 50% a"]), 3));
    assert_eq!(fault("freeze r"), json!(["freeze r", "loss 50% a"]));
    fault("stop b");
    let status = bed.run("kindlab status").exits(1, &[]).stdout;
    assert!(status.contains("FAULT IN FORCE\nfreeze r\nloss 50% a\nstop b\n"), "{status}");
    bed.up("");
    assert_eq!((&bed.json("kindlab status")["faults"], answered("a", 20)), (&json!([]), 20));

    let mut pinger = bed.command("kindlab exec a -- busybox ping -q -c 100 -i 0.05 10.79.0.2").spawn().unwrap();
    bed.ok("kindlab capture r --filter 'icmp and src 10.79.0.3' --count 2 --write out.pcap");
    pinger.wait().unwrap();
    let read = bed.ok("sh -c '$0 exec r -- tcpdump -Z root -n -r - <out.pcap' kindlab");
    assert_eq!(read.matches("10.79.0.3 > 10.79.0.2: ICMP echo request").count(), 2, "{read}");
    bed.run("kindlab capture r --filter '$(no such) filter' --write out.pcap")
        .exits(1, &["tcpdump ended", "syntax error"]);
    assert_eq!(bed.containers().len(), 3);
    let mut endless = Running::start(&bed, "kindlab capture r --write endless.pcap");
    bed.eventually(&format!(
        "sh -c 'docker top $(docker ps -q -f name={}-r_capture) | grep \"[0-9]  *tcpdump\"'",
        bed.name
    ));
    assert_eq!(endless.interrupt(), Some(130));
    bed.eventually(&format!("sh -c '! docker ps --all | grep {}-r_capture'", bed.name));
}
