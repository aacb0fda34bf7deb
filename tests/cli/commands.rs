use crate::support::{Sandbox, repository, response, serve};

#[test]
fn the_plan_of_the_bfd_lab() {
    insta::assert_snapshot!(Sandbox::new().run(&format!("kindlab plan -f {}", repository("configs/bgp-bfd.yaml"))));
}

#[test]
fn a_file_as_people_save_it_means_the_same() {
    let (sandbox, clean) = (Sandbox::new(), std::fs::read_to_string(repository("configs/bgp-bfd.yaml")).unwrap());
    let meaning = |bytes: &[u8]| {
        ["plan", "render --frr", "render --kubeadm"]
            .map(|it| sandbox.write("kindlab.yaml", bytes).ok(&format!("kindlab {it}")))
    };
    let expected = meaning(clean.as_bytes());
    let anchored = clean
        .replace("{name: tor,", "{name: &router tor,")
        .replace("router: tor", "router: *router")
        .replace("{name: fast,", "{<<: {name: fast},");
    let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for variant in [
        clean.replace('\n', "\r\n").into(),
        format!("\u{feff}{clean}").into(),
        format!("---\n---\n{clean}\n---\n# end\n").into(),
        anchored.into(),
        utf16,
    ] {
        assert_eq!(meaning(&variant), expected);
    }
}

#[test]
fn text_stays_as_it_was_written() {
    let sandbox = Sandbox::new();
    sandbox.lab("clusters: [{nodes: [{labels: {a: 1.10, b: yes, c: 010, d: }}]}]");
    assert_eq!(
        sandbox.json("kindlab render --kubeadm")[1]["nodeRegistration"]["kubeletExtraArgs"][2]["value"],
        "a=1.10,b=yes,c=010,d="
    );
}

#[test]
fn every_shipped_lab_and_every_lab_in_the_docs_is_valid() {
    let (sandbox, mut count) = (Sandbox::new(), 0);
    sandbox.write("app.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: app}}");
    for entry in ["configs", "docs", "README.md"]
        .iter()
        .flat_map(|it| walkdir::WalkDir::new(repository(it)))
        .map(Result::unwrap)
        .filter(|it| it.file_type().is_file())
    {
        let text = std::fs::read_to_string(entry.path()).unwrap();
        for block in text
            .split("```")
            .map(|it| it.trim_start_matches("yaml\n"))
            .filter(|it| it.lines().any(|line| line == "kind: Lab"))
        {
            sandbox.write("kindlab.yaml", block).ok("kindlab validate");
            count += usize::from(entry.path().extension().is_some_and(|it| it == "md"));
        }
    }
    assert!(count > 4);
}

#[test]
fn names_come_from_the_flag_then_the_environment_then_the_file() {
    let mut sandbox = Sandbox::new();
    sandbox.write("kind.yaml", "{kind: Cluster, apiVersion: kind.x-k8s.io/v1alpha4, name: file}");
    let first = |sandbox: &Sandbox, flags: &str| {
        sandbox.json(&format!("kindlab plan -f kind.yaml {flags}"))["containers"][0]["name"].clone()
    };
    assert_eq!(first(&sandbox, ""), "file-control-plane");
    sandbox.environment.push(("KIND_CLUSTER_NAME", "variable".into()));
    assert_eq!(first(&sandbox, ""), "variable-control-plane");
    assert_eq!(first(&sandbox, "--name flag"), "flag-control-plane");
}

#[test]
fn render_fills_only_what_asks_and_shows_no_secret() {
    let sandbox = Sandbox::new();
    let manifest = |name: &str| {
        format!(
            "apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}}}\ndata:\n  text: ${{{{ vars.text }}}}\n  size: ${{{{ vars.size }}}}\n"
        )
    };
    sandbox.write("asks.yaml", manifest("asks")).write("plain.yaml", manifest("plain")).lab(
        "
vars: {text: old, size: 1}
clusters: [{}]
steps: [{name: a, apply: [{path: asks.yaml, template: true}, plain.yaml, {apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {k: hunter2}}]}]",
    );
    let objects = sandbox.json("kindlab render --set 'text=a: \"b\"\n---' --set size=3");
    assert_eq!(objects[0]["data"], serde_json::json!({"text": "a: \"b\"\n---", "size": 3}));
    assert_eq!(objects[1]["data"]["text"], "${{ vars.text }}");
    assert_eq!(objects[2]["stringData"]["k"], "<redacted>");
    sandbox.run("kindlab render --set size=big").exits(2, &["does not have this value's type"]);
}

#[test]
fn a_failure_is_one_json_document_too() {
    let ran = Sandbox::new().lab("clusters: 3").run("kindlab validate -o json").exits(2, &[]);
    let document: serde_json::Value = serde_json::from_str(&ran.stdout).unwrap();
    assert_eq!((&document["ok"], &document["error"]["kind"]), (&false.into(), &"input".into()));
}

/// `format-1` is a lab's directory as the first release wrote it.
#[test]
fn a_lab_stored_by_an_earlier_release_opens() {
    let sandbox = Sandbox::new();
    sandbox
        .write("home/state/labs/old/lab.json", include_str!("format-1/lab.json"))
        .write("home/state/snapshots/s/snapshot.json", include_str!("format-1/snapshot.json"));
    assert_eq!(sandbox.json("kindlab list")[0]["name"], "old");
    assert_eq!(sandbox.json("kindlab snapshot list")[0]["lab"], "old");
    sandbox
        .write("home/state/labs/old/lab.json", r#"{"format": 99}"#)
        .run("kindlab status old")
        .exits(1, &["from a newer kindlab"]);
}

#[test]
fn only_the_clusters_of_one_istio_network_route_to_each_other() {
    let sandbox = Sandbox::new();
    sandbox.write("t.json", r#"[{"clusterName": "a", "network": 1}, {"clusterName": "b", "network_id": "1"}, {"clusterName": "c", "network": 2}]"#);
    let plan = sandbox.ok("kindlab plan -f t.json");
    assert_eq!(
        ["a", "b", "c"].map(|it| plan.contains(&format!("{it}: pods and Services answer"))),
        [true, true, false]
    );
}

#[test]
fn labs_that_want_one_file_at_once_download_it_once() {
    let body = "{apiVersion: v1, kind: ConfigMap, metadata: {name: once}}";
    let address = serve(move |number| if number == 0 { response(200, body) } else { response(404, "") });
    let (mut sandbox, sha256) = (Sandbox::new(), hex::encode(<sha2::Sha256 as sha2::Digest>::digest(body)));
    sandbox.environment.push(("KINDLAB_MIRROR", "".into()));
    sandbox.lab(&format!(
        "clusters: [{{}}]\nsteps: [{{name: a, apply: {{url: 'http://{address}/', sha256: '{sha256}'}}}}]"
    ));
    std::thread::scope(|scope| {
        for number in 0..8 {
            let sandbox = &sandbox;
            scope.spawn(move || assert!(sandbox.ok(&format!("kindlab render --name lab{number}")).contains("once")));
        }
    });
}
