//! Users' steps: their shape and their order.

use crate::{
    digest::Digest,
    graph,
    lab::{
        Lab, Problems, entries,
        placeholders::has_placeholder,
        shorthand::SHELL,
        step::{Step, Wait},
    },
};
use std::collections::HashMap;

pub fn check(lab: &Lab, problems: &mut Problems) {
    let steps = entries("steps", &lab.steps);
    problems.unique("step name", steps.clone().map(|(path, it)| (path, &it.name)));
    let indices: HashMap<_, _> = lab.steps.iter().enumerate().map(|(index, it)| (&it.name, index)).collect();
    for (path, step) in steps {
        for (path, need) in entries(&format!("{path}/needs"), &step.needs).filter(|(_, it)| !indices.contains_key(it)) {
            problems.known(path, "step", need, lab.steps.iter().map(|it| &it.name));
        }
        shape(step, &path, problems);
        let needs_cluster = step.apply.is_some()
            || step.helm.is_some()
            || step.wait.iter().flatten().any(|it| it.object.is_some() || it.dns.is_some());
        match &step.cluster {
            Some(name) => drop(problems.known(
                format!("{path}/cluster"),
                "cluster",
                name,
                lab.clusters.iter().map(|it| it.name()),
            )),
            None if needs_cluster && lab.clusters.len() != 1 => problems.add(
                path,
                format!("step `{}` does not say which cluster it works on", step.name),
                "add `cluster`",
            ),
            None => {}
        }
    }
    let needs: Vec<Vec<usize>> =
        lab.steps.iter().map(|step| step.needs.iter().filter_map(|it| indices.get(it).copied()).collect()).collect();
    if let Some(cycle) = graph::cycle(&needs) {
        let path = itertools::join(cycle.iter().chain(&cycle[..1]).map(|it| &lab.steps[*it].name), " -> ");
        problems.add(
            format!("steps/{}/needs", cycle[0]),
            format!("the steps form a cycle: {path}"),
            "remove one of these `needs`",
        );
    }
}

fn shape(step: &Step, path: &str, problems: &mut Problems) {
    let (apply, helm, wait, run) = (step.apply.is_some(), step.helm.is_some(), step.wait.is_some(), step.run.is_some());
    let (fault, failover) = (step.fault.is_some(), step.failover.is_some());
    problems.exactly_one(
        path,
        &[("apply", apply), ("helm", helm), ("wait", wait), ("run", run), ("fault", fault), ("failover", failover)],
    );
    if failover && step.inside.is_none() {
        problems.add(path, "nothing sends the requests of `failover`", "name a node, router or host with `in`");
    }
    let strays = [
        ("patches", !step.patches.is_empty() && !apply),
        ("gate", step.gate.is_some() && !apply && !helm),
        ("in", step.inside.is_some() && !run && !wait && !failover),
        ("env", !step.env.is_empty() && !run),
    ];
    for (field, _) in strays.into_iter().filter(|(_, stray)| *stray) {
        problems.add(format!("{path}/{field}"), format!("`{field}` has no meaning for this kind of step"), "remove it");
    }
    let lengths = [
        ("apply", step.apply.as_ref().map(Vec::len)),
        ("wait", step.wait.as_ref().map(Vec::len)),
        ("run", step.run.as_ref().map(Vec::len)),
    ];
    for (field, _) in
        lengths.into_iter().filter(|(_, length)| *length == Some(0) && problems.is_empty()).collect::<Vec<_>>()
    {
        problems.add(format!("{path}/{field}"), format!("`{field}` is empty"), "give it an entry, or remove the step");
    }
    for (path, it) in entries(&format!("{path}/apply"), step.apply.as_deref().unwrap_or_default()) {
        problems.exactly_one(
            &path,
            &[
                ("path", it.path.is_some()),
                ("url", it.url.is_some()),
                ("kustomize", it.kustomize.is_some()),
                ("object", it.object.is_some()),
            ],
        );
        if it.url.as_ref().is_some_and(|url| !is_web_url(url)) {
            problems.add(&path, "this is not an HTTP or HTTPS URL", "write one like `https://example.org/app.yaml`");
        }
        if it.sha256.as_ref().is_some_and(|digest| it.url.is_none() || Digest::from_hex(digest).is_none()) {
            problems.add(
                format!("{path}/sha256"),
                "this is not the SHA-256 of a `url`",
                "write its 64 hexadecimal digits, as `sha256sum` prints them",
            );
        }
    }
    for (path, patch) in entries(&format!("{path}/patches"), &step.patches) {
        problems.exactly_one(&path, &[("merge", patch.merge.is_some()), ("json", patch.json.is_some())]);
    }
    for (path, it) in entries(&format!("{path}/wait"), step.wait.as_deref().unwrap_or_default()) {
        waiting(it, &path, problems);
    }
    if step.run.as_ref().is_some_and(|words| words.len() == 3 && words[..2] == SHELL && has_placeholder(&words[2])) {
        problems.add(
            format!("{path}/run"),
            "a shell would read the variable's value as code",
            "use `\"$KINDLAB_VARS_NAME\"`, or write `run` as a list",
        );
    }
}

fn is_web_url(text: &str) -> bool {
    reqwest::Url::parse(text).is_ok_and(|it| matches!(it.scheme(), "http" | "https"))
}

fn waiting(wait: &Wait, path: &str, problems: &mut Problems) {
    problems.exactly_one(
        path,
        &[
            ("object", wait.object.is_some()),
            ("http", wait.http.is_some()),
            ("tcp", wait.tcp.is_some()),
            ("dns", wait.dns.is_some()),
        ],
    );
    let named = wait.object.as_ref().is_none_or(|it| it.contains('/'));
    if (named && (wait.selector.is_some() || wait.count.is_some()))
        || (wait.object.is_none() && wait.until.is_some())
        || (wait.http.is_none() && (wait.status.is_some() || wait.contains.is_some()))
    {
        problems.add(
            path,
            "these fields do not go together",
            "`selector` and `count` need `object: KIND`, `for` needs `object`, and `status` and `contains` need `http`",
        );
    }
    if wait.http.as_ref().is_some_and(|it| !has_placeholder(it) && !is_web_url(it)) {
        problems.add(
            format!("{path}/http"),
            "this is not an HTTP or HTTPS URL",
            "write one like `http://10.0.0.1/healthz`",
        );
    }
    if wait.tcp.as_ref().is_some_and(|it| {
        !has_placeholder(it) && it.rsplit_once(':').is_none_or(|(_, port)| port.parse::<u16>().is_err())
    }) {
        problems.add(format!("{path}/tcp"), "this is not a host and a port", "write one like `10.0.0.1:80`");
    }
}
