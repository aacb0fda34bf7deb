//! Subnets for the lab's networks, and addresses on them.
//!
//! A network's first quarter is for the lab's containers, the second for those that the engine places, and the
//! upper half for L2 pools. What exists keeps its address, so editing a lab never moves a running container.

use super::Member;
use crate::{
    digest::sha256,
    lab::{Lab, Name, Problems, cluster::IpFamily, entries, scalars::AddressRange},
};
use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use itertools::Itertools;
use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
};

/// What the engine and the machine have already.
#[derive(Debug, Default, Clone)]
pub struct Existing {
    /// This lab's networks, by their names in the engine.
    pub subnets: HashMap<String, Ipv4Net>,
    /// Addresses by network and container.
    pub addresses: HashMap<(String, String), Ipv4Addr>,
    /// The pools of other labs on a shared network.
    pub pools: Vec<AddressRange>,
    /// Other networks and the host's routes.
    pub occupied: Vec<Ipv4Net>,
}

#[derive(Debug, Clone)]
pub struct Network {
    pub name: Name,
    pub engine_name: String,
    pub ipv4: Ipv4Net,
    pub ipv6: Option<Ipv6Net>,
    /// Whether others may use it too, so that it is not the lab's to remove.
    pub is_shared: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Attachment {
    pub ipv4: Ipv4Addr,
    pub ipv6: Option<Ipv6Addr>,
}

impl Attachment {
    pub fn addresses(self) -> impl Iterator<Item = IpAddr> + Clone {
        [self.ipv4.into()].into_iter().chain(self.ipv6.map(IpAddr::from))
    }

    pub fn like(self, other: IpAddr) -> Option<IpAddr> {
        self.addresses().find(|it| it.is_ipv4() == other.is_ipv4())
    }
}

impl Network {
    pub fn size(&self) -> u32 {
        1 << (32 - self.ipv4.prefix_len())
    }

    /// A host has the same number in both families.
    pub fn host(&self, number: u32) -> Attachment {
        let ipv6 = self.ipv6.map(|it| Ipv6Addr::from_bits(it.network().to_bits() + u128::from(number)));
        Attachment { ipv4: Ipv4Addr::from_bits(self.ipv4.network().to_bits() + number), ipv6 }
    }

    pub fn subnets(&self) -> impl Iterator<Item = IpNet> + Clone + use<> {
        [self.ipv4.into()].into_iter().chain(self.ipv6.map(IpNet::from))
    }

    /// Where the engine may place containers that the user attaches.
    pub fn dynamic(&self) -> Ipv4Net {
        Ipv4Net::new(self.host(self.size() / 4).ipv4, self.ipv4.prefix_len() + 2).expect("a network is at least a /28")
    }
}

/// Ranges that are taken, merged where they overlap, by their first address.
#[derive(Default)]
pub struct Taken(BTreeMap<IpAddr, IpAddr>);

impl Taken {
    /// Everything that the lab file itself gives out.
    pub fn by(lab: &Lab) -> Self {
        let given = lab
            .networks
            .iter()
            .map(|it| it.subnet)
            .chain(lab.links.iter().map(|it| it.subnet))
            .flatten()
            .map(|it| it.0);
        let mut taken = Self::pools(lab);
        given.chain(lab.clusters.iter().flat_map(|it| it.ranges())).for_each(|it| taken.insert(it.into()));
        taken
    }

    pub fn pools(lab: &Lab) -> Self {
        let mut taken = Self::default();
        lab.clusters
            .iter()
            .flat_map(|it| &it.metallb)
            .flat_map(|it| &it.pools)
            .flat_map(|it| &it.addresses)
            .for_each(|it| taken.insert(*it));
        taken
    }

    fn overlapping(&self, range: AddressRange) -> Option<(IpAddr, IpAddr)> {
        self.0
            .range(..=range.last)
            .next_back()
            .filter(|(_, last)| **last >= range.first)
            .map(|(first, last)| (*first, *last))
    }

    pub fn insert(&mut self, mut range: AddressRange) {
        while let Some((first, last)) = self.overlapping(range) {
            self.0.remove(&first);
            range = AddressRange { first: range.first.min(first), last: range.last.max(last) };
        }
        self.0.insert(range.first, range.last);
    }

