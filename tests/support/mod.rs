//! Runs the real binary in a directory of its own, with its own state and kubeconfig.

#![allow(dead_code, reason = "each tier uses a part")]

use serde_json::Value;
use std::{
    ffi::OsString,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::{Duration, Instant},
};

pub const KINDLAB: &str = env!("CARGO_BIN_EXE_kindlab");
pub const HEADER: &str = "apiVersion: kindlab/v1\nkind: Lab\n";

pub fn repository(path: &str) -> String {
    format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))
}

/// The files of a directory of public samples.
pub fn samples(directory: &str, extension: &str) -> Vec<String> {
    let root = std::env::var("KINDLAB_SAMPLES").expect("scripts/test sets KINDLAB_SAMPLES");
    let files =
        walkdir::WalkDir::new(Path::new(&root).join(directory)).sort_by_file_name().into_iter().map(Result::unwrap);
    files
        .filter(|it| it.path().extension().is_some_and(|it| it == extension))
        .map(|it| it.path().display().to_string())
        .collect()
}

pub struct Sandbox {
    directory: tempfile::TempDir,
    /// Words that go before every command.
    pub prefix: Vec<OsString>,
    pub environment: Vec<(&'static str, OsString)>,
}

pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Sandbox {
    /// No engine answers in it.
    pub fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let inside = |name: &str| directory.path().join(name).into_os_string();
        let environment = vec![
            ("KINDLAB_HOME", inside("home")),
            ("KUBECONFIG", inside("kubeconfig")),
            ("HELM_CACHE_HOME", inside("helm")),
            ("HELM_CONFIG_HOME", inside("helm")),
            ("DOCKER_HOST", "unix:///nowhere/docker.sock".into()),
        ];
        Self { directory, prefix: Vec::new(), environment }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// Writes `kindlab.yaml`, which commands read by default.
    pub fn lab(&self, body: &str) -> &Self {
        self.write("kindlab.yaml", format!("{HEADER}{}", body.trim_start_matches('\n')))
    }

    /// `line` is split as a shell would. `kindlab` is the binary under test.
    pub fn command(&self, line: &str) -> Command {
        let words = shlex::split(line)
            .unwrap()
            .into_iter()
            .map(|it| if it == "kindlab" { KINDLAB.into() } else { OsString::from(it) });
        let mut words = self.prefix.iter().cloned().chain(words);
        let mut command = Command::new(words.next().unwrap());
        command
            .args(words)
            .current_dir(self.directory.path())
            .stdin(Stdio::null())
            .env_remove("KIND_CLUSTER_NAME")
            .envs(self.environment.clone());
        command
    }

    pub fn run(&self, line: &str) -> Ran {
        self.command(line).output().unwrap_or_else(|error| panic!("cannot run `{line}`: {error}")).into()
    }

    /// The standard output of a command that must succeed.
    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        self.run(line).exits(0, &[]).stdout
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("{line} -o json"))).unwrap()
    }

    /// What a successful `up` changed, each like `created ConfigMap/default/a`.
    #[track_caller]
    pub fn up(&self, flags: &str) -> Vec<String> {
        let report = self.json(&format!("kindlab up --timeout 5m {flags}"));
        let mut changes: Vec<_> =
            report["steps"].as_array().unwrap().iter().flat_map(|it| changes(&it["changes"])).collect();
        changes.sort();
        changes
    }

    /// Repeats a command until it succeeds, for a minute at most.
    #[track_caller]
    pub fn eventually(&self, line: &str) -> String {
        let began = Instant::now();
        loop {
            match self.run(line) {
                ran if ran.code == 0 || began.elapsed() > Duration::from_secs(60) => return ran.exits(0, &[]).stdout,
                _ => std::thread::sleep(Duration::from_millis(100)),
            }
        }
    }
}

pub fn changes(list: &Value) -> Vec<String> {
    list.as_array()
        .unwrap()
        .iter()
        .map(|it| format!("{} {}", it["action"].as_str().unwrap(), it["object"].as_str().unwrap()))
        .collect()
}

/// One step of a JSON report.
pub fn step<'a>(report: &'a Value, name: &str) -> &'a Value {
    report["steps"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["name"] == name)
        .unwrap_or_else(|| panic!("no step `{name}` in {report:#}"))
}

