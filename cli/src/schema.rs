//! `surecall schema`.

use surecall::config::Config;

use crate::{
    exit::{Exit, Failure},
    output,
};

/// Print the JSON Schema of the config file
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  surecall schema > surecall.schema.json\n\n\
                        Editors use it when the config starts with the line `#:schema ./surecall.schema.json`.")]
pub(crate) struct Args {}

impl Args {
    pub(crate) async fn run(self) -> Result<Exit, Failure> {
        output::line(text())?;
        Ok(Exit::Success)
    }
}

/// The schema as it is printed.
pub(crate) fn text() -> String {
    format!("{:#}", Config::schema())
}
