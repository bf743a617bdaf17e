//! Follows a call that the server runs as a task.
