//! A proxy before the real API server breaks calls, and kills kindlab.

use crate::{
    server::Server,
    support::{Ran, kills},
};
use bytes::Bytes;
use futures::{FutureExt, StreamExt};
use http_body_util::{BodyExt, BodyStream, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::body::{Frame, Incoming};
use rand::{Rng, SeedableRng, rngs::StdRng};
use serde_json::json;
use std::{
    process::Stdio,
    sync::{Arc, Mutex},
};

#[derive(Clone, Copy, Debug)]
enum Fault {
    Status(u16),
    /// The server acts on the call, and its answer is lost.
    Reset,
    /// The answer breaks off in the middle.
    Cut,
    Stall,
}

type Rule = Box<dyn FnMut(&str) -> Option<Fault> + Send>;
type Body = UnsyncBoxBody<Bytes, std::io::Error>;

/// Makes the sandbox's context go through a proxy. The rule gets each call's method and path.
fn interpose(server: &Server) -> Arc<Mutex<Rule>> {
    let (rule, client) = (Arc::new(Mutex::new(Box::new(|_: &str| None) as Rule)), server.client());
    let listener = server.runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let cluster = json!({"name": "it", "cluster": {"server": format!("http://{}", listener.local_addr().unwrap())}});
    let context = json!({"name": "rehearsal", "context": {"cluster": "it", "user": "it"}});
    let config = json!({"current-context": "rehearsal", "clusters": [cluster], "contexts": [context], "users": [{"name": "it", "user": {}}]});
    server.write("kubeconfig", config.to_string());
    let shared = rule.clone();
    server.runtime.spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let (rule, client) = (shared.clone(), client.clone());
            let service = hyper::service::service_fn(move |request: http::Request<Incoming>| {
                let fault = rule.lock().unwrap()(&format!("{} {}", request.method(), request.uri()));
                pass_on(client.clone(), request, fault)
            });
            socket.set_nodelay(true).unwrap();
            tokio::spawn(
                hyper::server::conn::http1::Builder::new()
                    .serve_connection(hyper_util::rt::TokioIo::new(socket), service),
            );
        }
    });
    rule
}

async fn pass_on(
    client: kube::Client,
    request: http::Request<Incoming>,
    fault: Option<Fault>,
) -> std::io::Result<http::Response<Body>> {
    match fault {
        Some(Fault::Status(code)) => {
            let status =
                json!({"kind": "Status", "status": "Failure", "code": code, "message": "injected"}).to_string();
            let body = Full::from(status).map_err(std::io::Error::other).boxed_unsync();
            return Ok(http::Response::builder().status(code).body(body).unwrap());
        }
        Some(Fault::Stall) => std::future::pending().await,
        _ => {}
    }
    let (mut head, body) = request.into_parts();
    head.headers.remove("host");
    let body = body.collect().await.map_err(std::io::Error::other)?.to_bytes();
    let response = client.send(http::Request::from_parts(head, body.into())).await.map_err(std::io::Error::other)?;
    let broken = || std::io::Error::other("injected");
    match fault {
        Some(Fault::Reset) => Err(broken()),
        Some(_) => Ok(response.map(|body| {
            let half = |it: Frame<Bytes>| it.map_data(|it| it.slice(..it.len() / 2));
            let first = BodyStream::new(body).take(1).map(move |it| it.map(half).map_err(std::io::Error::other));
            let end = futures::stream::once(async move { tokio::task::yield_now().map(|()| Err(broken())).await });
            StreamBody::new(first.chain(end)).boxed_unsync()
        })),
        None => Ok(response.map(|it| it.map_err(std::io::Error::other).boxed_unsync())),
    }
}

/// A lab in which every kind of step has work to do, and something to remove, for each new `round`.
fn lab(server: &Server, round: usize) {
    let definition = format!(
        "{{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {{name: things.example.org}}, spec: {{group: example.org, \
         scope: Namespaced, names: {{kind: Thing, plural: things}}, versions: [{{name: v1, served: true, storage: true, \
         schema: {{openAPIV3Schema: {{type: object, description: r{round}}}}}}}]}}}}"
    );
    server.steps(&format!(
        "steps:
  - {{name: define, apply: [{definition}, {{apiVersion: example.org/v1, kind: Thing, metadata: {{name: r{round}}}}}]}}
  - {{name: own, namespace: n{round}, apply: {{apiVersion: v1, kind: ConfigMap, metadata: {{name: own, labels: {{a: a}}}}}}}}
  - {{name: seen, needs: [define], wait: things/r{round}}}
  - {{name: last, needs: [seen, own], run: touch ran{round}}}"
    ));
}

