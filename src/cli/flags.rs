//! The flags that several commands share, and what they come to.

use crate::{
    Error, Image, Input, Lab, Name, Options, Overrides, Report, Result,
    error::quoted,
    lab::scalars::Span,
    report::{self, Progress},
    store::Store,
};
use clap::{Args, ValueEnum};
use clap_complete::ArgValueCandidates;
use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

pub const DEFAULT_FILE: &str = "kindlab.yaml";

#[derive(Args)]
pub struct Global {
    /// The form of what goes to standard output
    #[arg(short, long, global = true, default_value = "text", display_order = 90)]
    output: Output,
    /// The kubeconfig to read and to merge into [default: as kubectl chooses]
    #[arg(long, global = true, value_name = "FILE", display_order = 90)]
    kubeconfig: Option<PathBuf>,
    /// Show no progress
    #[arg(short, long, global = true, display_order = 90)]
    quiet: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Output {
    Text,
    Json,
    /// For `plan`
    Mermaid,
    /// For `plan`
    Dot,
}

pub struct Session {
    pub output: Output,
    pub options: Options,
    pub exit_code: u8,
    progress: Arc<Progress>,
    has_printed: bool,
}

impl Session {
    pub fn new(global: Global) -> Self {
        let progress = Progress::new(global.quiet);
        let shown = progress.clone();
        let options = Options {
            kubeconfig: global.kubeconfig,
            events: Arc::new(move |event| shown.show(event)),
            ..Options::default()
        };
        Self { output: global.output, options, exit_code: 0, progress, has_printed: false }
    }

    /// Prints a command's result, as JSON or as `text` puts it.
    pub fn print<T: serde::Serialize>(&mut self, value: &T, text: impl FnOnce(&T) -> String) {
        self.progress.finish();
        self.has_printed = true;
        if self.output == Output::Json { report::json(value) } else { report::data(text(value)) }
    }

    /// Prints one of many results. As JSON, each takes one line.
    pub fn stream<T: serde::Serialize>(&self, value: &T, text: impl FnOnce(&T) -> String) {
        report::data(if self.output == Output::Json { serde_json::json!(value).to_string() } else { text(value) })
    }

    /// For a command whose result already lists its steps.
    pub fn hide_progress(&mut self) {
        *self = Self::new(Global { output: self.output, kubeconfig: self.options.kubeconfig.take(), quiet: true });
    }

    /// The report of the run, if there was one.
    pub fn report(&self) -> Option<Report> {
        self.progress.report()
    }

    /// Like [`Self::report`], and ends the progress lines.
    pub fn take_report(&self) -> Option<Report> {
        self.progress.finish()
    }

    /// With `--output json`, standard output always gets one document.
    pub fn fail(&mut self, error: &Error) {
        let report = self.take_report();
        if self.output == Output::Json && !self.has_printed {
            let mut document = report.map_or(serde_json::json!({}), |it| serde_json::json!(it));
            (document["ok"], document["error"]) = (false.into(), serde_json::json!(error));
            report::json(&document);
        }
    }
}

#[derive(Args)]
pub struct Timeout {
    /// How long it may all take
    #[arg(long, default_value = "10m", value_name = "DURATION")]
    timeout: Span,
}

impl Timeout {
    pub fn set(&self, session: &mut Session) {
        session.options.timeout = self.timeout.0;
    }
}

/// A lab file, and the flags that change it.
#[derive(Args)]
pub struct LabFile {
    /// A lab file, a kind config or an Istio topology; `-` for standard input [default: kindlab.yaml, else one node]
    #[arg(short, long, alias = "config")]
    pub file: Option<PathBuf>,
    /// The lab's name, in place of the file's [env for a kind config or no file: KIND_CLUSTER_NAME]
    #[arg(short, long)]
    name: Option<Name>,
    /// The image of every node
    #[arg(long)]
    image: Option<Image>,
    /// A value for one of the file's `vars`
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    set: Vec<(String, String)>,
    /// The number of workers in each cluster
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u16).range(..=500))]
    workers: Option<u16>,
    /// Add Calico to each cluster
    #[arg(long)]
    calico: bool,
    /// Add MetalLB, with an L2 pool, to each cluster
    #[arg(long)]
    metallb: bool,
    /// Add an add-on, such as metrics-server, to each cluster
    #[arg(long, value_name = "NAME")]
    addon: Vec<Name>,
    /// Add a local registry [default port: 5001]
    #[arg(long, value_name = "PORT", num_args = 0..=1, require_equals = true, default_missing_value = "5001", value_parser = clap::value_parser!(u16).range(1..))]
    registry: Option<u16>,
    /// A kind config that each cluster of an Istio topology starts from
    #[arg(long, value_name = "FILE")]
    base: Option<PathBuf>,
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into())).ok_or("write NAME=VALUE")
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|it| !it.is_empty())
}

