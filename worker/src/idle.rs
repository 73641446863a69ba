//! Task processes that wait for another attempt of their step, with their buffers, connections and models.
//!
//! One stays until its step is over, or until other work needs its memory or its GPU.

use std::sync::Mutex;

use futures::future::join_all;
use jetmill_config::{Resources, Size};
use jetmill_protocol::Ticket;

use crate::gpus::GpuRoom;
use crate::process::{ReuseKey, TaskProcess};
use crate::threads::lock;

/// Each process with the ticket of its last attempt, oldest first.
#[derive(Default)]
pub struct IdleProcesses(Mutex<Vec<(Ticket, TaskProcess)>>);

/// What running attempts leave for idle processes. Each of those counts for one CPU.
#[derive(Default)]
pub struct IdleRoom {
    pub resources: Resources,
    pub gpus: GpuRoom,
}

impl IdleProcesses {
    pub fn put(&self, last: Ticket, process: TaskProcess) {
        lock(&self.0).push((last, process));
    }

    /// A process that can run such an attempt, and whose devices have room for it.
    pub fn take(&self, key: ReuseKey, gpus: &GpuRoom) -> Option<TaskProcess> {
        let mut idle = lock(&self.0);
        let fits = |it: &mut TaskProcess| it.can_run(key) && gpus.holds(&it.gpus) && it.is_alive();
        let newest = idle.iter_mut().rposition(|(_, process)| fits(process))?;
        Some(idle.remove(newest).1)
    }

    pub fn tickets(&self) -> Vec<Ticket> {
        lock(&self.0).iter().map(|(ticket, _)| *ticket).collect()
    }

    /// What they held when their last attempts ended.
    pub fn memory_used(&self) -> Size {
        Size(lock(&self.0).iter().map(|(_, process)| process.usage.memory_now().0).sum())
    }

    /// What is left of `gpus` beside these processes.
    pub fn leave_of(&self, gpus: GpuRoom) -> GpuRoom {
        lock(&self.0).iter().fold(gpus, |room, (_, process)| room.minus(&process.gpus))
    }

    /// Gives up the processes that have these tickets.
    pub fn remove(&self, tickets: &[Ticket]) -> Vec<TaskProcess> {
        lock(&self.0).extract_if(.., |(ticket, _)| tickets.contains(ticket)).map(|(_, it)| it).collect()
    }

    /// Gives up the processes that must end for the others to fit in `room`. The newest stay.
    pub fn surplus(&self, mut room: IdleRoom) -> Vec<TaskProcess> {
        let (mut idle, mut surplus) = (lock(&self.0), Vec::new());
        for place in (0..idle.len()).rev() {
            let process = &idle[place].1;
            let needs = Resources::new(process.step().limits().memory, 1);
            if room.resources.fits(needs) && room.gpus.holds(&process.gpus) {
                room =
                    IdleRoom { resources: room.resources.minus(needs), gpus: room.gpus.minus(&process.gpus) };
            } else {
                surplus.push(idle.remove(place).1);
            }
        }
        surplus
    }

    pub async fn end_all(&self) {
        end(self.surplus(IdleRoom::default())).await;
    }
}

pub async fn end(processes: Vec<TaskProcess>) {
    join_all(processes.into_iter().map(TaskProcess::end)).await;
}
