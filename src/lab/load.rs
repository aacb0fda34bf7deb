//! From a file and the flags to a [`Lab`].

use super::{Lab, Name, Problems, check, defaults, formats, local_files, shorthand};
use crate::{
    error::{Context, Error, ErrorKind, Result},
    image::Image,
    lock::Lock,
    supply::Supply,
    yaml::{self, Node, Source},
};
use serde::{Deserialize, Serialize};
use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

const FLAGS: &str = "<flags>";
const MAX_BYTES: usize = 4 << 20;

/// The text of a lab file, a kind config or an Istio topology.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Input {
    name: String,
    text: String,
    working_directory: PathBuf,
    /// The file's, relative to the working directory.
    directory: PathBuf,
    /// The text of the lock file beside it.
    #[serde(default)]
    lock: Option<String>,
}

impl Input {
    /// Reads a file with its lock file, or standard input for `-`.
    pub fn file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let input = match path == Path::new("-") {
            true => yaml::read_text(std::io::stdin(), MAX_BYTES)
                .context("cannot read standard input")
                .map(|text| Self::named("<stdin>", &text, "")),
            false => yaml::read_file(path, MAX_BYTES)
                .map(|text| Self::named(&path.to_string_lossy(), &text, path.parent().unwrap_or(path))),
        };
        let locked = input.and_then(|it| {
            let lock =
                it.lock_path().filter(|lock| lock.is_file() && lock != path).map(|it| yaml::read_file(&it, MAX_BYTES));
            Ok(Self { lock: lock.transpose()?, ..it })
        });
        locked.map_err(|error| error.of_kind(ErrorKind::Input))
    }

    /// Takes the text itself. Its paths are relative to the working directory.
    pub fn text(text: &str) -> Self {
        Self::named("<text>", text, "")
    }

    pub(crate) fn file_name(&self) -> Option<&str> {
        Some(self.name.as_str()).filter(|it| *it != FLAGS)
    }

    pub(crate) fn content(&self) -> &str {
        &self.text
    }

    pub(crate) fn lock_path(&self) -> Option<PathBuf> {
        (!self.name.starts_with('<')).then(|| Path::new(&self.name).with_extension("lock"))
    }

    pub(crate) fn take_lock(&mut self) -> Result<Option<Lock>> {
        let path = self.lock_path().unwrap_or_default();
        self.lock.take().map(|text| Lock::parse(&path.to_string_lossy(), &text)).transpose()
    }

    /// Whether it is in kindlab's own format.
    pub fn is_lab_file(&self) -> bool {
        let source = Source::new(&self.name, &self.text);
        let format = Node::read(&source).and_then(|it| formats::to_lab(&source, it));
        self.name != FLAGS && format.is_ok_and(|(it, _)| it == formats::Format::Lab)
    }

    /// The name of its lab. A file with other problems still has one, so that its lab can be removed.
    pub fn lab_name(&self) -> Result<Name> {
        let (mut lab, problems, dropped) = decode(self)?;
        let is_in_doubt = !dropped.is_empty()
            || problems.found.iter().any(|it| it.message.contains("valid name") || it.hint.contains("`name`"));
        if is_in_doubt {
            problems.into_result()?;
        }
        defaults::names(&mut lab, None);
        Ok(lab.name().clone())
    }

    fn named(name: &str, text: &str, directory: impl Into<PathBuf>) -> Self {
        Self {
            name: name.into(),
            text: text.into(),
            directory: directory.into(),
            lock: None,
            working_directory: std::env::current_dir().unwrap_or_default(),
        }
    }
}

/// A lab of one node.
impl Default for Input {
    fn default() -> Self {
        Self::named(FLAGS, "{apiVersion: kindlab/v1, kind: Lab, clusters: [{}]}", "")
    }
}

/// What flags change in a lab.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Overrides {
    /// The lab's name, and its only cluster's.
    pub name: Option<Name>,
    /// Every node's image.
    pub image: Option<Image>,
    /// Values for the file's `vars`.
    pub vars: Vec<(String, String)>,
    /// The number of workers in every cluster.
    pub workers: Option<u16>,
    /// Adds Calico to every cluster.
    pub calico: bool,
    /// Adds MetalLB to every cluster.
    pub metallb: bool,
    /// Adds these add-ons to every cluster.
    pub addons: Vec<Name>,
    /// Adds a local registry on this port.
    pub registry: Option<u16>,
    /// Forbids the network for images, manifests and charts.
    #[serde(skip)]
    pub offline: bool,
    /// A kind config that each cluster of an Istio topology starts from.
    pub base: Option<Input>,
    /// An engine's network to join, as with `KIND_EXPERIMENTAL_DOCKER_NETWORK`. It is made if missing, and never removed.
    pub network: Option<String>,
    #[serde(skip)]
    pub(crate) is_recorded: bool,
}

impl Lab {
    /// `more` adds the problems that only the modules above this one can see, so that all come in one report.
    pub fn load(input: &Input, overrides: &Overrides, more: impl FnOnce(&Lab, &mut Problems)) -> Result<Self> {
        let (mut lab, mut problems, dropped) = decode(input)?;
        if let Some(base) = &overrides.base {
            let (base, base_problems, _) = decode(base)?;
            base_problems.into_result()?;
            formats::rebase(&mut lab, &base).ok_or_else(|| Error::input("`--base` takes a kind config"))?;
        }
        (lab.is_recorded, lab.shared_network) = (overrides.is_recorded, overrides.network.clone());
        lab.supply =
            Supply { lock: input.clone().take_lock()?.map(Arc::new), offline: overrides.offline, gathered: None };
        defaults::fill(&mut lab, overrides, &mut problems);
        local_files::read(&mut lab, &mut problems);
        let direct = problems.found.len();
        check::all(&lab, &mut problems);
        more(&lab, &mut problems);
        let derived = problems.found.split_off(direct);
        problems.found.extend(
            derived.into_iter().filter(|it| !dropped.iter().any(|name| it.message.contains(&format!("`{name}`")))),
        );
        problems.into_result().map(|()| lab)
    }
}

fn decode(Input { name, text, working_directory, directory, .. }: &Input) -> Result<(Lab, Problems, Vec<String>)> {
    let source = &Source::new(name, text);
    let refuse = |problems| yaml::refuse(&source.name, "as a lab", problems);
    let documents = Node::read(source).map_err(|it| refuse(vec![it]))?;
    let (format, mut tree) = formats::to_lab(source, documents).map_err(|it| refuse(vec![it]))?;
    shorthand::expand(&mut tree);
    let decoded = yaml::decode::<Lab>(source, &mut tree);
    let Some(mut lab) = decoded.value else { return Err(refuse(decoded.problems)) };
    // kind takes a config's paths from the working directory.
    let directory = if format == formats::Format::Lab { directory.as_path() } else { Path::new("") };
    lab.directory = working_directory.join(directory).components().collect();
    lab.origin = Arc::new((source.clone(), tree));
    let mut problems = Problems::of(&lab);
    problems.found = decoded.problems;
    Ok((lab, problems, decoded.dropped))
}
