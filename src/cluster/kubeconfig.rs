//! Kubeconfigs: making one, and editing the user's without losing anything in it.

use crate::{
    error::{Context, Error, Result},
    home,
    json::Json,
    retry::Backoff,
    yaml,
};
use base64::prelude::*;
use kube::config::Kubeconfig;
use serde_json::{Value, json};
use std::{
    fs::File,
    io::Write,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

const LISTS: [&str; 3] = ["clusters", "users", "contexts"];
/// The name of the extension that marks a context as made by kindlab, and the content of its lock files.
const MARK: &str = "kindlab";

pub struct Names<'a> {
    pub cluster: &'a str,
    pub user: &'a str,
    pub context: &'a str,
}

pub fn server(endpoint: &str, authority: &str) -> Value {
    json!({"server": format!("https://{endpoint}"), "certificate-authority-data": BASE64_STANDARD.encode(authority)})
}

pub fn embedded([certificate, key]: &[&str; 2]) -> Value {
    json!({"client-certificate-data": BASE64_STANDARD.encode(certificate), "client-key-data": BASE64_STANDARD.encode(key)})
}

pub fn single(names: &Names, cluster: Value, user: Value) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Config", "current-context": names.context,
        "clusters": [{"name": names.cluster, "cluster": cluster}],
        "users": [{"name": names.user, "user": user}],
        "contexts": [{"name": names.context, "context": {"cluster": names.cluster, "user": names.user}}],
    })
}

/// A node's kubeconfig as kind exports it: one name throughout, and with `endpoint` another server.
pub fn exported(text: &str, name: &str, lab: &str, endpoint: Option<&str>) -> Result<Value> {
    let mut original = yaml::values("admin.conf", text)?
        .pop()
        .filter(|it| it["clusters"][0]["cluster"].is_object())
        .context("the node's kubeconfig names no cluster")?;
    let mut cluster = original["clusters"][0]["cluster"].take();
    endpoint.inspect(|it| cluster["server"] = format!("https://{it}").into());
    let mut config =
        single(&Names { cluster: name, user: name, context: name }, cluster, original["users"][0]["user"].clone());
    config["contexts"][0]["context"]["extensions"] = json!([{"name": MARK, "extension": {"lab": lab}}]);
    Ok(config)
}

pub fn parse(config: &Value) -> Result<Kubeconfig> {
    serde_json::from_value(config.clone()).context("cannot read a kubeconfig")
}

/// What kubectl would read.
pub fn load(flag: Option<&Path>) -> Result<Kubeconfig> {
    flag.map_or_else(Kubeconfig::read, Kubeconfig::read_from)
        .context("cannot read the kubeconfig")
        .map_err(|it| it.of_kind(crate::error::ErrorKind::Input))
}

/// The files that kubectl would read.
pub fn candidates(flag: Option<&Path>) -> Vec<PathBuf> {
    let listed: Vec<_> = std::env::split_paths(&std::env::var_os("KUBECONFIG").unwrap_or_default())
        .filter(|it| !it.as_os_str().is_empty())
        .collect();
    let paths = match flag {
        Some(path) => vec![path.into()],
        None if listed.is_empty() => vec![std::env::home_dir().unwrap_or_default().join(".kube").join("config")],
        None => listed,
    };
    paths.into_iter().map(|it| std::path::absolute(&it).unwrap_or(it)).collect()
}

/// The file that kubectl would write.
pub fn target(flag: Option<&Path>) -> PathBuf {
    let mut paths = candidates(flag);
    paths.swap_remove(paths.iter().position(|it| it.exists()).unwrap_or(paths.len() - 1))
}

pub fn read(path: &Path) -> Result<Value> {
    let text = if path.exists() { yaml::read_file(path, yaml::MAX_BYTES)? } else { String::new() };
    let broken = |error: Error| {
        error
            .of_kind(crate::error::ErrorKind::Failed)
            .hint("kindlab leaves a kubeconfig that it cannot read as it is: repair it, or use `--kubeconfig`")
    };
    let mut documents = yaml::values(&path.to_string_lossy(), &text).map_err(broken)?;
    let config =
        documents.pop().filter(|it| !it.is_null()).unwrap_or_else(|| json!({"apiVersion": "v1", "kind": "Config"}));
    match documents.is_empty()
        && config.is_object()
        && LISTS.iter().all(|it| config[it].is_null() || config[it].is_array())
    {
        true => Ok(config),
        false => Err(broken(Error::failed(format!("`{}` is not a kubeconfig", path.display())))),
    }
}

fn entry<'a>(config: &'a Value, list: &str, name: &str) -> Option<&'a Value> {
    config[list].items().iter().find(|it| it["name"] == name)
}

