//! Input and output formats.
