//! Mappers and reducers with their own types erased, leaving only those of their records.

use std::ops::Range;

use crate::input::Split;
use crate::{Context, Groups, InputFile, InputFormat, Mapper, Records, Reducer, Result};

pub(super) trait RunMap<K, V> {
    fn cut(&self, file: &mut InputFile, split_size: u64) -> Result<Vec<Range<u64>>>;

    fn run(&mut self, split: Split<'_>, cx: &mut Context<'_, K, V>) -> Result<()>;
}

pub(super) struct Mapping<F, M> {
    pub format: F,
    pub mapper: M,
}

impl<F: InputFormat, M: Mapper<Input = F::Record>> RunMap<M::Key, M::Value> for Mapping<F, M> {
    fn cut(&self, file: &mut InputFile, split_size: u64) -> Result<Vec<Range<u64>>> {
        self.format.cut(file, split_size)
    }

    fn run(&mut self, split: Split<'_>, cx: &mut Context<'_, M::Key, M::Value>) -> Result<()> {
        self.mapper.run(&mut Records::of(split, &self.format), cx)
    }
}

pub(super) trait RunReduce<K, V, OK, OV> {
    fn run(&mut self, groups: &mut Groups<'_, K, V>, cx: &mut Context<'_, OK, OV>) -> Result<()>;
}

impl<R: Reducer> RunReduce<R::Key, R::Value, R::OutKey, R::OutValue> for R {
    fn run(
        &mut self,
        groups: &mut Groups<'_, R::Key, R::Value>,
        cx: &mut Context<'_, R::OutKey, R::OutValue>,
    ) -> Result<()> {
        Reducer::run(self, groups, cx)
    }
}