/// Whether the entries of that name are kindlab's. `kind export kubeconfig` drops the mark, so `own` can prove it too.
fn is_ours(config: &Value, name: &str, own: Option<&Value>) -> bool {
    let marked = entry(config, "contexts", name).is_some_and(|it| entry(&it["context"], "extensions", MARK).is_some());
    let authority =
        |config| entry(config, "clusters", name).and_then(|it| it["cluster"].get("certificate-authority-data"));
    marked || (authority(config).is_some() && authority(config) == own.and_then(authority))
}

pub fn check_writable(path: &Path) -> Result<()> {
    let drafted = home::draft(path).with_context(|| format!("cannot write beside `{}`", path.display()));
    drafted.map(drop).map_err(|error| error.hint("pass `--kubeconfig`, or set KUBECONFIG"))
}

/// Fails if merging would replace entries that kindlab did not make.
pub fn check_free(path: &Path, config: &Value, name: &str, own: Option<&Value>) -> Result<()> {
    let Some(list) =
        LISTS.iter().find(|list| entry(config, list, name).is_some()).filter(|_| !is_ours(config, name, own))
    else {
        return Ok(());
    };
    let error =
        Error::failed(format!("`{}` has `{name}` among its {list}, and kindlab did not put it there", path.display()));
    Err(error.hint(format!("choose another `--name`, or if that cluster is gone: `kubectl config delete-context {name}`, `delete-cluster` and `delete-user`")))
}

/// Says whether the file changed. The context becomes the current one when its cluster is new.
pub async fn merge(path: &Path, own: &Value) -> Result<bool> {
    let name = own["current-context"].text();
    edit(path, |config| {
        check_free(path, config, name, Some(own))?;
        if entry(config, "clusters", name) != entry(own, "clusters", name)
            || config["current-context"].text().is_empty()
        {
            config["current-context"] = name.into();
        }
        for list in LISTS {
            let mut new = own[list][0].clone();
            match config[list].items_mut().iter_mut().find(|it| it["name"] == name) {
                Some(old) => {
                    // The user may have given the context a namespace.
                    old["context"].get("namespace").inspect(|it| new["context"]["namespace"] = (*it).clone());
                    *old = new;
                }
                None => config[list].append(new),
            }
        }
        Ok(())
    })
    .await
}

/// Merges again if the context is gone. kubectl reads the file before it locks it, and drops what was added in between.
pub async fn keep(path: &Path, own: &Value) -> Result<()> {
    if entry(&read(path)?, "contexts", own["current-context"].text()).is_none() {
        merge(path, own).await?;
    }
    Ok(())
}

/// Removes a lab's entries: those with its mark, and those that match one of its `own` kubeconfigs.
pub async fn remove(path: &Path, lab: &str, own: &[Value]) -> Result<bool> {
    let names = |config: &Value| -> Vec<String> {
        let marked = config["contexts"]
            .items()
            .iter()
            .filter(|it| entry(&it["context"], "extensions", MARK).is_some_and(|it| it["extension"]["lab"] == lab));
        let matching = own.iter().filter(|it| is_ours(config, it["current-context"].text(), Some(it)));
        marked.map(|it| it["name"].plain()).chain(matching.map(|it| it["current-context"].plain())).collect()
    };
    if names(&read(path)?).is_empty() {
        return Ok(false);
    }
    edit(path, |config| {
        for name in names(config) {
            for list in LISTS {
                config
                    .get_mut(list)
                    .and_then(Value::as_array_mut)
                    .into_iter()
                    .for_each(|entries| entries.retain(|it| it["name"] != name));
            }
            if config["current-context"] == name {
                config["current-context"] = "".into();
            }
        }
        Ok(())
    })
    .await
}

async fn edit(path: &Path, change: impl FnOnce(&mut Value) -> Result<()>) -> Result<bool> {
    let _lock = Lock::take(path).await?;
    let before = read(path)?;
    let mut config = before.clone();
    change(&mut config)?;
    // Renaming over a symbolic link would replace the link.
    let real = path
        .canonicalize()
        .or_else(|_| path.read_link().map(|it| path.with_file_name("").join(it)))
        .unwrap_or(path.into());
    if config == before { Ok(false) } else { home::write(&real, yaml::to_string(&config).as_bytes()) }
}

