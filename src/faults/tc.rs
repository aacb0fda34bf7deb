//! Link faults as `tc` commands, inside a member's own network namespace, and back from what `tc` shows.
//!
//! Drops are classic BPF filters, since node and router images share no firewall tool. The kernel holds all the state,
//! so a restart ends a fault and nothing can go on reporting it.

use crate::lab::fault::Harm;
use itertools::Itertools;
use regex::Regex;
use std::{
    net::{IpAddr, Ipv4Addr},
    sync::LazyLock,
};

/// Filters' priorities, and netem's handle. They tell kindlab's from anyone else's.
const CUT: u32 = 27_501;
const LOSS: u32 = 27_502;
const PARTITION: u32 = 27_503;
const DELAY: &str = "6b6c:";

/// `TC_ACT_STOLEN`. After `TC_ACT_SHOT` a local sender would be told.
const DROP: Instruction = [0x06, 0, 0, 4];
const NEXT_FILTER: Instruction = [0x06, 0, 0, u32::MAX];
const LOAD_WORD: u32 = 0x20;
const LOAD_HALF: u32 = 0x28;
const JUMP_IF_EQUAL: u32 = 0x15;
const JUMP_IF_ABOVE: u32 = 0x25;
/// The offset that loads a random number.
const RANDOM: u32 = 0xffff_f038;

/// The opcode, the jumps if true and if false, and the operand.
type Instruction = [u32; 4];

/// Shell that sets `$device` to the interface with an address.
pub fn find_device(address: Ipv4Addr) -> String {
    format!("set -- $(ip -o -4 address show to {address}); device=${{2:?no interface has {address}}}")
}

fn filter(direction: &str, priority: u32, handle: u32, program: &[Instruction]) -> String {
    let code = program.iter().map(|it| it.iter().join(" ")).join(",");
    format!(
        "filter replace dev $device {direction} pref {priority} handle {handle} bpf da bytecode '{},{code}'",
        program.len()
    )
}

fn on_each(interfaces: &[Ipv4Addr], commands: &[String]) -> String {
    let batch = |it: &Ipv4Addr| format!("{}\ntc -batch - <<END\n{}\nEND\n", find_device(*it), commands.join("\n"));
    interfaces.iter().map(batch).collect()
}

const HOOK: &str = "qdisc replace dev $device clsact";

pub fn harm(harm: Harm, interfaces: &[Ipv4Addr]) -> String {
    let commands = match harm {
        Harm::Cut => vec![HOOK.into(), filter("ingress", CUT, 1, &[DROP]), filter("egress", CUT, 1, &[DROP])],
        Harm::Loss(share) => {
            let highest = (u64::from(u32::MAX) * u64::from(share) / 10_000) as u32;
            let program = [[LOAD_WORD, 0, 0, RANDOM], [JUMP_IF_ABOVE, 1, 0, highest], DROP, NEXT_FILTER];
            vec![HOOK.into(), filter("egress", LOSS, 1, &program)]
        }
        Harm::Delay(delay) => {
            vec![format!(
                "qdisc replace dev $device root handle {DELAY} netem limit 100000 delay {}us",
                delay.as_micros()
            )]
        }
    };
    on_each(interfaces, &commands)
}

/// A member on the far side of a partition.
pub struct Stranger {
    /// Its first, by which the filter is known.
    pub address: Ipv4Addr,
    pub addresses: Vec<IpAddr>,
    /// These catch what it forwards for others.
    pub hardware: Vec<[u8; 6]>,
}

pub fn shun(strangers: &[Stranger], interfaces: &[Ipv4Addr]) -> String {
    let one = |it: &Stranger| {
        let from = |address: &IpAddr| match address {
            IpAddr::V4(it) => drop_if(&[(12, &[0x08, 0x00]), (26, &it.octets())]),
            IpAddr::V6(it) => drop_if(&[(12, &[0x86, 0xdd]), (22, &it.octets())]),
        };
        let tests = it.hardware.iter().flat_map(|it| drop_if(&[(6, it)])).chain(it.addresses.iter().flat_map(from));
        filter("ingress", PARTITION, it.address.to_bits(), &tests.chain([NEXT_FILTER]).collect_vec())
    };
    on_each(interfaces, &[HOOK.into()].into_iter().chain(strangers.iter().map(one)).collect_vec())
}

