//! Addresses for the pools that name none.

use super::{Existing, Plan, addresses::Taken};
use crate::lab::{Problems, scalars::AddressRange};
use ipnet::IpNet;
use std::net::IpAddr;

/// A BGP pool lies outside every network, or neighbours would ask for its addresses by ARP. These are never routed in public.
const BGP_BLOCKS: [(&str, u8); 2] = [("198.18.0.0/15", 26), ("2001:db8::/96", 122)];

pub fn carve(plan: &mut Plan, existing: &Existing, problems: &mut Problems) -> Option<()> {
    let (mut outside, mut inside) = (Taken::by(&plan.lab), Taken::pools(&plan.lab));
    existing.pools.iter().for_each(|it| inside.insert(*it));
    let blocks =
        BGP_BLOCKS.map(|(block, prefix)| block.parse::<IpNet>().ok()?.subnets(prefix).ok().map(|it| it.skip(1)));
    let (mut carved, mut blocks) = (Vec::new(), blocks.map(|it| it.expect("a valid block")));
    for (index, cluster) in plan.lab.own_clusters() {
        let Some(metallb) = &cluster.metallb else { continue };
        for (number, pool) in metallb.pools.iter().enumerate().filter(|(_, it)| it.addresses.is_empty()) {
            let ranges = if metallb.is_l2(pool) {
                let network = plan.network(cluster.nodes[0].network());
                let length = 64.min(network.size() / 8);
                // Clear of the broadcast address, and of those ending in .0.
                let range = |first: u32| {
                    network
                        .host(first + 1)
                        .addresses()
                        .zip(network.host(first + length - 2).addresses())
                        .map(|(first, last)| AddressRange { first, last })
                };
                let mut starts = (network.size() / 2..network.size()).step_by(length as usize);
                starts.find(|it| inside.claim(range(*it).take(1)).is_some()).map(|it| range(it).collect::<Vec<_>>())
            } else {
                blocks.iter_mut().map(|it| outside.claim(it).map(AddressRange::from)).collect()
            };
            let Some(mut ranges) = ranges else {
                problems.add(
                    format!("clusters/{index}/metallb/pools/{number}"),
                    format!("no addresses are left for pool `{}`", pool.name),
                    "use a larger `subnet`, or give the pools `addresses`",
                );
                return None;
            };
            let has_services = |address: IpAddr| {
                cluster.networking.service_subnet.0.iter().any(|it| it.addr().is_ipv4() == address.is_ipv4())
            };
            ranges.retain(|it| has_services(it.first));
            carved.push((index, number, ranges));
        }
    }
    for (index, number, ranges) in carved {
        plan.lab.clusters[index].metallb.as_mut()?.pools[number].addresses = ranges;
    }
    Some(())
}
