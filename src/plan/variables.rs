//! What `${{ ... }}` and a step's environment can name.

use super::Plan;
use crate::{lab::placeholders::Variables, node};
use serde_json::{Value, json};

pub fn of(plan: &Plan) -> Variables {
    let (lab, mut variables) = (&plan.lab, Variables::default());
    variables.set("lab".into(), json!(lab.name()));
    variables.set("vars".into(), Value::Object(lab.vars.clone()));
    for network in &plan.networks {
        variables.set(format!("networks.{}", network.name), json!({"subnet": network.ipv4, "subnet6": network.ipv6, "gateway": network.host(1).ipv4, "name": network.engine_name}));
    }
    for member in &plan.members {
        let group = if member.purpose.cluster().is_some() {
            "nodes"
        } else if matches!(member.purpose, super::Purpose::Router(_)) {
            "routers"
        } else {
            "hosts"
        };
        let first = member.attachments[0];
        for name in member.aliases(lab).chain([member.name.clone()]) {
            variables.set(
                format!("{group}.{name}"),
                json!({"address": first.ipv4, "address6": first.ipv6, "container": member.container}),
            );
        }
    }
    for router in &plan.routers {
        variables.set(format!("routers.{}.asn", router.name), json!(router.asn));
    }
    for cluster in &lab.clusters {
        let (name, networking) = (cluster.name(), &cluster.networking);
        variables.set(format!("clusters.{name}.context"), cluster.kube_context().into());
        if cluster.context.is_none() {
            let values = json!({"podSubnet": networking.pod_subnet, "serviceSubnet": networking.service_subnet, "endpoint": node::internal_endpoint(cluster)});
            variables.set(format!("clusters.{name}"), values);
        }
        for (pool, range) in
            cluster.metallb.iter().flat_map(|it| &it.pools).filter_map(|it| Some((&it.name, it.addresses.first()?)))
        {
            let prefix = if lab.clusters.len() == 1 { String::new() } else { format!("clusters.{name}.") };
            variables.set(
                format!("{prefix}pools.{pool}"),
                json!({"first": range.first, "last": range.last, "range": range}),
            );
        }
    }
    if let Some(port) = lab.registry.as_ref().and_then(|it| it.local_port()) {
        variables.set("registry".into(), format!("localhost:{port}").into());
    }
    variables
}