#[track_caller]
fn assert_converged(server: &Server, round: usize) {
    let names = |path: &str, field: &str| {
        let list = server.call("GET", path, &json!(null));
        list["items"].as_array().unwrap().iter().map(|it| it["metadata"][field].clone()).collect::<Vec<_>>()
    };
    assert_eq!(names("/apis/example.org/v1/things", "name"), [format!("r{round}")]);
    assert_eq!(names("/api/v1/configmaps?labelSelector=a", "namespace"), [format!("n{round}")]);
    assert!(server.path(&format!("ran{round}")).exists());
}

#[test]
#[ignore = "needs an API server"]
fn passing_faults_are_outlasted() {
    let server = Server::start(&[]);
    let rule = interpose(&server);
    let faults =
        [Fault::Reset, Fault::Cut, Fault::Status(429), Fault::Status(500), Fault::Status(503), Fault::Status(410)];
    for round in 0..18 {
        let (mut random, mut left) = (StdRng::seed_from_u64(round as u64), 8);
        *rule.lock().unwrap() = Box::new(move |_| {
            let strikes = left > 0 && random.gen_bool(0.25);
            left -= usize::from(strikes);
            strikes.then_some(faults[round % faults.len()])
        });
        lab(&server, round);
        server.ok("kindlab up --timeout 60s");
        assert_converged(&server, round);
    }
}

#[test]
#[ignore = "needs an API server"]
fn lasting_faults_are_named_by_the_deadline_and_never_pass_a_gate() {
    let server = Server::start(&[]);
    let rule = interpose(&server);
    server.ok("kubectl create service loadbalancer web --tcp 80");
    let causes = [
        (Fault::Status(503), "injected"),
        (Fault::Reset, "cannot reach"),
        (Fault::Cut, ""),
        (Fault::Stall, "timed out"),
    ];
    for (round, (fault, cause)) in causes.into_iter().enumerate() {
        *rule.lock().unwrap() = Box::new(move |call| call.contains("things/").then_some(fault));
        lab(&server, round);
        server.run("kindlab up --timeout 3s").exits(1, &["step define", cause]);
        *rule.lock().unwrap() = Box::new(move |call| call.contains("/services").then_some(fault));
        for wanted in ["", "--for delete"] {
            server.run(&format!("kindlab wait service/web --timeout 1s {wanted}")).exits(1, &[cause]);
        }
    }
}

#[test]
#[ignore = "needs an API server"]
fn killed_at_any_call_to_the_api_server_the_same_command_finishes() {
    let server = Server::start(&[]);
    let (rule, calls) = (interpose(&server), Arc::new(Mutex::new(0)));
    let (counted, mut killed) = (calls.clone(), 0);
    lab(&server, 0);
    server.up("");
    *rule.lock().unwrap() = Box::new(move |_| {
        *counted.lock().unwrap() += 1;
        None
    });
    lab(&server, 1);
    server.up("");
    let calls = *calls.lock().unwrap();
    let points = kills(10, calls);
    for (after, round) in points.iter().copied().zip(2..) {
        lab(&server, round);
        let mut gate = rule.lock().unwrap();
        let child = server.command("kindlab up").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (id, mut seen) = (rustix::process::Pid::from_child(&child), 0);
        *gate = Box::new(move |_| {
            seen += 1;
            (seen == after + 1).then(|| rustix::process::kill_process(id, rustix::process::Signal::KILL));
            None
        });
        drop(gate);
        killed += usize::from(Ran::from(child.wait_with_output().unwrap()).code != 0);
        *rule.lock().unwrap() = Box::new(|_| None);
        server.up("");
        assert_converged(&server, round);
    }
    println!("{killed} of {} runs were killed, at one of {calls} calls", points.len());
    assert!(killed * 2 > points.len());
}
