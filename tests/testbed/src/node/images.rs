//! `ctr` and `crictl`, over a directory with one file per image name.

use crate::{items, proxy::stand_ins::PREFIX, text};
use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use std::{collections::HashMap, io::Read, path::PathBuf};

const STORE: &str = "/var/lib/containerd/images";

/// The name as containerd spells it.
fn full_name(image: &str) -> String {
    let image = image.trim_start_matches(PREFIX);
    let tag = if image.rsplit('/').next().is_some_and(|it| it.contains(':')) { "" } else { ":latest" };
    match image.split_once('/') {
        None => format!("docker.io/library/{image}{tag}"),
        Some((host, _)) if host.contains(['.', ':']) || host == "localhost" => format!("{image}{tag}"),
        Some(_) => format!("docker.io/{image}{tag}"),
    }
}

fn path(image: &str) -> PathBuf {
    PathBuf::from(STORE).join(full_name(image).replace('/', "%"))
}

pub fn has(image: &str) -> bool {
    let preloaded = [
        "registry.k8s.io/kube-",
        "registry.k8s.io/etcd",
        "registry.k8s.io/coredns",
        "registry.k8s.io/pause",
        "docker.io/kindest/",
    ];
    preloaded.iter().any(|it| image.starts_with(it)) || path(image).exists()
}

fn store(image: &str, id: &str) -> Result<()> {
    std::fs::create_dir_all(STORE)?;
    Ok(std::fs::write(path(image), id)?)
}

fn list() -> Vec<Value> {
    let entries = std::fs::read_dir(STORE).into_iter().flatten().flatten();
    entries.map(|it| json!({"id": std::fs::read_to_string(it.path()).ok(), "repoTags": [it.file_name().to_string_lossy().replace('%', "/")]})).collect()
}

pub fn ctr(arguments: &[&str]) -> Result<()> {
    match arguments {
        ["--namespace=k8s.io", "images", "import", .., "--snapshotter=overlayfs", "-"] => import(),
        ["--namespace=k8s.io", "images", "tag", "--force", id, image] => store(image, id),
        _ => bail!("ctr: the stand-in does not play {arguments:?}"),
    }
}

/// Reads the whole archive and checks every layer against its digest. Layers are not unpacked.
fn import() -> Result<()> {
    let (mut digests, mut documents) = (HashMap::new(), HashMap::new());
    let mut input = std::io::BufReader::with_capacity(1 << 18, std::io::stdin().lock());
    for entry in tar::Archive::new(&mut input).entries()? {
        let mut entry = entry?;
        let (name, mut hash, mut start) = (entry.path()?.display().to_string(), Sha256::new(), Vec::new());
        entry.by_ref().take(1 << 20).read_to_end(&mut start)?;
        hash.update(&start);
        std::io::copy(&mut entry, &mut hash)?;
        digests.insert(name.clone(), format!("sha256:{:x}", hash.finalize()));
        documents.insert(name, serde_json::from_slice::<Value>(&start).unwrap_or_default());
    }
    std::io::copy(&mut input, &mut std::io::sink())?;
    for image in items(documents.get("manifest.json").context("unrecognized image format")?) {
        let config = text(&image["Config"]);
        let layers = items(&documents.get(config).context("the image has no configuration")?["rootfs"]["diff_ids"]);
        for (layer, file) in layers.iter().zip(items(&image["Layers"])) {
            // The containerd store names its blobs, which are compressed, by their own digest.
            let by_name = format!("sha256:{}", text(file).trim_start_matches("blobs/sha256/"));
            ensure!(digests.values().any(|it| it == layer || *it == by_name), "content digest {layer}: not found");
        }
        for name in items(&image["RepoTags"]) {
            store(text(name), &digests[config])?;
        }
    }
    Ok(())
}

pub fn crictl(arguments: &[&str]) -> Result<()> {
    let answer = match arguments {
        ["images", ..] => json!({"images": list()}),
        ["inspecti", image] => {
            json!({"status": list().iter().find(|it| it["id"] == *image || it["repoTags"][0] == full_name(image)).context("no such image")?})
        }
        _ => bail!("crictl: the stand-in does not play {arguments:?}"),
    };
    println!("{answer}");
    Ok(())
}
