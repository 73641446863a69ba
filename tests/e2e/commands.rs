//! Jobs whose map and reduce are commands.
