//! The durable state of surecall.
