//! `surecall approvals`.

mod audit;
mod review;
mod show;
mod stats;

use std::num::NonZeroUsize;

use surecall::{
    config::Config,
    gate::{Action, ApprovalError, Approvals, Decision, Filter, Refusal, Reviewer},
    health::Digest,
};

use crate::{
    exit::{Exit, Failure},
    options::{ConfigFile, Format, os_user},
    output,
};

/// Review the calls that wait for a person
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  surecall approvals review")]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
    /// The reviewer's name, where the OS user's is not it. The audit keeps both
    #[arg(long = "as", global = true, value_name = "NAME", env = "SURECALL_REVIEWER")]
    reviewer: Option<String>,
    #[command(flatten)]
    file: ConfigFile,
    #[command(flatten)]
    format: Format,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// List the pending requests
    #[command(after_help = "Example:\n  surecall approvals list --granted")]
    List(List),
    /// Show all that a reviewer needs to know of one request
    #[command(after_help = "Example:\n  surecall approvals show ID")]
    Show {
        /// The request's id
        id: String,
    },
    /// Go through the pending requests one by one
    #[command(after_help = "Example:\n  surecall approvals review")]
    Review,
    /// Agree to a request
    #[command(after_help = "Example:\n  surecall approvals approve ID")]
    Approve(Choice),
    /// Say no. The agent is told the reason
    #[command(after_help = "Example:\n  surecall approvals deny ID --reason \"wrong customer\"")]
    Deny(Choice),
    /// Take a grant back
    #[command(after_help = "Example:\n  surecall approvals revoke ID --reason \"approved in error\"")]
    Revoke(Choice),
    /// Approve alone in an emergency, where the rule names you for that
    #[command(after_help = "Example:\n  surecall approvals break-glass ID --reason \"the site is down\"")]
    BreakGlass(Choice),
    /// Close the review of someone else's break-glass
    #[command(after_help = "Example:\n  surecall approvals close-review ID --reason \"it was justified\"")]
    CloseReview(Choice),
    /// Record that an approved call was undone
    #[command(after_help = "Example:\n  surecall approvals rollback ID --reason \"the refund was reversed\"")]
    Rollback(Choice),
    /// Believe a server again that says a tool is no longer destructive
    #[command(after_help = "Example:\n  surecall approvals accept export_report")]
    Accept {
        /// The tool's name
        tool: String,
        /// The server in the config, if it has several
        #[arg(long, value_name = "NAME")]
        server: Option<String>,
    },
    /// Check the audit's hash chain, and print its newest entries
    #[command(after_help = "Example:\n  surecall approvals audit")]
    Audit(audit::Args),
    /// Show how review is going
    #[command(after_help = "Example:\n  surecall approvals stats")]
    Stats(stats::Args),
}

#[derive(Debug, clap::Args)]
struct List {
    /// List requests in every state, newest first
    #[arg(long, group = "which")]
    all: bool,
    /// List the live grants, used or not
    #[arg(long, group = "which")]
    granted: bool,
    /// List the uses of break-glass whose review is open
    #[arg(long, group = "which")]
    break_glass: bool,
    /// The most to list
    #[arg(long, default_value = "1000")]
    limit: NonZeroUsize,
}

#[derive(Debug, clap::Args)]
struct Choice {
    /// The request's id
    id: String,
    /// Why. It goes into the audit
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// Act only if the request has this fingerprint, from `show --json`
    #[arg(long, value_name = "HEX")]
    fingerprint: Option<Digest>,
}

impl Args {
    pub(crate) async fn run(self) -> Result<Exit, Failure> {
        let config = self.file.load()?;
        let approvals = config.ledger()?.approvals();
        let (me, format) = (reviewer(&config, self.reviewer.as_deref()), self.format);
        let decide = async |action, Choice { id, reason, fingerprint }| {
            let decision = Decision::new(action, me.clone()).because(reason.unwrap_or_default());
            let decision = fingerprint.into_iter().fold(decision, Decision::having_seen);
            Ok::<_, Failure>(show::decided(&approvals.decide(id.trim(), decision).await?, format)?)
        };
        match self.command {
            Command::List(list) => list.run(&approvals, format).await?,
            Command::Show { id } => show::whole(&approvals.get(id.trim()).await?, format)?,
            Command::Review if format.json => {
                return Err(Failure::usage("`review` is interactive; leave out --json"));
            }
            Command::Review => review::run(&approvals, &me).await?,
            Command::Approve(choice) => decide(Action::Approve, choice).await?,
            Command::Deny(choice) => decide(Action::Deny, choice).await?,
            Command::Revoke(choice) => decide(Action::Revoke, choice).await?,
            Command::BreakGlass(choice) => decide(Action::BreakGlass, choice).await?,
            Command::CloseReview(choice) => decide(Action::CloseReview, choice).await?,
            Command::Rollback(choice) => decide(Action::RecordRollback, choice).await?,
            Command::Accept { tool, server } => {
                let server = config.pick(server.as_deref())?;
                show::accepted(&tool, &approvals.accept(server, &tool, me.clone()).await?, format)?;
            }
            Command::Audit(audit) => audit.run(&approvals, format).await?,
            Command::Stats(stats) => stats.run(&approvals, format).await?,
        }
        Ok(Exit::Success)
    }
}

/// Whoever can write the state can claim any name, so the audit also says who was logged in.
fn reviewer(config: &Config, name: Option<&str>) -> Reviewer {
    let login = os_user();
    config.reviewer(name.unwrap_or(&login)).via(format!("terminal of {login}"))
}

impl List {
    async fn run(self, approvals: &Approvals, format: Format) -> Result<(), Failure> {
        let (filter, nothing) = match self {
            Self { all: true, .. } => (Filter::All, "No call has asked for approval yet."),
            Self { granted: true, .. } => (Filter::Granted, "No grant is live."),
            Self { break_glass: true, .. } => (Filter::AwaitingReview, "No break-glass review is open."),
            _ => (Filter::Pending, "Nothing waits for approval."),
        };
        let limit = self.limit.get();
        let requests = approvals.list(filter, limit).await?;
        if format.json {
            return Ok(output::json(&requests.iter().map(show::Document::of).collect::<Vec<_>>())?);
        }
        if requests.is_empty() { output::line(nothing) } else { show::table(&requests) }?;
        if requests.len() == limit {
            output::line("There may be more: raise --limit.")?;
        }
        if filter == Filter::Pending {
            let unused =
                approvals.list(Filter::Granted, limit).await?.iter().filter(|it| it.is_unused()).count();
            let reviews = approvals.list(Filter::AwaitingReview, limit).await?.len();
            let others = [
                (unused, "Approved and unused", "granted"),
                (reviews, "Open break-glass reviews", "break-glass"),
            ];
            for (count, what, flag) in others.into_iter().filter(|(count, ..)| *count > 0) {
                output::line(format_args!("{what}: {count} (`surecall approvals list --{flag}`)"))?;
            }
        }
        Ok(())
    }
}

impl From<ApprovalError> for Failure {
    fn from(error: ApprovalError) -> Self {
        match error {
            ApprovalError::Refused { refusal: Refusal::NeedsReason, .. } => {
                Self::usage(format!("{error}; give one with --reason"))
            }
            ApprovalError::UnknownRequest(_) => {
                Self::failed(format!("{error}. If the agent has another state, give its file with --config"))
            }
            _ => Self::failed(error),
        }
    }
}
