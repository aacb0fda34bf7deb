//! One pod: what must hold before it runs, the part that it plays, and its status.

use super::{
    TICK,
    api::{Api, name, now},
    cni, coredns, images, kube_proxy,
    kubelet::Node,
    metallb, process, until,
};
use crate::{items, text};
use anyhow::{Context, Result};
use serde_json::{Value, json};
use std::{convert::Infallible, sync::Arc, time::Duration};

pub struct Pod {
    pub node: Arc<Node>,
    pub object: Value,
    pub addresses: Vec<String>,
    number: u8,
    restarts: u32,
}

pub fn log_path(namespace: &str, pod: &str) -> String {
    format!("/var/log/pods/{namespace}_{pod}.log")
}

fn waiting(reason: &str, message: &str) -> Value {
    json!({"waiting": {"reason": reason, "message": message}})
}

impl Pod {
    pub fn new(node: Arc<Node>, object: Value, number: u8) -> Self {
        Self { node, object, addresses: Vec::new(), number, restarts: 0 }
    }

    pub fn namespace(&self) -> &str {
        text(&self.object["metadata"]["namespace"])
    }

    pub fn log_path(&self) -> String {
        log_path(self.namespace(), name(&self.object))
    }

    pub fn container(&self) -> &Value {
        &self.object["spec"]["containers"][0]
    }

    pub fn has_argument(&self, flag: &str) -> bool {
        items(&self.container()["args"]).iter().any(|it| it == flag || *it == format!("{flag}=true"))
    }

    pub fn variable(&self, variable: &str) -> &str {
        items(&self.container()["env"]).iter().find(|it| it["name"] == variable).map_or("", |it| text(&it["value"]))
    }

    /// A token of the pod's service account, so that its part has no more rights than upstream's RBAC gives it.
    pub async fn token(&self) -> String {
        let path = format!(
            "/api/v1/namespaces/{}/serviceaccounts/{}/token",
            self.namespace(),
            text(&self.object["spec"]["serviceAccountName"])
        );
        let bound = json!({"apiVersion": "v1", "kind": "Pod", "name": name(&self.object), "uid": self.object["metadata"]["uid"]});
        let request = json!({"spec": {"expirationSeconds": 86400, "boundObjectRef": bound}});
        text(&until("request a token", || self.node.api.call("POST", &path, &request)).await["status"]["token"]).into()
    }

    pub async fn api(&self) -> Result<Api> {
        let mut config = self.node.api.config.clone();
        config.auth_info = kube::config::AuthInfo { token: Some(self.token().await.into()), ..Default::default() };
        Api::new(config)
    }

    /// The Secret or ConfigMap of that name, read with the node's rights as the kubelet would.
    pub async fn read(&self, resource: &str, name: &str) -> Result<Value> {
        self.node
            .api
            .get(&format!("/api/v1/namespaces/{}/{resource}s/{name}", self.namespace()))
            .await
            .with_context(|| format!("{resource} \"{name}\" not found"))
    }

