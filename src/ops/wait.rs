//! `wait`: the gates alone, on any cluster.

use crate::{
    cluster::{
        Api,
        apply::{self, Applier},
        diagnose, kubeconfig,
        targets::{Target, Test},
        vigil::Vigil,
    },
    error::{Error, ErrorKind, Result},
    lab::{self, read_manifests, scalars::Within, step::Wait},
    object::Object,
    readiness::Criterion,
    steps::{Event, Options, user},
    yaml,
};
use futures::future::try_join_all;
use itertools::Itertools;
use std::{
    path::{Path, PathBuf},
    time::Duration,
};

pub const NAME: &str = "wait";

pub struct Request {
    /// `KIND/NAME...`, or `KIND[,KIND] [NAME...]`.
    pub words: Vec<String>,
    pub files: Vec<PathBuf>,
    pub context: Option<String>,
    /// The context's by default.
    pub namespace: Option<String>,
    pub all_namespaces: bool,
    pub selector: Option<String>,
    pub count: Option<u32>,
    /// All must hold. The kind's own rule if there is none.
    pub criteria: Vec<Criterion>,
}

/// Returns what was waited for. A time-out of zero judges once.
pub async fn wait(request: &Request, options: &Options) -> Result<Vec<String>> {
    let (named, objects) =
        (subjects(request)?, request.files.iter().map(|it| read(it)).flatten_ok().try_collect::<_, Vec<_>, _>()?);
    let api = Api::connect(kubeconfig::load(options.kubeconfig.as_deref())?, request.context.as_deref()).await?;
    let events = options.events.clone();
    events(Event::Started(NAME));
    let vigil = Vigil::new(!options.timeout.is_zero(), move |text| events(Event::Waiting(NAME, &text)));
    let work = async {
        let targets = vigil.retry(|| targets(&api, request, &named, &objects, &vigil)).await?;
        api.gate(&targets, &vigil).await.map(|()| targets.iter().map(Target::subject).unique().collect())
    };
    let limit = if options.timeout.is_zero() { Duration::from_secs(60) } else { options.timeout };
    let error = match tokio::time::timeout(limit, work).await {
        Ok(Ok(subjects)) => return Ok(subjects),
        Ok(Err(error)) => error,
        Err(_) => {
            Error::failed(vigil.last_seen()).within(format!("timed out after {}", humantime::format_duration(limit)))
        }
    };
    Err(diagnose::attach(error, &vigil).await)
}

fn subjects(request: &Request) -> Result<Vec<String>> {
    let usage = |message: &str| {
        Error::input(message)
            .hint("write `KIND/NAME...`, `KIND NAME...`, `KIND -l SELECTOR`, `KIND --all` or `-f FILE`")
    };
    let subjects = match request.words.as_slice() {
        [] if request.files.is_empty() => return Err(usage("there is nothing to wait for")),
        all if all.iter().all(|it| it.contains('/')) => all.to_vec(),
        all if all.iter().any(|it| it.contains('/')) => {
            return Err(usage("`KIND/NAME` cannot be mixed with a bare kind or name"));
        }
        [kinds] => kinds.split(',').map(String::from).collect(),
        [kinds, names @ ..] => {
            kinds.split(',').cartesian_product(names).map(|(kind, name)| format!("{kind}/{name}")).collect()
        }
        [] => Vec::new(),
    };
    let has_names = !request.files.is_empty() || subjects.iter().any(|it| it.contains('/'));
    match has_names && (request.selector.is_some() || request.count.is_some() || request.all_namespaces) {
        true => Err(usage("a name or a file cannot be combined with `--selector`, `--count` or `--all-namespaces`")),
        false if subjects.iter().any(|it| it.ends_with('/') || it.is_empty()) => {
            Err(usage("a kind or a name is empty"))
        }
        false => Ok(subjects),
    }
}

fn read(path: &Path) -> Result<Vec<Object>> {
    let name = path.to_string_lossy();
    let read = match &*name {
        "-" => yaml::read_text(std::io::stdin(), yaml::MAX_BYTES)
            .map(|text| yaml::manifest(&yaml::Source::new("<stdin>", &text)))
            .map_err(Error::from_source),
        _ => read_manifests(Path::new(""), path),
    };
    let objects = read
        .map_err(|it| it.of_kind(ErrorKind::Input))?
        .map_err(|problems| yaml::refuse(&name, "as a manifest", problems))?;
    if objects.is_empty() { Err(Error::input(format!("there is no object in `{name}`"))) } else { Ok(objects) }
}

async fn targets(
    api: &Api,
    request: &Request,
    named: &[String],
    objects: &[Object],
    vigil: &Vigil,
) -> Result<Vec<Target>> {
    let (namespace, no_rules) =
        (request.namespace.as_deref().unwrap_or(api.client.default_namespace()), lab::Lab::default());
    let criteria =
        if request.criteria.is_empty() { vec![None] } else { request.criteria.iter().cloned().map(Some).collect() };
    let mut targets = Vec::new();
    for (object, until) in named.iter().cartesian_product(&criteria).collect_vec() {
        let wait = Wait {
            object: Some(object.clone()),
            selector: request.selector.clone(),
            count: request.count.map(|it| Within(it.into())),
            until: until.clone(),
            ..Wait::default()
        };
        targets.push(user::wait::target(api, &no_rules, &wait, (!request.all_namespaces).then_some(namespace)).await?);
    }
    let located = Applier { api, inventory: None, manager: "", namespace, mode: apply::Mode::Locate, vigil }
        .apply(objects)
        .await?;
    let resources = located.iter().map(|it| &it.resource).unique().collect_vec();
    let tests: std::collections::HashMap<_, _> = resources
        .iter()
        .copied()
        .zip(try_join_all(resources.iter().map(|it| api.default_test(it)).collect_vec()).await?)
        .collect();
    let test = |resource, until: &Option<Criterion>| {
        until.clone().map_or_else(|| tests[resource].clone(), |ready| Test::Criteria { ready, failed: None })
    };
    targets.extend(located.iter().cartesian_product(&criteria).map(|(it, until)| it.target(test(&it.resource, until))));
    Ok(targets)
}
