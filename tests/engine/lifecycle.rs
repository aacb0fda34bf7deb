//! Changing, stopping, saving and restoring a lab.

use crate::{
    bed::Bed,
    support::{changes, free_port},
};
use serde_json::json;

#[test]
#[ignore = "needs the test-bed"]
fn workers_come_and_go_and_data_is_never_lost_by_default() {
    let bed = Bed::new();
    let with = |cluster: &str| bed.lab(&format!("clusters: [{{{cluster}}}]"));
    let nodes = || bed.ok("kubectl get nodes -o name").lines().count();
    with("workers: 1").up("");
    bed.ok("kubectl create cm mark");
    assert_eq!(
        changes(&with("workers: 2").json("kindlab plan")["changes"]),
        [format!("created container {}-worker2", bed.name)]
    );
    assert_eq!(
        bed.up(""),
        [format!("created Node/{}-worker2", bed.name), format!("created container {}-worker2", bed.name)]
    );

    let affinity = json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [format!("{}-worker2", bed.name)]}]}]}});
    let volume = json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "v"}, "spec": {"capacity": {"storage": "1Mi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/var/v"}, "nodeAffinity": affinity}});
    bed.write("volume.json", volume.to_string()).ok("kubectl create -f volume.json");
    with("workers: 1").run("kindlab up").exits(1, &["holds PersistentVolume/v"]);
    assert_eq!(nodes(), 3);
    assert_eq!(bed.up("--prune-all"), [format!("removed container {}-worker2", bed.name)]);
    assert_eq!(nodes(), 2);

    with("workers: 1, networking: {podSubnet: 10.1.0.0/16}")
        .run("kindlab up")
        .exits(2, &["`networking.podSubnet`", "--recreate"]);
    bed.ok("kubectl get cm mark");
    bed.up("--recreate");
    bed.run("kubectl get cm mark").exits(1, &["NotFound"]);
}

#[test]
#[ignore = "needs the test-bed"]
fn objects_and_files_outlive_a_stop_and_come_back_with_a_snapshot() {
    let mut bed = Bed::new();
    bed.shipped("bgp-bfd.yaml").up("");
    let mark = |bed: &Bed, value: &str| {
        bed.ok(&format!("kubectl annotate --overwrite namespace default mark={value}"));
        bed.exec(
            "worker",
            &format!("mkdir -p /var/local-path-provisioner; echo {value} >/var/local-path-provisioner/mark"),
        );
    };
    let marks = |bed: &Bed| {
        [
            bed.eventually("kubectl get namespace default -o jsonpath={.metadata.annotations.mark}"),
            bed.exec("worker", "cat /var/local-path-provisioner/mark"),
        ]
    };
    mark(&bed, "saved");
    bed.ok("kindlab stop");
    assert_eq!(
        bed.json("kindlab list").as_array().unwrap().iter().find(|it| it["name"] == *bed.name).unwrap()["running"],
        0
    );
    bed.ok("kindlab start");
    assert_eq!(marks(&bed), ["saved"; 2]);

    bed.faults(json!([{"on": "POST /volumes/create", "action": {"status": 500}, "after": 1}]));
    bed.run("kindlab snapshot save one").exits(1, &["cannot create volume"]);
    assert_eq!(bed.json("kindlab snapshot list"), json!([]));
    bed.faults(json!([]));
    let id = bed.json("kindlab snapshot save one")["id"].as_str().unwrap().to_owned();
    mark(&bed, "later");

    // The first fails while copying, the second after the swap, and the third is killed in the middle of it.
    let faults = [
        json!({"on": "_copying/start", "action": {"status": 500}}),
        json!({"on": "show bgp neighbors", "action": {"status": 400}}),
        json!({"on": "_incoming/rename", "action": "kill", "after": 1}),
    ];
    for fault in faults {
        bed.faults(json!([fault]));
        assert_ne!(bed.run("kindlab snapshot restore one").code, 0);
        bed.faults(json!([]));
        bed.ok("kindlab start");
        assert_eq!((marks(&bed), bed.containers().len()), (["later"; 2].map(String::from), 4));
    }
    bed.ok("kindlab snapshot restore one");
    assert_eq!((marks(&bed), bed.containers().len()), (["saved"; 2].map(String::from), 4));

    bed.down();
    bed.ok("kindlab cache prune");
    bed.ok("kindlab snapshot restore one");
    assert_eq!((marks(&bed), bed.up("")), (["saved"; 2].map(String::from), vec![]));
    bed.down();
    bed.ok("kindlab snapshot rm one");
    let prefix = &id[..id.len() - 8];
    assert!(!bed.ok("docker images").contains(prefix) && !bed.ok("docker volume ls").contains(prefix));
}