    /// Takes the first candidate that is free.
    pub fn claim<T: Into<AddressRange> + Copy>(&mut self, mut candidates: impl Iterator<Item = T>) -> Option<T> {
        candidates.find(|it| self.overlapping((*it).into()).is_none()).inspect(|it| self.insert((*it).into()))
    }
}

/// Private ranges that the engine reaches last, and that clusters and home networks rarely use.
fn candidates(prefix: u8, seed: u32) -> impl Iterator<Item = IpNet> {
    ["172.28.0.0/14", "10.100.0.0/14", "10.104.0.0/13", "172.20.0.0/14"].into_iter().flat_map(move |block| {
        let block: Ipv4Net = block.parse().expect("a valid range");
        let (count, step) = (1_u32 << prefix.saturating_sub(block.prefix_len()), 1_u32 << (32 - prefix));
        let nth = move |index: u32| {
            Ipv4Net::new(Ipv4Addr::from_bits(block.network().to_bits() + (seed % count + index) % count * step), prefix)
        };
        (0..count).filter_map(move |index| nth(index).ok().map(IpNet::from))
    })
}

pub fn plan(lab: &Lab, members: &mut [Member], existing: &Existing, problems: &mut Problems) -> Option<Vec<Network>> {
    let mut taken = Taken::by(lab);
    existing.occupied.iter().chain(existing.subnets.values()).for_each(|it| taken.insert(IpNet::V4(*it).into()));
    let mut attached: HashMap<Name, Vec<(usize, usize)>> = HashMap::new();
    for (index, member) in members.iter_mut().enumerate() {
        member.attachments = vec![Attachment { ipv4: Ipv4Addr::UNSPECIFIED, ipv6: None }; member.networks.len()];
        member
            .networks
            .iter()
            .enumerate()
            .for_each(|(slot, name)| attached.entry(name.clone()).or_default().push((index, slot)));
    }
    let ipv6 = lab.own_clusters().any(|(_, it)| it.networking.ip_family != IpFamily::Ipv4);
    let pools = lab
        .own_clusters()
        .flat_map(|(_, it)| it.metallb.iter().flat_map(|it| &it.pools).map(|_| it.nodes[0].network()))
        .counts();
    let held: BTreeSet<_> = existing.addresses.values().copied().collect();
    let declared = entries("networks", &lab.networks).map(|(path, it)| (path, it.name.clone(), it.subnet, false));
    let (mut networks, mut link_subnets) = (Vec::new(), None);
    for (path, name, given, is_link) in
        declared.chain(entries("links", &lab.links).map(|(path, it)| (path, it.network(), it.subnet, true)))
    {
        let Some(slots) = attached.get(&name) else { continue };
        let shared = lab.shared_network.clone().filter(|_| name == lab.networks[0].name);
        let (is_shared, suffix) =
            (shared.is_some(), if &*name == "default" { String::new() } else { format!("_{name}") });
        let engine_name = shared.unwrap_or_else(|| format!("kindlab-{}{suffix}", lab.name()));
        // Starting from the name keeps a plan the same from run to run, and concurrent labs apart.
        let seed = u32::from_str_radix(&sha256(if is_link { lab.name() } else { &engine_name as &str })[..8], 16)
            .expect("hexadecimal");
        let needed = (slots.len() + 2).max(32 * (pools.get(&name).unwrap_or(&0) + 1)) * 4;
        let prefix = if is_link { 28 } else { 20.min(32 - needed.next_power_of_two().ilog2() as u8) };
        let subnet =
            given.map(|it| it.0).or(existing.subnets.get(&engine_name).map(|it| IpNet::V4(*it))).or_else(|| {
                match is_link {
                    true => taken.claim(link_subnets.get_or_insert_with(|| candidates(prefix, seed))),
                    false => taken.claim(candidates(prefix, seed)),
                }
            });
        let Some(IpNet::V4(ipv4)) = subnet else {
            problems.add(
                path,
                format!("no free subnet is left for network `{name}`"),
                "give it a `subnet`, or remove other labs",
            );
            return None;
        };
        // A unique local /64 that is free whenever the IPv4 subnet is.
        let ula = Ipv6Addr::from_bits(0xfd6b_6c00_u128 << 96 | u128::from(ipv4.network().to_bits()) << 64);
        let network = Network { name, engine_name, ipv4, ipv6: ipv6.then(|| Ipv6Net::new_assert(ula, 64)), is_shared };
        if assign(&network, slots, members, existing, &held).is_none() {
            let path = if lab.networks.len() == 1 && !is_link && &*network.name == "default" {
                "subnet".into()
            } else {
                format!("{path}/subnet")
            };
            let message = format!(
                "subnet `{ipv4}` has room for {} containers, and network `{}` has {}",
                network.size() / 4 - 2,
                network.name,
                slots.len()
            );
            problems.add(
                path,
                message,
                "use a shorter prefix: three quarters of a subnet are kept for pools and the engine",
            );
            return None;
        }
        networks.push(network);
    }
    Some(networks)
}

fn assign(
    network: &Network,
    slots: &[(usize, usize)],
    members: &mut [Member],
    existing: &Existing,
    held: &BTreeSet<Ipv4Addr>,
) -> Option<()> {
    let number = |address: &Ipv4Addr| {
        network.ipv4.contains(address).then(|| address.to_bits() - network.ipv4.network().to_bits())
    };
    // Number 1 is the gateway.
    let mut free = (2..network.size() / 4).filter(|it| !held.contains(&network.host(*it).ipv4));
    for (index, slot) in slots {
        let kept = existing
            .addresses
            .get(&(network.engine_name.clone(), members[*index].container.to_string()))
            .and_then(number);
        members[*index].attachments[*slot] = network.host(kept.or_else(|| free.next())?);
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        lab::Input,
        plan::{Plan, load},
    };
    use proptest::{collection::vec, prelude::*};

    fn plan(clusters: usize, workers: usize, routers: usize, existing: &Existing) -> Plan {
        let clusters = (0..clusters)
            .map(|it| {
                format!("{{name: c{it}, workers: {workers}, metallb: {}}}", ["{}", "{peers: [{router: r0}]}"][it % 2])
            })
            .join(",");
        let links = (1..routers).map(|it| format!("{{between: [r0, r{it}]}}")).join(",");
        let routers = (0..routers).map(|it| format!("{{name: r{it}, asn: 1}}")).join(",");
        let text = format!(
            "{{apiVersion: kindlab/v1, kind: Lab, clusters: [{clusters}], routers: [{routers}], links: [{links}]}}"
        );
        Plan::new(&load(&Input::text(&text), &Default::default()).unwrap(), existing).unwrap()
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 32, ..crate::seeded() })]

        #[test]
        fn nothing_overlaps_and_growing_moves_nothing(clusters in 1..4_usize, workers in 0..5_usize, routers in 1..4_usize, blocks in vec(16..32_u8, 0..12)) {
            let occupied: Vec<_> = blocks.iter().map(|it| Ipv4Net::new_assert(Ipv4Addr::new(172, *it, 0, 0), 16)).collect();
            let mut existing = Existing { occupied: occupied.clone(), ..Default::default() };
            let before = plan(clusters, workers, routers, &existing);
            let network = &before.networks[0];
            prop_assert!(!occupied.iter().any(|it| it.contains(&network.ipv4)));
            existing.subnets.insert(network.engine_name.clone(), network.ipv4);
            existing.addresses = before.members.iter().map(|it| ((network.engine_name.clone(), it.container.to_string()), it.attachments[0].ipv4)).collect();

            let after = plan(clusters, workers + 2, routers + 1, &existing);
            prop_assert!(before.members.iter().all(|it| after.member(&it.container).unwrap().attachments[0] == it.attachments[0]));
            let addresses = after.members.iter().map(|it| it.attachments[0].ipv4).chain([network.host(1).ipv4]).map(|it| AddressRange::from(IpAddr::V4(it)));
            let pools = after.lab.clusters.iter().flat_map(|it| it.metallb.as_ref().unwrap().pools[0].addresses.clone());
            let (pools, routed): (Vec<_>, Vec<_>) = pools.partition(|it| !after.bgp_pools().iter().any(|pool| it.overlaps(*pool)));
            let links = after.networks[1..].iter().map(|it| IpNet::V4(it.ipv4).into());
            let inside = addresses.chain(pools).chain([IpNet::V4(network.dynamic()).into()]).collect_vec();
            prop_assert!(inside.iter().all(|it| AddressRange::from(IpNet::V4(network.ipv4)).contains(*it)));
            let all = inside.into_iter().chain(routed).chain(links).chain(after.lab.clusters.iter().flat_map(|it| it.ranges()).map(AddressRange::from)).collect_vec();
            prop_assert!(all.iter().tuple_combinations().all(|(a, b)| !a.overlaps(*b)));
        }
    }
}
