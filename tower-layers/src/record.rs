//! Records a health event for each attempt.
