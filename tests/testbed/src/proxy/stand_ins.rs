//! Puts stand-in images in place of stock ones, without giving them the stock names in the engine.

use super::{confine::IPV6_LABEL, engine::Engine};
use crate::{items, text};
use anyhow::{Context, Result};
use ipnet::{Ipv4Net, Ipv6Net};
use serde_json::{Value, json};
use std::net::{Ipv4Addr, Ipv6Addr};

pub const PREFIX: &str = "kindlab-testbed/";
const ENTER: &str = "/opt/testbed/enter";

/// The name under which the engine holds `image`: its stand-in's, if it has one.
pub async fn image(engine: &Engine, image: &str) -> Result<String> {
    let name = image.split('@').next().unwrap_or(image).trim_start_matches("docker.io/").trim_start_matches("library/");
    let stand_in = match name.starts_with("kindest/node") {
        true => format!("{PREFIX}node:latest"),
        false => format!("{PREFIX}{name}"),
    };
    let exists = engine.get(&format!("/images/{stand_in}/json")).await?.is_some();
    Ok(if exists { stand_in } else { image.into() })
}

/// Gives a container its stand-in image and the programs, and starts it through `enter`, which drops its route out.
pub async fn equip(engine: &Engine, body: &mut Value, programs: &str) -> Result<()> {
    let name = image(engine, text(&body["Image"])).await?;
    let config =
        engine.get(&format!("/images/{name}/json")).await?.with_context(|| format!("No such image: {name}"))?["Config"]
            .take();
    body["Image"] = name.into();
    if body["Entrypoint"].is_null() {
        body["Entrypoint"] = config["Entrypoint"].clone();
        if body["Cmd"].is_null() {
            body["Cmd"] = config["Cmd"].clone();
        }
    }
    let asked = items(&body["Entrypoint"]).iter().filter(|it| *it != ENTER).cloned();
    body["Entrypoint"] = [json!(ENTER)].into_iter().chain(asked).collect();
    let networks = engine.get("/networks").await?.unwrap_or_default();
    let pairs: Vec<_> =
        items(&networks).iter().filter_map(subnets).map(|(ipv4, ipv6)| format!("{ipv4}={ipv6}")).collect();
    let environment = items(&body["Env"]).iter().cloned().chain([json!(format!("TESTBED_IPV6={}", pairs.join(" ")))]);
    body["Env"] = environment.collect();
    body["HostConfig"]["Binds"]
        .as_array_mut()
        .context("not confined")?
        .push(format!("{programs}:/opt/testbed:ro").into());
    body["Labels"]["testbed"] = "true".into();
    for endpoint in
        body["NetworkingConfig"]["EndpointsConfig"].as_object_mut().into_iter().flat_map(|it| it.values_mut())
    {
        drop_ipv6(endpoint);
    }
    Ok(())
}

pub fn drop_ipv6(endpoint: &mut Value) {
    if let Some(addresses) = endpoint.get_mut("IPAMConfig").and_then(Value::as_object_mut) {
        addresses.remove("IPv6Address");
    }
}

fn subnets(network: &Value) -> Option<(Ipv4Net, Ipv6Net)> {
    Some((
        text(&network["IPAM"]["Config"][0]["Subnet"]).parse().ok()?,
        text(&network["Labels"][IPV6_LABEL]).parse().ok()?,
    ))
}

/// Reports the IPv6 addresses that `enter` gave a container: the same host numbers as its IPv4 ones.
pub async fn report_ipv6(engine: &Engine, container: &mut Value) -> Result<()> {
    let Some(networks) = container.pointer_mut("/NetworkSettings/Networks").and_then(Value::as_object_mut) else {
        return Ok(());
    };
    for (name, endpoint) in networks {
        let network = engine.get(&format!("/networks/{name}")).await?.unwrap_or_default();
        if let (Some((ipv4, ipv6)), Ok(address)) = (subnets(&network), text(&endpoint["IPAddress"]).parse::<Ipv4Addr>())
        {
            let host = address.to_bits() - ipv4.network().to_bits();
            endpoint["GlobalIPv6Address"] =
                Ipv6Addr::from_bits(ipv6.network().to_bits() + u128::from(host)).to_string().into();
        }
    }
    Ok(())
}
