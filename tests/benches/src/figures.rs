//! Measured numbers, as the tables show them.

use std::fmt;

/// The values of one figure over the rounds, in order of size.
pub(crate) struct Spread(Vec<f64>);

impl Spread {
    pub(crate) fn of(values: impl IntoIterator<Item = f64>) -> Self {
        let mut values = Vec::from_iter(values);
        values.sort_by(f64::total_cmp);
        Self(values)
    }

    pub(crate) fn median(&self) -> Figure {
        Figure(self.0[self.0.len() / 2].midpoint(self.0[(self.0.len() - 1) / 2]))
    }
}

/// The median, then the least and the most.
impl fmt::Display for Spread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({} to {})", self.median(), Figure(self.0[0]), Figure(self.0[self.0.len() - 1]))
    }
}

/// A number that shows no more decimals than a measurement can justify.
pub(crate) struct Figure(pub(crate) f64);

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let decimals = match self.0.abs() {
            ..10.0 => 2,
            10.0..100.0 => 1,
            _ => 0,
        };
        write!(f, "{:.decimals$}", self.0)
    }
}
