//! A job's steps as the graph that its author wrote: a loop's rounds and a pack step are folded into their step.

use std::collections::{BTreeMap, BTreeSet};

use jetmill_config::{COPY, Program, Size, StepIndex};
use jetmill_protocol::{AttemptId, JobState, JobStatus, Progress, Rounds, StepNode, StepStatus, Usage, Wait};

use crate::{JobHistory, Phase};

/// Which steps of the spec each node stands for.
struct Folding {
    /// Each node's steps, in the order that they run.
    members: Vec<Vec<StepIndex>>,
    /// By step.
    node_of: Vec<usize>,
}

impl JobHistory {
    /// Adds the graph to a status that has its steps, and the memory figures of the whole job.
    pub(super) fn add_graph<'a>(
        &self,
        status: &mut JobStatus,
        running: impl Iterator<Item = (AttemptId, &'a Progress)>,
    ) {
        let mut usage: Vec<_> = self.steps.iter().map(|step| step.memory.usage).collect();
        for (attempt, progress) in running {
            let of_step = &mut usage[usize::from(attempt.task.step)];
            *of_step = Usage::total([*of_step, progress.usage]);
        }
        let folding = self.fold();
        let node = |position| self.node(position, &folding, &status.steps, &usage);
        let graph: Vec<_> = (0..folding.members.len()).map(node).collect();

        status.usage = Usage::total(usage);
        status.task_memory = graph.iter().map(|node| node.task_memory).max();
        status.suggested_task_memory =
            for_all(graph.iter().map(|it| (it.task_memory, it.suggested_task_memory)));
        if graph.len() <= StepNode::LIMIT {
            status.graph = graph;
        }
    }

    fn fold(&self) -> Folding {
        let mut in_first_round = BTreeMap::new();
        for rounds in self.spec.loops.iter().map(|repeat| &repeat.rounds) {
            in_first_round.extend(rounds.iter().flat_map(|round| round.iter().zip(&rounds[0])));
        }
        let mut folding = Folding { members: Vec::new(), node_of: Vec::new() };
        for index in 0..self.steps.len() as StepIndex {
            let first = in_first_round.get(&index).map_or(self.spec.owner_of(index), |&&first| first);
            let node = folding.node_of.get(usize::from(first)).copied().unwrap_or_else(|| {
                folding.members.push(Vec::new());
                folding.members.len() - 1
            });
            folding.members[node].push(index);
            folding.node_of.push(node);
        }
        folding
    }

    fn node(
        &self,
        position: usize,
        folding: &Folding,
        steps: &[StepStatus],
        usage: &[Option<Usage>],
    ) -> StepNode {
        let members = &folding.members[position];
        let spec = |&index: &StepIndex| &self.spec.steps[usize::from(index)];
        // `steps` has no entry for a pack step.
        let rounds: Vec<_> =
            members.iter().filter_map(|&index| Some((index, steps.get(usize::from(index))?))).collect();
        let started = rounds.iter().filter(|(_, round)| round.started_at.is_some()).count();
        let (step, latest) = rounds[started.saturating_sub(1)];
        let state = match started {
            _ if rounds.iter().all(|(_, round)| round.state == JobState::Succeeded) => JobState::Succeeded,
            0 => JobState::Pending,
            _ => self.state(),
        };
        let read = members.iter().flat_map(|index| &spec(index).after);
        let after =
            read.map(|&earlier| folding.node_of[usize::from(earlier)]).filter(|&node| node < position);

        let ran = members.iter().filter(|&&index| !self.step(index).is_skipped());
        let suggestions = ran.map(|index| {
            let step = self.step(*index);
            let is_done = matches!(step.phase(), Phase::Commit | Phase::Committed);
            (spec(index).limits().memory, step.memory.suggestion(spec(index), is_done))
        });
        let first = rounds[0].1;
        let name = first.round.and(first.name.strip_suffix(" (round 1)")).unwrap_or(&first.name);
        // The step that copies a loop's last round to its output has the loop's own name.
        let is_copy = matches!(&spec(&step).program, Program::BuiltIn { name } if name == COPY);
        StepNode {
            name: if is_copy { format!("{name} (output)") } else { name.to_owned() },
            step,
            state,
            rounds: first.round.map(|_| Rounds { started: started as u32, at_most: rounds.len() as u32 }),
            after: after.collect::<BTreeSet<_>>().into_iter().collect(),
            waits_for: self.wait_of(members, folding),
            records_in: latest.records_in(),
            records_out: latest.records_out(),
            task_memory: spec(&step).limits().memory,
            usage: Usage::total(members.iter().map(|&index| usage[usize::from(index)])),
            suggested_task_memory: for_all(suggestions),
        }
    }

    /// What the first of these steps that is not yet committed waits for.
    fn wait_of(&self, members: &[StepIndex], folding: &Folding) -> Option<Wait> {
        let is_open = |&index: &StepIndex| self.step(index).committed_at.is_none();
        let next = members.iter().copied().find(is_open).filter(|_| self.ending.is_none())?;
        let unfinished = self.spec.steps[usize::from(next)].after.iter().copied().filter(is_open);
        let nodes: BTreeSet<_> = unfinished.map(|earlier| folding.node_of[usize::from(earlier)]).collect();
        match self.step(next).phase() {
            _ if !nodes.is_empty() => Some(Wait::Steps { nodes: nodes.into_iter().collect() }),
            Phase::Run(_) if self.step(next).running() == 0 => Some(Wait::Slot),
            Phase::Commit if !self.spec.is_read(next) => Some(Wait::Commit),
            _ => None,
        }
    }
}

/// The one setting that suits several steps, given what each has and what is suggested for it.
fn for_all(steps: impl Iterator<Item = (Size, Option<Size>)> + Clone) -> Option<Size> {
    let is_known = steps.clone().all(|(_, suggested)| suggested.is_some());
    let needs_more = steps.clone().any(|(has, suggested)| suggested > Some(has));
    steps.map(|(has, suggested)| suggested.unwrap_or(has)).max().filter(|_| is_known || needs_more)
}
