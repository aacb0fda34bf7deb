//! The command line: a file for each command, with its flags and one call into the library.

mod cache;
mod capture;
mod completions;
mod doctor;
mod down;
mod exec;
mod failover;
mod fault;
mod fetch;
mod flags;
mod forward;
mod init;
mod kubeconfig;
mod launch;
mod list;
mod load;
mod lock;
mod logs;
mod man;
mod plan;
mod rehearse;
mod render;
mod run;
mod schema;
mod snapshot;
mod start;
mod status;
mod stop;
mod up;
mod validate;
mod wait;

use crate::{
    error::{Error, ErrorKind, Result},
    report,
};
use clap::{Parser, Subcommand};
use flags::{Global, Session};
use std::{process::ExitCode, time::Duration};

/// One file to a working local Kubernetes lab: kind nodes, Calico, MetalLB, BGP and BFD.
#[derive(Parser)]
#[command(
    name = "kindlab",
    version,
    after_help = "Exit codes: 0 done, 1 a step or gate failed, 2 bad input, 130 interrupted."
)]
struct Cli {
    #[command(flatten)]
    global: Global,
    #[command(subcommand)]
    command: Command,
}

macro_rules! commands {
    ($($variant:ident $module:ident),*) => {
        #[derive(Subcommand)]
        enum Command {
            $($variant($module::Arguments)),*
        }

        impl Command {
            async fn run(self, session: &mut Session) -> Result<()> {
                match self {
                    $(Self::$variant(arguments) => Box::pin(arguments.run(session)).await),*
                }
            }
        }
    };
}

commands!(
    Init init, Up up, Run run, Down down, Validate validate, Plan plan, Render render, Rehearse rehearse, Status status, List list, Wait wait,
    Stop stop, Start start, Load load, Kubeconfig kubeconfig, Exec exec, Logs logs,
    Fault fault, Failover failover, Capture capture, Forward forward,
    Snapshot snapshot, Cache cache,
    Lock lock, Fetch fetch, Doctor doctor, Schema schema, Completions completions, Man man
);

/// The whole of the `kindlab` binary.
pub fn main() -> ExitCode {
    clap_complete::CompleteEnv::with_factory(<Cli as clap::CommandFactory>::command)
        .var(completions::VARIABLE)
        .complete();
    let cli = Cli::parse();
    if let Ok(filter) = std::env::var("KINDLAB_LOG") {
        tracing_subscriber::fmt()
            .with_env_filter(filter)
            .with_ansi(console::colors_enabled_stderr())
            .with_writer(std::io::stderr)
            .init();
    }
    let runtime = tokio::runtime::Runtime::new().expect("threads can be started");
    let mut session = Session::new(cli.global);
    let result = runtime.block_on(async {
        tokio::select! {
            biased;
            () = first_interruption() => Err(Error::failed("interrupted").of_kind(ErrorKind::Interrupted)),
            result = cli.command.run(&mut session) => result,
        }
    });
    // Dropping the tasks ends the programs that they started, and lifts a trial's fault.
    runtime.shutdown_timeout(Duration::from_millis(800));
    let Err(error) = result else { return ExitCode::from(session.exit_code) };
    session.fail(&error);
    report::error(&error);
    ExitCode::from(match error.kind() {
        ErrorKind::Input => 2,
        ErrorKind::Interrupted => 130,
        ErrorKind::Failed | ErrorKind::Transient => 1,
    })
}

/// A second one ends the process, even while a temporary lab is being removed.
async fn first_interruption() {
    interrupted().await;
    tokio::spawn(async {
        interrupted().await;
        std::process::exit(130)
    });
}

async fn interrupted() {
    #[cfg(unix)]
    if let Ok(mut terminate) = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate()) {
        return tokio::select! { _ = terminate.recv() => (), _ = tokio::signal::ctrl_c() => () };
    }
    let _ = tokio::signal::ctrl_c().await;
}

#[test]
fn the_command_line_is_consistent_and_every_command_has_an_example() {
    let command = <Cli as clap::CommandFactory>::command();
    for it in command.get_subcommands() {
        assert!(
            it.get_after_help().is_some_and(|help| help.to_string().contains(&format!("kindlab {}", it.get_name()))),
            "{}",
            it.get_name()
        );
    }
    command.debug_assert();
}
