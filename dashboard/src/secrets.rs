//! Keeps a job's secrets off pages and out of the API: in its spec, and wherever its tasks print them.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use jetmill_config::command::CommandSpec;
use jetmill_config::secrets::{secrets_inside, secrets_of};
use jetmill_config::{JobSpec, Program};
use jetmill_protocol::{AttemptStatus, JobStatus};

pub const MASK: &str = "••••••";

/// Anything shorter turns up in innocent text, where a mask would confuse, and give the secret away.
const MIN_SECRET_BYTES: usize = 6;

/// Longest first, so that a secret which contains another is masked whole.
pub struct Secrets(Vec<String>);

impl Secrets {
    pub fn of(spec: &JobSpec) -> Self {
        let mut found = BTreeSet::new();
        for step in &spec.steps {
            found.extend(secrets_inside(&step.name).map(str::to_owned));
            let commands = match &step.program {
                Program::Commands(commands) => Some(&**commands),
                _ => None,
            };
            let variables = commands.into_iter().flat_map(CommandSpec::settings);
            for (name, value) in step.env.iter().chain(&step.params).chain(variables) {
                found.extend(secrets_of(name, value).map(str::to_owned));
            }
            let mappers = step.inputs.iter().filter_map(|input| input.mapper.clone());
            for line in
                commands.into_iter().flat_map(CommandSpec::commands).map(ToString::to_string).chain(mappers)
            {
                found.extend(secrets_inside(&line).map(str::to_owned));
            }
        }
        let mut secrets: Vec<_> =
            found.into_iter().filter(|secret| secret.len() >= MIN_SECRET_BYTES).collect();
        secrets.sort_by_key(|secret| Reverse(secret.len()));
        Self(secrets)
    }

    pub fn mask<'a>(&self, texts: impl IntoIterator<Item = &'a mut String>) {
        for text in texts {
            for secret in &self.0 {
                if text.contains(secret) {
                    *text = text.replace(secret, MASK);
                }
            }
        }
    }

    pub fn mask_status(&self, status: &mut JobStatus) {
        status.steps.iter_mut().map(|step| &mut step.name).chain([&mut status.name]).for_each(mask_name);
        status.graph.iter_mut().for_each(|node| mask_name(&mut node.name));
        self.mask(status.findings.iter_mut().map(|finding| &mut finding.message));
        if let Some(error) = &mut status.error {
            self.mask([&mut error.message, &mut error.log_tail]);
        }
    }

    pub fn mask_attempt(&self, attempt: &mut AttemptStatus) {
        self.mask(attempt.progress.as_mut().map(|progress| &mut progress.status));
        if let Some(profile) = &mut attempt.profile {
            self.mask([&mut profile.status]);
            self.mask(profile.hot_keys.iter_mut().map(|hot| &mut hot.key));
            self.mask(profile.findings.iter_mut().map(|finding| &mut finding.message));
        }
        if let Some(failure) = &mut attempt.failure {
            self.mask([&mut failure.message, &mut failure.log_tail]);
        }
    }
}

/// A job that is given no name takes the start of its command, which may end halfway through a secret.
pub fn mask_name(name: &mut String) {
    Secrets(secrets_inside(name).map(str::to_owned).collect()).mask([name]);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cut_from_a_command_keeps_no_part_of_a_secret() {
        let mut name = "./map.py --token hunt".to_owned();
        mask_name(&mut name);
        assert_eq!(name, "./map.py --token ••••••");
    }
}
