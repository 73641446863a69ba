//! S3 that misbehaves.
