//! What a config says, for those who check it.