#[test]
#[ignore = "needs the test-bed"]
fn what_is_in_the_way_is_named_before_anything_is_made_and_never_touched() {
    let (bed, port) = (Bed::new(), free_port());
    let _busy = std::net::TcpListener::bind(("127.0.0.1", port)).unwrap();
    bed.ok(&format!("docker create --name {}-control-plane busybox:1.37 true", bed.name));
    bed.lab(&format!("clusters: [{{networking: {{apiServerPort: {port}}}, nodes: [{{extraMounts: [{{hostPath: absent, containerPath: /a}}]}}]}}]"));
    bed.run("kindlab up")
        .exits(1, &["kindlab did not make it", &format!("host port {port}/tcp"), "absent`, to be mounted"]);
    assert!(bed.run("kindlab doctor").exits(1, &[]).stdout.contains("is busy"));
    bed.ok("kindlab down");
    assert_eq!(bed.containers().len(), 1);
    bed.ok(&format!("docker rm {}-control-plane", bed.name));

    bed.ok(&format!("docker network create --internal --subnet 10.78.0.0/24 {}", bed.name));
    bed.lab("subnet: 10.78.0.0/20\nclusters: [{}]").run("kindlab up").exits(1, &["overlaps `10.78.0.0/24`"]);
    bed.ok("kindlab down");
    bed.ok(&format!("docker network rm {}", bed.name));

    let foreign = format!("contexts: [{{name: kind-{}, context: {{cluster: prod}}}}] # mine", bed.name);
    for (kubeconfig, cause) in
        [(foreign.as_str(), "kindlab did not put it there"), ("clusters: [", "leaves a kubeconfig that it cannot read")]
    {
        bed.lab("clusters: [{}]").write("kubeconfig", kubeconfig).run("kindlab up").exits(1, &[cause]);
        bed.ok("kindlab down");
        assert_eq!((bed.read("kubeconfig").as_str(), bed.containers().len()), (kubeconfig, 0));
    }
}

#[test]
#[ignore = "needs the test-bed"]
fn doctor_gives_the_fix_for_a_lab_that_is_too_large_and_a_proxy_on_loopback() {
    let mut bed = Bed::new();
    bed.sandbox.environment.push(("HTTPS_PROXY", "http://127.0.0.1:9".into()));
    let found = bed.lab("clusters: [{workers: 250}]").run("kindlab doctor").exits(1, &[]).stdout;
    for fix in ["sysctl fs.inotify.max_user_instances=", "give the engine more memory", "export HTTPS_PROXY="] {
        assert!(found.contains(fix), "{found}");
    }
    assert_eq!(bed.containers(), [""; 0]);
}

#[test]
#[ignore = "needs the test-bed"]
fn a_lab_is_private_by_default_and_keeps_its_context() {
    let beds = [(); 2].map(|()| Bed::new());
    let secrets = beds.each_ref().map(|bed| {
        // The step leaves the file as a writer does that read it too early.
        let overwrite = "until grep -qs kind- kubeconfig; do sleep 0.05; done; : >kubeconfig";
        bed.lab(&format!(
            "registry: {{port: {}}}\nclusters: [{{}}]\nsteps: [{{name: a, run: '{overwrite}'}}]",
            free_port()
        ));
        bed.up("");
        let ports =
            bed.calls().into_iter().filter_map(|it| it.pointer("/body/HostConfig/PortBindings")?.as_object().cloned());
        let addresses: Vec<_> = ports.flatten().map(|(_, it)| it[0]["HostIp"].clone()).collect();
        assert_eq!(addresses, ["127.0.0.1"; 2]);
        bed.ok("kubectl get nodes");
        assert_eq!(bed.ok("find kubeconfig home/state -type f ! -path */locks/* -perm /077"), "");
        let token = r"grep -m 1 -o '[a-z0-9]\{6\}\.[a-z0-9]\{16\}' /kind/kubeadm.conf";
        [token, "cat /etc/kubernetes/pki/ca.key", "cat /etc/kubernetes/pki/sa.key"]
            .map(|it| bed.exec("control-plane", it))
    });
    assert!(secrets[0].iter().zip(&secrets[1]).all(|(one, other)| one != other));
}

#[test]
#[ignore = "needs the test-bed"]
fn nodes_get_the_proxy_and_the_engines_mtu_on_a_network_of_the_users_choice() {
    let mut bed = Bed::new();
    let variables = [
        ("HTTPS_PROXY", "http://proxy.invalid:3128"),
        ("NO_PROXY", "corp.example"),
        ("KIND_EXPERIMENTAL_DOCKER_NETWORK", &bed.name),
    ];
    let variables = variables.map(|(name, value)| (name, value.into()));
    bed.sandbox.environment.extend(variables);
    bed.lab("subnet: 10.79.0.0/24\nclusters: [{workers: 1, networking: {dnsSearch: []}}]").up("");
    let environment = bed.exec("worker", "echo $https_proxy $NO_PROXY ${KIND_DNS_SEARCH-unset}");
    let (nodes, cluster) = (
        format!("{0}-control-plane,{0}-worker", bed.name),
        "10.244.0.0/16,10.96.0.0/16,.svc,.svc.cluster,.svc.cluster.local",
    );
    assert_eq!(
        environment,
        format!("http://proxy.invalid:3128 corp.example,localhost,127.0.0.1,10.79.0.0/24,{nodes},{cluster}")
    );
    let mtu = bed
        .ok(r#"docker network inspect bridge --format '{{or (index .Options "com.docker.network.driver.mtu") 1500}}'"#);
    assert_eq!(bed.exec("worker", "cat /sys/class/net/eth0/mtu"), mtu.trim());
    bed.ok("kindlab down");
    bed.ok(&format!("docker network inspect {}", bed.name));
}
