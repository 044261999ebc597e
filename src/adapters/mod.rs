//! The real ends of the actors' ports. They only translate: retries, deadlines and batching sit above them.

pub mod aws;
pub mod kubernetes;
