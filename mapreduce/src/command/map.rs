//! Passing a split's records through their mappers.

use jetmill_config::command::{Invocation, RecordKey};

use super::launch::{Call, Role};
use super::pipe::Pipe;
use super::{CommandProgram, lines};
use crate::engine::Collect;
use crate::input::{Split, StandardFormat};
use crate::{Records, Result};

impl CommandProgram {
    /// Starts the mapper for each file, even an empty one, unless it may read across files.
    pub(super) fn run_mappers(&self, split: Split<'_>, out: &mut impl Collect) -> Result<()> {
        let (map, attempt) = (&self.spec.map, split.attempt);
        let format = StandardFormat::<[u8]>::default();
        let mut records = Records::of(split, &format);
        let mut emit = |key: &[u8], value: &[u8]| {
            attempt.tallies.map_output.add(1);
            out.collect(key, value)
        };

        let mut running: Option<Pipe<'_>> = None;
        let mut upcoming = attempt.split().iter().skip(1);
        while let Some(piece) = records.next_piece()? {
            let Some(command) = self.mapper(piece.input) else {
                self.each_record(&mut records, |key, value| match key {
                    Some(key) => emit(key, value),
                    None => {
                        let (key, value) = lines::split(&map.split, value);
                        emit(key, value)
                    }
                })?;
                upcoming.next();
                continue;
            };
            let mut sink = |line: &[u8]| {
                let (key, value) = lines::split(&map.split, line);
                emit(key, value)
            };
            let piece = (!map.across_files).then_some(piece);
            let call = Call { role: Role::Mapper, command, variables: &map.variables, piece };
            let mut pipe = running.take().map_or_else(|| Pipe::start(&self.launcher, call), Ok)?;
            self.each_record(&mut records, |key, value| match key.zip(map.joiner.as_ref()) {
                Some((key, joiner)) => pipe.send([key, joiner.as_bytes(), value], &mut sink),
                None => pipe.send([value], &mut sink),
            })?;
            if upcoming
                .next()
                .is_some_and(|next| map.across_files && self.mapper(next.input) == Some(command))
            {
                running = Some(pipe);
            } else {
                pipe.finish(&mut sink)?;
            }
        }
        attempt.end_input();
        Ok(())
    }

    fn mapper(&self, input: usize) -> Option<&Invocation> {
        self.mappers.get(input)?.as_ref()
    }

    /// Gives each record of the current piece its key, if the step's records have keys.
    #[inline]
    fn each_record(
        &self,
        records: &mut Records<'_, [u8]>,
        mut take: impl FnMut(Option<&[u8]>, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut digits = itoa::Buffer::new();
        while let Some(record) = records.next_in_piece()? {
            let (key, value) = match &self.spec.map.record_key {
                None => (None, record),
                Some(RecordKey::Offset) => {
                    (Some(digits.format(self.launcher.attempt.offset().unwrap_or(0)).as_bytes()), record)
                }
                Some(RecordKey::Fields(rule)) => {
                    let (key, value) = lines::split(rule, record);
                    (Some(key), value)
                }
            };
            take(key, value)?;
        }
        Ok(())
    }
}
