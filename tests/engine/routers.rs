//! Real FRR routers and hosts. Nothing in these is simulated.

use crate::{bed::Bed, support::step};

#[test]
#[ignore = "needs the test-bed"]
fn a_fabric_converges_and_carries_traffic_and_a_wrong_password_is_seen() {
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
  - {{between: [left, outer], bfd: {{receiveInterval: 50, transmitInterval: 50}}}}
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
    lab("router bgp 65002\\nneighbor 10.78.0.3 password other")
        .run("kindlab up --timeout 6s")
        .exits(1, &["the passwords differ"]);
}
