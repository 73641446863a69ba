//! Jobs from input to output.

mod dictionary;
mod failures;
mod inputs;
mod jobs;
mod outputs;
mod refusals;
