use crate::support::{HEADER, Sandbox};

#[test]
fn all_problems_come_in_one_run_each_with_its_line_and_a_hint() {
    let sandbox = Sandbox::new();
    sandbox.write("app.yaml", "apiVersion: v1\nkind: ConfigMap\n").lab(
        "
routers:
  - {name: tor, asn: 64500}
  - {name: lost, asn: many}
clusters:
  - wrokers: 2
    calico: {encapsulation: vxln}
    kubeadmConfigPatches: ['kind: ClusterConfig']
    metallb:
      bfdProfiles: [{name: fast, detectMultiplier: 1}]
      peers: [{router: tor, bfdProfile: fsat}, {router: lost}]
steps:
  - {name: pools, apply: app.yaml}
  - {name: peers, needs: [pool], run: 'true'}
",
    );
    insta::assert_snapshot!(sandbox.run("kindlab up"));
    assert!(!sandbox.path("home").exists());
}

#[test]
fn a_cycle_prints_its_path() {
    let sandbox = Sandbox::new();
    sandbox.lab("clusters: [{}]\nsteps: [{name: z, needs: [a], run: x}, {name: a, needs: [b], run: x}, {name: b, needs: [c], run: x}, {name: c, needs: [a], run: x}]");
    sandbox.run("kindlab validate").exits(2, &["cycle: a -> b -> c -> a"]);
}

/// Each line of the table is a cause, then the lab that has it.
fn refuses(table: &str, lab: impl Fn(&str) -> String) {
    let sandbox = Sandbox::new();
    for (cause, body) in table.trim().lines().map(|it| it.split_once(" | ").unwrap()) {
        sandbox.lab(&lab(body)).run("kindlab validate").exits(2, &[cause.trim(), "kindlab.yaml:", "hint: "]);
    }
}