    pub async fn run(mut self) {
        let mut reported = Value::Null;
        while let Some((event, state)) = self.obstacle().await {
            if state != reported {
                self.report("Pending", &state).await;
                self.event(event, text(&state["waiting"]["message"])).await;
                reported = state;
            }
            tokio::time::sleep(TICK * 3).await;
        }
        self.addresses = match self.object["spec"]["hostNetwork"] == true {
            true => self.node.addresses.clone(),
            false => until("give a pod its address", || cni::attach(&self.node, self.number)).await,
        };
        loop {
            let code = self.play().await.unwrap_or_else(|error| {
                process::log(self.log_path(), &format!("{error:#}"));
                1
            });
            let policy = text(&self.object["spec"]["restartPolicy"]);
            if policy == "Never" || (policy == "OnFailure" && code == 0) {
                let state =
                    json!({"terminated": {"exitCode": code, "reason": if code == 0 { "Completed" } else { "Error" }}});
                return self.report(if code == 0 { "Succeeded" } else { "Failed" }, &state).await;
            }
            self.restarts += 1;
            self.report("Running", &waiting("CrashLoopBackOff", "back-off restarting failed container")).await;
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    }

    /// What keeps the pod from starting: an event's reason, and its containers' state.
    async fn obstacle(&self) -> Option<(&'static str, Value)> {
        let spec = &self.object["spec"];
        if spec["hostNetwork"] != true && !*self.node.has_cni.borrow() {
            return Some(("NetworkNotReady", waiting("ContainerCreating", "network is not ready")));
        }
        for volume in items(&spec["volumes"]) {
            for (resource, source, key) in
                [("secret", &volume["secret"], "secretName"), ("configmap", &volume["configMap"], "name")]
            {
                if source.is_object()
                    && source["optional"] != true
                    && let Err(error) = self.read(resource, text(&source[key])).await
                {
                    return Some((
                        "FailedMount",
                        waiting("ContainerCreating", &format!("MountVolume.SetUp failed: {error}")),
                    ));
                }
            }
        }
        let mut needed =
            items(&spec["initContainers"]).iter().chain(items(&spec["containers"])).map(|it| text(&it["image"]));
        let missing = needed.find(|image| !images::has(image))?;
        Some(("Failed", waiting("ErrImagePull", &format!("failed to pull image \"{missing}\": not found"))))
    }

    /// Plays the pod's program, chosen by its image, and returns its exit code.
    async fn play(&self) -> Result<i32> {
        let image = text(&self.container()["image"]);
        let is = |part: &str| image.contains(part);
        let never: Infallible = match () {
            _ if is("busybox") => return self.busybox().await,
            _ if is("/coredns") => return coredns::run(self).await,
            _ if is("/kube-proxy") => kube_proxy::run(self).await?,
            _ if is("/kindnetd") || is("calico/node") => cni::run(self).await?,
            _ if is("metallb/controller") => metallb::controller(self).await?,
            _ if is("metallb/speaker") => metallb::speaker(self).await?,
            _ if is("metallb/frr-k8s") => metallb::frr_k8s(self).await?,
            _ => {
                self.ready().await;
                std::future::pending().await
            }
        };
        match never {}
    }

    async fn busybox(&self) -> Result<i32> {
        let words = items(&self.container()["command"]).iter().chain(items(&self.container()["args"])).map(text);
        let mut command: Vec<String> = ["busybox"].into_iter().chain(words).map(String::from).collect();
        // Pods share the node's network, so a server must keep to its pod's address.
        if let Some(flag) = command.iter().position(|it| it == "-p").filter(|_| command[1] == "httpd") {
            command[flag + 1] =
                std::net::SocketAddr::new(self.addresses[0].parse()?, command[flag + 1].parse()?).to_string();
        }
        let mut child = process::spawn(&command, self.log_path())?;
        if tokio::time::timeout(TICK * 3, child.wait()).await.is_err() {
            self.ready().await;
        }
        Ok(child.wait().await?.code().unwrap_or(137))
    }

    pub async fn ready(&self) {
        self.report("Running", &json!({"running": {"startedAt": now()}})).await;
    }

    async fn report(&self, phase: &str, state: &Value) {
        let ready = state.get("running").is_some();
        let statuses = |containers: &str, state: &Value| {
            let status = |it: &Value| json!({"name": it["name"], "image": it["image"], "imageID": "", "ready": ready, "restartCount": self.restarts, "state": state});
            items(&self.object["spec"][containers]).iter().map(status).collect::<Value>()
        };
        let condition =
            |name| json!({"type": name, "status": if ready { "True" } else { "False" }, "lastTransitionTime": now()});
        let initialised = json!({"terminated": {"exitCode": 0, "reason": "Completed"}});
        let mut patch = json!({"metadata": {"uid": self.object["metadata"]["uid"]}, "status": {
            "phase": phase,
            "hostIP": self.node.addresses[0],
            "conditions": [condition("Ready"), condition("ContainersReady")],
            "containerStatuses": statuses("containers", state),
            "initContainerStatuses": statuses("initContainers", if phase == "Pending" { state } else { &initialised }),
        }});
        if let Some(address) = self.addresses.first() {
            patch["status"]["podIP"] = json!(address);
            patch["status"]["podIPs"] =
                self.addresses.iter().map(|it| json!({"ip": it})).chain([json!({"$patch": "replace"})]).collect();
        }
        let path = format!("/api/v1/namespaces/{}/pods/{}/status", self.namespace(), name(&self.object));
        until("report a pod", || self.node.api.call("PATCH", &path, &patch)).await;
    }

    async fn event(&self, reason: &str, message: &str) {
        let subject = json!({"kind": "Pod", "namespace": self.namespace(), "name": name(&self.object), "uid": self.object["metadata"]["uid"]});
        let event = json!({"metadata": {"generateName": "pod."}, "involvedObject": subject, "type": "Warning", "reason": reason, "message": message, "lastTimestamp": now()});
        let _ = self.node.api.create(&format!("/api/v1/namespaces/{}/events", self.namespace()), &event).await;
    }
}
