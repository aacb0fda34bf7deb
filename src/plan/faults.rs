//! What a fault's names mean in a plan.

use super::{Member, Plan, Purpose};
use crate::{
    error::{Error, Result, suggest},
    lab::{
        Name,
        fault::{Fault, Link},
        step::Failover,
    },
};
use itertools::Itertools;
use std::net::{Ipv4Addr, SocketAddr};

impl Plan {
    /// Like [`Self::member`], for a name that the user gave.
    pub fn named(&self, name: &Name) -> Result<&Member> {
        self.member(name).ok_or_else(|| {
            Error::input(format!("no node, router or host is named `{name}`")).hint(suggest(
                name,
                self.members.iter().map(|it| it.aliases(&self.lab).last().unwrap_or(it.name.clone())),
            ))
        })
    }

    /// The member, and its address on each interface that the link means.
    pub fn interfaces(&self, link: &Link) -> Result<(&Member, Vec<Ipv4Addr>)> {
        let member = self.named(&link.member)?;
        let is_meant = |network: &Name| match &link.toward {
            Some(name) if member.networks.contains(name) => name == network,
            Some(name) => self.member(name).is_some_and(|it| it.name != member.name && it.networks.contains(network)),
            None => true,
        };
        let meant = member.networks.iter().zip(&member.attachments).filter(|(network, _)| is_meant(network));
        match (meant.map(|(_, it)| it.ipv4).collect_vec(), &link.toward) {
            (none, Some(toward)) if none.is_empty() => {
                let error = Error::input(format!("`{}` has no link to `{toward}`", member.name));
                Err(error.hint(format!("its networks are {}", crate::error::quoted(&member.networks))))
            }
            (addresses, _) => Ok((member, addresses)),
        }
    }

    /// The members that a fault changes.
    pub fn victims(&self, fault: &Fault) -> Result<Vec<&Member>> {
        let all = self.named_by(fault)?;
        let is_bare = |it: &&&Member| matches!(it.purpose, Purpose::Balancer { .. } | Purpose::Registry(_));
        match all.iter().find(is_bare).filter(|_| matches!(fault, Fault::Link(..) | Fault::Partition(_))) {
            Some(it) => {
                Err(Error::input(format!("the image of `{}` has no `tc`", it.name))
                    .hint("`stop` or `freeze` it instead"))
            }
            None => Ok(all),
        }
    }

    fn named_by(&self, fault: &Fault) -> Result<Vec<&Member>> {
        match fault {
            Fault::Link(_, link) => Ok(vec![self.interfaces(link)?.0]),
            Fault::Stop(name) | Fault::Freeze(name) | Fault::Heal(Some(name)) => Ok(vec![self.named(name)?]),
            Fault::Heal(None) => Ok(self.members.iter().collect()),
            Fault::Partition(sides) => {
                let all: Vec<_> = sides.iter().flatten().map(|it| self.named(it)).try_collect()?;
                match all.iter().map(|it| &it.name).duplicates().next() {
                    Some(name) => Err(Error::input(format!("`{name}` is named twice")).hint("put it on one side")),
                    None => Ok(all),
                }
            }
        }
    }

    /// Where a measurement's requests go.
    pub fn target(&self, failover: &Failover) -> Result<SocketAddr> {
        let text = self.variables.fill_text(&failover.to)?;
        text.parse().map_err(|_| {
            Error::input(format!("`{text}` is not an address and a port")).hint("write one like `198.51.100.1:80`")
        })
    }

    /// The member that sends a measurement's requests, and the router whose view of them is recorded.
    pub fn observers(&self, client: &Name, failover: &Failover) -> Result<(&Member, Option<&Member>)> {
        let is_router = |it: &&Member| matches!(it.purpose, Purpose::Router(_));
        let client = self.named(client)?;
        let router = match &failover.router {
            Some(name) => Some(self.member(name).filter(is_router).ok_or_else(|| {
                Error::input(format!("no router is named `{name}`"))
                    .hint(suggest(name, self.routers.iter().map(|it| &it.name)))
            })?),
            None if is_router(&client) => Some(client),
            None => self.lab.gateway(&client.networks[0]).map(|it| self.router_member(it)),
        };
        let victims = self.victims(&failover.fault)?;
        let halted = router.into_iter().chain([client]).find(|it| it.name == victims[0].name);
        match (&failover.fault, halted) {
            (Fault::Heal(_), _) => Err(Error::input("`heal` is nothing to fail over from").hint("name a fault")),
            (Fault::Stop(_) | Fault::Freeze(_), Some(it)) => {
                let error = Error::input(format!("`{}` cannot measure its own halt", it.name));
                Err(error.hint("send from another member, and watch another `router`"))
            }
            _ => Ok((client, router)),
        }
    }
}
