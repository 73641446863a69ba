//! The map half of a job.

use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use crate::{Context, Key, Records, Result, Value};

/// Turns input records into keys and values. Each attempt has a mapper of its own.
pub trait Mapper {
    /// What it reads: a [`Record`](crate::Record), or whatever the job's own input format yields.
    type Input: ?Sized + 'static;
    /// The keys it emits.
    type Key: Key;
    /// The values it emits.
    type Value: Value;

    /// Runs before the first record.
    fn setup(&mut self, cx: &mut Context<'_, Self::Key, Self::Value>) -> Result<()> {
        let _ = cx;
        Ok(())
    }

    /// Runs for each record.
    fn map(&mut self, record: &Self::Input, cx: &mut Context<'_, Self::Key, Self::Value>) -> Result<()>;

    /// Runs last if `setup` succeeded, even when a record failed or panicked.
    fn cleanup(&mut self, cx: &mut Context<'_, Self::Key, Self::Value>) -> Result<()> {
        let _ = cx;
        Ok(())
    }

    /// Runs the whole attempt. Override it to batch records, look ahead or stop early.
    fn run(
        &mut self,
        records: &mut Records<'_, Self::Input>,
        cx: &mut Context<'_, Self::Key, Self::Value>,
    ) -> Result<()> {
        self.setup(cx)?;
        let mapped = catch_unwind(AssertUnwindSafe(|| {
            while let Some(record) = records.next()? {
                self.map(record, cx)?;
            }
            Ok(())
        }));
        let cleaned = self.cleanup(cx);
        mapped.unwrap_or_else(|panic| resume_unwind(panic)).and(cleaned)
    }
}

/// Makes a [`Mapper`] of a function or a closure.
pub fn map_fn<I, K, V, F>(map: F) -> impl Mapper<Input = I, Key = K, Value = V>
where
    I: ?Sized + 'static,
    K: Key,
    V: Value,
    F: FnMut(&I, &mut Context<'_, K, V>) -> Result<()>,
{
    MapFn(map, PhantomData, PhantomData)
}

struct MapFn<F, I: ?Sized, K, V>(F, PhantomData<I>, PhantomData<(K, V)>);

impl<I, K, V, F> Mapper for MapFn<F, I, K, V>
where
    I: ?Sized + 'static,
    K: Key,
    V: Value,
    F: FnMut(&I, &mut Context<'_, K, V>) -> Result<()>,
{
    type Input = I;
    type Key = K;
    type Value = V;

    fn map(&mut self, record: &I, cx: &mut Context<'_, K, V>) -> Result<()> {
        self.0(record, cx)
    }
}
