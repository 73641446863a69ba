//! Submitting and following jobs, the commands, and the Hadoop-compatible front.
