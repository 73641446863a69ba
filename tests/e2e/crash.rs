//! Workers and coordinators that die.
