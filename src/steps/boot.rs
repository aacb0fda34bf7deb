//! Makes a node's container, puts all its files there, and starts it.

use super::{Cx, Milestone, Outcome, Run, Scope, Step, context::FINISHED, side};
use crate::{
    archive::{File, Files},
    cluster::apply::Action,
    engine::Spec,
    error::{Context, Error, Result},
    json::Json,
    lab::{
        cluster::Role,
        versions::{Minor, OLDEST_KUBERNETES},
    },
    node::{
        self, Node, container, containerd,
        credentials::{self, Keys},
        kubeadm::{self, Config},
        pki,
        preloaded::{self, Preloaded},
        registry,
        systemd::await_systemd,
    },
    plan::{Member, Plan, Purpose, routes, settings},
};
use serde_json::json;

/// What a node really starts from.
pub const TUNED_CONFIG: &str = "/kind/kubeadm-tuned.conf";

pub fn steps(plan: &Plan, steps: &mut Vec<Step>) {
    let mut keyed = std::collections::HashSet::new();
    for (index, member) in plan.members.iter().enumerate() {
        let Purpose::Node { cluster, role, .. } = member.purpose else { continue };
        let step = Step::new(Scope::Machine, format!("boot {}", member.name), move |cx| boot(cx, index));
        let step =
            step.needs([Milestone::Pulled(member.image.clone())]).reaches(Milestone::Started(member.name.clone()));
        // Nothing may be signed with keys that a killed run could lose.
        steps.push(match role == Role::ControlPlane && keyed.insert(cluster) {
            true => step.reaches(Milestone::Keyed(cluster)),
            false => step.needs([Milestone::Keyed(cluster)]),
        });
    }
}

async fn boot(cx: Cx, index: usize) -> Result<Outcome> {
    let (engine, member) = (cx.engine()?, &cx.plan.members[index]);
    let Purpose::Node { cluster, node, .. } = member.purpose else { unreachable!("only nodes boot") };
    let (node, found) = (cx.plan.nodes(cluster).swap_remove(node), cx.found.get(&*member.name));
    let is_first = node.name == cx.plan.control_planes(cluster)[0].name;
    let (routes, is_new) = (routes::commands(&cx.plan, member), found.is_none_or(|it| it.is_new()));
    let outcome = match found.filter(|_| !is_new) {
        Some(container) => {
            is_first.then(|| cx.reach(Milestone::Keyed(cluster)));
            side::resume(&cx, container).await?
        }
        None => {
            provision(&cx, cluster, member, &node, is_first).await?;
            is_first.then(|| cx.reach(Milestone::Keyed(cluster)));
            engine.start(&node.name).await?;
            Outcome::did(Action::Created, format!("container {}", node.name))
        }
    };
    let has_booted = found.is_some_and(|it| !is_new && (it.is_running() || it.is_paused()));
    await_systemd(engine, &node.name, has_booted, &cx.vigil).await?;
    if !is_new {
        let listed = cx.exec(&node.name, &["ls", FINISHED]).await?.text();
        cx.finished
            .lock()
            .expect("never poisoned")
            .insert(node.name.clone(), listed.lines().map(String::from).collect());
    }
    if !routes.is_empty() {
        engine.upload(&node.name, &routes::node_files(&routes)).await?;
        cx.exec(&node.name, &["sh", "-e", routes::SCRIPT]).await?;
    }
    Ok(outcome)
}

pub fn spec(run: &Run, member: &Member, node: &Node) -> Result<Spec> {
    let mut spec = settings::spec(&run.plan, member);
    spec.label(settings::SETTINGS_LABEL, json!(settings::of_node(&run.plan, member)));
    container::node(&mut spec, node, &run.host, &settings::direct(&run.plan));
    if let Some(endpoint) =
        run.plan.member(&node::endpoint_name(node.cluster)).filter(|it| it.networks != member.networks)
    {
        // The engine resolves names only within one network.
        let address = endpoint.attachments[0].like(node.addresses[0]).context("the endpoint has no address")?;
        spec.body["HostConfig"]["ExtraHosts"].append(format!("{}:{address}", endpoint.container).into());
    }
    Ok(spec)
}

