//! Transports that send one attempt and say how far it got.
