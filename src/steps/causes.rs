//! Well-known failures, recognised in an error's evidence.

use crate::error::Error;

/// Text to look for, in lower case, and the advice that it calls for.
const KNOWN: &[(&[&str], &str)] = &[
    (
        &[
            "too many open files",
            "inotify_init",
            "failed to create control group inotify",
            "failed to allocate manager object",
        ],
        "the host is out of inotify instances or watches: `sudo sysctl fs.inotify.max_user_instances=512 fs.inotify.max_user_watches=524288`",
    ),
    (
        &["no space left on device", "database space exceeded"],
        "a disk is full: `docker system df` and `kindlab cache list` show what can go",
    ),
    (
        &["oomkilled", "out of memory", "cannot allocate memory"],
        "memory ran out: give the engine more, or use fewer nodes",
    ),
    (
        &["unknown flag", "flag provided but not defined", "unrecognized feature gate", "invalid argument \""],
        "a component refuses one of its flags: check `featureGates`, `runtimeConfig` and the kubeadm patches against this Kubernetes version",
    ),
    (
        &["toomanyrequests", "pull rate limit"],
        "a registry limits pulls: `docker login`, or list the image under `images` so that it is pulled once",
    ),
    (
        &["not run on a host using cgroup v1"],
        "this Kubernetes version refuses cgroup v1: move the host to cgroup v2, or use `kubernetes: 1.34`",
    ),
];

pub fn advise(error: Error) -> Error {
    let evidence = format!("{error}\n{}", error.details().join("\n")).to_lowercase();
    let matching = KNOWN.iter().filter(|(signs, _)| signs.iter().any(|it| evidence.contains(it)));
    matching.fold(error, |error, (_, advice)| error.hint(*advice))
}

#[test]
fn a_known_line_in_the_evidence_brings_its_advice_and_no_other() {
    let error = advise(Error::failed("the kubelet keeps exiting").detail("E0101 inotify_init: Too many open files"));
    assert!(matches!(error.hints(), [only] if only.contains("max_user_instances")));
    assert!(advise(Error::failed("something else")).hints().is_empty());
}
