//! The data path, at sizes that unit tests cannot reach.
