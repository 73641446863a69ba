//! The API for writing jetmill jobs, and the engine that runs inside their tasks.
