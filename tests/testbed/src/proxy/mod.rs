//! Runs a command against a proxy that confines, records and can break its calls to the engine.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `TESTBED_ENGINE` | The real engine's socket |
//! | `TESTBED_PROGRAMS` | The directory that containers see as `/opt/testbed` |
//! | `TESTBED_RECORD` | A file that gets each call as it was asked, one JSON object a line |
//! | `TESTBED_FAULTS` | See [`faults::Fault`] |

mod confine;
mod engine;
mod faults;
pub mod stand_ins;

use anyhow::{Context, Result, bail};
use engine::{Body, Engine, body};
use faults::{Action, Fault};
use http::{Request, Response, StatusCode, header};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use std::{env, io::Write, process::ExitCode, sync::Arc};
use tokio::signal::unix::{SignalKind, signal};

struct Proxy {
    engine: Engine,
    programs: String,
    record: Option<std::fs::File>,
    faults: Vec<Fault>,
    kill: tokio::sync::Notify,
}

pub async fn run(command: &[&str]) -> Result<ExitCode> {
    let record =
        env::var_os("TESTBED_RECORD").map(|path| std::fs::File::options().create(true).append(true).open(path));
    let proxy = Arc::new(Proxy {
        engine: Engine(env::var_os("TESTBED_ENGINE").context("TESTBED_ENGINE is not set: use scripts/testbed")?.into()),
        programs: env::var("TESTBED_PROGRAMS").context("TESTBED_PROGRAMS is not set: use scripts/testbed")?,
        record: record.transpose()?,
        faults: serde_json::from_str(&env::var("TESTBED_FAULTS").unwrap_or("[]".into()))?,
        kill: Default::default(),
    });
    let socket = env::temp_dir().join(format!("testbed-{}.sock", std::process::id()));
    let _ = std::fs::remove_file(&socket);
    let listener = tokio::net::UnixListener::bind(&socket)?;
    // The command gets the terminal's Ctrl-C too, and needs the proxy while it winds up.
    let _interrupts = signal(SignalKind::interrupt())?;
    let mut child = tokio::process::Command::new(command[0])
        .args(&command[1..])
        .env("DOCKER_HOST", format!("unix://{}", socket.display()))
        .env_remove("DOCKER_CONTEXT")
        .spawn()
        .with_context(|| format!("cannot run {}", command[0]))?;
    let status = loop {
        tokio::select! {
            status = child.wait() => break status?,
            () = proxy.kill.notified() => child.start_kill()?,
            accepted = listener.accept() => {
                let proxy = proxy.clone();
                let service = hyper::service::service_fn(move |request| proxy.clone().serve(request));
                let connection = hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(accepted?.0), service);
                tokio::spawn(connection.with_upgrades());
            }
        }
    };
    std::fs::remove_file(&socket)?;
    Ok(ExitCode::from(status.code().unwrap_or(137) as u8))
}

fn refusal(status: StatusCode, message: &str) -> Result<Response<Body>> {
    Ok(Response::builder()
        .status(status)
        .header(header::CONTENT_TYPE, "application/json")
        .body(body(json!({"message": message}).to_string()))?)
}

