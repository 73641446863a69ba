//! Caching, debugging and skipping.
