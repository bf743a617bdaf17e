//! Tools that have been seen as destructive. A server cannot take one out of the gate by changing a hint.

use std::collections::{HashMap, HashSet};

use surecall_approvals::{Change, Danger, Reviewer, audit::Event};
use surecall_health_core::{Json, text::one_line};

use super::{ApprovalError, Approvals, chain};
use crate::{
    error::Result,
    sql::{Access, Tx},
};

impl Approvals {
    /// Notes which of a server's `tools`, each with its definition, are destructive now. Returns the
    /// names of all that are, or once were and have not been [accepted](Self::accept) since.
    pub async fn destructive_tools(
        &self,
        server: &str,
        tools: Vec<(String, Json, Danger)>,
    ) -> Result<HashSet<String>> {
        let (server, name) = (server.to_owned(), server.to_owned());
        let read = move |tx: &mut Tx<'_>| {
            let sql = "SELECT tool, harmless_as FROM destructive_tools WHERE server = ?1";
            tx.all(sql, &[&name], |row| Ok((row.get(0)?, row.get(1)?)))
        };
        let known: HashMap<String, Option<String>> =
            self.0.transact(Access::Read, read).await?.into_iter().collect();
        let is_news = |(tool, definition, danger): &(String, Json, Danger)| match (danger, known.get(tool)) {
            (Danger::Destructive, known) => known != Some(&None),
            (Danger::Harmless, known) => known.is_some_and(|it| it.as_deref() != Some(definition.raw())),
        };
        let news: Vec<_> = tools.into_iter().filter(is_news).collect();
        let destructive = news.iter().map(|(tool, ..)| tool.clone()).chain(known.into_keys()).collect();
        if !news.is_empty() {
            let note = move |tx: &mut Tx<'_>| news.iter().try_for_each(|tool| note(tx, &server, tool));
            self.0.transact(Access::Synced, note).await?;
        }
        Ok(destructive)
    }

    /// Forgets that a tool was destructive, so that its server's word counts again. Returns what was last
    /// seen to have changed in its definition.
    pub async fn accept(&self, server: &str, tool: &str, by: Reviewer) -> Result<Vec<Change>, ApprovalError> {
        let unknown = ApprovalError::UnknownTool(one_line(tool));
        let (server, tool) = (server.to_owned(), tool.to_owned());
        let forget = move |tx: &mut Tx<'_>| {
            let sql = "
                DELETE FROM destructive_tools WHERE server = ?1 AND tool = ?2
                RETURNING destructive_as, COALESCE(harmless_as, destructive_as)";
            let changes =
                tx.one(sql, &[&server, &tool], |row| Ok(Change::between(&row.json(0)?, &row.json(1)?)))?;
            if changes.is_some() {
                chain::append(tx, vec![Event::accepted(&server, &tool, &by, tx.now())])?;
            }
            Ok(changes)
        };
        self.0.transact(Access::Synced, forget).await?.ok_or(unknown)
    }
}

fn note(tx: &mut Tx<'_>, server: &str, (tool, definition, danger): &(String, Json, Danger)) -> Result<()> {
    let sql = match danger {
        Danger::Destructive => {
            "INSERT INTO destructive_tools (server, tool, destructive_as) VALUES (?1, ?2, ?3)
             ON CONFLICT (server, tool) DO UPDATE SET destructive_as = ?3, harmless_as = NULL"
        }
        Danger::Harmless => "UPDATE destructive_tools SET harmless_as = ?3 WHERE server = ?1 AND tool = ?2",
    };
    tx.execute(sql, &[&server, tool, &definition.raw()]).map(drop)
}