impl Proxy {
    async fn serve(self: Arc<Self>, mut request: Request<Incoming>) -> Result<Response<Body>> {
        let upgrade = hyper::upgrade::on(&mut request);
        let (mut head, incoming) = request.into_parts();
        let target = percent_encoding::percent_decode_str(&head.uri.to_string()).decode_utf8()?.into_owned();
        let target = target.strip_prefix("http://").and_then(|it| it.find('/').map(|at| &it[at..])).unwrap_or(&target);
        let (version, call) =
            target.split_at(if target.starts_with("/v1.") { target[1..].find('/').unwrap_or(0) + 1 } else { 0 });
        let (path, query) = call.split_once('?').unwrap_or((call, ""));
        let segments: Vec<&str> = path.split('/').skip(1).collect();

        // Archives stream through. Every other body is JSON, whatever its header says.
        let is_archive = matches!(segments[..], ["containers", _, "archive"] | ["images", "load" | "create"]);
        let (mut json, stream) = match is_archive {
            true => (Value::Null, Some(incoming.boxed())),
            false => (serde_json::from_slice(&incoming.collect().await?.to_bytes()).unwrap_or_default(), None),
        };
        if let Some(mut record) = self.record.as_ref() {
            record.write_all(
                format!("{}\n", json!({"method": head.method.as_str(), "path": path, "query": query, "body": json}))
                    .as_bytes(),
            )?;
        }
        let fault = faults::due(&self.faults, &format!("{} {call} {json}", head.method));
        match fault {
            Some(Action::Status(code)) => {
                return refusal(StatusCode::from_u16(code)?, "fault injected by the test-bed");
            }
            Some(Action::Stall) => std::future::pending().await,
            _ => {}
        }
        match self.rewrite(head.method.as_str(), &segments, query, &mut json).await {
            Ok(Some(call)) => head.uri = format!("{version}{call}").parse()?,
            Ok(None) => {}
            Err(refused) if refused.to_string().starts_with("No such") => {
                return refusal(StatusCode::NOT_FOUND, &refused.to_string());
            }
            Err(refused) => return refusal(StatusCode::FORBIDDEN, &refused.to_string()),
        }
        let outgoing = stream.unwrap_or_else(|| {
            head.headers.remove(header::CONTENT_LENGTH);
            head.headers.remove(header::TRANSFER_ENCODING);
            body(if json.is_null() { String::new() } else { json.to_string() })
        });
        if fault == Some(Action::Kill) {
            self.kill.notify_one();
        }
        let mut response = self.engine.send(Request::from_parts(head, outgoing)).await?;
        if fault == Some(Action::Reset) {
            bail!("connection reset by the test-bed");
        }
        if fault == Some(Action::Cut) {
            let (mut head, incoming) = response.into_parts();
            let whole = incoming.collect().await?.to_bytes();
            head.headers.remove(header::TRANSFER_ENCODING);
            head.headers.insert(header::CONTENT_LENGTH, whole.len().into());
            // Of unknown length, so that the header stands.
            let half = futures::stream::iter([Ok(hyper::body::Frame::data(whole.slice(..whole.len() / 2)))]);
            return Ok(Response::from_parts(head, http_body_util::StreamBody::new(half).boxed()));
        }
        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            let upstream = hyper::upgrade::on(&mut response);
            tokio::spawn(async move {
                let (mut client, mut engine) = (TokioIo::new(upgrade.await?), TokioIo::new(upstream.await?));
                anyhow::Ok(tokio::io::copy_bidirectional_with_sizes(&mut client, &mut engine, 1 << 18, 1 << 16).await?)
            });
        } else if matches!(segments[..], ["containers", _, "json"]) && response.status().is_success() {
            let (mut head, incoming) = response.into_parts();
            let mut container: Value = serde_json::from_slice(&incoming.collect().await?.to_bytes())?;
            stand_ins::report_ipv6(&self.engine, &mut container).await?;
            head.headers.remove(header::CONTENT_LENGTH);
            return Ok(Response::from_parts(head, body(container.to_string())));
        }
        Ok(response.map(BodyExt::boxed))
    }

    async fn check_own(&self, name: &str) -> Result<()> {
        let container = self.engine.get(&format!("/containers/{name}/json")).await?;
        if container.with_context(|| format!("No such container: {name}"))?["Config"]["Labels"]["testbed"] != "true" {
            bail!("the test-bed runs only containers that it made");
        }
        Ok(())
    }

    /// Confines one call, refusing those that it does not know. Returns its new path and query, if they change.
    async fn rewrite(&self, method: &str, path: &[&str], query: &str, json: &mut Value) -> Result<Option<String>> {
        let parameter =
            |name: &'static str| query.split('&').filter_map(move |pair| pair.strip_prefix(name)?.strip_prefix('='));
        match (method, path) {
            ("POST", ["containers", "create"]) => {
                if let Some(name) = crate::text(&json["HostConfig"]["NetworkMode"]).strip_prefix("container:") {
                    self.check_own(name).await?;
                }
                confine::container(json, &env::temp_dir().canonicalize()?)?;
                stand_ins::equip(&self.engine, json, &self.programs).await?;
            }
            ("POST", ["containers", name, action @ ("start" | "restart" | "exec")]) => {
                self.check_own(name).await?;
                match *action {
                    "exec" => confine::exec(json),
                    _ => *json = Value::Null,
                }
            }
            ("POST", ["volumes", "create"]) => *json = json!({"Name": json["Name"], "Labels": json["Labels"]}),
            ("POST", ["networks", "create"]) => confine::network(json)?,
            ("POST", ["networks", "host" | "bridge", "connect"]) => {
                bail!("the test-bed refuses networks with a route out")
            }
            ("POST", ["networks", _, "connect"]) => stand_ins::drop_ipv6(&mut json["EndpointConfig"]),
            ("POST", ["images", "create"]) => {
                if let Some(image) = parameter("fromImage")
                    .find(|it| !it.is_empty() && !it.starts_with("127.0.0.1:") && !it.starts_with("localhost:"))
                {
                    bail!("No such image: {image}: the test-bed pulls only from loopback");
                }
            }
            ("GET", ["images", "get"]) => {
                let mut names = Vec::new();
                for name in parameter("names") {
                    names.push(format!("names={}", stand_ins::image(&self.engine, name).await?));
                }
                return Ok(Some(format!("/images/get?{}", names.join("&"))));
            }
            ("GET", ["images", name @ .., action @ ("json" | "get")]) if !name.is_empty() => {
                return Ok(Some(format!(
                    "/images/{}/{action}",
                    stand_ins::image(&self.engine, &name.join("/")).await?
                )));
            }
            ("GET" | "HEAD" | "DELETE", _)
            | ("PUT", ["containers", _, "archive"])
            | (
                "POST",
                ["containers", _, "stop" | "kill" | "wait" | "attach" | "pause" | "unpause" | "resize" | "rename"],
            )
            | (
                "POST",
                ["exec", _, "start" | "resize"]
                | ["networks", _, "disconnect"]
                | ["commit"]
                | ["images", "load"]
                | ["images", .., "tag" | "push"],
            ) => {}
            _ => bail!("the test-bed does not forward {method} /{}", path.join("/")),
        }
        Ok(None)
    }
}