impl From<std::process::Output> for Ran {
    fn from(output: std::process::Output) -> Self {
        Self {
            code: output.status.code().unwrap_or(-1),
            stdout: String::from_utf8_lossy(&output.stdout).into(),
            stderr: String::from_utf8_lossy(&output.stderr).into(),
        }
    }
}

impl Ran {
    /// Asserts the exit code, and that standard error has each of the texts.
    #[track_caller]
    pub fn exits(self, code: i32, texts: &[&str]) -> Self {
        assert!(
            self.code == code && texts.iter().all(|it| self.stderr.contains(it)),
            "wanted exit {code} and {texts:?}, got\n{self}"
        );
        self
    }

    #[track_caller]
    pub fn hides(self, text: &str) -> Self {
        assert!(!self.stdout.contains(text) && !self.stderr.contains(text), "wanted no `{text}`, got\n{self}");
        self
    }
}

impl std::fmt::Display for Ran {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "exit: {}\n--- stdout\n{}--- stderr\n{}", self.code, self.stdout, self.stderr)
    }
}

/// The calls to kill a command at: one in each stretch of its run, so that every step gets some.
///
/// `KINDLAB_KILLS` multiplies their number.
pub fn kills(points: usize, calls: usize) -> Vec<usize> {
    use rand::{Rng, SeedableRng};
    let points = points * std::env::var("KINDLAB_KILLS").map_or(1, |it| it.parse().unwrap());
    let mut random = rand::rngs::StdRng::seed_from_u64(1);
    (0..points).map(|it| (calls * it + random.gen_range(0..calls)) / points).collect()
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// Serves on loopback until the test ends. `answer` gets the request's number, and returns the whole response.
pub fn serve(answer: impl Fn(usize) -> String + Send + 'static) -> String {
    serve_bytes(move |number, _| answer(number).into())
}

/// `answer` also gets the request's head.
pub fn serve_bytes(answer: impl Fn(usize, &str) -> Vec<u8> + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for (number, mut socket) in listener.incoming().flatten().enumerate() {
            let head: String =
                BufReader::new(&socket).lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
            let _ = socket.write_all(&answer(number, &head));
        }
    });
    address
}

pub fn response(status: u16, body: &str) -> String {
    format!("HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len())
}

/// A command that prints a JSON document to a line, until it is dropped.
pub struct Running {
    child: std::process::Child,
    lines: std::sync::mpsc::Receiver<String>,
}

impl Running {
    pub fn start(sandbox: &Sandbox, line: &str) -> Self {
        let mut child = std::os::unix::process::CommandExt::process_group(&mut sandbox.command(line), 0)
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let (stdout, (sender, lines)) = (BufReader::new(child.stdout.take().unwrap()), std::sync::mpsc::channel());
        std::thread::spawn(move || stdout.lines().map_while(Result::ok).try_for_each(|it| sender.send(it)));
        Self { child, lines }
    }

    /// The next document that matches. Each must come within a minute of the last.
    #[track_caller]
    pub fn until(&mut self, matches: impl Fn(&Value) -> bool) -> Value {
        let mut last = Value::Null;
        while let Ok(line) = self.lines.recv_timeout(Duration::from_secs(60)) {
            last = serde_json::from_str(&line).unwrap();
            if matches(&last) {
                return last;
            }
        }
        panic!("no match came after {last:#}")
    }

    /// Does what Ctrl-C does, and returns the exit code.
    pub fn interrupt(&mut self) -> Option<i32> {
        let _ = rustix::process::kill_process_group(
            rustix::process::Pid::from_child(&self.child),
            rustix::process::Signal::INT,
        );
        self.child.wait().unwrap().code()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if self.child.try_wait().unwrap().is_none() {
            self.interrupt();
        }
    }
}

pub fn median(runs: usize, run: impl FnMut(usize) -> f64) -> f64 {
    let mut seconds: Vec<_> = (0..runs).map(run).collect();
    seconds.sort_by(f64::total_cmp);
    seconds[runs / 2]
}

/// What follows a benchmark's target.
pub fn verdict(holds: bool) -> &'static str {
    if holds { "" } else { ", missed" }
}
