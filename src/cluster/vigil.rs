//! What a step is waiting for: shown as progress, judged for hopelessness, and kept for the time-out report.

use super::{Api, Resource};
use crate::{
    error::{Error, Result},
    object::ObjectId,
    readiness::Verdict,
    retry::Backoff,
};
use std::{
    collections::{BTreeMap, HashMap},
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
    time::{Duration, Instant},
};

/// One thing that is not ready.
#[derive(Clone)]
pub struct Finding {
    /// What it is about. It stays the same while the reason changes.
    pub subject: String,
    pub verdict: Verdict,
    /// Where to look for events and logs.
    pub object: Option<(Api, Resource, ObjectId)>,
}

impl Finding {
    pub fn about(subject: impl Into<String>, verdict: Verdict) -> Self {
        Self { subject: subject.into(), verdict, object: None }
    }

    pub fn line(&self) -> String {
        itertools::join(
            [self.subject.as_str(), self.verdict.reason().unwrap_or_default()].into_iter().filter(|it| !it.is_empty()),
            ": ",
        )
    }
}

#[derive(Clone)]
pub struct Vigil {
    shared: Arc<Shared>,
    /// Whether to wait at all, or to judge once.
    patient: bool,
}

struct Shared {
    show: Box<dyn Fn(String) + Send + Sync>,
    findings: Mutex<BTreeMap<usize, Vec<Finding>>>,
    waits: AtomicUsize,
}

impl Vigil {
    pub fn new(patient: bool, show: impl Fn(String) + Send + Sync + 'static) -> Self {
        Self {
            shared: Arc::new(Shared { show: Box::new(show), findings: Mutex::default(), waits: AtomicUsize::new(0) }),
            patient,
        }
    }

    pub fn is_patient(&self) -> bool {
        self.patient
    }

    pub fn patient(&self) -> Self {
        Self { patient: true, ..self.clone() }
    }

    /// Starts one of the step's waits, of which several may run at once.
    pub fn wait(&self) -> Wait {
        Wait {
            shared: self.shared.clone(),
            patient: self.patient,
            id: self.shared.waits.fetch_add(1, Ordering::Relaxed),
            stuck_since: HashMap::new(),
            shown: String::new(),
        }
    }

    /// What was not ready when last looked at.
    pub fn findings(&self) -> Vec<Finding> {
        self.shared.findings.lock().expect("never poisoned").values().flatten().cloned().collect()
    }

    /// The first of them, in a line.
    pub fn last_seen(&self) -> String {
        self.findings().first().map_or("no answer came".into(), Finding::line)
    }

    pub fn forget(&self) {
        self.shared.findings.lock().expect("never poisoned").clear();
    }

    /// Repeats a check that has no event to wait on.
    pub async fn poll<F: Future<Output = Result<Vec<Finding>>>>(
        &self,
        longest_pause: Duration,
        mut check: impl FnMut() -> F,
    ) -> Result<()> {
        let (mut wait, mut backoff) = (self.wait(), Backoff::up_to(longest_pause));
        while !wait.observe(check().await?)? {
            backoff.pause().await;
        }
        Ok(())
    }

    /// Retries transient errors, showing each as what is waited for.
    pub async fn retry<T, F: Future<Output = Result<T>>>(&self, attempt: impl FnMut() -> F) -> Result<T> {
        let (mut wait, mut attempt) = (self.wait(), attempt);
        let result = match self.is_patient() {
            true => {
                crate::retry::retry(
                    |error| wait.record(vec![Finding::about("", Verdict::waiting(error.to_string()))]),
                    attempt,
                )
                .await
            }
            false => attempt().await,
        };
        wait.record(Vec::new());
        result
    }
}

pub struct Wait {
    shared: Arc<Shared>,
    patient: bool,
    id: usize,
    stuck_since: HashMap<String, Instant>,
    shown: String,
}

impl Wait {
    /// Says whether all is ready. Fails where waiting cannot help, or is not wanted.
    pub fn observe(&mut self, mut findings: Vec<Finding>) -> Result<bool> {
        findings.retain(|it| it.verdict != Verdict::Ready);
        let stuck = findings.iter().filter(|it| matches!(it.verdict, Verdict::Stuck(..)));
        self.stuck_since = stuck
            .map(|it| (it.subject.clone(), self.stuck_since.get(&it.subject).copied().unwrap_or_else(Instant::now)))
            .collect();
        let is_hopeless = |it: &Finding| match it.verdict {
            Verdict::Stuck(_, grace) => self.stuck_since[&it.subject].elapsed() >= grace,
            ref other => matches!(other, Verdict::Failed(_)),
        };
        // The hopeless come first: they are the cause, and the rest may be their effect.
        findings.sort_by_key(|it| (!is_hopeless(it), !matches!(it.verdict, Verdict::Stuck(..))));
        let failure = findings.first().filter(|it| is_hopeless(it) || !self.patient).map(|it| Error::failed(it.line()));
        let ready = findings.is_empty();
        self.record(findings);
        failure.map_or(Ok(ready), Err)
    }

    /// Like [`Self::observe`], for a wait that has nothing to judge yet.
    pub fn record(&mut self, findings: Vec<Finding>) {
        if let Some(first) = findings.first() {
            let line = if findings.len() > 1 {
                format!("{} (and {} more)", first.line(), findings.len() - 1)
            } else {
                first.line()
            };
            if line != self.shown {
                (self.shared.show)(line.clone());
                self.shown = line;
            }
        }
        let mut all = self.shared.findings.lock().expect("never poisoned");
        if findings.is_empty() {
            all.remove(&self.id)
        } else {
            all.insert(self.id, findings)
        };
    }
}
