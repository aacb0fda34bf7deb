//! Decides which tasks may start. It does no I/O and knows nothing of Kubernetes.
//!
//! An edge is a milestone, which a task can reach before it ends, so that work overlaps.

mod run;

pub use run::{Control, Observer, Task, Timing, run};

use std::{
    collections::{HashMap, HashSet},
    hash::Hash,
};

pub struct Schedule<M> {
    /// For each task, how many milestones it still lacks.
    lacking: Vec<usize>,
    waiting: HashMap<M, Vec<usize>>,
}

impl<M: Eq + Hash + Clone> Schedule<M> {
    /// Takes each task's needs and the milestones that it reaches. Returns the tasks that can start at once.
    ///
    /// A need that no task reaches is no need: an optional step's dependents do not have to know whether it is there.
    pub fn new<'a>(tasks: impl Iterator<Item = (&'a [M], &'a [M])> + Clone) -> (Self, Vec<usize>)
    where
        M: 'a,
    {
        let reachable: HashSet<&M> = tasks.clone().flat_map(|(_, reaches)| reaches).collect();
        let mut schedule = Self { lacking: Vec::new(), waiting: HashMap::new() };
        for (task, (needs, _)) in tasks.enumerate() {
            let needs: HashSet<&M> = needs.iter().filter(|it| reachable.contains(it)).collect();
            schedule.lacking.push(needs.len());
            needs.into_iter().for_each(|need| schedule.waiting.entry(need.clone()).or_default().push(task));
        }
        let ready = (0..schedule.lacking.len()).filter(|task| schedule.lacking[*task] == 0).collect();
        (schedule, ready)
    }

    /// The tasks that lacked only this milestone.
    pub fn reach(&mut self, milestone: &M) -> Vec<usize> {
        let mut freed = self.waiting.remove(milestone).unwrap_or_default();
        freed.retain(|task| {
            self.lacking[*task] -= 1;
            self.lacking[*task] == 0
        });
        freed
    }
}

/// A cycle among tasks, given the tasks that each needs.
pub fn cycle(needs: &[Vec<usize>]) -> Option<Vec<usize>> {
    let own: Vec<[usize; 1]> = (0..needs.len()).map(|it| [it]).collect();
    let (mut schedule, mut ready) = Schedule::new(needs.iter().zip(&own).map(|(needs, own)| (&needs[..], &own[..])));
    while let Some(task) = ready.pop() {
        ready.extend(schedule.reach(&task));
    }
    // Every task that is left needs another that is, so following them must come back to one.
    let stuck = |task: &usize| schedule.lacking[*task] > 0;
    let (mut path, mut places) = (Vec::new(), HashMap::new());
    let mut task = (0..needs.len()).find(stuck)?;
    while !places.contains_key(&task) {
        places.insert(task, path.len());
        path.push(task);
        task = needs[task].iter().copied().find(stuck)?;
    }
    Some(path.split_off(places[&task]))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::{collection::vec, prelude::*};

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_cycle_is_real_and_without_one_every_task_runs_once_after_its_needs(needs in vec(vec(0..8_usize, 0..2), 8)) {
            if let Some(cycle) = cycle(&needs) {
                prop_assert!(!cycle.is_empty());
                for (place, task) in cycle.iter().enumerate() {
                    prop_assert!(needs[*task].contains(&cycle[(place + 1) % cycle.len()]));
                }
            } else {
                let own: Vec<_> = (0..8).map(|it| [it]).collect();
                let (mut schedule, mut ready) = Schedule::new(needs.iter().zip(&own).map(|(needs, own)| (&needs[..], &own[..])));
                let mut done = Vec::new();
                while let Some(task) = ready.pop() {
                    prop_assert!(!done.contains(&task) && needs[task].iter().all(|it| done.contains(it)));
                    done.push(task);
                    ready.extend(schedule.reach(&task));
                }
                prop_assert_eq!(done.len(), 8);
            }
        }
    }
}
