//! `render`: what `up` would apply and write, without its secrets.

use super::Lab;
use crate::{
    addons,
    engine::Host,
    error::{Error, Result, suggest},
    lab::{
        Name,
        versions::{self, Minor},
    },
    node::kubeadm::Config,
    object::Object,
    plan::{Existing, Plan},
    steps::{metallb, user},
};
use itertools::Itertools;
use serde_json::{Value, json};

const HIDDEN: &str = "<redacted>";

fn plan(lab: &Lab) -> Result<Plan> {
    Plan::new(&lab.spec, &Existing::default())
}

/// The objects of one cluster, or of all. Webhooks' certificates are made only by `up`.
pub async fn objects(lab: &Lab, only: Option<&Name>) -> Result<Vec<Value>> {
    let (plan, mut objects) = (plan(lab)?, Vec::<Object>::new());
    only.map(|it| lab.cluster(Some(it))).transpose()?;
    for (index, cluster) in
        plan.lab.clusters.iter().enumerate().filter(|(_, it)| only.is_none_or(|name| it.name() == name))
    {
        objects.extend(
            futures::future::try_join_all(addons::ALL.map(|it| it.objects(cluster, &plan.lab.supply))).await?.concat(),
        );
        objects.extend(addons::calico::resources(cluster, &plan.peerings[index].calico));
        objects.extend(metallb::resources(&plan, index).concat());
        objects.extend(crate::node::registry::discovery(&plan.lab).filter(|_| cluster.context.is_none()));
        for step in plan.lab.steps.iter().filter(|it| plan.lab.cluster_of(it) == Some(index)).collect_vec() {
            let mut own = match &step.helm {
                Some(chart) => user::helm::objects(&plan, step, chart).await?,
                None => user::apply::objects(&plan, step).await?,
            };
            objects.append(&mut own);
        }
    }
    Ok(objects.into_iter().map(without_secrets).collect())
}

fn without_secrets(object: Object) -> Value {
    let (is_secret, mut value) = (object.kind() == "Secret", object.value);
    for field in ["data", "stringData"].into_iter().filter(|_| is_secret) {
        value
            .get_mut(field)
            .and_then(Value::as_object_mut)
            .into_iter()
            .flat_map(|it| it.values_mut())
            .for_each(|it| *it = HIDDEN.into());
    }
    value.pointer_mut("/spec/password").filter(|it| it.is_string()).into_iter().for_each(|it| *it = HIDDEN.into());
    value
}

/// The kubeadm documents of the named node, or of every node. An image's tag stands in for the version inside it.
pub fn kubeadm(lab: &Lab, only: Option<&Name>) -> Result<Vec<Value>> {
    let plan = plan(lab)?;
    let nodes = plan.lab.own_clusters().flat_map(|(index, _)| plan.nodes(index)).collect_vec();
    chosen(only, "node", nodes.iter().map(|it| &it.name))?;
    let documents = nodes.iter().filter(|it| only.is_none_or(|name| it.name == *name)).map(|node| {
        let image =
            Some(node.settings.image().clone()).filter(|it| Minor::of(it).is_some()).or(versions::node_image(None));
        Ok(Config::new(
            node,
            &image.and_then(|it| it.tag).unwrap_or_default(),
            "000000.0000000000000000",
            &Host::default(),
        )?
        .documents())
    });
    documents.flatten_ok().collect()
}

/// The `frr.conf` of the named router, or of every router.
pub fn frr(lab: &Lab, only: Option<&Name>) -> Result<Vec<Value>> {
    let mut routers = plan(lab)?.routers;
    chosen(only, "router", routers.iter().map(|it| &it.name))?;
    routers.retain(|it| only.is_none_or(|name| it.name == *name));
    routers
        .iter_mut()
        .flat_map(|it| &mut it.sessions)
        .filter(|it| it.password.is_some())
        .for_each(|it| it.password = HIDDEN.parse().ok());
    Ok(routers.iter().map(|it| json!({"router": it.name, "config": it.config()})).collect())
}

fn chosen<'a>(only: Option<&'a Name>, what: &str, names: impl Iterator<Item = &'a Name> + Clone) -> Result<()> {
    match only.filter(|wanted| !names.clone().contains(wanted)) {
        Some(name) => Err(Error::input(format!("no {what} is named `{name}`")).hint(suggest(name, names))),
        None => Ok(()),
    }
}