/// kubectl's lock: a file that must not exist. Ours is also locked, so that one left by a killed run can be told.
struct Lock(PathBuf, #[expect(dead_code, reason = "held for its lock")] File);

impl Lock {
    async fn take(kubeconfig: &Path) -> Result<Self> {
        let path = kubeconfig.with_added_extension("lock");
        let (began, mut backoff) = (Instant::now(), Backoff::up_to(Duration::from_millis(50)));
        let attempt = || {
            let mut draft = home::draft(&path)?;
            draft.write_all(MARK.as_bytes())?;
            draft.as_file().lock()?;
            draft.persist_noclobber(&path).map_err(std::io::Error::from)
        };
        loop {
            match attempt() {
                Ok(file) => return Ok(Self(path, file)),
                Err(error) if error.kind() != std::io::ErrorKind::AlreadyExists => {
                    return Err(error).with_context(|| format!("cannot lock `{}`", kubeconfig.display()));
                }
                Err(_) if began.elapsed() > Duration::from_secs(15) => {
                    return Err(Error::failed(format!("`{}` stays locked", kubeconfig.display()))
                        .hint(format!("if no program is writing it, remove `{}`", path.display())));
                }
                Err(_) => drop(Self::clear_if_abandoned(&path)),
            }
            backoff.pause().await;
        }
    }

    fn clear_if_abandoned(path: &Path) -> std::io::Result<()> {
        let file = File::open(path)?;
        file.try_lock()?;
        // Its holder may have just let go of it, and another taken its place.
        if std::io::read_to_string(&file)? == MARK
            && same_file::Handle::from_file(file.try_clone()?)? == same_file::Handle::from_path(path)?
        {
            std::fs::remove_file(path)?;
        }
        Ok(())
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.0);
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;
    use std::os::unix::fs::PermissionsExt;

    fn own(name: &str) -> Value {
        let names = Names { cluster: "c", user: "u", context: "x" };
        exported(&single(&names, server("a:1", name), json!({})).to_string(), name, name, None).unwrap()
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn twenty_writers_lose_no_entry_and_keep_the_link_the_mode_and_unknown_fields() {
        let directory = tempfile::tempdir().unwrap();
        let (link, real) = (directory.path().join("config"), directory.path().join("real"));
        std::fs::write(&real, "x-unknown: {namespace: 'no'}").unwrap();
        std::fs::set_permissions(&real, PermissionsExt::from_mode(0o640)).unwrap();
        std::os::unix::fs::symlink(&real, &link).unwrap();
        // As a killed run leaves it.
        std::fs::write(directory.path().join("config.lock"), MARK).unwrap();
        let writers = (0..20)
            .map(|it| (link.clone(), own(&format!("lab{it}"))))
            .map(|(path, own)| tokio::spawn(async move { merge(&path, &own).await }));
        assert!(futures::future::join_all(writers).await.into_iter().all(|it| it.unwrap().unwrap()));
        assert!(remove(&link, "lab7", &[]).await.unwrap());

        let config = read(&real).unwrap();
        assert_eq!(LISTS.map(|it| config[it].items().len()), [19; 3]);
        assert_eq!(config["x-unknown"]["namespace"], "no");
        assert!(link.is_symlink() && real.metadata().unwrap().permissions().mode() & 0o777 == 0o640);
    }

    #[tokio::test(flavor = "multi_thread")]
    #[ignore = "needs kubectl"]
    async fn kubectl_among_the_writers_loses_no_entry() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("config");
        for round in 0..10 {
            let mut kubectl = tokio::process::Command::new("kubectl");
            kubectl.args(["config", "set-context", &format!("mine{round}"), "--kubeconfig"]).arg(&path);
            let theirs = async {
                // It gives up when it finds a lock.
                let mut output = kubectl.output().await.unwrap();
                while String::from_utf8_lossy(&output.stderr).contains("config.lock") {
                    output = kubectl.output().await.unwrap();
                }
                assert!(output.status.success(), "{output:?}");
            };
            let labs: Vec<_> = (0..19).map(|it| own(&format!("lab{round}-{it}"))).collect();
            let ours = futures::future::try_join_all(labs.iter().map(|it| merge(&path, it)));
            tokio::join!(theirs, ours).1.unwrap();
            futures::future::try_join_all(labs.iter().map(|it| keep(&path, it))).await.unwrap();
        }
        assert_eq!(LISTS.map(|it| read(&path).unwrap()[it].items().len()), [190, 190, 200]);
    }

    #[tokio::test]
    async fn another_programs_lock_is_waited_for_and_a_new_file_is_private() {
        let directory = tempfile::tempdir().unwrap();
        let (path, lock, own) = (directory.path().join("config"), directory.path().join("config.lock"), own("a"));
        std::fs::write(&lock, "").unwrap();
        assert!(tokio::time::timeout(Duration::from_millis(200), merge(&path, &own)).await.is_err());
        std::fs::remove_file(&lock).unwrap();
        merge(&path, &own).await.unwrap();
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
}
