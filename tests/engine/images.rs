//! Images and registries, with Debian's `docker-registry` as the real one.

use crate::{bed::Bed, support::free_port};

/// Puts an image with one file of this content into the engine.
pub fn import(bed: &Bed, image: &str, content: &str) {
    bed.write("image/file", content).ok("tar -C image -cf image.tar file");
    bed.ok(&format!("docker import image.tar {image}"));
}

#[test]
#[ignore = "needs the test-bed"]
fn images_reach_the_nodes_that_lack_them_and_the_registry_takes_a_push() {
    let (bed, port) = (Bed::new(), free_port());
    let (image, name) = (format!("localhost:{port}/app:1"), &bed.name);
    let lab = |images: &str| {
        bed.lab(&format!("registry: {{port: {port}, mirrors: {{quay.io: 'https://mirror.example'}}}}\nimages: [{images}]\nclusters: [{{workers: 1}}]"))
    };
    lab("").up("");
    assert!(
        bed.ok("kubectl get -n kube-public cm local-registry-hosting -o yaml")
            .contains(&format!("host: localhost:{port}"))
    );
    assert!(
        bed.exec("worker", "cat /etc/containerd/config.toml /etc/containerd/certs.d/quay.io/hosts.toml")
            .contains("[host.\"https://mirror.example\"]")
    );
    import(&bed, &image, "first");
    bed.eventually(&format!("docker push {image}"));
    // A node follows its hosts.toml to what was pushed.
    let follow = format!(
        "wget -q -O - $(grep -o 'http://[^\"]*' /etc/containerd/certs.d/localhost:{port}/hosts.toml)/v2/app/tags/list"
    );
    assert!(bed.exec("worker", &follow).contains(r#""tags":["1"]"#));

    bed.ok(&format!("docker rmi {image}"));
    let in_nodes = ["control-plane", "worker"].map(|it| format!("created image {image} in {name}-{it}"));
    assert_eq!(lab(&format!("'{image}'")).up(""), [&[format!("created image {image}")], &in_nodes[..]].concat());
    assert_eq!(bed.json(&format!("kindlab load {image}")), serde_json::json!([]));

    bed.ok(&format!("docker rmi {image}"));
    import(&bed, &image, "rebuilt");
    assert_eq!(bed.json(&format!("kindlab load {image} --nodes {name}-worker")).as_array().unwrap().len(), 1);
    bed.ok(&format!("docker save -o saved.tar {image}"));
    bed.ok("kindlab load saved.tar");
    assert_eq!(bed.json(&format!("kindlab load {image}")), serde_json::json!([]));
    bed.ok(&format!("docker rmi {image}"));
    bed.write("cut.tar", &std::fs::read(bed.path("saved.tar")).unwrap()[..1500])
        .run("kindlab load cut.tar")
        .exits(1, &["`ctr images import`"]);
}

#[test]
#[ignore = "needs the test-bed"]
fn a_pull_uses_the_users_credentials() {
    let (mut bed, port) = (Bed::new(), free_port());
    let (image, name) = (format!("localhost:{port}/private:1"), bed.name.clone());
    // The bcrypt hash of `secret`.
    bed.write("auth/users", "user:$2b$04$abcdefghijklmnopqrstuu2r9OfJnfCsdneAXAGHnS4UpFFP8WIrW\n");
    bed.write("auth/config.yml", "{version: 0.1, storage: {inmemory: {}}, http: {addr: ':5000'}, auth: {htpasswd: {realm: test, path: /auth/users}}}");
    bed.ok(&format!("docker network create {name}"));
    bed.ok(&format!("docker run -d --name {name}-private --network {name} -p 127.0.0.1:{port}:5000 -v {}:/auth registry:2.8.3 /auth/config.yml", bed.path("auth").display()));
    bed.write(
        "logged-in/config.json",
        format!(r#"{{"auths": {{"localhost:{port}": {{"auth": "dXNlcjpzZWNyZXQ="}}}}}}"#),
    );
    import(&bed, &image, "private");
    bed.eventually(&format!("docker --config logged-in push {image}"));
    bed.ok(&format!("docker rmi {image}"));

    bed.lab(&format!("images: ['{image}']\nclusters: [{{}}]"))
        .run("kindlab up")
        .exits(1, &["cannot pull image", &format!("docker login localhost:{port}")]);
    bed.sandbox.environment.push(("DOCKER_CONFIG", bed.path("logged-in").into()));
    bed.run("kindlab up --offline").exits(1, &[&image, "has not been fetched"]);
    assert!(bed.up("").contains(&format!("created image {image}")));

    // A lock outlasts a tag that moves, and never takes the place of an image of the user's.
    let id = || bed.ok(&format!("docker inspect --format {{{{.Id}}}} {image}"));
    let locked = id();
    bed.ok("kindlab lock");
    bed.ok(&format!("docker rmi {image}"));
    import(&bed, &image, "moved");
    bed.ok(&format!("docker push {image}"));
    bed.run("kindlab up").exits(1, &["is not the lock file's"]);
    bed.ok(&format!("docker rmi {image}"));
    bed.ok("kindlab fetch");
    assert_eq!((id(), bed.up("--offline")), (locked, vec![]));
    bed.ok(&format!("docker rmi {image}"));
}

#[test]
#[ignore = "needs the test-bed"]
fn a_cache_serves_what_its_upstream_has() {
    let (bed, port) = (Bed::new(), free_port());
    let (image, upstream) = (format!("localhost:{port}/app:1"), format!("{}-registry:5000", bed.name));
    let lab = |caches: &str| {
        bed.lab(&format!("registry: {{port: {port}, caches: [{caches}]}}\nrouters: [{{name: r, asn: 1}}]"))
    };
    lab("").up("");
    import(&bed, &image, "cached");
    bed.eventually(&format!("docker push {image}"));
    bed.ok(&format!("docker rmi {image}"));
    lab(&format!("'http://{upstream}'")).up("");
    let cache = format!("{0}-cache-{0}-registry-5000", bed.name);
    assert!(
        bed.eventually(&format!("kindlab exec r -- wget -q -O - http://{cache}:5000/v2/app/tags/list"))
            .contains(r#""tags":["1"]"#)
    );
}

#[test]
#[ignore = "needs the test-bed"]
fn a_chart_comes_from_the_labs_own_registry() {
    let (bed, port) = (Bed::new(), free_port());
    bed.write("chart/Chart.yaml", "{apiVersion: v2, name: chart, version: 1.0.0}")
        .write("chart/templates/a.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: charted}}")
        .ok("helm package chart");
    bed.lab(&format!(
        "
registry: {{port: {port}}}
clusters: [{{}}]
steps:
  - {{name: push, run: 'helm push --plain-http chart-1.0.0.tgz oci://$KINDLAB_REGISTRY/charts'}}
  - {{name: app, needs: [push], helm: {{chart: 'oci://localhost:{port}/charts/chart', version: 1.0.0}}}}"
    ))
    .up("");
    bed.ok("kubectl get cm charted");
    bed.ok("kindlab lock");
    assert!(bed.read("kindlab.lock").contains("/charts/chart"));
}