async fn provision(cx: &Cx, cluster: usize, member: &Member, node: &Node<'_>, is_first: bool) -> Result<()> {
    let engine = cx.engine()?;
    // An RSA key takes about as long as the container does.
    let accounts = is_first.then(|| tokio::task::spawn_blocking(|| pki::rsa_pair(2048)));
    engine.create(&spec(cx, member, node)?).await?;

    let version = preloaded(cx, member).await?.version()?;
    if version.parse::<Minor>().map_err(Error::failed)? < OLDEST_KUBERNETES {
        return Err(Error::failed(format!(
            "image `{}` has Kubernetes {version}, and kindlab needs {OLDEST_KUBERNETES} or later",
            member.image
        )));
    }
    let accounts = match accounts {
        Some(making) => Some(making.await.context("cannot make a key")??),
        None => None,
    };
    let (keys, first) = origin(cx, cluster, accounts).await?;
    let own = Config::new(node, version, &keys.token(), &cx.host)?;
    let mut files =
        vec![File::private(kubeadm::CONFIG, own.to_yaml()), File::public(format!("{FINISHED}/created"), "")];
    if node.settings.role == Role::ControlPlane {
        let tuned = node::control_plane_config(node, &own, first, &cx.plan.control_planes(cluster))?;
        files.push(File::private(TUNED_CONFIG, tuned.to_yaml()));
        files.extend(keys.control_plane_files(node, &tuned, is_first)?);
    } else {
        files.push(File::private(TUNED_CONFIG, node::worker_config(node, &own, &keys.token()).to_yaml()));
        files.extend(keys.worker_files(node, &own, first)?);
    }
    let (settings, registry) = (node.cluster, cx.plan.lab.registry.as_ref());
    if registry.is_some()
        || !settings.containerd_config_patches.is_empty()
        || !settings.containerd_json_patches.is_empty()
    {
        let original = engine
            .download(&node.name, containerd::CONFIG)
            .await?
            .remove(containerd::CONFIG)
            .context("the image has no containerd configuration")?;
        files.push(File::public(containerd::CONFIG, containerd::patched(&original, settings, registry.is_some())?));
        files.extend(registry.into_iter().flat_map(|it| registry::node_files(&cx.plan.lab, it)));
    }
    files.retain(|file| !is_the_users(node, &file.path));
    if is_first && node.settings.extra_mounts.is_empty() {
        let _ = cx.clusters[cluster].files.set(files.iter().map(|it| (it.path.clone(), it.text().into())).collect());
    }
    engine.upload(&node.name, &files).await
}

/// Whether a mount supplies this file. kubeadm would keep it, and uploading would overwrite it on the host.
fn is_the_users(node: &Node, path: &str) -> bool {
    let on_host =
        |mount: &crate::lab::cluster::Mount| match std::path::Path::new(path).strip_prefix(&mount.container_path) {
            Ok(rest) => rest.as_os_str().is_empty() || mount.host_path.join(rest).exists(),
            Err(_) => false,
        };
    node.settings.extra_mounts.iter().any(on_host)
}

pub async fn preloaded<'a>(cx: &'a Cx, member: &Member) -> Result<&'a Preloaded> {
    cx.preloaded[&member.image]
        .get_or_try_init(|| async {
            cx.engine()?.download(&member.container, preloaded::DIRECTORY).await.map(Preloaded)
        })
        .await
}

/// The cluster's keys, and the first control plane's configuration. `accounts` serves if it has no such key yet.
pub async fn origin(cx: &Cx, cluster: usize, accounts: Option<pki::Pair>) -> Result<&(Keys, Config)> {
    let read = async || {
        let first = cx.plan.control_planes(cluster).remove(0);
        let version = preloaded(cx, cx.plan.member(&first.name).expect("a node is a member")).await?.version()?;
        let draft = Config::new(&first, version, "", &cx.host)?;
        let may_have_keys = cx.found.contains_key(&*first.name) || !first.settings.extra_mounts.is_empty();
        let existing = if may_have_keys {
            cx.engine()?.download(&first.name, Keys::directory(&draft)).await?
        } else {
            Files::new()
        };
        let keys = Keys::new(&draft, &existing, || {
            accounts.with_context(|| format!("`{}` has lost its keys in `{}`", first.name, credentials::DIRECTORY))
        })?;
        let config = Config::new(&first, version, &keys.token(), &cx.host)?;
        Ok((keys, config))
    };
    cx.clusters[cluster].origin.get_or_try_init(read).await
}
