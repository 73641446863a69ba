//! Keeps a job's secrets off pages and out of the API: in its spec, and wherever its tasks print them.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use jetmill_config::command::CommandSpec;
use jetmill_config::{JobSpec, Program};
use jetmill_protocol::{AttemptStatus, JobStatus};

pub const MASK: &str = "••••••";

/// Anything shorter turns up in innocent text, where a mask would confuse, and give the secret away.
const SHORTEST: usize = 6;

/// Longest first, so that a secret which contains another is masked whole.
pub struct Secrets(Vec<String>);

impl Secrets {
    pub fn of(spec: &JobSpec) -> Self {
        let mut found = BTreeSet::new();
        for step in &spec.steps {
            found.extend(embedded(&step.name).map(str::to_owned));
            let commands = match &step.program {
                Program::Commands(commands) => Some(&**commands),
                _ => None,
            };
            let variables = commands.into_iter().flat_map(CommandSpec::settings);
            for (name, value) in step.env.iter().chain(&step.params).chain(variables) {
                found.extend(is_secret(name).then(|| value.trim().to_owned()));
                found.extend(embedded(value).map(str::to_owned));
            }
            let mappers = step.inputs.iter().filter_map(|input| input.mapper.clone());
            for line in
                commands.into_iter().flat_map(CommandSpec::commands).map(ToString::to_string).chain(mappers)
            {
                found.extend(embedded(&line).map(str::to_owned));
            }
        }
        let mut secrets: Vec<_> = found.into_iter().filter(|secret| secret.len() >= SHORTEST).collect();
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
    Secrets(embedded(name).map(str::to_owned).collect()).mask([name]);
}

pub fn is_secret(name: &str) -> bool {
    const ANYWHERE: [&str; 7] =
        ["password", "passwd", "passphrase", "secret", "credential", "privatekey", "accesskey"];
    // These also begin innocent words and names: `tokenizer`, `author`, `pass.count`.
    const AT_THE_END: [&str; 7] =
        ["token", "apikey", "accountkey", "auth", "authorization", "dbpass", "signature"];
    let letters = name.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphabetic(), "");
    ANYWHERE.iter().any(|word| letters.contains(word))
        || AT_THE_END.iter().any(|word| letters.ends_with(word))
}

/// The secrets inside a command or a connection string: `password=VALUE`, `--token VALUE`, `Bearer VALUE`
/// and `scheme://user:VALUE@host`.
fn embedded(text: &str) -> impl Iterator<Item = &str> {
    let words: Vec<_> = text
        .split(|c: char| c.is_whitespace() || "&;?'\"".contains(c))
        .filter(|word| !word.is_empty())
        .collect();
    (0..words.len())
        .filter_map(move |index| {
            let (word, next) = (words[index], words.get(index + 1).copied());
            let in_url = || Some(word.split_once("://")?.1.rsplit_once('@')?.0.split_once(':')?.1);
            match word.split_once('=') {
                Some((name, "")) if is_secret(name) => next,
                Some((name, value)) if is_secret(name) => Some(value),
                None if word == "Bearer" || word.starts_with("--") && is_secret(word) => next,
                _ => in_url(),
            }
        })
        .filter(|value| !value.is_empty() && !value.starts_with(['$', '-']))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_tell_secrets_from_settings() {
        for name in ["DB_PASSWORD", "fs.s3a.secret.key", "apiKey", "GITHUB_TOKEN", "aws-access-key-id"] {
            assert!(is_secret(name), "{name}");
        }
        for name in ["key", "sort.key.fields", "tokenizer", "max_tokens", "author", "pattern"] {
            assert!(!is_secret(name), "{name}");
        }
    }

    #[test]
    fn a_name_cut_from_a_command_keeps_no_part_of_a_secret() {
        let mut name = "./map.py --token hunt".to_owned();
        mask_name(&mut name);
        assert_eq!(name, "./map.py --token ••••••");
    }

    #[test]
    fn secrets_are_found_inside_commands_and_urls() {
        for text in [
            "postgres://app:hunter22@db/logs",
            "host=db password=hunter22 port=1",
            "https://api/v1?page=2&token=hunter22",
            "API_KEY='hunter22' ./map.py",
            "./map.py --token hunter22 --fast",
            "curl -H \"Authorization: Bearer hunter22\"",
        ] {
            assert_eq!(embedded(text).collect::<Vec<_>>(), ["hunter22"], "{text}");
        }
        assert_eq!(embedded("./map.py --token $TOKEN --no-auth --fast http://host:80/a").count(), 0);
    }
}
