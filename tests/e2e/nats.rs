//! NATS that restarts, forgets or asks for credentials.
