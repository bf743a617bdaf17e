//! Lets the builders take a pointer or a template either as it is written or already checked.

use serde_json::Value;
use surecall_health_core::{JsonTemplate, Pointer, Template, TemplateError, UrlTemplate};

/// A `T`, or the text or JSON that it is parsed from.
pub trait Source<T> {
    /// Checks it.
    fn checked(self) -> Result<T, TemplateError>;
}

macro_rules! sources {
    ($($target:ty: $($written:ty)|+ => $parse:expr;)*) => {$(
        impl Source<$target> for $target {
            fn checked(self) -> Result<$target, TemplateError> {
                Ok(self)
            }
        }

        $(impl Source<$target> for $written {
            fn checked(self) -> Result<$target, TemplateError> {
                $parse(self.into()).map_err(Into::into)
            }
        })+
    )*};
}

sources! {
    Pointer: &str | String => <Pointer as TryFrom<String>>::try_from;
    Template: &str | String => <Template as TryFrom<String>>::try_from;
    UrlTemplate: &str | String => <UrlTemplate as TryFrom<String>>::try_from;
    JsonTemplate: &str | bool | i64 | Value => <JsonTemplate as TryFrom<Value>>::try_from;
}
