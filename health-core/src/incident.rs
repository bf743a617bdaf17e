//! Incidents: a fold over health events.
