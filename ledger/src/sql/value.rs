//! The few kinds of value that go into a statement and come out of a row.

use serde::de::DeserializeOwned;
use surecall_health_core::{Digest, Timestamp};

use crate::error::{LedgerError, Result};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Value<'a> {
    Null,
    Int(i64),
    Real(f64),
    Text(&'a str),
    Bytes(&'a [u8]),
}

/// What can be bound to a statement.
pub(crate) trait Param {
    fn value(&self) -> Value<'_>;
}

/// What can be read from a column.
pub(crate) trait FromValue<'a>: Sized {
    fn from_value(value: Value<'a>) -> Option<Self>;
}

/// A store's own row.
pub(crate) trait Columns {
    fn column(&self, index: usize) -> Result<Value<'_>>;
}

/// A row of a query. Columns count from 0.
#[derive(Clone, Copy)]
pub(crate) struct Row<'a>(pub(crate) &'a dyn Columns);

impl<'a> Row<'a> {
    pub(crate) fn get<T: FromValue<'a>>(self, index: usize) -> Result<T> {
        T::from_value(self.0.column(index)?)
            .ok_or_else(|| LedgerError::bad_record(format!("column {index} has an unexpected value")))
    }

    /// Parses a column of JSON text.
    pub(crate) fn json<T: DeserializeOwned>(self, index: usize) -> Result<T> {
        Ok(serde_json::from_str(self.get(index)?)?)
    }
}

/// Says how a type is stored in one kind of value, and how it is read back.
macro_rules! stored {
    ($($type:ty as $kind:ident: |$this:ident| $store:expr, |$value:ident| $load:expr;)*) => {$(
        #[allow(clippy::extra_unused_lifetimes, clippy::needless_lifetimes)]
        impl<'a> Param for $type {
            fn value(&self) -> Value<'_> {
                let $this = self;
                Value::$kind($store)
            }
        }

        impl<'a> FromValue<'a> for $type {
            fn from_value(value: Value<'a>) -> Option<Self> {
                let Value::$kind($value) = value else { return None };
                $load
            }
        }
    )*};
}

stored! {
    i64 as Int: |n| *n, |n| Some(n);
    u64 as Int: |n| i64::try_from(*n).unwrap_or(i64::MAX), |n| n.try_into().ok();
    usize as Int: |n| i64::try_from(*n).unwrap_or(i64::MAX), |n| n.try_into().ok();
    u32 as Int: |n| i64::from(*n), |n| n.try_into().ok();
    u16 as Int: |n| i64::from(*n), |n| n.try_into().ok();
    bool as Int: |flag| i64::from(*flag), |n| Some(n != 0);
    Timestamp as Int: |time| time.as_microsecond(), |n| Timestamp::from_microsecond(n).ok();
    f64 as Real: |x| *x, |x| Some(x);
    &'a str as Text: |text| text, |text| Some(text);
    String as Text: |text| text, |text| Some(text.to_owned());
    &'a [u8] as Bytes: |bytes| bytes, |bytes| Some(bytes);
    Vec<u8> as Bytes: |bytes| bytes, |bytes| Some(bytes.to_vec());
    [u8; 32] as Bytes: |bytes| bytes, |bytes| bytes.try_into().ok();
    Digest as Bytes: |digest| &digest.0, |bytes| bytes.try_into().ok().map(Digest);
}

impl<T: Param> Param for Option<T> {
    fn value(&self) -> Value<'_> {
        self.as_ref().map_or(Value::Null, T::value)
    }
}

impl<'a, T: FromValue<'a>> FromValue<'a> for Option<T> {
    fn from_value(value: Value<'a>) -> Option<Self> {
        match value {
            Value::Null => Some(None),
            value => T::from_value(value).map(Some),
        }
    }
}
