use super::flags::{Session, Timeout, Which};
use crate::{
    Error, Name, Result,
    lab::{
        scalars::{Span, Within},
        step::Failover,
    },
    ops,
};

/// Inject a fault while traffic runs, and measure how long requests fail
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  kindlab failover cut worker --from tor --to 198.51.100.0:80 --within 1s --svg failover.svg"
)]
pub struct Arguments {
    /// As for `kindlab fault`
    #[arg(required = true, value_name = "FAULT")]
    words: Vec<String>,
    /// The node, router or host that sends the requests
    #[arg(long, value_name = "MEMBER")]
    from: Name,
    /// Where it connects to, by TCP
    #[arg(long, value_name = "ADDRESS:PORT")]
    to: String,
    /// The router whose sessions and route are timed [default: the sender, or its gateway]
    #[arg(long)]
    router: Option<Name>,
    /// How many times to inject the fault [default: 3]
    #[arg(long, value_parser = clap::value_parser!(i64).range(1..=100))]
    trials: Option<i64>,
    /// Exit with 1 if requests fail for longer in any trial
    #[arg(long, value_name = "DURATION")]
    within: Option<Span>,
    /// Also draw the trials on a timeline
    #[arg(long, value_name = "FILE")]
    svg: Option<std::path::PathBuf>,
    #[command(flatten)]
    lab: Which,
    #[command(flatten)]
    timeout: Timeout,
}

impl Arguments {
    pub async fn run(self, session: &mut Session) -> Result<()> {
        self.timeout.set(session);
        let (fault, trials) = (self.words.join(" ").parse().map_err(Error::input)?, self.trials.map(Within));
        let settings = Failover { fault, to: self.to, router: self.router, trials, within: self.within, svg: self.svg };
        let measurement = ops::fault::measure(&self.lab.recorded()?, &self.from, &settings, &session.options).await?;
        session.print(&measurement, ToString::to_string);
        settings.svg.iter().try_for_each(|path| crate::home::publish(path, measurement.svg()))?;
        measurement.check(settings.within)
    }
}
