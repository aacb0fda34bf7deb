//! Second tries for transient errors. The caller's deadline is the only limit.

use crate::error::{Error, Result};
use std::time::Duration;

/// Pauses that start short, since most of what is waited for is about to happen.
pub struct Backoff {
    next: Duration,
    longest: Duration,
}

impl Backoff {
    pub fn up_to(longest: Duration) -> Self {
        Self { next: Duration::from_millis(20), longest }
    }

    pub async fn pause(&mut self) {
        tokio::time::sleep(self.next).await;
        self.next = (self.next * 5 / 4).min(self.longest);
    }
}

pub async fn retry<T, F: Future<Output = Result<T>>>(
    mut failed: impl FnMut(&Error),
    mut attempt: impl FnMut() -> F,
) -> Result<T> {
    let mut backoff = Backoff::up_to(Duration::from_secs(1));
    loop {
        match attempt().await {
            Err(error) if error.is_transient() => failed(&error),
            result => return result,
        }
        backoff.pause().await;
    }
}

/// For work outside a step, which has no deadline of its own.
pub async fn briefly<T, F: Future<Output = Result<T>>>(attempt: impl FnMut() -> F) -> Result<T> {
    let mut last = Error::failed("no answer came within 30s");
    let result = tokio::time::timeout(Duration::from_secs(30), retry(|error| last = error.clone(), attempt)).await;
    result.unwrap_or(Err(last))
}
