use super::flags::{Session, Which};
use crate::{
    Error, Image, Name, Result,
    error::Context,
    lab::{fault::Link, versions::CAPTURE_IMAGE},
    ops::capture::{Capture, capture},
};
use std::io::IsTerminal;

/// Write a link's packets as pcap
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kindlab capture leaf1 spine1 --filter \"udp port 3784\" --count 100 --write bfd.pcap\n  kindlab capture worker | wireshark -k -i -"
)]
pub struct Arguments {
    /// The node, router or host to capture in
    member: Name,
    /// The link's network or other end, if the member has several
    toward: Option<Name>,
    /// The file [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    write: Option<std::path::PathBuf>,
    /// Stop after this many packets
    #[arg(short, long, value_parser = clap::value_parser!(u32).range(1..))]
    count: Option<u32>,
    /// A pcap filter
    #[arg(long)]
    filter: Option<String>,
    /// An image with tcpdump, bash and ip
    #[arg(long, default_value = CAPTURE_IMAGE, hide_default_value = true)]
    image: Image,
    #[command(flatten)]
    lab: Which,
}

impl Arguments {
    pub async fn run(self, session: &mut Session) -> Result<()> {
        let (lab, link) = (self.lab.recorded()?, Link { member: self.member, toward: self.toward });
        let request = Capture { link, image: self.image, count: self.count, filter: self.filter };
        match self.write {
            Some(path) => {
                // Checked first, so that a slip in a name does not empty an earlier capture.
                lab.running().await?.1.interfaces(&request.link)?;
                let file = tokio::fs::File::create(&path)
                    .await
                    .with_context(|| format!("cannot write `{}`", path.display()))?;
                capture(&lab, &request, file, &session.options).await
            }
            None if std::io::stdout().is_terminal() => Err(Error::input("pcap is not for a terminal")
                .hint("pass `--write FILE`, or pipe it to `wireshark -k -i -`")),
            None => capture(&lab, &request, tokio::io::stdout(), &session.options).await,
        }
    }
}
