//! The job state machine, scheduling, the journal and leadership.
