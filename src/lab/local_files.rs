//! Reads the local files that a lab names, so that `validate` judges them too.

use super::{
    Lab, Problems,
    step::{Manifest, Step},
};
use crate::{
    error::{Context, Result},
    object::Object,
    yaml::{self, Problem, Source},
};
use std::path::{Path, PathBuf};

pub fn read(lab: &mut Lab, problems: &mut Problems) {
    let (directory, origin) = (lab.directory.clone(), lab.origin.clone());
    for mount in lab.clusters.iter_mut().flat_map(|it| &mut it.nodes).flat_map(|it| &mut it.extra_mounts) {
        mount.host_path = directory.join(&mount.host_path).components().collect();
    }
    if lab.is_recorded {
        return;
    }
    if let Some(registry) = &mut lab.registry {
        for (path, file) in super::entries("registry/caCertificates", &registry.ca_certificates) {
            match yaml::read_file(&directory.join(file), yaml::MAX_BYTES) {
                Ok(pem) if pem.contains("-----BEGIN CERTIFICATE-----") && !pem.contains("PRIVATE KEY") => {
                    registry.authorities.push(pem)
                }
                Ok(_) => problems.add(
                    path,
                    format!("`{}` is not a file of PEM certificates", file.display()),
                    "give the authority's certificate, without its key",
                ),
                Err(error) => problems.add(path, error.to_string(), RELATIVE),
            }
        }
    }
    for (index, step) in lab.steps.iter_mut().enumerate() {
        for (entry, manifest) in step.apply.iter_mut().flatten().enumerate() {
            let path = format!("steps/{index}/apply/{entry}");
            if let Some(object) = manifest.object.clone() {
                match yaml::objects_of(&origin.0, origin.1.locate(&path), object) {
                    Ok(objects) => manifest.objects = objects,
                    Err(problem) => problems.found.push(problem),
                }
            }
            local(manifest, &directory, &path, problems);
        }
        chart(step, &directory, &format!("steps/{index}/helm"), problems);
    }
}

const RELATIVE: &str = "paths are relative to the lab file";

fn has_kustomization(directory: &Path) -> bool {
    ["kustomization.yaml", "kustomization.yml", "Kustomization"].iter().any(|it| directory.join(it).is_file())
}

fn local(manifest: &mut Manifest, directory: &Path, path: &str, problems: &mut Problems) {
    if manifest.kustomize.is_none() {
        manifest.kustomize = manifest.path.take_if(|it| has_kustomization(&directory.join(it)));
    }
    if let Some(base) = manifest.kustomize.as_ref().filter(|it| !has_kustomization(&directory.join(it))) {
        problems.add(path, format!("`{}` has no `kustomization.yaml`", base.display()), RELATIVE);
    }
    match manifest.path.as_ref().map(|it| read_manifests(directory, it)) {
        Some(Ok(Ok(objects))) if objects.is_empty() => problems.add(
            path,
            "there is no object in this path",
            "only `.yaml`, `.yml` and `.json` files directly in a directory are read",
        ),
        Some(Ok(Ok(objects))) => manifest.objects = objects,
        Some(Ok(Err(found))) => problems.found.extend(found),
        Some(Err(error)) => problems.add(path, error.to_string(), RELATIVE),
        None => {}
    }
}

fn chart(step: &Step, directory: &Path, path: &str, problems: &mut Problems) {
    let Some(helm) = &step.helm else { return };
    let chart = directory.join(&helm.chart);
    if helm.is_local() && !chart.is_file() && !chart.join("Chart.yaml").is_file() {
        problems.add(
            format!("{path}/chart"),
            format!("`{}` is not a chart", helm.chart),
            "name a directory with a `Chart.yaml`, an `oci://` reference, or add `repo`",
        );
    }
    for (path, file) in super::entries(&format!("{path}/valuesFiles"), &helm.values_files) {
        if let Err(error) = yaml::read_file(&directory.join(file), yaml::MAX_BYTES) {
            problems.add(path, error.to_string(), RELATIVE);
        }
    }
}

fn is_manifest(path: &Path) -> bool {
    path.extension().is_some_and(|it| ["yaml", "yml", "json"].iter().any(|known| it == *known)) && path.is_file()
}

/// The objects of a file, or of a directory's files in order of name. The outer error is one of reading.
pub fn read_manifests(base: &Path, path: &Path) -> Result<Result<Vec<Object>, Vec<Problem>>> {
    let mut files: Vec<PathBuf> = vec![path.into()];
    if base.join(path).is_dir() {
        let listed = std::fs::read_dir(base.join(path))
            .and_then(Iterator::collect::<Result<Vec<_>, _>>)
            .with_context(|| format!("cannot list `{}`", path.display()))?;
        files = listed.iter().filter(|it| is_manifest(&it.path())).map(|it| path.join(it.file_name())).collect();
        files.sort();
    }
    let (mut objects, mut problems) = (Vec::new(), Vec::new());
    for file in files {
        match yaml::manifest(&Source::new(
            &file.to_string_lossy(),
            &yaml::read_file(&base.join(&file), yaml::MAX_BYTES)?,
        )) {
            Ok(found) => objects.extend(found),
            Err(found) => problems.extend(found),
        }
    }
    Ok(if problems.is_empty() { Ok(objects) } else { Err(problems) })
}
