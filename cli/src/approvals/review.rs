//! `surecall approvals review`: the pending requests, one by one.

use std::{collections::HashSet, io::Write};

use surecall::{
    gate::{Action, Approvals, Decision, Filter, Request, Reviewer},
    health::text::one_line,
};
use tokio::io::{AsyncBufReadExt, BufReader, Lines, Stdin};

use super::show;
use crate::{exit::Failure, options::Format, output};

const PLAIN: Format = Format { json: false };

pub(super) async fn run(approvals: &Approvals, me: &Reviewer) -> Result<(), Failure> {
    let mut input = BufReader::new(tokio::io::stdin()).lines();
    let mut seen = HashSet::new();
    // Listed anew each time, since others decide and agents ask while this person reads.
    while let Some(request) = next(approvals, me, &seen).await? {
        seen.insert(request.id.clone());
        show::whole(&request, PLAIN)?;
        let action = loop {
            let Some(answer) = prompt(&mut input, "\n[a]pprove, [d]eny, [s]kip or [q]uit? ").await? else {
                return Ok(());
            };
            match answer.trim().to_lowercase().as_str() {
                "a" | "approve" => break Some(Action::Approve),
                "d" | "deny" => break Some(Action::Deny),
                "s" | "skip" => break None,
                "q" | "quit" => return Ok(()),
                _ => {}
            }
        };
        if let Some(action) = action {
            let Some(reason) = prompt(&mut input, "Reason, if any: ").await? else { return Ok(()) };
            let decision =
                Decision::new(action, me.clone()).because(reason).having_seen(request.fingerprint());
            match approvals.decide(&request.id, decision).await {
                Ok(decided) => show::decided(&decided, PLAIN)?,
                Err(error) => _ = Failure::from(error).report(),
            }
        }
        output::line("")?;
    }
    output::line("Nothing more waits for you.")?;
    let pending = approvals.list(Filter::Pending, usize::MAX).await?;
    let others = pending.iter().filter(|request| request.allows(Action::Approve, me).is_err()).count();
    if others > 0 {
        let name = one_line(&me.name);
        output::line(format_args!(
            "Pending for people other than {name}: {others} (`surecall approvals list`)"
        ))?;
    }
    Ok(())
}

async fn next(
    approvals: &Approvals,
    me: &Reviewer,
    seen: &HashSet<String>,
) -> Result<Option<Request>, Failure> {
    let is_mine =
        |request: &Request| !seen.contains(&request.id) && request.allows(Action::Approve, me).is_ok();
    Ok(approvals.list(Filter::Pending, usize::MAX).await?.into_iter().find(is_mine))
}

/// `None` at the end of the input.
async fn prompt(input: &mut Lines<BufReader<Stdin>>, question: &str) -> std::io::Result<Option<String>> {
    let mut stdout = std::io::stdout();
    stdout.write_all(question.as_bytes()).and_then(|()| stdout.flush())?;
    input.next_line().await
}
