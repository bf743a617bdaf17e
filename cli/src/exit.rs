//! How a command ends.

use std::{fmt::Display, io::Write, process::ExitCode};

use surecall::{Code, Status, Verdict, health::text};

/// The exit codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Success = 0,
    Failed = 1,
    /// The command line or the config is wrong.
    Usage = 2,
    Uncertain = 3,
    Waiting = 4,
}

impl From<&Verdict> for Exit {
    fn from(verdict: &Verdict) -> Self {
        match verdict.status {
            Status::Verified | Status::Unverified => Self::Success,
            Status::Failed if matches!(verdict.code, Some(Code::InvalidConfig | Code::GateUnavailable)) => {
                Self::Usage
            }
            Status::Failed => Self::Failed,
            Status::Uncertain => Self::Uncertain,
            Status::Waiting => Self::Waiting,
        }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

/// A command could not do its job. The message names the cause and the next step.
#[derive(Debug)]
pub(crate) struct Failure {
    exit: Exit,
    message: String,
}

impl Failure {
    pub(crate) fn usage(message: impl Display) -> Self {
        Self { exit: Exit::Usage, message: message.to_string() }
    }

    pub(crate) fn failed(message: impl Display) -> Self {
        Self { exit: Exit::Failed, message: message.to_string() }
    }

    /// Prints the message.
    pub(crate) fn report(self) -> Exit {
        let label = ::console::style("error:").for_stderr().red().bold();
        // There is nobody left to tell if standard error is closed.
        let _ = writeln!(std::io::stderr(), "{label} {}", text::visible(&self.message));
        self.exit
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl From<surecall::Error> for Failure {
    fn from(error: surecall::Error) -> Self {
        match error {
            surecall::Error::Config(_) => Self::usage(error),
            _ => Self::failed(error),
        }
    }
}

impl From<surecall::ledger::LedgerError> for Failure {
    fn from(error: surecall::ledger::LedgerError) -> Self {
        Self::failed(error)
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self::failed(error)
    }
}
