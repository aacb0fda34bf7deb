use super::flags::Session;
use crate::{
    Result,
    lab::scalars::Span,
    ops::wait::{Request, wait},
    readiness::Criterion,
};

/// Wait until objects are ready, on any cluster
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kindlab wait deploy/web -n shop\n  kindlab wait pods -l app=web --count 3\n  kindlab wait -f app.yaml\n  kindlab wait job/migrate --for=condition=Complete"
)]
pub struct Arguments {
    /// KIND/NAME..., or KIND [NAME...], as kubectl spells them
    #[arg(value_name = "OBJECT")]
    words: Vec<String>,
    /// A manifest, or a directory of them, whose objects to wait for; `-` for standard input
    #[arg(short, long = "filename", alias = "file", value_name = "FILE")]
    files: Vec<std::path::PathBuf>,
    /// The namespace [default: the context's]
    #[arg(short, long)]
    namespace: Option<String>,
    /// Look in every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// A label selector
    #[arg(short = 'l', long)]
    selector: Option<String>,
    /// Every object of the kind, which is what a kind alone means too
    #[arg(long, conflicts_with = "selector")]
    all: bool,
    /// The fewest objects that must match [default: 1]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    count: Option<u32>,
    /// condition=TYPE[=STATUS], jsonpath={PATH}[=VALUE], create or delete [default: the kind's own rule]
    #[arg(long = "for", value_name = "CRITERION")]
    criteria: Vec<Criterion>,
    /// The kubeconfig context [default: the current one]
    #[arg(long)]
    context: Option<String>,
    /// How long to wait; 0 judges once
    #[arg(long, default_value = "5m", value_name = "DURATION")]
    timeout: Span,
}

impl Arguments {
    pub async fn run(self, session: &mut Session) -> Result<()> {
        let Self { words, files, namespace, all_namespaces, selector, count, criteria, context, timeout, .. } = self;
        session.options.timeout = timeout.0;
        let met = wait(
            &Request { words, files, context, namespace, all_namespaces, selector, count, criteria },
            &session.options,
        )
        .await?;
        session.print(&serde_json::json!({"ok": true, "met": met}), |_| {
            met.iter().map(|it| format!("{it} condition met\n")).collect()
        });
        Ok(())
    }
}
