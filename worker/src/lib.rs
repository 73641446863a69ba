//! Slots, claims, heartbeats, task processes and shipped files.
