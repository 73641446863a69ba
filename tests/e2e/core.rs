//! Jobs from input to output.