/// kind's variable does not rename a lab file.
fn kind_name(input: &Input) -> Result<Option<Name>> {
    variable("KIND_CLUSTER_NAME")
        .filter(|_| !input.is_lab_file())
        .map(|it| it.parse().map_err(|it| Error::input(it).within("KIND_CLUSTER_NAME cannot be used")))
        .transpose()
}

impl LabFile {
    pub fn load(&self) -> Result<Lab> {
        self.read().and_then(|(input, overrides)| Lab::load(input, overrides))
    }

    pub fn read(&self) -> Result<(Input, Overrides)> {
        let path = self.file.as_deref().or(Some(Path::new(DEFAULT_FILE)).filter(|it| it.exists()));
        let input = path.map_or(Ok(Input::default()), Input::file)?;
        let overrides = Overrides {
            name: if self.name.is_some() { self.name.clone() } else { kind_name(&input)? },
            image: self.image.clone(),
            vars: self.set.clone(),
            workers: self.workers,
            calico: self.calico,
            metallb: self.metallb,
            base: self.base.as_ref().map(Input::file).transpose()?,
            network: variable("KIND_EXPERIMENTAL_DOCKER_NETWORK").or(variable("KIND_EXPERIMENTAL_PODMAN_NETWORK")),
            addons: self.addon.clone(),
            registry: self.registry,
            ..Overrides::default()
        };
        Ok((input, overrides))
    }
}

/// A lab that exists, by a flag.
#[derive(Args)]
pub struct Which {
    /// The lab's name [default: KINDLAB_LAB, else that of kindlab.yaml, else KIND_CLUSTER_NAME, else the only lab]
    #[arg(short, long, add = ArgValueCandidates::new(super::completions::labs))]
    pub name: Option<Name>,
    /// The lab's file, for its name
    #[arg(short, long)]
    pub file: Option<PathBuf>,
}

/// A lab that exists, by an argument or a flag.
#[derive(Args)]
pub struct Named {
    /// The lab's name
    #[arg(value_name = "NAME", conflicts_with_all = ["name", "file"], add = ArgValueCandidates::new(super::completions::labs))]
    lab: Option<Name>,
    #[command(flatten)]
    pub which: Which,
}

impl Which {
    /// The name that the flags, the working directory or the environment give.
    fn stated(&self) -> Result<Option<Name>> {
        let path = self.file.as_deref().or(Some(Path::new(DEFAULT_FILE)).filter(|it| it.exists()));
        match (&self.name, path) {
            (Some(name), _) => Ok(Some(name.clone())),
            (None, Some(path)) => {
                let input = Input::file(path)?;
                kind_name(&input)?.map_or_else(|| input.lab_name(), Ok).map(Some)
            }
            (None, None) => kind_name(&Input::default()),
        }
    }

    pub fn name(&self) -> Result<Name> {
        // The lab that `kindlab run` or a `run` step has started this command for.
        if let (Some(enclosing), None, None) = (variable("KINDLAB_LAB"), &self.name, &self.file) {
            return enclosing.parse().map_err(Error::input);
        }
        let (known, default) = (Store::names()?, Name::derived("kind"));
        match (self.stated()?, known.as_slice()) {
            (Some(name), _) => Ok(name),
            (None, [only]) => Ok(only.clone()),
            (None, all) if all.is_empty() || all.contains(&default) => Ok(default),
            (None, all) => Err(Error::input("there are several labs").hint(format!("name one: {}", quoted(all)))),
        }
    }

    pub fn recorded(&self) -> Result<Lab> {
        Lab::recorded(&self.name()?)
    }
}

impl Named {
    pub fn name(&self) -> Result<Name> {
        self.lab.clone().map_or_else(|| self.which.name(), Ok)
    }

    /// The name of the lab that a bare `up` here would make. Removing is never left to a guess.
    pub fn exact_name(&self) -> Result<Name> {
        Ok(if self.lab.is_some() { self.lab.clone() } else { self.which.stated()? }.unwrap_or(Name::derived("kind")))
    }
}
