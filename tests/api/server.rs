//! A sandbox whose kubeconfig has a real API server as context `rehearsal`.

use crate::support::Sandbox;
use kindlab::ApiServer;
use serde_json::Value;

pub struct Server {
    pub sandbox: Sandbox,
    server: ApiServer,
    pub runtime: tokio::runtime::Runtime,
}

impl Server {
    pub fn start(flags: &[&str]) -> Self {
        let (runtime, sandbox) = (tokio::runtime::Runtime::new().unwrap(), Sandbox::new());
        let server =
            runtime.block_on(ApiServer::start(&flags.iter().map(|it| it.to_string()).collect::<Vec<_>>())).unwrap();
        std::fs::copy(server.kubeconfig(), sandbox.path("kubeconfig")).unwrap();
        Self { sandbox, server, runtime }
    }

    pub fn client(&self) -> kube::Client {
        self.server.client()
    }

    pub fn restart(&mut self) {
        self.runtime.block_on(self.server.restart()).unwrap();
    }

    /// Writes a lab on this server. `rest` follows the cluster.
    pub fn steps(&self, rest: &str) -> &Sandbox {
        self.sandbox.lab(&format!("name: t\nclusters: [{{context: rehearsal}}]\n{}", rest.trim_start_matches('\n')))
    }

    /// A PATCH is a merge patch.
    #[track_caller]
    pub fn call(&self, method: &str, path: &str, body: &Value) -> Value {
        let content_type = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let request = http::Request::builder()
            .method(method)
            .uri(path)
            .header("content-type", content_type)
            .body(body.to_string().into())
            .unwrap();
        self.runtime
            .block_on(async { self.server.client().request(request).await })
            .unwrap_or_else(|error| panic!("{method} {path} {body}: {error}"))
    }
}

impl std::ops::Deref for Server {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}
