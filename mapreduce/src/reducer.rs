//! The reduce half of a job.

use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use crate::{Context, Groups, Key, Result, Value, Values};

/// Turns each key and its values into output records. Each attempt has a reducer of its own.
pub trait Reducer {
    /// The keys that the mapper emits.
    type Key: Key;
    /// The values that the mapper emits.
    type Value: Value;
    /// The keys it emits.
    type OutKey: Key;
    /// The values it emits.
    type OutValue: Value;

    /// Runs before the first key.
    fn setup(&mut self, cx: &mut Context<'_, Self::OutKey, Self::OutValue>) -> Result<()> {
        let _ = cx;
        Ok(())
    }

    /// Runs for each group, in key order. `key` is the group's first. Values left unread are skipped.
    fn reduce(
        &mut self,
        key: &Self::Key,
        values: &mut Values<'_, Self::Key, Self::Value>,
        cx: &mut Context<'_, Self::OutKey, Self::OutValue>,
    ) -> Result<()>;

    /// Runs last if `setup` succeeded, even when a key failed or panicked.
    fn cleanup(&mut self, cx: &mut Context<'_, Self::OutKey, Self::OutValue>) -> Result<()> {
        let _ = cx;
        Ok(())
    }

    /// Runs the whole attempt. Override it to batch groups or stop early.
    fn run(
        &mut self,
        groups: &mut Groups<'_, Self::Key, Self::Value>,
        cx: &mut Context<'_, Self::OutKey, Self::OutValue>,
    ) -> Result<()> {
        self.setup(cx)?;
        let reduced = catch_unwind(AssertUnwindSafe(|| {
            while let Some((key, values)) = groups.next()? {
                self.reduce(key, values, cx)?;
            }
            Ok(())
        }));
        let cleaned = self.cleanup(cx);
        reduced.unwrap_or_else(|panic| resume_unwind(panic)).and(cleaned)
    }
}

/// Makes a [`Reducer`] of a function or a closure.
pub fn reduce_fn<K, V, OK, OV, F>(reduce: F) -> impl Reducer<Key = K, Value = V, OutKey = OK, OutValue = OV>
where
    K: Key,
    V: Value,
    OK: Key,
    OV: Value,
    F: FnMut(&K, &mut Values<'_, K, V>, &mut Context<'_, OK, OV>) -> Result<()>,
{
    ReduceFn(reduce, PhantomData)
}

struct ReduceFn<F, K, V, OK, OV>(F, PhantomData<(K, V, OK, OV)>);

impl<K, V, OK, OV, F> Reducer for ReduceFn<F, K, V, OK, OV>
where
    K: Key,
    V: Value,
    OK: Key,
    OV: Value,
    F: FnMut(&K, &mut Values<'_, K, V>, &mut Context<'_, OK, OV>) -> Result<()>,
{
    type Key = K;
    type Value = V;
    type OutKey = OK;
    type OutValue = OV;

    fn reduce(&mut self, key: &K, values: &mut Values<'_, K, V>, cx: &mut Context<'_, OK, OV>) -> Result<()> {
        self.0(key, values, cx)
    }
}

/// Emits every record as it is. Its groups must be whole keys.
pub(crate) fn identity<K: Key, V: Value>() -> impl Reducer<Key = K, Value = V, OutKey = K, OutValue = V> {
    reduce_fn(|key: &K, values: &mut Values<'_, K, V>, cx: &mut Context<'_, K, V>| {
        while let Some(value) = values.next()? {
            cx.emit_uncombined(key, value)?;
        }
        Ok(())
    })
}
