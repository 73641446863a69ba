//! A model user, who submits a job, perhaps cancels it, and resumes it until it can get no further.

use jetmill_protocol::{JobId, JobState, JobStatus, Request, Response};

use crate::audit::{Verdict, check_success, require};
use crate::job::{ModelJob, Quirk};
use crate::store::StoredJob;
use crate::world::World;

const POLL: u64 = 500;

#[derive(Debug, Default)]
pub struct Client {
    pub heard: Option<JobStatus>,
    pub wants_to_cancel: bool,
    pub has_finished: bool,
}

impl World {
    pub fn submit(&mut self, model: ModelJob) -> JobId {
        let job = JobId::from_bits(self.jobs.len() as u64);
        self.jobs.insert(job, StoredJob::new(model));
        self.clients.insert(job, Client::default());
        self.after(0, move |world| world.poll(job));
        job
    }

    fn poll(&mut self, job: JobId) -> Verdict {
        let client = &self.clients[&job];
        let request = match &client.heard {
            _ if client.has_finished => return Ok(()),
            None => Request::Submit { job },
            Some(status) if status.state.has_ended() => Request::Resume { job },
            Some(_) if client.wants_to_cancel => Request::Cancel { job },
            // A resume that was journalled but never answered is left for the user to repeat.
            Some(_) if self.jobs[&job].is_stranded(job) => Request::Resume { job },
            Some(_) => Request::Watch { job },
        };
        self.ask(request, move |world, response| match response {
            Response::Status(status) => world.hear(job, *status),
            _ => Ok(()),
        });
        self.after(POLL, move |world| world.poll(job));
        Ok(())
    }

    fn hear(&mut self, id: JobId, status: JobStatus) -> Verdict {
        let (job, client) = (&self.jobs[&id], self.clients.get_mut(&id).expect("every job has a client"));
        if client.has_finished {
            return Ok(());
        }
        let is_doomed = matches!(job.model.quirk, Some((_, Quirk::AlwaysFails | Quirk::KillsItsWorker)));
        match status.state {
            JobState::Succeeded => check_success(job, &status)?,
            JobState::Cancelled => client.wants_to_cancel = false,
            JobState::Failed => {
                let message = &status.error.as_ref().ok_or("a failed job has no error")?.message;
                require(is_doomed || message.contains("was lost"), || {
                    format!("a sound job failed: {message}")
                })?;
            }
            JobState::Pending | JobState::Running => {}
        }
        client.has_finished = status.state == if is_doomed { JobState::Failed } else { JobState::Succeeded };
        client.heard = Some(status);
        Ok(())
    }
}
