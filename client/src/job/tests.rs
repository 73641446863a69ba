//! Flags and job files, against the specs that they should give.