/// Drops a frame that has all these bytes at these offsets.
fn drop_if(fields: &[(u32, &[u8])]) -> Vec<Instruction> {
    let pieces = fields.iter().flat_map(|(offset, bytes)| (*offset..).step_by(4).zip(bytes.chunks(4))).collect_vec();
    let test = |(index, (offset, bytes)): (usize, &(u32, &[u8]))| {
        let (value, rest) = (bytes.iter().fold(0, |all, it| all << 8 | u32::from(*it)), (pieces.len() - index) as u32);
        [[if bytes.len() == 4 { LOAD_WORD } else { LOAD_HALF }, 0, 0, *offset], [JUMP_IF_EQUAL, 0, rest * 2 - 1, value]]
    };
    pieces.iter().enumerate().flat_map(test).chain([DROP]).collect()
}

/// Prints every filter and netem, each after its interface's name and address.
pub const LIST: &str = r#"qdiscs=$(tc qdisc show)
while read -r _ kind handle _ device rest; do
  [ "$kind" = clsact ] || [ "$kind" = netem ] || continue
  set -- $(ip -o -4 address show dev "$device")
  if [ "$kind" = netem ]; then echo "$device $4 root $handle $rest"; continue; fi
  for side in ingress egress; do tc filter show dev "$device" $side | sed "s|^|$device $4 $side |"; done
done <<<"$qdiscs""#;

/// One piece of a fault, as the kernel has it.
#[derive(Debug, PartialEq)]
pub struct Mark {
    pub interface: Ipv4Addr,
    pub effect: Effect,
    /// The shell command that takes it away.
    pub removal: String,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Effect {
    Harm(Harm),
    Shuns(Ipv4Addr),
}

/// Takes the output of [`LIST`].
pub fn marks(listing: &str) -> Vec<Mark> {
    static LINE: LazyLock<Regex> = LazyLock::new(|| {
        let filter =
            r"(?<side>ingress|egress) .* pref (?<priority>[0-9]+) .* handle 0x(?<handle>[0-9a-f]+) .*'(?<code>.*)'";
        let netem = format!(r"root {DELAY} .* delay (?<delay>[0-9.a-z]+)");
        Regex::new(&format!(r"(?m)^(?<device>[a-z0-9]+) (?<address>[0-9.]+)/[0-9]+ (?:{filter}|{netem})"))
            .expect("a valid pattern")
    });
    let mark = |line: regex::Captures| {
        let (device, interface) = (&line["device"], line["address"].parse().ok()?);
        if let Some(delay) = line.name("delay") {
            let effect = Effect::Harm(Harm::Delay(humantime::parse_duration(delay.as_str()).ok()?));
            return Some(Mark { interface, effect, removal: format!("tc qdisc del dev {device} root") });
        }
        let (priority, handle) = (line["priority"].parse().ok()?, u32::from_str_radix(&line["handle"], 16).ok()?);
        let effect = match priority {
            CUT => Effect::Harm(Harm::Cut),
            LOSS => {
                let highest: u32 = line["code"].split(',').nth(2)?.rsplit(' ').next()?.parse().ok()?;
                Effect::Harm(Harm::Loss((f64::from(highest) / f64::from(u32::MAX) * 10_000.0).round() as u32))
            }
            PARTITION => Effect::Shuns(handle.into()),
            _ => return None,
        };
        let removal = format!("tc filter del dev {device} {} pref {priority} handle {handle} bpf", &line["side"]);
        Some(Mark { interface, effect, removal })
    };
    LINE.captures_iter(listing).filter_map(mark).collect()
}

#[test]
fn only_kindlabs_own_filters_and_delays_are_marks() {
    let listing = "\
eth0 10.0.0.2/24 egress filter protocol all pref 27502 bpf chain 0 \n\
eth0 10.0.0.2/24 egress filter protocol all pref 27502 bpf chain 0 handle 0x1 direct-action not_in_hw bytecode '4,32 0 0 4294963256,37 1 0 107374182,6 0 0 4,6 0 0 4294967295'\n\
eth0 10.0.0.2/24 ingress filter protocol all pref 49152 bpf chain 0 handle 0x1 direct-action not_in_hw bytecode '1,6 0 0 2'\n\
eth1 10.0.1.2/28 root 6b6c: root refcnt 3 limit 100000 delay 1.5ms seed 1\n\
eth2 10.0.2.2/28 root 8001: root refcnt 3 limit 1000 delay 9ms";
    let effects = marks(listing).into_iter().map(|it| it.effect).collect_vec();
    assert_eq!(effects, [Harm::Loss(250), Harm::Delay(std::time::Duration::from_micros(1500))].map(Effect::Harm));
}
