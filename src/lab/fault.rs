//! Faults, in the one spelling that steps, the command line and `status` share.

use super::scalars::{Name, Span, as_text};
use itertools::Itertools;
use std::{fmt, str::FromStr, time::Duration};

pub const FORMS: &str = "`cut LINK`, `loss 10% LINK`, `delay 50ms LINK`, `partition A,B C`, `stop A`, `freeze A` or `heal [A]`, \
                         where a link is `A`, `A NETWORK` or `A B`";

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Fault {
    Link(Harm, Link),
    Partition([Vec<Name>; 2]),
    Stop(Name),
    Freeze(Name),
    /// Ends the faults of one member, or all.
    Heal(Option<Name>),
}
as_text!(Fault, {"type": "string", "pattern": "^\\s*(cut|loss|delay|partition|stop|freeze|heal)\\b"});

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Harm {
    /// Nothing passes either way, and the carrier stays up.
    Cut,
    /// Of what the member sends, in hundredths of a percent.
    Loss(u32),
    /// Of what the member sends.
    Delay(Duration),
}

/// A member's attachment to a network, or all its attachments.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Link {
    pub member: Name,
    /// A network, or a member that shares one with it.
    pub toward: Option<Name>,
}

impl FromStr for Fault {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let unknown = || format!("`{text}` is not a fault; write {FORMS}");
        let link = |harm, words: &[&str]| match words {
            [member, toward @ ..] if toward.len() < 2 => {
                let toward = toward.first().map(|it| it.parse()).transpose()?;
                Ok(Self::Link(harm, Link { member: member.parse()?, toward }))
            }
            _ => Err(unknown()),
        };
        let side = |word: &str| word.split(',').map(str::parse).collect::<Result<Vec<Name>, _>>();
        match text.split_whitespace().collect_vec().as_slice() {
            ["cut", rest @ ..] => link(Harm::Cut, rest),
            ["loss", share, rest @ ..] => {
                let percent = share.strip_suffix('%').and_then(|it| it.parse::<f64>().ok());
                let percent = percent.filter(|it| (0.01..=100.0).contains(it));
                let percent = percent.ok_or(format!("`{share}` is not a share; write one from `0.01%` to `100%`"))?;
                link(Harm::Loss((percent * 100.0).round() as u32), rest)
            }
            ["delay", span, rest @ ..] => match span.parse::<Span>()?.0.as_micros() {
                micros @ 1..=60_000_000 => link(Harm::Delay(Duration::from_micros(micros as u64)), rest),
                _ => Err(format!("`{span}` is out of range; write a delay from `1us` to `60s`")),
            },
            ["partition", one, other] => Ok(Self::Partition([side(one)?, side(other)?])),
            ["stop", member] => member.parse().map(Self::Stop),
            ["freeze", member] => member.parse().map(Self::Freeze),
            ["heal"] => Ok(Self::Heal(None)),
            ["heal", member] => member.parse().map(|it| Self::Heal(Some(it))),
            _ => Err(unknown()),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let last = match self {
            Self::Link(harm, Link { member, toward }) => {
                match harm {
                    Harm::Cut => write!(f, "cut {member}")?,
                    Harm::Loss(share) => write!(f, "loss {}% {member}", f64::from(*share) / 100.0)?,
                    Harm::Delay(delay) => write!(f, "delay {}ms {member}", delay.as_micros() as f64 / 1000.0)?,
                }
                toward
            }
            Self::Partition(sides) => {
                return write!(f, "partition {}", sides.iter().map(|it| it.iter().join(",")).join(" "));
            }
            Self::Stop(member) => return write!(f, "stop {member}"),
            Self::Freeze(member) => return write!(f, "freeze {member}"),
            Self::Heal(member) => f.write_str("heal").map(|()| member)?,
        };
        last.iter().try_for_each(|name| write!(f, " {name}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_fault_reads_back_and_holds_nothing_for_a_shell(
            text in "(cut|loss [0-9]{1,2}(\\.[0-9]{1,2})?%|delay [0-9]{1,4}[um]s|partition|stop|freeze|heal)( [a-b]{1,2}([,;$'][a-b])?){0,2}"
        ) {
            prop_assert!(text.parse::<Fault>().is_ok() || !text.starts_with("cut ") || text.contains([',', ';', '$', '\'']));
            if let Ok(fault) = text.parse::<Fault>() {
                prop_assert!(!text.contains([';', '$', '\'']));
                prop_assert_eq!(fault.to_string().parse(), Ok(fault));
            }
        }
    }
}