#[test]
fn what_metallb_would_admit_and_then_ignore_is_refused() {
    let table = "
        BFD does not work in native mode | mode: native, bfdProfiles: [{name: unused}]
        a large community does not work in native | mode: native, peers: [{router: tor}], bgpAdvertisements: [{communities: ['large:1:2:3']}]
        no BFD profile is named `x` | peers: [{router: tor, bfdProfile: x}]
        no entry of `metallb.secrets` is named `x` | peers: [{router: tor, passwordSecret: {name: x}}]
        no community alias is named `x` | peers: [{router: tor}], bgpAdvertisements: [{communities: [x]}]
        `70000:1` is not a community | communities: [{name: a, value: '70000:1'}]
        echo mode works neither | pools: [{name: a, addresses: ['2001:db8::/120']}], bfdProfiles: [{name: e, echoMode: true}], peers: [{router: tor, bfdProfile: e}]
        shorter than the /28 | pools: [{name: a, addresses: [198.51.100.0/28]}], peers: [{router: tor}], bgpAdvertisements: [{aggregationLength: 24}]
        kept for the gateway, nodes and routers | pools: [{name: a, addresses: [10.9.0.1-10.9.0.9]}]
        overlaps network `default` | pools: [{name: a, addresses: [10.9.0.128/28]}], peers: [{router: tor}]
        overlaps the podSubnet | pools: [{name: a, addresses: [10.244.3.0/28]}], peers: [{router: tor}]
        overlaps pool `a` | pools: [{name: a, addresses: [10.9.0.128/28]}, {name: b, addresses: [10.9.0.130-10.9.0.150]}]
        outside the nodes' subnet | pools: [{name: a, addresses: [198.51.100.0/28]}]
        no pool is named `x` | l2Advertisements: [{ipAddressPools: [default, x]}]
        no peer is named `x` | peers: [{router: tor}], bgpAdvertisements: [{peers: [x]}]
        matches no worker | l2Advertisements: [{nodeSelectors: [{matchLabels: {rack: a}}]}]
        no advertisement announces pool `b` | pools: [{name: a}, {name: b}], l2Advertisements: [{ipAddressPools: [a]}]
        but router `tor` has AS 64500 | peers: [{router: tor, peerASN: 64501}]
        `peerAddress` would keep the nodes from | peers: [{router: tor, peerAddress: 10.9.0.77}]
        a different `localPref` | peers: [{router: tor}], bgpAdvertisements: [{localPref: 1}, {localPref: 2}]
        `holdTime` is out of range | peers: [{router: tor, holdTime: 2s}]
        longer than `holdTime` | peers: [{router: tor, holdTime: 3s, keepaliveTime: 4s}]
        `connectTime` is out of range | peers: [{router: tor, connectTime: 1500ms}]
        set on an iBGP session | peers: [{router: tor, myASN: 64500, ebgpMultiHop: true}]
        16385 is out of range | peers: [{peerAddress: 10.9.0.77, peerASN: 1, peerPort: 16385}]
        0 of `peerASN`, `dynamicASN` | peers: [{peerAddress: 10.9.0.77}]
        9 is out of range | bfdProfiles: [{name: a, receiveInterval: 9}]
        has host bits set | pools: [{name: a, addresses: [10.9.0.130/28]}]
        FRR cannot take this password | peers: [{router: tor, password: \"a\\n no router bgp\"}]";
    refuses(table, |metallb| {
        format!(
            "subnet: 10.9.0.0/24\nrouters: [{{name: tor, asn: 64500}}]\nclusters: [{{workers: 1, metallb: {{{metallb}}}}}]"
        )
    });
}

#[test]
fn what_kind_would_accept_and_then_fail_on_is_refused() {
    let table = "
        longer than 63 characters | name: a-name-of-fifty-characters-is-too-long-for-its-nodes
        host port `80/tcp` is already used | nodes: [{extraPortMappings: [{containerPort: 1, hostPort: 80}]}, {role: worker, extraPortMappings: [{containerPort: 1, hostPort: 80, listenAddress: 127.0.0.1}]}]
        host port `80/tcp` is already used | networking: {apiServerPort: 80}, nodes: [{extraPortMappings: [{containerPort: 1, hostPort: 80}]}]
        overlaps the podSubnet | networking: {podSubnet: 10.96.0.0/12}
        do not fit the cluster's `ipFamily` | networking: {ipFamily: ipv6, podSubnet: 10.1.0.0/16}
        for each of 3 nodes | workers: 2, networking: {podSubnet: 10.1.0.0/23}
        use a /15 | workers: 300
        refuses a Service range | networking: {serviceSubnet: 11.0.0.0/8}
        1.32 is too far | nodes: [{image: 'kindest/node:v1.36.1'}, {role: worker, image: 'kindest/node:v1.32.0'}]
        1.37 is too far | nodes: [{image: 'kindest/node:v1.36.1'}, {role: worker}]
        refuse every BGPPeer of MetalLB 0.15.3 | metallb: {version: 0.15, peers: [{peerAddress: 10.0.0.1, peerASN: 1}]}
        the kubelet refuses to start | nodes: [{labels: {node-role.kubernetes.io/edge: ''}}]
        no node is a control plane | nodes: [{role: worker}]
        can match nothing | kubeadmConfigPatches: ['{kind: KubeletConfiguration, apiVersion: kubelet.config.k8s.io/v1}']
        can match nothing | kubeadmConfigPatchesJSON6902: [{group: kubeadm.k8s.io, kind: ClusterConfiguration, patch: '[]'}]
        `kubeProxyMode: none` | networking: {kubeProxyMode: none}, kubeadmConfigPatches: ['kind: KubeProxyConfiguration']
        the patch does not apply | kubeadmConfigPatchesJSON6902: [{kind: ClusterConfiguration, patch: '[{op: remove, path: /nothing}]'}]
        has no `/encryptionAlgorithm` | kubernetes: 1.34, kubeadmConfigPatches: ['{kind: ClusterConfiguration, encryptionAlgorithm: RSA-4096}']
        the patch is not TOML | containerdConfigPatches: ['[a']
        takes no node settings | context: prod, workers: 1";
    refuses(table, |cluster| format!("clusters: [{{{cluster}}}]"));
}

#[test]
fn broken_steps_are_refused() {
    let table = "
        did you mean `apply`? | aply: x
        2 of `apply`, `helm`, `wait`, `run` | run: x, wait: deploy/a
        cannot read | apply: missing.yaml
        did you mean `vars.size`? | run: [echo, '${{ vars.sise }}']
        would read the variable's value as code | run: 'echo ${{ vars.size }}'
        is nothing to wait for | wait: {object: pod/a, for: ready}
        matches none of the step's objects | apply: {apiVersion: v1, kind: A, metadata: {name: a}}, patches: [{target: {kind: B}, merge: {}}]
        not the SHA-256 | apply: {url: 'https://example.org/a', sha256: abc}
        did you mean `kind-control-plane`? | run: x, in: kind-controlplane
        is not a chart | helm: {chart: ./nothing}";
    refuses(table, |step| format!("vars: {{size: 1}}\nclusters: [{{}}]\nsteps: [{{name: a, {step}}}]"));
}

#[test]
fn broken_topologies_are_refused() {
    let table = "
        cluster `kind` cannot reach router `r` | networks: [{name: a}, {name: b}], routers: [{name: r, asn: 1, networks: [b]}], clusters: [{metallb: {peers: [{router: r}]}}]
        router ID `1.1.1.1` is already used | routers: [{name: r, asn: 1, routerID: 1.1.1.1}, {name: s, asn: 1, routerID: 1.1.1.1}]
        has room for 2 containers | subnet: 10.9.0.0/28, clusters: [{workers: 2}]
        Calico and MetalLB both peer with router `r` | routers: [{name: r, asn: 1}], clusters: [{calico: {encapsulation: none, peers: [r]}, metallb: {peers: [{router: r}]}}]
        no route leads from network `a` to network `b` | networks: [{name: a}, {name: b}], clusters: [{calico: {}, nodes: [{}, {role: worker, network: b}]}]
        `../a` is not a valid name | name: ../a, clusters: [{}]";
    refuses(table, |lab| lab.replace(", routers:", "\nrouters:").replace(", clusters:", "\nclusters:"));
}

#[test]
fn files_past_the_limits_are_refused() {
    let sandbox = Sandbox::new();
    let laughs: String =
        (1..12).map(|it| format!("  l{it}: &l{it} [{}]\n", vec![format!("*l{}", it - 1); 9].join(","))).collect();
    sandbox.lab(&format!("vars:\n  l0: &l0 x\n{laughs}")).run("kindlab validate").exits(2, &["aliases expand too far"]);
    sandbox
        .lab(&format!("vars: {{a: {}{}}}", "[".repeat(200), "]".repeat(200)))
        .run("kindlab validate")
        .exits(2, &["nests too deeply"]);
    sandbox.lab(&"#".repeat(5 << 20)).run("kindlab validate").exits(2, &["limit of 4 MiB"]);
    sandbox.lab("name: a\nname: b").run("kindlab validate").exits(2, &["kindlab.yaml:4:1", "keep one of the two"]);
    sandbox
        .write("kindlab.yaml", [HEADER.as_bytes(), b"# caf\xe9"].concat())
        .run("kindlab validate")
        .exits(2, &["not UTF-8"]);
}

#[test]
fn without_an_engine_the_socket_is_named() {
    insta::assert_snapshot!(Sandbox::new().run("kindlab up"));
}

#[test]
fn an_old_kubernetes_is_refused_by_name() {
    Sandbox::new().run("kindlab up --image kindest/node:v1.28.0").exits(2, &["Kubernetes 1.28", "older than 1.29"]);
}

#[test]
fn no_cluster_of_an_istio_topology_is_dropped_in_silence() {
    let sandbox = Sandbox::new();
    sandbox.write("t.json", r#"[{"clusterName": "a"}, {"kind": "kubernetes", "clusterName": "b"}]"#);
    sandbox.run("kindlab validate -f t.json").exits(2, &["unknown kind `kubernetes`"]);
    sandbox
        .write("t.json", r#"[{"clusterName": null}]"#)
        .run("kindlab validate -f t.json")
        .exits(2, &["no `clusterName`"]);
}

#[test]
fn faults_that_name_nothing_are_refused() {
    let sandbox = Sandbox::new();
    for (step, cause) in [
        ("fault: cut wroker", "did you mean"),
        ("fault: cut worker far", "has no link to `far`"),
        ("fault: 'partition worker,tor tor'", "`tor` is named twice"),
        ("fault: loss 10 worker", "is not a share"),
        ("fault: cut worker; reboot", "not a valid name"),
        ("failover: {fault: cut worker, to: '10.0.0.1:80'}", "nothing sends the requests"),
        ("in: tor, failover: {fault: cut worker, to: 'web:80'}", "not an address and a port"),
        ("in: worker, failover: {fault: stop tor, to: '10.0.0.1:80'}", "cannot measure its own halt"),
    ] {
        let routers =
            "routers: [{name: tor, asn: 1}, {name: far, asn: 2, networks: []}]\nlinks: [{between: [tor, far]}]";
        sandbox
            .lab(&format!("{routers}\nclusters: [{{workers: 1}}]\nsteps: [{{name: a, {step}}}]"))
            .run("kindlab validate")
            .exits(2, &[cause, "kindlab.yaml:6"]);
    }
    Sandbox::new().run("kindlab validate --addon metric-server").exits(2, &["did you mean `metrics-server`"]);
}
