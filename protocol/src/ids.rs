//! The names of jobs, tasks, attempts and workers. Those that appear in paths are parsed strictly.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use jetmill_config::StepIndex;
use serde::{Deserialize, Serialize};

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("`{text}` is not {expected}")]
pub struct BadId {
    text: String,
    expected: &'static str,
}

/// Ids travel as the text that people see.
macro_rules! text_id {
    ($id:ty, $expected:literal) => {
        impl FromStr for $id {
            type Err = BadId;

            fn from_str(text: &str) -> Result<Self, BadId> {
                Self::parse(text).ok_or_else(|| BadId { text: text.to_owned(), expected: $expected })
            }
        }

        impl fmt::Debug for $id {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }

        impl Serialize for $id {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $id {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}

text_id!(JobId, "a job id");
text_id!(TaskId, "a task id");
text_id!(AttemptId, "an attempt id");

/// Twelve random base-32 digits, so that a short prefix is usually unique.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct JobId(u64);

impl JobId {
    const DIGITS: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";
    const LENGTH: usize = 12;

    pub fn random() -> Self {
        Self::from_bits(random_bits())
    }

    pub const fn from_bits(bits: u64) -> Self {
        Self(bits & ((1 << (5 * Self::LENGTH)) - 1))
    }

    pub const fn bits(self) -> u64 {
        self.0
    }

    fn parse(text: &str) -> Option<Self> {
        let value = |byte| Self::DIGITS.iter().position(|&digit| digit == byte);
        let bits = text.bytes().try_fold(0, |bits, byte| Some(bits << 5 | value(byte)? as u64))?;
        (text.len() == Self::LENGTH).then_some(Self(bits))
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digit = |place: usize| char::from(Self::DIGITS[(self.0 >> (5 * place)) as usize & 31]);
        f.pad(&(0..Self::LENGTH).rev().map(digit).collect::<String>())
    }
}

/// Bits seeded by the operating system, so that containers started in the same instant differ.
pub fn random_bits() -> u64 {
    use std::hash::BuildHasher;
    std::hash::RandomState::new().hash_one(())
}

/// In the order that a step runs them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskKind {
    Prepare,
    Map,
    /// Joins the output of adjacent maps, when reducers would otherwise make very many small reads.
    Merge,
    Reduce,
}

impl TaskKind {
    pub const ALL: [Self; 4] = [Self::Prepare, Self::Map, Self::Merge, Self::Reduce];

    pub fn name(self) -> &'static str {
        match self {
            Self::Prepare => "prepare",
            Self::Map => "map",
            Self::Merge => "merge",
            Self::Reduce => "reduce",
        }
    }
}

/// Written `s0-map-00012`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TaskId {
    pub step: StepIndex,
    pub kind: TaskKind,
    /// The split of a map, or the partition of a reduce.
    pub index: u32,
}

impl TaskId {
    fn parse(text: &str) -> Option<Self> {
        let (step, rest) = text.strip_prefix('s')?.split_once('-')?;
        let (kind, index) = rest.split_once('-')?;
        let kind = TaskKind::ALL.into_iter().find(|known| known.name() == kind)?;
        Some(Self { step: step.parse().ok()?, kind, index: index.parse().ok()? })
    }
}

impl fmt::Display for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "s{}-{}-{:05}", self.step, self.kind.name(), self.index)
    }
}

/// Written `s0-map-00012-e1-a0`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AttemptId {
    pub task: TaskId,
    /// How many times a coordinator had taken the job up. No two coordinators can name the same attempt.
    pub epoch: u32,
    /// Counts the task's attempts from zero.
    pub number: u32,
}

impl AttemptId {
    fn parse(text: &str) -> Option<Self> {
        let (rest, number) = text.rsplit_once("-a")?;
        let (task, epoch) = rest.rsplit_once("-e")?;
        Some(Self { task: TaskId::parse(task)?, epoch: epoch.parse().ok()?, number: number.parse().ok()? })
    }
}

impl fmt::Display for AttemptId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-e{}-a{}", self.task, self.epoch, self.number)
    }
}

/// One run of one worker process: a restarted worker is a new worker.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct WorkerId(pub Arc<str>);

impl fmt::Display for WorkerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_survive_being_written_down() {
        let job = JobId::random();
        assert_eq!(job.to_string().parse(), Ok(job));
        for kind in TaskKind::ALL {
            let attempt = AttemptId { task: TaskId { step: 2, kind, index: 123_456 }, epoch: 3, number: 1 };
            assert_eq!(attempt.to_string().parse(), Ok(attempt));
        }
    }

    #[test]
    fn paths_are_not_ids() {
        assert!("../../../etc".parse::<JobId>().is_err());
        assert!("0123".parse::<JobId>().is_err());
        assert!("s0-../x-00001-e1-a0".parse::<AttemptId>().is_err());
    }
}
