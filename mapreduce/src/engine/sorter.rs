//! A map's output: partitioned, sorted, spilled when the buffer fills, and merged into a shuffle object.

use std::io::Write;

use super::block::{BlockWriter, Segment};
use super::budget::Budget;
use super::combine::Combiner;
use super::partition::Partitioner;
use super::runs::{Merger, Scratch, SpillFile};
use super::sort::SortBuffer;
use super::tally::Tally;
use super::{Collect, Sorted, shuffle};
use crate::{Error, Result};

/// How a job arranges its maps' output.
pub(crate) struct Arrangement {
    pub partitions: u32,
    pub partitioner: Partitioner,
    pub combiner: Option<Box<dyn Combiner>>,
}

pub(crate) struct Sorter<'a> {
    arrangement: Arrangement,
    buffer: &'a mut SortBuffer,
    budget: Budget,
    scratch: Scratch<'a>,
    file: SpillFile<'a>,
    /// For each partition, its segments in the spill file, oldest first. Empty until the first spill.
    spills: Vec<Vec<Segment>>,
}

impl<'a> Sorter<'a> {
    pub(crate) fn new(
        arrangement: Arrangement,
        buffer: &'a mut SortBuffer,
        budget: Budget,
        scratch: Scratch<'a>,
    ) -> Self {
        buffer.clear();
        Self { arrangement, buffer, budget, scratch, file: SpillFile::new(scratch), spills: Vec::new() }
    }

    /// Writes the shuffle object, adding its bytes to `written`, and returns its digest.
    pub(crate) fn finish(mut self, out: impl Write, written: &Tally) -> Result<u64> {
        let mut writer = BlockWriter::new(out, 0, written);
        if self.spills.is_empty() {
            let segments = self.arrangement.write_buffer(self.buffer, &mut writer)?;
            return shuffle::finish(writer, &segments);
        }
        self.spill()?;
        let mut segments = Vec::with_capacity(self.spills.len());
        for spills in &self.spills {
            let mut merger = Merger::new(self.scratch, self.budget.merge);
            for &segment in spills {
                merger.push(self.file.run(segment, None)?)?;
            }
            self.arrangement.write(&mut merger.finish()?, &mut writer)?;
            segments.push(writer.end_segment()?);
        }
        shuffle::finish(writer, &segments)
    }

    fn spill(&mut self) -> Result<()> {
        self.spills.resize_with(self.arrangement.partitions as usize, Vec::new);
        if self.buffer.is_empty() {
            return Ok(());
        }
        let segments = self.file.append(|writer| self.arrangement.write_buffer(self.buffer, writer))?;
        for (spills, segment) in self.spills.iter_mut().zip(segments) {
            spills.extend((segment.len > 0).then_some(segment));
        }
        self.buffer.clear();
        Ok(())
    }

    #[cold]
    fn spill_and_push(&mut self, partition: u32, key: &[u8], value: &[u8]) -> Result<()> {
        self.spill()?;
        if !self.buffer.push(partition, key, value) {
            self.spills[partition as usize].push(self.file.append(|writer| {
                writer.collect(key, value)?;
                writer.end_segment()
            })?);
        }
        Ok(())
    }
}

impl Collect for Sorter<'_> {
    fn collect(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        self.budget.check_record(key.len() + value.len())?;
        let (partition, partitions) = ((self.arrangement.partitioner)(key)?, self.arrangement.partitions);
        if partition >= partitions {
            return Err(Error::permanent(format_args!(
                "the partitioner chose partition {partition}, but the job has {partitions}, numbered from 0"
            )));
        }
        if self.buffer.push(partition, key, value) {
            Ok(())
        } else {
            self.spill_and_push(partition, key, value)
        }
    }
}

impl Arrangement {
    /// Sorts the buffer and writes a segment for every partition.
    fn write_buffer(
        &mut self,
        buffer: &mut SortBuffer,
        writer: &mut BlockWriter<'_, impl Write>,
    ) -> Result<Vec<Segment>> {
        let (partitions, mut sorted) = (self.partitions, buffer.sort().peekable());
        let segment = |partition| {
            if let Some((_, mut records)) = sorted.next_if(|(next, _)| *next == partition) {
                self.write(&mut records, writer)?;
            }
            writer.end_segment()
        };
        (0..partitions).map(segment).collect()
    }

    fn write(&mut self, records: &mut impl Sorted, out: &mut impl Collect) -> Result<()> {
        match &mut self.combiner {
            Some(combiner) if records.current().is_some() => combiner.combine(records, out),
            _ => super::copy(records, out),
        }
    }
}
