//! `init`, completions, man pages and the schema.

use crate::support::{Sandbox, repository, samples};
use serde_json::Value;

#[test]
fn every_shipped_lab_is_built_in_and_init_overwrites_nothing() {
    for file in std::fs::read_dir(repository("configs")).unwrap().map(|it| it.unwrap().path()) {
        let sandbox = Sandbox::new();
        sandbox.ok(&format!("kindlab init {}", file.file_stem().unwrap().display()));
        assert_eq!(sandbox.ok("kindlab plan"), sandbox.ok(&format!("kindlab plan -f {}", file.display())));
        sandbox.write("kindlab.yaml", "mine").run("kindlab init").exits(2, &["exists"]);
        assert_eq!(sandbox.read("kindlab.yaml"), "mine");
    }
}

fn converts(config: &str) -> String {
    let sandbox = Sandbox::new();
    sandbox.write("kind.yaml", config).ok("kindlab init --from kind.yaml");
    for command in ["plan", "render --kubeadm"] {
        assert_eq!(sandbox.ok(&format!("kindlab {command}")), sandbox.ok(&format!("kindlab {command} -f kind.yaml")));
    }
    sandbox.read("kindlab.yaml")
}

#[test]
fn a_kind_config_becomes_the_same_lab_with_its_comments() {
    let block =
        "---\r\nkind: Cluster\r\napiVersion: kind.x-k8s.io/v1alpha4\r\n# why\r\nnodes:\r\n- labels: {v: 1.10}\r\n";
    assert!(converts(block).contains("# why"));
    converts(r#"{"kind": "Cluster", "apiVersion": "kind.x-k8s.io/v1alpha4", "nodes": [{}, {"role": "worker"}]}"#);
    converts("kind: Cluster\napiVersion: kind.x-k8s.io/v1alpha4");
}

#[test]
fn a_shell_completes_commands_and_the_names_of_labs() {
    let sandbox = Sandbox::new();
    sandbox.write("home/state/labs/edge/lab.json", "").write("script", sandbox.ok("kindlab completions bash"));
    let complete = |words: &str, index: u8| {
        let script = format!(
            "PATH=${{0%/*}}:$PATH; . ./script; COMP_WORDS=(kindlab {words}); COMP_CWORD={index}; \
             $(complete -p kindlab | grep -o \"_clap[a-z_]*\") kindlab ${{COMP_WORDS[-1]}}; echo ${{COMPREPLY[@]}}"
        );
        sandbox.ok(&format!("bash -c '{script}' kindlab"))
    };
    assert_eq!(
        [complete("reh", 1), complete("down ed", 2), complete("exec --name ed", 3)],
        ["rehearse\n", "edge\n", "edge\n"]
    );
    sandbox.ok("kindlab man pages");
    assert!(sandbox.read("pages/kindlab-up.1").contains("offline"));
}

#[test]
fn a_closed_pipe_does_no_harm() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert!(Sandbox::new().command("kindlab schema").stdout(writer).status().unwrap().success());
}

/// Whether the schema accepts a lab, by a validator that knows nothing of kindlab.
fn validator() -> impl Fn(&str) -> bool {
    let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
    compiler.add_resource("file:///schema.json", Sandbox::new().json("kindlab schema")).unwrap();
    let index = compiler.compile("file:///schema.json", &mut schemas).unwrap();
    move |text| {
        let lab: Value = serde_saphyr::from_str(text).unwrap();
        schemas.validate(&lab, index).inspect_err(|error| println!("{error:#}")).is_ok()
    }
}

#[test]
fn a_real_validator_agrees_with_validate() {
    let (accepts, sandbox) = (validator(), Sandbox::new());
    let shipped = std::fs::read_dir(repository("configs")).unwrap().map(|it| it.unwrap().path());
    for file in shipped.chain([repository("tests/api/every-field.yaml").into()]) {
        assert!(accepts(&std::fs::read_to_string(&file).unwrap()), "{file:?}");
    }
    for (body, cause) in [
        ("clusters: [{}]\nhost: []", "`host`"),
        ("clusters: [{}]\nname: Upper", "not a valid name"),
        ("routers: [{name: r}]", "`asn`"),
        ("routers: [{name: r, asn: 0}]", "out of range"),
        ("clusters: [{workers: 501}]", "out of range"),
        ("clusters: [{calico: {encapsulation: gre}}]", "`gre`"),
        ("clusters: [{}]\nsteps: [{name: a, fault: melt}]", "not a fault"),
    ] {
        sandbox.lab(body).run("kindlab validate").exits(2, &[cause]);
        assert!(!accepts(&sandbox.read("kindlab.yaml")), "{body}");
    }
}

#[test]
#[ignore = "needs the public samples"]
fn samples_convert_and_fit_the_schema() {
    let (accepts, files) = (validator(), samples("kind-configs/valid", "yaml"));
    assert!(!files.is_empty());
    for file in files {
        assert!(accepts(&converts(&std::fs::read_to_string(&file).unwrap())), "{file}");
    }
}
