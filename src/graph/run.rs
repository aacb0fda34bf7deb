//! Runs tasks concurrently, each as soon as its milestones are reached.
//!
//! One loop owns the state and is the only caller of the [`Observer`]. Nothing is rolled back after a failure.

use super::Schedule;
use crate::error::{Error, Result};
use futures::{FutureExt, future::BoxFuture};
use std::{hash::Hash, panic::AssertUnwindSafe, time::Duration};
use tokio::{sync::mpsc, task::JoinSet, time::Instant};

pub struct Task<M, T> {
    pub needs: Vec<M>,
    /// Reached when the task succeeds, unless it reached them earlier.
    pub reaches: Vec<M>,
    pub work: Box<dyn FnOnce(Control<M>) -> BoxFuture<'static, Result<T>> + Send>,
}

enum Message<M> {
    Reached(M),
    Progress(String),
}

/// A running task's line to the loop.
#[derive(Clone)]
pub struct Control<M> {
    task: usize,
    sender: mpsc::UnboundedSender<(usize, Message<M>)>,
}

impl<M> Control<M> {
    pub fn reach(&self, milestone: M) {
        let _ = self.sender.send((self.task, Message::Reached(milestone)));
    }

    pub fn progress(&self, text: String) {
        let _ = self.sender.send((self.task, Message::Progress(text)));
    }
}

pub trait Observer<T> {
    fn started(&mut self, task: usize);
    fn progressed(&mut self, task: usize, text: &str);
    /// Says whether the run goes on.
    fn ended(&mut self, task: usize, timing: &Timing, result: &Result<T>) -> bool;
}

#[derive(Debug, Clone, Copy)]
pub struct Timing {
    pub start: Duration,
    pub end: Duration,
    /// The task that reached the last milestone that this one lacked.
    pub freed_by: Option<usize>,
}

/// A task with no timing never started; one with no result was cut short.
pub struct Ending<T> {
    pub timing: Option<Timing>,
    pub result: Option<Result<T>>,
}

/// Runs until nothing is left that can, the observer calls a halt, or `cancelled` resolves.
pub async fn run<M, T>(
    tasks: Vec<Task<M, T>>,
    observer: &mut impl Observer<T>,
    cancelled: impl Future,
) -> Vec<Ending<T>>
where
    M: Eq + Hash + Clone + Send + 'static,
    T: Send + 'static,
{
    let began = Instant::now();
    let (mut schedule, ready) = Schedule::new(tasks.iter().map(|it| (&it.needs[..], &it.reaches[..])));
    let mut ready: Vec<_> = ready.into_iter().map(|task| (task, None)).collect();
    let mut endings: Vec<_> = tasks.iter().map(|_| Ending { timing: None, result: None }).collect();
    let (mut works, reaches): (Vec<_>, Vec<_>) = tasks.into_iter().map(|it| (Some(it.work), it.reaches)).unzip();
    let (sender, mut messages) = mpsc::unbounded_channel();
    let (mut running, mut cancelled) = (JoinSet::new(), std::pin::pin!(cancelled));
    loop {
        for (task, freed_by) in ready.drain(..) {
            endings[task].timing = Some(Timing { start: began.elapsed(), end: Duration::ZERO, freed_by });
            observer.started(task);
            let work = works[task].take().expect("a task is freed once")(Control { task, sender: sender.clone() });
            running.spawn(
                AssertUnwindSafe(work).catch_unwind().map(move |it| {
                    (task, it.unwrap_or_else(|_| Err(Error::failed("the step panicked, which is a bug"))))
                }),
            );
        }
        tokio::select! {
            biased;
            _ = &mut cancelled => break,
            Some((task, message)) = messages.recv() => match message {
                Message::Reached(milestone) => ready.extend(schedule.reach(&milestone).into_iter().map(|it| (it, Some(task)))),
                Message::Progress(text) => observer.progressed(task, &text),
            },
            joined = running.join_next() => {
                let Some(Ok((task, result))) = joined else { break };
                let timing = endings[task].timing.as_mut().expect("it started");
                timing.end = began.elapsed();
                let goes_on = observer.ended(task, timing, &result);
                if result.is_ok() {
                    ready.extend(reaches[task].iter().flat_map(|it| schedule.reach(it)).map(|it| (it, Some(task))));
                }
                endings[task].result = Some(result);
                if !goes_on {
                    break;
                }
            }
        }
    }
    running.shutdown().await;
    endings
        .iter_mut()
        .filter(|it| it.result.is_none())
        .filter_map(|it| it.timing.as_mut())
        .for_each(|it| it.end = began.elapsed());
    endings
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::future::pending;

    /// Keeps what it is told of progress.
    #[derive(Default)]
    struct HaltOnFailure(String);

    impl Observer<()> for HaltOnFailure {
        fn started(&mut self, _: usize) {}
        fn progressed(&mut self, _: usize, text: &str) {
            self.0 += text;
        }
        fn ended(&mut self, _: usize, _: &Timing, result: &Result<()>) -> bool {
            result.is_ok()
        }
    }

    fn task<F: Future<Output = Result<()>> + Send + 'static>(
        needs: &str,
        reaches: &str,
        work: impl FnOnce(Control<char>) -> F + Send + 'static,
    ) -> Task<char, ()> {
        Task {
            needs: needs.chars().collect(),
            reaches: reaches.chars().collect(),
            work: Box::new(|control| work(control).boxed()),
        }
    }

    fn states(endings: &[Ending<()>]) -> Vec<(bool, Option<bool>)> {
        endings.iter().map(|it| (it.timing.is_some(), it.result.as_ref().map(Result::is_ok))).collect()
    }

    #[tokio::test]
    async fn a_milestone_frees_work_early_and_a_failure_stops_the_rest() {
        let endless = task("", "ab", async |control| {
            control.progress("half".into());
            control.reach('a');
            pending().await
        });
        let tasks = vec![
            endless,
            task("az", "c", async |_| Ok(())),
            task("c", "d", async |_| Err(Error::failed("no"))),
            task("d", "", async |_| Ok(())),
        ];
        let mut observer = HaltOnFailure::default();
        let endings = run(tasks, &mut observer, pending::<()>()).await;
        assert_eq!(observer.0, "half");
        assert_eq!(states(&endings), [(true, None), (true, Some(true)), (true, Some(false)), (false, None)]);
        assert_eq!(endings[2].timing.unwrap().freed_by, Some(1));
    }

    #[tokio::test]
    async fn cancelling_cuts_running_tasks_short() {
        let endings = run(vec![task("", "", async |_| pending().await)], &mut HaltOnFailure::default(), async {}).await;
        assert_eq!(states(&endings), [(true, None)]);
    }
}
